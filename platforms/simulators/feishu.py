"""A Feishu tenant with one app in it: its events, by socket or webhook, and what people do there."""

import json
import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import httpx
import trio
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from . import feishu_wire as wire
from .base import Posted, Upload
from .feishu_api import OpenApi
from .feishu_chats import APP_ID, APP_SECRET, BOT, NAMES, PEOPLE, TENANT, Json, buttons_of
from .server import Peer

ENCRYPT_KEY, VERIFICATION_TOKEN = "simulated-encrypt-key", "simulated-verification-token"

_HEARS_ALL = "im:message.group_msg"
# What an event's message and a history item have in common.
_SHARED_KEYS = ("message_id", "chat_id", "create_time", "root_id", "parent_id", "thread_id")


class FeishuSimulator(OpenApi):
    """An event raised while no socket is open is never delivered, and exists only in the history.
    One that was delivered but not acknowledged comes again on the next socket.

    With `webhook_port`, events are posted there instead, one at a time and until each gets its 200.
    """

    platform = "feishu"
    people = PEOPLE
    features = frozenset(
        {"ambient", "threads", "quotes", "deletions", "files_in", "files_out", "buttons"}
        | {"redelivery", "reconcile", "backfill"}
    )

    def __init__(self, chats: int = 32, webhook_port: int | None = None) -> None:
        super().__init__([WebSocketRoute("/ws/v2", self._link)], [f"oc_chat{n:02}" for n in range(chats)])
        # A longer event is cut into frames of this size, which are sent last first.
        self.part_bytes = 4096
        self.answers_pings = True
        self.pings = 0
        self._webhook_port = webhook_port
        self._posting = trio.StrictFIFOLock()
        self._unacked: dict[str, Json] = {}

    @property
    def env(self) -> dict[str, str]:
        env = {"FEISHU_APP_ID": APP_ID, "FEISHU_APP_SECRET": APP_SECRET}
        if self._webhook_port:
            env |= {"FEISHU_CONNECTION_MODE": "webhook", "FEISHU_WEBHOOK_PORT": str(self._webhook_port)}
            env |= {"FEISHU_ENCRYPT_KEY": ENCRYPT_KEY, "FEISHU_VERIFICATION_TOKEN": VERIFICATION_TOKEN}
        return env

    @property
    def settings(self) -> dict[str, Any]:
        return {"base_url": self.url}

    @property
    def connections(self) -> int:
        if not self._webhook_port:
            return len(self.peers)
        try:
            socket.create_connection(("127.0.0.1", self._webhook_port)).close()
        except ConnectionError:
            return 0
        return 1

    def say(
        self,
        chat: str,
        person: str,
        text: str,
        *,
        mention: bool = False,
        thread: str | None = None,
        quote: str | None = None,
        files: Sequence[Upload] = (),
    ) -> str:
        """As in Feishu's composer, `@Ada` and `@all` become mentions, and images go inline.
        Any other file is a message of its own, which the words then quote."""
        images = []
        for file in files:
            if file.mime.startswith("image/"):
                images.append({"tag": "img", "image_key": self.call(self.store_file, file, "message")})
            else:
                content = {"file_key": self.call(self.store_file, file, "stream"), "file_name": file.name}
                quote = self.publish(chat, person, "file", content, thread=thread)
        text, mentioned = _composed(f"@Hermes {text}" if mention else text)
        if images and (text or len(images) > 1):
            row = [_node(piece) for piece in re.split(r"(@_user_\d+|@_all)", text) if piece]
            kind, body = "post", {"title": "", "content": [row, *([image] for image in images)]}
        elif images:
            kind, body = "image", {"image_key": images[0]["image_key"]}
        elif files and quote and not text:
            return quote
        else:
            kind, body = "text", {"text": text}
        return self.publish(chat, person, kind, body, mentioned=mentioned, thread=thread, quote=quote)

    def publish(
        self,
        chat: str,
        sender: str,
        kind: str,
        content: Json | str,
        *,
        mentioned: Sequence[str] = (),
        thread: str | None = None,
        quote: str | None = None,
    ) -> str:
        """Post content given in Feishu's own shape. `@_user_1` is the first of `mentioned`."""

        def append() -> str:
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
            item = self.new_item(chat, sender, kind, text)
            item["mentions"] = [
                {"key": f"@_user_{n}", "id": person, "id_type": "open_id", "name": NAMES[person]}
                for n, person in enumerate(mentioned, 1)
            ]
            self.append(item, thread or quote, bool(thread))
            self._announce(item)
            return str(item["message_id"])

        return self.call(append)

    def forward(self, chat: str, person: str, lines: Sequence[tuple[str, str]]) -> str:
        """Post a merged forward of (person, text) lines. The first names no upper message."""

        def append() -> str:
            children = [
                self.new_item("oc_far", who, "text", json.dumps({"text": text})) for who, text in lines
            ]
            wrapper = self.publish(chat, person, "merge_forward", "Merged and Forwarded Message")
            self.forwards[wrapper] = [children[0], *(c | {"upper_message_id": wrapper} for c in children[1:])]
            return wrapper

        return self.call(append)

    def edit(self, chat: str, message_id: str, text: str) -> None:
        """Feishu raises no event for this."""
        change = {"body": {"content": json.dumps({"text": text})}, "updated": True}
        self.call(lambda: self.messages[message_id].update(change, update_time=self.now()))

    def delete(self, chat: str, message_id: str) -> None:
        change = {"body": {"content": "This message was recalled"}, "deleted": True, "mentions": []}
        self.call(self.messages[message_id].update, change)
        recall = {"message_id": message_id, "chat_id": chat, "recall_type": "message_owner"}
        self.raise_event("im.message.recalled_v1", {**recall, "recall_time": self.call(self.now)})

    def click(self, post: Posted, person: str, button: str) -> None:
        [value] = [b["value"] for b in buttons_of(self.messages[post.id]) if b["text"]["content"] == button]
        click = {
            "operator": {"tenant_key": TENANT, **_ids(person)},
            "action": {"tag": "button", "value": value},
            "context": {"open_message_id": post.id, "open_chat_id": post.chat},
        }
        self.raise_event("card.action.trigger", click)

    def redeliver(self, message_id: str) -> None:
        """Under a new event id, as Feishu may."""
        self.call(self._announce, self.messages[message_id])

    def push(self, frame: bytes | str) -> None:
        """Write anything to the newest socket."""
        self.call(self.peers[-1].push, frame)

    def raise_event(self, kind: str, event: Json) -> None:
        self.call(self._deliver, self.envelope(kind, event))

    def envelope(self, kind: str, event: Json) -> Json:
        header = {"event_id": self.new_id("event"), "event_type": kind, "create_time": self.call(self.now)}
        header |= {"token": VERIFICATION_TOKEN, "app_id": APP_ID, "tenant_key": TENANT}
        return {"schema": "2.0", "header": header, "event": event}

    def _announce(self, item: Json) -> None:
        sender, is_direct = item["sender"], self.is_direct(item["chat_id"])
        mentions_bot = any(mention["id"] == BOT for mention in item["mentions"])
        if sender["sender_type"] != "user" or not (is_direct or mentions_bot or _HEARS_ALL in self.scopes):
            return
        message = {key: item[key] for key in _SHARED_KEYS if key in item} | {
            "chat_type": "p2p" if is_direct else "group",
            "message_type": item["msg_type"],
            "content": item["body"]["content"],
            "mentions": [{"key": m["key"], "name": m["name"], "id": _ids(m["id"])} for m in item["mentions"]],
        }
        author = {"sender_id": _ids(sender["id"]), "sender_type": "user", "tenant_key": sender["tenant_key"]}
        self.raise_event("im.message.receive_v1", {"sender": author, "message": message})

    def _deliver(self, envelope: Json) -> None:
        payload = json.dumps(envelope, ensure_ascii=False).encode()
        if self._webhook_port:
            self.spawn(self._post, envelope, payload)
        elif self.peers:
            self._unacked[transport_id := self.new_id("frame")] = envelope
            parts = [payload[at : at + self.part_bytes] for at in range(0, len(payload), self.part_bytes)]
            for index, part in reversed(list(enumerate(parts))):
                headers = {"type": "event", "message_id": transport_id, "trace_id": transport_id}
                headers |= {"sum": str(len(parts)), "seq": str(index)}
                self.peers[-1].push(wire.frame(1, headers, part, len(self.messages)))

    async def _post(self, envelope: Json, payload: bytes) -> None:
        url = f"http://127.0.0.1:{self._webhook_port}/feishu/webhook"
        async with self._posting, httpx.AsyncClient(trust_env=False) as client:
            while True:
                body, headers = wire.webhook_request(payload, ENCRYPT_KEY, time.time())
                with suppress(httpx.TransportError):
                    if not self.down and (await client.post(url, content=body, headers=headers)).is_success:
                        return self._note_ack(envelope)
                await trio.sleep(0.1)

    async def _link(self, websocket: WebSocket) -> None:
        await self.serve_peer(websocket, self._on_frame, self._resend)

    def _resend(self, _: Peer) -> None:
        waiting, self._unacked = self._unacked, {}
        for envelope in waiting.values():
            self._deliver(envelope)

    def _on_frame(self, peer: Peer, frame: bytes) -> None:
        headers, payload = wire.read_frame(frame)
        if headers.get("type") == "ping":
            self.pings += 1
            if self.answers_pings:
                peer.push(wire.frame(0, {"type": "pong"}, json.dumps(self.client_config()).encode()))
        elif json.loads(payload)["code"] == 200 and headers.get("message_id") in self._unacked:
            self._note_ack(self._unacked.pop(headers["message_id"]))

    def _note_ack(self, envelope: Json) -> None:
        """A message counts under its own id, and any other event under its type."""
        match envelope:
            case {"event": {"message": {"message_id": str(name)}}} | {"header": {"event_type": str(name)}}:
                self.acked.append(name)


def _composed(text: str) -> tuple[str, list[str]]:
    """The text with placeholders, and the people that they stand for."""
    people, mentioned = {name: person for person, name in NAMES.items()}, []

    def placeholder(found: re.Match[str]) -> str:
        if found[1] not in people:
            return "@_all" if found[1] == "all" else found[0]
        mentioned.append(people[found[1]])
        return f"@_user_{len(mentioned)}"

    return re.sub(r"@(\w+)", placeholder, text), mentioned


def _node(piece: str) -> Json:
    return {"tag": "at", "user_id": piece} if piece.startswith("@_") else {"tag": "text", "text": piece}


def _ids(person: str) -> Json:
    return {"open_id": person, "union_id": person.replace("ou_", "on_")}
