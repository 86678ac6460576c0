"""A `Link` that records what a connector hands it, and can be made slow or full."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import trio

from ...port import ChatContent, Event, Message, NotStored, Origin, Target

T = TypeVar("T")

PATIENCE = 30


async def until(condition: Callable[[], T], timeout: float = PATIENCE) -> T:
    """Wait, in real time, until `condition()` is true, and return its value."""
    with trio.fail_after(timeout):
        while not (value := condition()):
            await trio.sleep(0.01)
    return value


class Receipt:
    def __init__(self) -> None:
        self.settled = trio.Event()
        self.failed = False

    async def wait(self) -> None:
        await self.settled.wait()
        if self.failed:
            raise NotStored("the disk is full")


class RecordingLink:
    """`events` and `state` hold what is durable. `submitted` also has what was only handed over."""

    def __init__(self, chats: Iterable[str] = ()) -> None:
        self.chats: dict[str, list[str]] = {chat: [] for chat in chats}
        self.submitted: list[Event] = []
        self.events: list[Event] = []
        self.state: dict[str, Any] = {}
        # By key, the chat whose clear would delete that state.
        self.origins: dict[str, Origin] = {}
        self.warnings: dict[str, str] = {}
        self.told: list[str] = []
        self.ups = 0
        self.full = False
        self.clock = time.time
        self._held: list[tuple[Receipt, list[Event], Any]] | None = None

    def hold(self) -> None:
        """Commit nothing until `release`."""
        self._held = []

    def release(self) -> None:
        held, self._held = self._held, None
        for commit in held or ():
            self._commit(*commit)

    def of(self, kind: type[T]) -> list[T]:
        return [event for event in self.events if isinstance(event, kind)]

    async def event(self, kind: type[T], **fields: Any) -> T:
        """Wait for a durable event of this type with these fields."""

        def matching() -> list[T]:
            return [e for e in self.of(kind) if all(getattr(e, name) == fields[name] for name in fields)]

        return (await until(matching))[0]

    def submit(self, events: Sequence[Event], state: Mapping[str, Any] | None = None) -> Receipt:
        self.submitted += events
        state = dict(state or {})
        for key, value in state.items():
            if isinstance(value, ChatContent):
                state[key], self.origins[key] = value.value, value.origin
        commit = (Receipt(), list(events), json.loads(json.dumps(state)))
        if self._held is None:
            self._commit(*commit)
        else:
            self._held.append(commit)
        return commit[0]

    async def load(self, prefix: str) -> dict[str, Any]:
        await trio.lowlevel.checkpoint()
        return {key: value for key, value in self.state.items() if key.startswith(prefix)}

    async def save(self, state: Mapping[str, Any], keep_for: float | None = None) -> None:
        await self.submit([], state).wait()

    async def enabled_chats(self) -> list[str]:
        await trio.lowlevel.checkpoint()
        return list(self.chats)

    async def threads(self, chat: str) -> list[str]:
        await trio.lowlevel.checkpoint()
        return self.chats[chat]

    async def speaks_in(self, chat: str) -> bool:
        await trio.lowlevel.checkpoint()
        return chat in self.chats

    def now(self) -> float:
        return self.clock()

    def set_clock(self, earliest: float, latest: float) -> None:
        pass

    def up(self) -> None:
        self.ups += 1

    def warn(self, code: str, text: str | None) -> None:
        self.warnings = {key: value for key, value in (self.warnings | {code: text}).items() if value}

    async def tell_visitor(
        self, origin: Origin, target: Target, what: str, refusal: str | None, state: Mapping[str, Any]
    ) -> None:
        await self.save(state)

    async def unforgotten(self, messages: Sequence[Message]) -> Sequence[Message]:
        return messages

    async def tell_admins(self, text: str) -> None:
        self.told.append(text)

    def _commit(self, receipt: Receipt, events: list[Event], state: dict[str, Any]) -> None:
        receipt.failed = self.full
        if not self.full:
            self.events += events
            self.state = {key: value for key, value in (self.state | state).items() if value is not None}
        receipt.settled.set()
