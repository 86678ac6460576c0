"""Discord, through the discord.py client of Hermes's adapter."""

from collections.abc import Mapping
from typing import Any

import aiohttp
import discord
import yarl

from ....platforms.kit.media import kind_of
from ....platforms.port import (
    MAX_THREAD_REPLIES,
    Attachment,
    Capabilities,
    Deleted,
    Edited,
    Event,
    MediaKind,
    Message,
    NotSent,
    Outcome,
    Page,
    Person,
    Post,
    Sent,
    Unavailable,
)
from .shim import Shim, addressed, outcome_of

_PAGE = 100
_DISPATCHES = ("_dispatch_discord_message", "_dispatch_recovered_message")


class DiscordShim(Shim):
    seams = ("_client", *_DISPATCHES)
    capabilities = Capabilities(edits=100, max_file_bytes=10 * 2**20, send_deadline=300)
    # Of 2,000, since a ping may be longer than the name that it replaces.
    max_chars = 1800
    failures = (discord.DiscordException, aiohttp.ClientError, OSError)
    _client: Any = None

    def overrides(self, native: Any) -> Mapping[str, Any]:
        def diverting(dispatch: Any) -> Any:
            async def on_message(adapter: Any, raw: discord.Message) -> Any:
                return not await self.divert(lambda: self._said(raw)) and await dispatch(adapter, raw)

            return on_message

        async def on_raw_message_edit(change: discord.RawMessageUpdateEvent) -> None:
            await self.divert(lambda: self._edited(change.message))

        async def on_raw_message_delete(change: discord.RawMessageDeleteEvent) -> None:
            await self.divert(lambda: self._deleted(change.channel_id, {change.message_id}))

        async def on_raw_bulk_message_delete(change: discord.RawBulkMessageDeleteEvent) -> None:
            await self.divert(lambda: self._deleted(change.channel_id, change.message_ids))

        def adopt(_: Any, client: Any) -> None:
            self._client = client
            for listener in (
                (on_raw_message_edit, on_raw_message_delete, on_raw_bulk_message_delete) if client else ()
            ):
                client.add_listener(listener)

        dispatches = {name: diverting(getattr(native, name)) for name in _DISPATCHES}
        return {"_client": property(lambda _: self._client, adopt), **dispatches}

    async def point_at(self, base_url: str) -> None:
        """discord.py keeps its addresses for the whole process."""
        discord.http.Route.BASE = f"{base_url}/api/v10"
        async with aiohttp.request("GET", f"{base_url}/api/v10/gateway", raise_for_status=True) as response:
            discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL((await response.json())["url"])

    def is_up(self) -> bool:
        client = self._client
        return bool(client and client.is_ready() and client.ws and client.ws.open)

    async def chat_of(self, id_: str) -> str:
        return _place(await self._channel(id_))[0]

    async def _channel(self, id_: int | str) -> Any:
        return self._client.get_channel(int(id_)) or await self._client.fetch_channel(int(id_))

    async def _said(self, raw: discord.Message) -> list[Event]:
        channel = (
            await self._channel(raw.channel.id)
            if isinstance(raw.channel, discord.PartialMessageable)
            else raw.channel
        )
        return [] if raw.is_system() else [self._message(raw, channel)]

    async def _edited(self, raw: discord.Message) -> list[Event]:
        """A link's preview arrives as a change too, with no time."""
        if not raw.edited_at:
            return []
        message = self._message(raw, await self._channel(raw.channel.id))
        return [Edited(message.chat, message, raw.edited_at.timestamp())]

    async def _deleted(self, channel: int, ids: set[int]) -> list[Event]:
        chat, _ = _place(await self._channel(channel))
        return [Deleted(chat, str(id_)) for id_ in sorted(ids)]

    def _message(self, raw: discord.Message, channel: Any) -> Message:
        """Not by `mentions`, which lists us for a reply too. Discord offers a bot's role beside its name."""
        (chat, thread), us = _place(channel), self._client.user.id
        role = raw.guild and raw.guild.self_role
        text, mentions_us = addressed(raw.content, f"<@!?{us}>" + (f"|<@&{role.id}>" if role else ""))
        others = [self._person(user) for user in raw.mentions if user.id != us]
        for person in others:
            text = text.replace(f"<@{person.id}>", f"@{person.id}").replace(
                f"<@!{person.id}>", f"@{person.id}"
            )
        cards = (
            words
            for embed in raw.embeds
            if embed.type == "rich"
            for words in (embed.title, embed.description)
        )
        forwarded = (f"(forwarded) {each.content}" for each in raw.message_snapshots)
        cited = raw.reference if raw.type == discord.MessageType.reply else None
        quoted = cited.resolved if cited and isinstance(cited.resolved, discord.Message) else None
        return Message(
            chat,
            str(raw.id),
            self._person(raw.author),
            "\n".join(filter(None, [text, *cards, *forwarded])),
            raw.created_at.timestamp(),
            direct=isinstance(channel, discord.DMChannel),
            mentions_us=mentions_us,
            mentions_everyone=raw.mention_everyone,
            mentions=tuple(others),
            thread=thread,
            quotes=str(cited.message_id) if cited else None,
            quoted=self._message(quoted, channel) if quoted else None,
            attachments=tuple(_attachment(file, raw) for file in raw.attachments),
            unread=("a sticker",) * bool(raw.stickers) + ("a poll",) * bool(raw.poll),
        )

    def _person(self, user: Any) -> Person:
        if user.id == self._client.user.id:
            return Person(str(user.id), user.display_name, "self")
        return Person(str(user.id), user.display_name, "bot" if user.bot else "member")

    async def send(self, post: Post) -> Outcome:
        try:
            return Sent(str((await self._post(post)).id))
        except discord.HTTPException as error:
            return outcome_of(error.status)
        except aiohttp.ClientConnectorError:
            return NotSent("Discord cannot be reached")

    async def _post(self, post: Post) -> Any:
        target, text = post.target, post.text
        for ping in sorted(post.pings, key=lambda ping: -ping.start):
            text = f"{text[: ping.start]}<@{ping.person.id}>{text[ping.end :]}"
        users = [discord.Object(ping.person.id) for ping in post.pings]
        allowed = discord.AllowedMentions(everyone=False, users=users, roles=False, replied_user=False)
        if target.person and not target.chat:
            channel = await self._client.create_dm(discord.Object(target.person.id))
        else:
            channel = self._client.get_partial_messageable(int(target.thread or target.chat))
        if post.replaces:
            return await channel.get_partial_message(int(post.replaces)).edit(
                content=text, allowed_mentions=allowed
            )
        options: dict[str, Any] = {"file": discord.File(post.file.path, post.file.name)} if post.file else {}
        if target.reply_to and target.reply_to.isdecimal() and not target.direct:
            options["reference"] = channel.get_partial_message(int(target.reply_to)).to_reference(
                fail_if_not_exists=False
            )
        # discord.py retries by itself, and Discord posts once for one nonce.
        return await channel.send(
            text, nonce=post.id[:25], allowed_mentions=allowed, suppress_embeds=True, **options
        )

    async def read(self, attachment: Attachment) -> bytes:
        """By way of its message, since a file's address expires."""
        channel, message = map(int, attachment.handle.split())
        for file in (await self._client.get_partial_messageable(channel).fetch_message(message)).attachments:
            if str(file.id) == attachment.id:
                return bytes(await file.read())
        raise Unavailable("the file was removed")

    async def fetch(self, chat: str, message_id: str) -> Message:
        channel = await self._channel(chat)
        return self._message(await channel.fetch_message(int(message_id)), channel)

    async def read_back(self, chat: str, cursor: str | None) -> Page:
        if not isinstance(channel := await self._channel(chat), discord.abc.Messageable):
            return Page([])  # A forum has only threads.
        page = [
            raw
            async for raw in channel.history(limit=_PAGE, before=discord.Object(cursor) if cursor else None)
        ]
        messages = [self._message(raw, channel) for raw in page if not raw.is_system()]
        threads = [str(raw.id) for raw in page if raw.flags.has_thread]
        return Page(messages, str(page[-1].id) if len(page) == _PAGE else None, threads)

    async def read_thread(self, chat: str, thread: str) -> Page:
        channel = await self._channel(thread)
        replies = channel.history(limit=MAX_THREAD_REPLIES)
        return Page([self._message(raw, channel) async for raw in replies if not raw.is_system()])


def _place(channel: Any) -> tuple[str, str | None]:
    """Its chat and thread. A private thread has members of its own, so it is a chat apart."""
    if isinstance(channel, discord.Thread) and not channel.is_private():
        return str(channel.parent_id), str(channel.id)
    return str(channel.id), None


def _attachment(file: discord.Attachment, raw: discord.Message) -> Attachment:
    mime = (file.content_type or "").partition(";")[0]
    kind: MediaKind = "voice" if file.is_voice_message() else kind_of(mime)
    return Attachment(str(file.id), kind, file.filename, mime, file.size, f"{raw.channel.id} {raw.id}")
