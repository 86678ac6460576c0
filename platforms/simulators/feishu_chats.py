"""A Feishu tenant's messages and files, with the rules that the bot's own posts must keep to."""

import itertools
import json
import re
import time
from collections.abc import Sequence
from typing import Any

from starlette.routing import BaseRoute

from .base import Posted, Upload
from .server import ChatServer

Json = dict[str, Any]

APP_ID, APP_SECRET, BOT, TENANT = "cli_simulated", "simulated-secret", "ou_hermes", "tenant_home"
PEOPLE = {"Ada": "ou_ada", "Ben": "ou_ben", "Chen": "ou_chen"}
# Belongs to another organisation.
GUEST = "ou_guest"
NAMES = {BOT: "Hermes", GUEST: "Guest", **{person: name for name, person in PEOPLE.items()}}

_UUID_SECONDS = 3600
_MAX_EDITS = 20
_AT_TAG = re.compile(r"<at\s+(?:user_)?id=[\"']?([\w-]+)", re.IGNORECASE)
# The kind of upload that each type of message takes.
_FILE_TYPES = {"image": {"message"}, "audio": {"opus"}, "media": {"mp4"}}


class Refusal(Exception):
    def __init__(self, code: int, status: int = 400, headers: dict[str, str] | None = None) -> None:
        self.code, self.status, self.headers = code, status, headers


