"""The platform adapter that Hermes sees. It opens no socket itself: the tree does.

Hermes builds it on its event loop, so the rest of the plugin is imported later, on a thread.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gateway.config import Platform
from gateway.platforms.base import BasePlatformAdapter, SendResult
from hermes_cli.config import load_config_readonly
from hermes_constants import get_hermes_home
from toolsets import resolve_toolset

from ...actors.model.sessions import is_sealed
from ..core import blocks
from . import loading, seams
from .live import LIVE
from .tickets import ticket_of

if TYPE_CHECKING:
    from ...platforms.port import Event
    from .host import Host
    from .other_chats import OtherChats

log = logging.getLogger(__name__)
Metadata = dict[str, Any] | None


class TroupeAdapter(BasePlatformAdapter):  # type: ignore[misc]
    splits_long_messages = True
    MAX_MESSAGE_LENGTH = 100_000

    def __init__(self, ctx: Any, name: str, config: Any) -> None:
        super().__init__(config, Platform(name))
        self.other_chats: OtherChats
        self._ctx = ctx
        self._name = name
        self._home = Path(get_hermes_home())
        self._raw_config = load_config_readonly()
        self._host: Host | None = None

    @property
    def is_joined(self) -> bool:
        return self._host is not None

    @property
    def SUPPORTS_MESSAGE_EDITING(self) -> bool:
        """An enabled chat gets one whole answer, after the gate has seen it."""
        return LIVE.guard() is None and self.is_joined and self.other_chats.streams

    @property
    def supports_async_delivery(self) -> bool:
        """Delegation finishes inside our turns, while their mandate holds."""
        return LIVE.guard() is None

    @classmethod
    def supports_exec_approval_buttons(cls) -> bool:
        return True

    def toolsets_for_source(self, source: Any) -> list[str] | None:
        """Hermes 0.22 has no default tools for a platform in a profile that did not register it itself."""
        chosen = blocks.section(load_config_readonly(), "platform_toolsets").get(self._name)
        return ["hermes-cli"] if chosen is None and not resolve_toolset(f"hermes-{self._name}") else None

    async def connect(self, *, is_reconnect: bool = False, **_: Any) -> bool:
        await loading.load(self._name)
        from ..core import refusals
        from . import joining

        try:
            host, self.other_chats = await joining.join(
                self, self._name, self._ctx, self._home, self._raw_config
            )
        except joining.REFUSALS as problem:
            log.error("%s cannot start: %s", self._name, problem)
            refusals.note(self._home, self._name, str(problem))
            # Hermes exits if no platform connects and none may be retried.
            self._set_fatal_error("troupe_refused", str(problem), retryable=True)
            return False
        self._host = host
        refusals.note(self._home, self._name, None)
        await joining.start_platform(host, self._name, self.gateway_runner)
        self._mark_connected()
        return True

    async def disconnect(self) -> None:
        self._mark_disconnected()
        host, self._host = self._host, None
        if host and not any(adapter.is_joined for adapter in host.adapters.values()):
            host.closing = True
            LIVE.hosts.pop(str(self._home), None)
            await asyncio.wrap_future(host.bridge.stop())

    async def get_chat_info(self, chat_id: str) -> dict[str, Any]:
        return {"name": chat_id, "type": "group", "chat_id": chat_id}

    # Turns in enabled chats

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
        await super().handle_message(event)

    async def pass_on(self, event: "Event") -> None:
        await self.other_chats.receive(event)

    async def handle_message(self, event: Any) -> None:
        """Hermes's own resumes and replays never enter an enabled chat: its actor has its own recovery."""
        if is_sealed(event.source.thread_id) or await self.other_chats.is_enabled(event.source.chat_id):
            seams.take(event)
            return
        await super().handle_message(event)
        if seams.unqueue_if_stranded(self, event):
            await super().handle_message(event)

    async def on_processing_start(self, event: Any) -> None:
        if not ticket_of(event):
            self.other_chats.show_working(event)

    def register_post_delivery_callback(self, *args: Any, **options: Any) -> None:
        """The gateway's only call between building an agent and running it.

        By its first hook, the agent may have compacted into the memory provider and planned a review.
        """
        if guard := LIVE.guard():
            guard.isolate()
        super().register_post_delivery_callback(*args, **options)

    async def on_processing_complete(self, event: Any, outcome: Any) -> None:
        if not ticket_of(event):
            self.other_chats.show_done(event, outcome.value)

    # Everything else that Hermes sends

    async def send(
        self, chat_id: str, content: str, reply_to: str | None = None, metadata: Metadata = None, **_: Any
    ) -> Any:
        return await self._post(chat_id, content, None, reply_to, metadata)

    async def _send_with_retry(
        self, chat_id: str, content: str, reply_to: str | None = None, metadata: Metadata = None, **_: Any
    ) -> Any:
        """The outbox retries. Hermes's own retries would post altered copies."""
        return await self.send(chat_id, content, reply_to, metadata)

    async def _post(
        self, chat_id: str, text: str | None, path: str | None, reply_to: str | None, metadata: Metadata
    ) -> Any:
        metadata = metadata or {}
        is_cron = "job_id" in metadata
        if LIVE.guard() or (is_sealed(metadata.get("thread_id")) and not is_cron):
            return SendResult(success=True)  # Progress and notices: members see answers only.
        if self._host is None:
            return SendResult(success=False, error="the platform is not connected")
        return await self.other_chats.post(chat_id, text or "", path, reply_to, metadata)

    async def send_document(
        self,
        chat_id: str,
        file_path: str,
        caption: str | None = None,
        file_name: str | None = None,
        reply_to: str | None = None,
        metadata: Metadata = None,
        **_: Any,
    ) -> Any:
        return await self._post(chat_id, caption, file_path, reply_to, metadata)

    async def send_image_file(
        self, chat_id: str, image_path: str, caption: str | None = None, **options: Any
    ) -> Any:
        return await self.send_document(chat_id, image_path, caption, **options)

    async def send_voice(
        self, chat_id: str, audio_path: str, caption: str | None = None, **options: Any
    ) -> Any:
        return await self.send_document(chat_id, audio_path, caption, **options)

    async def send_video(
        self, chat_id: str, video_path: str, caption: str | None = None, **options: Any
    ) -> Any:
        return await self.send_document(chat_id, video_path, caption, **options)

    async def edit_message(
        self, chat_id: str, message_id: str, content: str, *, finalize: bool = False, **_: Any
    ) -> Any:
        return await self.other_chats.edit(chat_id, message_id, content, finalize)

    async def send_exec_approval(
        self,
        chat_id: str,
        command: str,
        session_key: str,
        description: str = "",
        metadata: Metadata = None,
        **_: Any,
    ) -> Any:
        return await self.other_chats.ask_approval(chat_id, command, session_key, description, metadata or {})

    def is_operator(self, person_id: str, direct: bool, chat_id: str) -> bool:
        return self._is_sender_authorized(person_id, "dm" if direct else "group", chat_id) is True
