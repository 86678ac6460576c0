"""Telegram, through the python-telegram-bot application of Hermes's adapter."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import httpx
import telegram
from telegram import error as errors
from telegram.ext import ApplicationHandlerStop, TypeHandler

from ....platforms.kit.media import kind_of
from ....platforms.port import (
    Attachment,
    Capabilities,
    Edited,
    Event,
    MediaKind,
    Message,
    NotSent,
    Outcome,
    Person,
    Ping,
    Post,
    Refused,
    Sent,
    Unavailable,
)
from .shim import Moved, Shim, addressed, with_pings

# Hermes's handlers are in group 0, and lower groups run first.
_FIRST = -1000
_MAX_DOWNLOAD_BYTES = 20 * 2**20
_UNREAD = ("sticker", "poll", "location", "contact", "story")


class TelegramShim(Shim):
    seams = ("_app", "_fallback_ips", "format_message")
    # A group takes 20 messages a minute, edits included, and says so with a wait.
    capabilities = Capabilities(edits=20, max_file_bytes=50 * 2**20, send_deadline=300)
    max_chars = 4000
    failures = (errors.TelegramError, OSError)
    _app: Any = None
    _is_redirected = False

    def overrides(self, native: Any) -> Mapping[str, Any]:
        async def on_update(update: telegram.Update, _: Any) -> None:
            if await self.divert(lambda: self._events(update)):
                raise ApplicationHandlerStop

        def adopt(_: Any, app: Any) -> None:
            self._app = app
            if app:
                app.add_handler(TypeHandler(telegram.Update, on_update), _FIRST)

        def fallback_ips(adapter: Any) -> Any:
            """With none, it would ask public resolvers for Telegram's addresses."""
            return ["127.0.0.1"] if self._is_redirected else native._fallback_ips(adapter)

        return {"_app": property(lambda _: self._app, adopt), "_fallback_ips": fallback_ips}

    async def point_at(self, base_url: str) -> None:
        self._is_redirected = True
        self.adapter.config.extra.update(base_url=f"{base_url}/bot", base_file_url=f"{base_url}/file/bot")

    def is_up(self) -> bool:
        return bool(self._app and self._app.updater and self._app.updater.running and not self.has_given_up())

    def has_given_up(self) -> bool:
        """After a 401, the library's polling ends while it goes on calling itself running."""
        polling = getattr(self._app and self._app.updater, "_Updater__polling_task", None)
        return bool(polling and polling.done() and self._app.updater.running)

    def size_of(self, part: str) -> int:
        """The adapter writes a table out row by row, at several times its length."""
        return super().size_of(self.adapter.format_message(part))

    async def _events(self, update: telegram.Update) -> list[Event] | Moved:
        if raw := update.message or update.channel_post:
            if raw.migrate_to_chat_id or raw.migrate_from_chat_id:
                return Moved(
                    str(raw.migrate_from_chat_id or raw.chat_id), str(raw.migrate_to_chat_id or raw.chat_id)
                )
            return [self._message(raw)]
        if raw := update.edited_message or update.edited_channel_post:
            return [Edited(str(raw.chat_id), self._message(raw), (raw.edit_date or raw.date).timestamp())]
        return []

    def _message(self, raw: telegram.Message) -> Message:
        us, entities = self._app.bot, raw.parse_entities() | raw.parse_caption_entities()
        text, name = raw.text or raw.caption or "", re.escape(us.username)
        text = re.sub(rf"^(/\w+)@{name}\b", rf"@{us.username} \1", text, flags=re.I)
        text, mentions_us = addressed(text, rf"(?<!\w)@{name}\b")
        hidden_links = [f"({words}: {entity.url})" for entity, words in entities.items() if entity.url]
        # In a forum, each message answers the one that opened its topic.
        quoted = (
            raw.reply_to_message
            if raw.reply_to_message and not raw.reply_to_message.forum_topic_created
            else None
        )
        return Message(
            str(raw.chat_id),
            str(raw.message_id),
            self._author(raw),
            "\n".join([text, *hidden_links]),
            # Dates are whole seconds, and ids give the order within one.
            raw.date.timestamp() + raw.message_id % 100_000 / 100_000,
            direct=raw.chat.type == "private",
            # A forwarded text is someone else's, and asks nothing.
            mentions_us=mentions_us and not raw.forward_origin,
            thread=str(raw.message_thread_id) if raw.is_topic_message else None,
            quotes=str(quoted.message_id) if quoted else None,
            quoted=self._message(quoted) if quoted else None,
            attachments=_attachments(raw),
            unread=tuple(f"a {kind}" for kind in _UNREAD if getattr(raw, kind)),
        )

    def _author(self, raw: telegram.Message) -> Person:
        """Whoever posts in a chat's name is not known, and so has a guest's rights."""
        if raw.sender_chat or not (user := raw.from_user):
            chat = raw.sender_chat or raw.chat
            return Person(str(chat.id), chat.title or "", "guest")
        author = Person(str(user.id), user.full_name, "bot" if user.is_bot else "member")
        return replace(author, kind="self") if user.id == self._app.bot.id else author

    async def send(self, post: Post) -> Outcome:
        try:
            try:
                text = with_pings(
                    replace(post, text=re.sub("(?i)tg://", "tg;//", post.text)), partial(_ping, post)
                )
                return Sent(await self._post(post, self.adapter.format_message(text), "MarkdownV2"))
            except errors.BadRequest as error:
                if "parse entities" not in error.message:
                    raise
                return Sent(
                    await self._post(post, with_pings(post, partial(_name, post), spare_code=False), None)
                )
        except errors.RetryAfter as error:
            wait = error.retry_after
            return NotSent("rate limited", wait.total_seconds() if isinstance(wait, timedelta) else wait)
        except errors.InvalidToken:
            return NotSent("Telegram refuses the token")
        except (errors.BadRequest, errors.Forbidden, errors.ChatMigrated) as error:
            is_unchanged = post.replaces and "not modified" in error.message
            return Sent(post.replaces or "") if is_unchanged else Refused(error.message[:80])
        except errors.NetworkError as error:
            if isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout):
                return NotSent("Telegram cannot be reached")
            raise

    async def _post(self, post: Post, text: str, parse_mode: str | None) -> str:
        bot, target = self._app.bot, post.target
        chat = target.chat or (target.person.id if target.person else "")
        look = {"parse_mode": parse_mode, "disable_web_page_preview": True}
        if post.replaces:
            await bot.edit_message_text(text, chat, int(post.replaces), **look)
            return post.replaces
        place: dict[str, Any] = {"message_thread_id": target.thread and int(target.thread)}
        if target.reply_to and target.reply_to.isdecimal() and not target.direct:
            place["reply_parameters"] = telegram.ReplyParameters(
                int(target.reply_to), allow_sending_without_reply=True
            )
        if not post.file:
            return str((await bot.send_message(chat, text, **look, **place)).message_id)
        with post.file.path.open("rb") as stream:  # As a document, since a photo would be recompressed.
            sent = await bot.send_document(chat, stream, filename=post.file.name, write_timeout=280, **place)
        return str(sent.message_id)

    async def read(self, attachment: Attachment) -> bytes:
        if (attachment.size or 0) > _MAX_DOWNLOAD_BYTES and not self._is_redirected:
            raise Unavailable("Telegram gives bots no file larger than 20 MB")
        file = await self._app.bot.get_file(attachment.handle)
        return bytes(await file.download_as_bytearray(read_timeout=280))


def _name(post: Post, ping: Ping) -> str:
    return re.sub(r"[^\w ]", "", post.text[ping.start : ping.end]) or ping.person.id


def _ping(post: Post, ping: Ping) -> str:
    return f"[{_name(post, ping)}](tg://user?id={ping.person.id})"


def _attachments(raw: telegram.Message) -> tuple[Attachment, ...]:
    if raw.photo:
        photo = raw.photo[-1]
        return (
            Attachment(
                photo.file_unique_id, "image", "photo.jpg", "image/jpeg", photo.file_size, photo.file_id
            ),
        )
    if not (file := raw.document or raw.video or raw.audio or raw.voice or raw.video_note):
        return ()
    name, mime = getattr(file, "file_name", None) or "", getattr(file, "mime_type", "video/mp4") or ""
    kind: MediaKind = "voice" if raw.voice else kind_of(mime)
    return (Attachment(file.file_unique_id, kind, name, mime, file.file_size, file.file_id),)
