"""The platform adapter that Hermes sees. It opens no socket itself: the tree does.

Hermes builds it on its event loop, so the rest of the plugin is imported later, on a thread.
"""

from typing import TYPE_CHECKING, Any

from gateway.config import Platform
from gateway.platforms.base import SendResult

from ...actors.model.sessions import is_sealed
from . import seams
from .guarded import Guarded, Seat
from .live import LIVE
from .tickets import ticket_of

if TYPE_CHECKING:
    from ...platforms.port import Event
    from ..core.tree import Build
    from .other_chats import OtherChats

Metadata = dict[str, Any] | None


class TroupeAdapter(Guarded):
    splits_long_messages = True
    MAX_MESSAGE_LENGTH = 100_000

    def __init__(self, ctx: Any, name: str, config: Any, build: "Build | None" = None) -> None:
        super().__init__(config, Platform(name))
        self.other_chats: OtherChats
        self.troupe = Seat(ctx, name, build)

    async def connect(self, *, is_reconnect: bool = False, **_: Any) -> bool:
        if not (host := await self.join()):
            return False
        from .other_chats import OtherChats

        self.other_chats = OtherChats(self, host, self.troupe.name)
        await self.start_platform(host)
        self._mark_connected()
        return True

    async def disconnect(self) -> None:
        self._mark_disconnected()
        await self.leave()

    @property
    def SUPPORTS_MESSAGE_EDITING(self) -> bool:
        """An enabled chat gets one whole answer, after the gate has seen it."""
        return LIVE.guard() is None and self.is_joined and self.other_chats.streams

    @classmethod
    def supports_exec_approval_buttons(cls) -> bool:
        return True

    async def get_chat_info(self, chat_id: str) -> dict[str, Any]:
        return {"name": chat_id, "type": "group", "chat_id": chat_id}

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
        if not self.is_joined:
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
