"""What any adapter needs to run the turns of enabled chats, be it ours or one of Hermes's that we wrap."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gateway.platforms.base import BasePlatformAdapter
from hermes_cli.config import load_config_readonly
from hermes_constants import get_hermes_home
from toolsets import resolve_toolset

from ...actors.model.sessions import is_sealed
from ..core import blocks
from . import loading
from .live import LIVE
from .tickets import ticket_of

if TYPE_CHECKING:
    from ...platforms.port import Event
    from ..core.tree import Build
    from .host import Host

log = logging.getLogger(__name__)


class Seat:
    """An adapter's place in its Hermes home. Apart from it, since a wrapped one has attributes of its own."""

    def __init__(self, ctx: Any, name: str, build: "Build | None") -> None:
        self.ctx = ctx
        self.name = name
        self.build = build
        self.home = Path(get_hermes_home())
        self.raw_config = load_config_readonly()
        self.host: Host | None = None


class Guarded(BasePlatformAdapter):  # type: ignore[misc]
    troupe: Seat

    @property
    def is_joined(self) -> bool:
        return self.troupe.host is not None

    @property
    def supports_async_delivery(self) -> bool:
        """Delegation finishes inside our turns, while their mandate holds."""
        return LIVE.guard() is None

    def toolsets_for_source(self, source: Any) -> list[str] | None:
        """Hermes 0.22 has no default tools for a platform in a profile that did not register it itself."""
        chosen = blocks.section(load_config_readonly(), "platform_toolsets").get(self.troupe.name)
        return (
            ["hermes-cli"] if chosen is None and not resolve_toolset(f"hermes-{self.troupe.name}") else None
        )

    async def join(self) -> "Host | None":
        seat = self.troupe
        await loading.load(seat.name)
        from ..core import refusals
        from . import joining

        try:
            seat.host = await joining.join(self, seat.name, seat.ctx, seat.home, seat.raw_config)
        except joining.REFUSALS as problem:
            log.error("%s cannot start: %s", seat.name, problem)
            refusals.note(seat.home, seat.name, str(problem))
            # Hermes exits if no platform connects and none may be retried.
            self._set_fatal_error("troupe_refused", str(problem), retryable=True)
            return None
        refusals.note(seat.home, seat.name, None)
        return seat.host

    async def start_platform(self, host: "Host") -> None:
        from . import joining

        await joining.start_platform(host, self.troupe.name, self.gateway_runner, self.troupe.build)

    async def leave(self) -> None:
        host, self.troupe.host = self.troupe.host, None
        if host and not any(adapter.is_joined for adapter in host.adapters.values()):
            host.closing = True
            LIVE.hosts.pop(str(self.troupe.home), None)
            await asyncio.wrap_future(host.bridge.stop())

    def set_message_handler(self, handler: Callable[[Any], Awaitable[Any]]) -> None:
        async def keeping_our_responses(event: Any) -> Any:
            # Here and not in a hook, since the turn is sure to run in this task and its context.
            ticket = ticket_of(event)
            if ticket is None and is_sealed(event.source.thread_id):
                if guard := LIVE.turns.get(event.source.thread_id):
                    guard.distrust("Hermes parted the turn's event from its guard")
                return None
            LIVE.current.set(ticket.guard if ticket else None)
            if ticket and not ticket.is_taken and (task := asyncio.current_task()):
                ticket.is_taken = True
                # Only when this task ends has Hermes freed the session.
                task.add_done_callback(lambda _: ticket.on_over())
            response = await handler(event)
            if ticket:
                # Given nothing to send, Hermes retries nothing, keeps no copy and attaches no file.
                ticket.response = str(response or "")
                return None
            return response

        super().set_message_handler(keeping_our_responses)

    async def hand_over(self, event: Any) -> None:
        await BasePlatformAdapter.handle_message(self, event)

    async def pass_on(self, event: "Event") -> None:
        """A wrapped adapter hears its other chats by itself."""

    def register_post_delivery_callback(self, *args: Any, **options: Any) -> None:
        """The gateway's only call between building an agent and running it.

        By its first hook, the agent may have compacted into the memory provider and planned a review.
        """
        if guard := LIVE.guard():
            guard.isolate()
        super().register_post_delivery_callback(*args, **options)

    def is_operator(self, person_id: str, direct: bool, chat_id: str) -> bool:
        return self._is_sender_authorized(person_id, "dm" if direct else "group", chat_id) is True
