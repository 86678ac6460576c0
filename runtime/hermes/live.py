"""Which turn a hook or a tool call belongs to. Identity comes from here, never from arguments."""

import sys
from contextvars import ContextVar
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakSet

if TYPE_CHECKING:
    from .guard import Guard
    from .host import Host

_MAX_SESSIONS = 10_000


class _Live(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.current: ContextVar[Guard | None] = ContextVar("troupe_turn", default=None)
        # A subagent's thread may lack the context variable.
        self.subagents: dict[str, Guard] = {}
        # The guards of the running turns, by our name for the session.
        self.turns: dict[str, Guard] = {}
        # The gateways that run our turns. A turn's thread may outlive its host.
        self.runners: WeakSet[Any] = WeakSet()
        # By Hermes home.
        self.hosts: dict[str, Host] = {}

    def guard(self, session_id: Any = None) -> "Guard | None":
        return self.subagents.get(session_id) or self.current.get()

    def adopt(self, session_id: str, guard: "Guard") -> None:
        """A finished turn keeps its entries, so that a straggler is denied rather than unknown."""
        self.subagents[session_id] = guard
        if len(self.subagents) > _MAX_SESSIONS:
            del self.subagents[next(iter(self.subagents))]


# Hermes may import this package once per profile, under different names. All copies must see one state,
# or a turn in another profile would look like nobody's and pass unguarded.
LIVE = cast(_Live, sys.modules.setdefault("hermes_troupe_live", _Live("hermes_troupe_live")))