class Chats(ChatServer):
    """Messages are kept as the history API gives them. Use its methods on the server's thread."""

    def __init__(self, routes: Sequence[BaseRoute], chats: Sequence[str]) -> None:
        super().__init__(routes)
        self.chats = chats
        self.messages: dict[str, Json] = {}
        # The messages inside each merged forward.
        self.forwards: dict[str, list[Json]] = {}
        # By key: the type that it was uploaded as, and the file.
        self.files: dict[str, tuple[str, Upload]] = {}
        # When each uuid was used, and for which message. Clear it to let the hour pass.
        self.uuids: dict[str, tuple[float, str]] = {}
        self._edits: dict[str, int] = {}
        self._numbers = itertools.count(1)

    def dm(self, person: str) -> str:
        return f"oc_dm_{person.removeprefix('ou_')}"

    def is_direct(self, chat: str) -> bool:
        return chat in map(self.dm, PEOPLE.values())

    def require_member(self, chat: str) -> None:
        if chat not in self.chats and not self.is_direct(chat):
            raise Refusal(230002)

    def new_id(self, prefix: str) -> str:
        return f"{prefix}_{next(self._numbers):08x}"

    def now(self) -> str:
        """A millisecond of its own, which is waited for: a burst must not be dated in the future."""
        moment = int(time.time() * 1000) + 1
        while time.time() * 1000 <= moment:
            time.sleep(0.0002)
        return str(moment)

    def store_file(self, file: Upload, file_type: str) -> str:
        key = self.new_id("img" if file_type == "message" else "file")
        self.files[key] = file_type, file
        return key

    def new_item(self, chat: str, sender: str, kind: str, content: str) -> Json:
        is_app, at = sender.startswith("cli_"), self.now()
        return {
            "message_id": self.new_id("om"),
            "chat_id": chat,
            "msg_type": kind,
            "create_time": at,
            "update_time": at,
            "deleted": False,
            "updated": False,
            "body": {"content": content},
            "sender": {
                "id": sender,
                "id_type": "app_id" if is_app else "open_id",
                "sender_type": "app" if is_app else "user",
                "tenant_key": "tenant_other" if sender == GUEST else TENANT,
            },
        }

    def append(self, item: Json, parent_id: str | None, in_topic: bool) -> None:
        """A reply to anything in a topic is in that topic, under its first message."""
        if parent_id:
            parent = self.messages[parent_id]
            if in_topic and "thread_id" not in parent:
                parent["thread_id"] = self.new_id("omt")
            if topic := parent.get("thread_id"):
                root = next(id_ for id_, other in self.messages.items() if other.get("thread_id") == topic)
                item |= {"thread_id": topic, "root_id": root, "parent_id": root}
            else:
                item |= {"root_id": parent.get("root_id", parent_id), "parent_id": parent_id}
        self.messages[item["message_id"]] = item

    def standing(self, message_id: str) -> Json:
        if message_id not in self.messages:
            raise Refusal(231003)
        if self.messages[message_id]["deleted"]:
            raise Refusal(230011)
        return self.messages[message_id]

    def accept_post(self, chat: str, body: Json, parent_id: str | None = None) -> Json:
        self.require_member(chat)
        if len(uuid := body.get("uuid") or "") > 50:
            raise Refusal(230001)
        used_at, earlier = self.uuids.get(uuid, (0.0, ""))
        if uuid and time.time() - used_at < _UUID_SECONDS:
            return self.messages[earlier]
        item = self.new_item(chat, APP_ID, body["msg_type"], body["content"])
        post = self._as_seen(item)
        self.append(item, parent_id, bool(body.get("reply_in_thread")))
        post.reply_to, post.thread = item.get("parent_id"), item["root_id"] if "thread_id" in item else None
        self.uuids[uuid] = time.time(), post.id
        self.posted.append(post)
        return item

    def accept_edit(self, message_id: str, kind: str, content: str) -> Json:
        item = self.standing(message_id)
        if item["sender"]["id"] != APP_ID or (kind == "interactive") != (item["msg_type"] == "interactive"):
            raise Refusal(230054)
        if kind == "interactive":
            cards = (json.loads(text) for text in (content, item["body"]["content"]))
            if not all(card.get("config", {}).get("update_multi") for card in cards):
                raise Refusal(230099)
        elif self._edits.get(message_id, 0) >= _MAX_EDITS:
            raise Refusal(230072)
        change = {"msg_type": kind, "body": {"content": content}, "updated": True, "update_time": self.now()}
        seen = self._as_seen(item | change)
        item |= change
        self._edits[message_id] = self._edits.get(message_id, 0) + 1
        [post] = [post for post in self.posted if post.id == message_id]
        post.text, post.buttons, post.pings = seen.text, seen.buttons, seen.pings
        return item

    def _as_seen(self, item: Json) -> Posted:
        kind, content = item["msg_type"], json.loads(item["body"]["content"])
        post = Posted(item["message_id"], item["chat_id"], "")
        if kind == "text":
            nodes = [{"tag": "md", "text": content["text"]}]
        elif kind == "post":
            nodes = [node for row in content["zh_cn"]["content"] for node in row]
        elif kind == "interactive":
            nodes = [element.get("text", element) for element in _elements(content)]
            post.buttons = tuple(button["text"]["content"] for button in buttons_of(item))
        else:
            file_type, post.file = self.files[content["image_key" if kind == "image" else "file_key"]]
            if file_type not in _FILE_TYPES.get(kind, {"pdf", "doc", "xls", "ppt", "stream"}):
                raise Refusal(230055)
            return post
        texts = [(node["tag"], node.get("text") or node.get("content") or "") for node in nodes]
        if (
            any(tag == "md" and re.search(r"!\[.*]\((?!img_)", text) for tag, text in texts)
            and kind == "post"
        ):
            raise Refusal(230001)  # An image must have been uploaded first.
        post.text = "\n".join(text for _, text in texts if text)
        pinged = [node["user_id"] for node in nodes if node["tag"] == "at"]
        pinged += [who for tag, text in texts if tag != "plain_text" for who in _AT_TAG.findall(text)]
        pinged += ["all"] * ("@_all" in post.text)
        post.pings = tuple("everyone" if who == "all" else who for who in pinged)
        return post


def _elements(card: Json) -> list[Json]:
    return list((card["body"] if card.get("schema") == "2.0" else card)["elements"])


def buttons_of(item: Json) -> list[Json]:
    elements = _elements(json.loads(item["body"]["content"]))
    return [button for element in elements for button in element.get("actions", ())]
