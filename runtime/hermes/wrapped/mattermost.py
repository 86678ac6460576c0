"""Mattermost, through the socket and the aiohttp session of Hermes's adapter."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import aiohttp

from ....platforms.kit.media import kind_of
from ....platforms.port import (
    MAX_FILE_BYTES,
    Attachment,
    Capabilities,
    Deleted,
    Edited,
    Event,
    Message,
    NotSent,
    Outcome,
    Page,
    Person,
    Post,
    Sent,
)
from .shim import Shim, addressed, outcome_of, with_pings

Json = dict[str, Any]
_EVERYONE = re.compile(r"(?<!\w)@(channel|all|here)\b", re.I)
_PAGE = 200


class MattermostShim(Shim):
    seams = (
        "_handle_ws_event",
        "_session",
        "_ws",
        "_ws_task",
        "_base_url",
        "_token",
        "_bot_user_id",
        "_bot_username",
    )
    capabilities = Capabilities(
        opens_threads=True, command_prefix="!", edits=100, max_file_bytes=MAX_FILE_BYTES, send_deadline=300
    )
    max_chars = 4000
    failures = (aiohttp.ClientError, OSError)

    def overrides(self, native: Any) -> Mapping[str, Any]:
        async def on_event(adapter: Any, frame: Json) -> None:
            is_post = frame.get("event") in ("posted", "post_edited", "post_deleted")
            if not (is_post and await self.divert(lambda: self._events(frame))):
                await native._handle_ws_event(adapter, frame)

        return {"_handle_ws_event": on_event}

    async def point_at(self, base_url: str) -> None:
        self.adapter._base_url = base_url

    def is_up(self) -> bool:
        return self.adapter._ws is not None and not self.adapter._ws.closed

    def has_given_up(self) -> bool:
        """As after one refused handshake."""
        return bool(self.adapter._ws_task and self.adapter._ws_task.done())

    async def _events(self, frame: Json) -> list[Event]:
        data = frame["data"]
        post = json.loads(data["post"])
        if frame["event"] == "post_deleted":
            return [Deleted(post["channel_id"], post["id"])]
        if not (messages := self._messages([post], data)):
            return []
        is_edit = frame["event"] == "post_edited"
        return [Edited(post["channel_id"], messages[0], post["edit_at"] / 1000) if is_edit else messages[0]]

    def _messages(self, posts: Any, data: Mapping[str, Any] = {}) -> list[Message]:
        return [self._message(post, data) for post in posts if not post.get("type", "").startswith("system_")]

    def _message(self, post: Json, data: Mapping[str, Any]) -> Message:
        """Not by the frame's `mentions`, which lists us for @channel too."""
        props, us = post.get("props") or {}, re.escape(self.adapter._bot_username)
        is_bot = "true" in (props.get("from_bot"), props.get("from_webhook"))
        name = data.get("sender_name", "").removeprefix("@")
        author = Person(post["user_id"], name, "bot" if is_bot else "member")
        text, mentions_us = addressed(post["message"], rf"(?<![\w.-])@{us}(?![\w-]|\.\w)")
        # An integration's words are often all in its attachments.
        cards = (card.get("text") or card.get("fallback") for card in props.get("attachments") or ())
        known = {file["id"]: file for file in (post.get("metadata") or {}).get("files") or ()}
        return Message(
            post["channel_id"],
            post["id"],
            Person(author.id, name, "self") if author.id == self.adapter._bot_user_id else author,
            "\n".join(filter(None, [text, *cards])),
            post["create_at"] / 1000,
            direct=data.get("channel_type") == "D",
            mentions_us=mentions_us,
            mentions_everyone=bool(_EVERYONE.search(text)),
            thread=post.get("root_id") or None,
            attachments=tuple(_attachment(id_, known.get(id_, {})) for id_ in post.get("file_ids") or ()),
        )

    async def _call(self, method: str, *path: str, **options: Any) -> bytes:
        adapter = self.adapter
        url = "/".join([adapter._base_url, "api/v4", *(quote(part, safe="") for part in path)])
        options |= {
            "headers": {"Authorization": f"Bearer {adapter._token}"},
            "timeout": aiohttp.ClientTimeout(280),
        }
        async with adapter._session.request(method, url, raise_for_status=True, **options) as response:
            return bytes(await response.read())

    async def _json(self, method: str, *path: str, **options: Any) -> Any:
        return json.loads(await self._call(method, *path, **options))

    async def send(self, post: Post) -> Outcome:
        try:
            return Sent((await self._post(post))["id"])
        except aiohttp.ClientResponseError as error:
            return outcome_of(error.status)
        except aiohttp.ClientConnectorError:
            return NotSent("Mattermost cannot be reached")

    async def _post(self, post: Post) -> Any:
        target, us = post.target, self.adapter._bot_user_id
        names = {ping: (await self._json("GET", "users", ping.person.id))["username"] for ping in post.pings}
        body: Json = {"message": with_pings(post, lambda ping: f"@{names[ping]}")}
        # A thread has no replies to one post in it, so only a name shows whom an answer is for.
        if (
            target.person
            and target.thread not in (None, target.reply_to)
            and not (target.notice or post.live)
        ):
            asker = (await self._json("GET", "users", target.person.id))["username"]
            body["message"] = f"@{asker}\n\n{body['message']}".strip()
        if post.replaces:
            return await self._json("PUT", "posts", post.replaces, "patch", json=body)
        chat = target.chat
        if target.person and not chat:
            chat = (await self._json("POST", "channels", "direct", json=[us, target.person.id]))["id"]
        if post.file:
            form = aiohttp.FormData({"channel_id": chat}, quote_fields=False)
            with post.file.path.open("rb") as stream:
                form.add_field("files", stream, filename=post.file.name, content_type=post.file.mime)
                body["file_ids"] = [(await self._json("POST", "files", data=form))["file_infos"][0]["id"]]
        body |= {"channel_id": chat, "root_id": target.thread or "", "pending_post_id": f"{us}:{post.id}"}
        return await self._json("POST", "posts", json=body)

    async def read(self, attachment: Attachment) -> bytes:
        return await self._call("GET", "files", attachment.id)

    async def fetch(self, chat: str, message_id: str) -> Message:
        return self._message(await self._json("GET", "posts", message_id), {})

    async def read_back(self, chat: str, cursor: str | None) -> Page:
        query = {"per_page": _PAGE, **({"before": cursor} if cursor else {})}
        page = await self._json("GET", "channels", chat, "posts", params=query)
        order = page["order"]
        return Page(self._messages(map(page["posts"].get, order)), order[-1] if len(order) == _PAGE else None)

    async def read_thread(self, chat: str, thread: str) -> Page:
        return Page(self._messages((await self._json("GET", "posts", thread, "thread"))["posts"].values()))


def _attachment(id_: str, about: Json) -> Attachment:
    mime = about.get("mime_type") or ""
    return Attachment(id_, kind_of(mime), about.get("name", ""), mime, about.get("size"))
