"""A DingTalk organisation with one bot in it: Stream mode, and what people do there."""

import json
import random
import time
from collections.abc import Sequence
from typing import Any

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from .base import Upload
from .dingtalk_api import BOT, CLIENT_ID, CLIENT_SECRET, CORP, PEOPLE, ROBOT, STAFF, Json, OpenApi, opaque
from .server import Peer

BOT_TOPIC = "/v1.0/im/bot/messages/get"

_NAMES = {person: name for name, person in PEOPLE.items()}


class DingTalkSimulator(OpenApi):
    """A group delivers only what mentions the bot. Each message is pushed once, to any one open socket,
    and is lost if there is none."""

    platform = "dingtalk"
    people = PEOPLE
    features = frozenset({"quotes", "files_in", "files_out"})

    def __init__(self, chats: int = 32) -> None:
        groups = [f"cid{opaque(f'group {number}')}" for number in range(chats)]
        super().__init__([WebSocketRoute("/connect", self._connect)], groups)
        # How long the webhooks of new messages last.
        self.webhook_seconds = 90 * 60.0
        # What the client answered to each frame, by the frame's id.
        self.answers: dict[str, Json] = {}
        self._quotable: dict[str, Json] = {}
        self._pushed: dict[str, str] = {}
        self._random = random.Random(0)

    @property
    def env(self) -> dict[str, str]:
        return {"DINGTALK_CLIENT_ID": CLIENT_ID, "DINGTALK_CLIENT_SECRET": CLIENT_SECRET}

    @property
    def settings(self) -> dict[str, Any]:
        return {"base_url": self.url}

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
        """There are no threads. Only pictures go with text, so any other file is posted and then quoted."""
        pictures = [file for file in files if file.mime.startswith("image/")]
        for file in (file for file in files if file not in pictures):
            content = {"downloadCode": self.store_file(file), "fileName": file.name}
            quote = self.publish(chat, person, {"msgtype": "file", "content": content})
        if quote and files and not (text or mention or pictures):
            return quote
        codes = [{"type": "picture", "downloadCode": self.store_file(file)} for file in pictures]
        if len(codes) == 1 and not (text or mention):
            return self.publish(chat, person, {"msgtype": "picture", "content": codes[0]})
        reply = {"isReplyMsg": True, "repliedMsg": self._quoted(quote)} if quote else {}
        if codes:
            pieces = [{"text": f"@Hermes {text}" if mention else text}, *codes]
            fields = {"msgtype": "richText", "content": {"richText": pieces, **reply}}
        else:
            fields = {"msgtype": "text", "text": {"content": f" {text}" if mention else text, **reply}}
        named = [other for name, other in PEOPLE.items() if f"@{name}" in text]
        return self.publish(chat, person, fields, [BOT, *named] if mention else named)

    def publish(self, chat: str, person: str, fields: Json, mentioned: Sequence[str] = ()) -> str:
        """Post a message whose content is given in DingTalk's own shape."""
        now, direct = time.time(), chat == self.dm(person)
        body: Json = {
            "msgId": self.new_id("msg"),
            "conversationId": chat,
            "conversationType": "1" if direct else "2",
            "createAt": int(now * 1000),
            "senderId": person,
            "senderStaffId": STAFF[person],
            "senderNick": _NAMES[person],
            "senderCorpId": CORP,
            "chatbotCorpId": CORP,
            "chatbotUserId": BOT,
            "robotCode": ROBOT,
            "sessionWebhook": self.webhook(chat, now + self.webhook_seconds),
            "sessionWebhookExpiredTime": int((now + self.webhook_seconds) * 1000),
        }
        if not direct:
            at = [{"dingtalkId": each, "staffId": STAFF.get(each)} for each in mentioned]
            body |= {"conversationTitle": "Launch", "isInAtList": BOT in mentioned, "atUsers": at}
        body |= fields
        message_id = str(body["msgId"])
        self._quotable[message_id] = body
        if direct or BOT in mentioned:
            self.call(self._deliver, message_id)
        return message_id

    def redeliver(self, message_id: str) -> None:
        self.call(self._deliver, message_id)

    def signal(self, topic: str, data: Json) -> str:
        """Send the oldest socket a SYSTEM frame, `ping` or `disconnect`, and return its id."""
        frame_id = self.new_id("frame")
        self.push(_frame("SYSTEM", topic, frame_id, data))
        return frame_id

    def push(self, frame: str | bytes) -> None:
        self.call(self.peers[0].push, frame)

    def _quoted(self, message_id: str) -> Json:
        for post in self.posted:
            if post.id == message_id:
                return {"msgType": "text", "msgId": post.id, "senderId": BOT, "content": {"text": post.text}}
        body = self._quotable[message_id]
        return {
            "msgType": body["msgtype"],
            "msgId": message_id,
            "senderId": body["senderId"],
            "createdAt": body["createAt"],
            "content": body.get("content") or {"text": body["text"]["content"]},
        }

    def _deliver(self, message_id: str) -> None:
        if self.peers:
            self._pushed[frame_id := self.new_id("frame")] = message_id
            frame = _frame("CALLBACK", BOT_TOPIC, frame_id, self._quotable[message_id])
            self._random.choice(self.peers).push(frame)

    async def _connect(self, socket: WebSocket) -> None:
        if (ticket := socket.query_params.get("ticket", "")) in self.tickets:
            self.tickets.remove(ticket)
            await self.serve_peer(socket, self._on_ack)
        else:
            await socket.close()

    def _on_ack(self, _: Peer, text: str) -> None:
        ack = json.loads(text)
        frame_id = ack["headers"].get("messageId")
        self.answers[frame_id] = ack
        if ack["code"] == 200 and frame_id in self._pushed:
            self.acked.append(self._pushed[frame_id])


def _frame(kind: str, topic: str, frame_id: str, data: Json) -> str:
    headers = {
        "topic": topic,
        "messageId": frame_id,
        "contentType": "application/json",
        "time": str(int(time.time() * 1000)),
    }
    return json.dumps({"specVersion": "1.0", "type": kind, "headers": headers, "data": json.dumps(data)})
