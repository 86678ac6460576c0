"""Hermes's own adapter, with the enabled chats diverted to us. Only our instance changes, and no class."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any

import trio
from gateway.platforms.base import SendResult

from ....actors.model.faults import report
from ....actors.model.sessions import is_sealed
from ....actors.model.slash import is_tag_command
from ....platforms.port import Event, Message, NotStored
from ....platforms.registry import MANIFESTS
from .. import seams
from ..guarded import Guarded, Seat
from ..live import LIVE
from ..tickets import ticket_of
from .shim import Moved, Shim

if TYPE_CHECKING:
    from ...core.link import PlatformLink

log = logging.getLogger(__name__)
_ENABLING_SECONDS = 5
# How the methods begin by which Hermes shows something in a chat.
_SHOWING = ("send", "_send_with_retry", "edit_message", "delete_message", "play_", "rename_", "stop_typing")


def wrap(ctx: Any, name: str, factory: Callable[[Any], Any], config: Any) -> "Wrapped":
    """Raises if the adapter is not of the shape that its shim knows."""
    module, _, kind = MANIFESTS[name].shim.partition(":")
    adapter = factory(config)
    shim: Shim = getattr(import_module(module, __package__), kind)(adapter, lambda read: adapter.divert(read))
    if missing := [seam for seam in shim.seams if not hasattr(adapter, seam)]:
        raise AttributeError(f"it lacks {', '.join(missing)}")
    native = type(adapter)
    methods = inspect.getmembers(native, inspect.iscoroutinefunction)
    muted = {key: _muted(method) for key, method in methods if key.startswith(_SHOWING)}
    # An instance can take a new class only if that one's first base descends from its own.
    front = type(native.__name__, (native,), muted | dict(shim.overrides(native)))
    adapter.__class__ = type(native.__name__, (front, Wrapped, native), {})
    wrapped: Wrapped = adapter
    wrapped.take_seat(ctx, name, shim)
    return wrapped


def _muted(method: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """In our turns, members see only what goes through the outbox."""

    @wraps(method)  # Hermes passes some arguments only to a method whose signature has them.
    async def unless_ours(*args: Any, **options: Any) -> Any:
        metadata = options.get("metadata") or {}
        is_ours = is_sealed(metadata.get("thread_id"))
        if LIVE.guard() or (is_ours and "job_id" not in metadata):
            return SendResult(success=True)
        if is_ours:  # A cron job's result. Its thread is our name for a session.
            options["metadata"] = {key: value for key, value in metadata.items() if key != "thread_id"}
        return await method(*args, **options)

    return unless_ours


class Wrapped(Guarded):
    def take_seat(self, ctx: Any, name: str, shim: Shim) -> None:
        self.troupe = Seat(ctx, name, self._build_connector)
        self.shim = shim
        self._troupe_in_order = asyncio.Lock()
        self._troupe_start: asyncio.Future[bool] | None = None
        self._troupe_options: dict[str, Any] = {}

    def _build_connector(self, setup: Any, link: Any) -> Any:
        from .connector import WrappedConnector

        return WrappedConnector(LIVE.hosts[str(self.troupe.home)], self.troupe.name, setup, link)

    @property
    def _link(self) -> "PlatformLink | None":
        return self.troupe.host.tree.links.get(self.troupe.name) if self.troupe.host else None

    @property
    def SUPPORTS_MESSAGE_EDITING(self) -> bool:
        return LIVE.guard() is None and getattr(super(), "SUPPORTS_MESSAGE_EDITING", True)

    async def connect(self, **options: Any) -> bool:
        """While the platform is stopped, as by a bad key, the adapter stays unconnected."""
        if not (host := await self.join()):
            return False
        from ...core import refusals

        self._troupe_options = options
        await self.start_platform(host)
        if self._link is None:
            self._mark_connected()
            return True
        if not (is_connected := await self.start_native()):
            why = (
                "Hermes's adapter could not connect "
                f"({self.fatal_error_code or 'see its log'}); run `troupe doctor`"
            )
            refusals.note(self.troupe.home, self.troupe.name, why)
            await self.leave()
        return is_connected

    async def start_native(self) -> bool:
        """Once, whether Hermes or the connector asks first, and again after a failure."""
        start = self._troupe_start
        is_over = (
            start and start.done() and (start.cancelled() or not start.result() or self.shim.has_given_up())
        )
        if self.is_joined and (start is None or is_over):
            start = self._troupe_start = asyncio.ensure_future(self._connect_native(again=bool(is_over)))
        return bool(start and await asyncio.shield(start))

    async def _connect_native(self, again: bool) -> bool:
        try:
            if again:
                await super().disconnect()
                self._troupe_options["is_reconnect"] = True
            if (link := self._link) and (base_url := link.policy.settings.base_url):
                await self.shim.point_at(base_url.rstrip("/"))
            return bool(await super().connect(**self._troupe_options))
        except self.shim.failures as error:
            log.warning("%s could not connect: %s", self.troupe.name, type(error).__name__)
            return False

    async def disconnect(self) -> None:
        """The outbox drains first."""
        seat = self.troupe
        if seat.host and not any(each.is_joined and each is not self for each in seat.host.adapters.values()):
            seat.host.closing = True
            await asyncio.wrap_future(seat.host.bridge.stop())
        await self.leave()
        self._mark_disconnected()
        if start := self._troupe_start:
            start.cancel()
            await super().disconnect()

    async def divert(self, read: Callable[[], Awaitable[Sequence[Event] | Moved]]) -> bool:
        """True unless the adapter may go on with this message. In any doubt it may not."""
        async with self._troupe_in_order:
            host, link = self.troupe.host, self._link
            if not (host and link):
                return True
            try:
                events = await read()
                return bool(events) and await asyncio.wrap_future(host.bridge.submit(_offer, link, events))
            except Exception as error:  # noqa: BLE001
                report(f"{link.name}: a message was dropped", error)
                host.bridge.soon(lambda: link.warn("dropped", "A message could not be taken in; see the log"))
                return True

    async def handle_message(self, event: Any) -> None:
        """Native commands, resumes and replays come here without passing the shim."""
        source, host, link = event.source, self.troupe.host, self._link
        if host and link and not is_sealed(source.thread_id):
            chats = filter(None, (await self.shim.chat_of(source.chat_id), source.parent_chat_id))
            left = [
                await asyncio.wrap_future(host.bridge.submit(link.is_left_to_hermes, chat)) for chat in chats
            ]
            if all(left):
                return await super().handle_message(event)  # type: ignore[no-any-return]
        return seams.take(event)

    async def on_processing_start(self, event: Any) -> None:
        if not ticket_of(event):
            await super().on_processing_start(event)

    async def on_processing_complete(self, event: Any, outcome: Any) -> None:
        if not ticket_of(event):
            await super().on_processing_complete(event, outcome)


async def _offer(link: "PlatformLink", events: Sequence[Event] | Moved) -> bool:
    """Of other chats too, since `troupe why` explains those, and an admin may enable one."""
    if isinstance(events, Moved):
        return await link.hold_successor(events.chat, events.to)
    first = events[0]
    try:
        await link.submit(events).wait()
    except NotStored as failure:
        log.error("%s: a message in %s is lost: %s", link.name, first.chat, failure)
    is_enabling = (
        isinstance(first, Message)
        and is_tag_command(first.text, "admin enable")
        and link.policy.of(first.chat).is_admin(first.author)
    )
    # What follows at once must find the chat enabled.
    with trio.move_on_after(_ENABLING_SECONDS):
        while is_enabling and not await link.is_enabled(first.chat):
            await trio.sleep(0.02)
    return is_enabling or not await link.is_left_to_hermes(first.chat)
