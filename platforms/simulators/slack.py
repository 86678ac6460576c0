"""A Slack workspace with one app in it: Socket Mode, and what people do there."""

import html
import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from .base import Posted, Upload
from .server import Peer
from .slack_api import APP_TOKEN, BOT_TOKEN, BOT_USER, PEOPLE, TEAM, Json, WebApi


class SlackSimulator(WebApi):
    """An event raised while no socket is open is never delivered, and exists only in the history.
    One that was delivered but not acknowledged comes again on the next socket."""

    platform = "slack"
    people = PEOPLE
    features = frozenset(
        {"ambient", "threads", "edits", "deletions", "files_in", "files_out", "buttons"}
        | {"redelivery", "reconcile", "backfill"}
    )

    def __init__(self, chats: int = 16) -> None:
        super().__init__([WebSocketRoute("/link", self._link)], [f"C0CHAT{n:02}" for n in range(chats)])
        self._envelope_ids = itertools.count(1)
        self._unacked: dict[str, tuple[str | None, Json]] = {}
        self._delivered: dict[str, Json] = {}

    @property
    def env(self) -> dict[str, str]:
        return {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}

    @property
    def settings(self) -> dict[str, Any]:
        return {"base_url": f"{self.url}/api/"}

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
        """As in Slack's composer, `@Ada` and `@channel` become mentions. Slack has no quotes."""
        text = f"<@{BOT_USER}> {_composed(text)}" if mention else _composed(text)
        message: Json = {"user": person, "text": text, "team": TEAM}
        if files:
            message |= {"subtype": "file_share", "files": [self.store_file(file) for file in files]}
        return self.publish(chat, message, thread)

    def alert(self, chat: str, text: str) -> str:
        """Post as a monitoring bot, whose words are all in an attachment."""
        bot = {"subtype": "bot_message", "bot_id": "B0MONITOR", "username": "Monitor"}
        return self.publish(chat, {**bot, "text": "", "attachments": [{"text": _composed(text)}]})

    def publish(self, chat: str, message: Json, thread: str | None = None) -> str:
        """Post a message given in Slack's own shape."""
        return self.call(self.append, chat, message, thread)

    def edit(self, chat: str, message_id: str, text: str) -> None:
        self.call(self.change, chat, message_id, {"text": _composed(text)})

    def delete(self, chat: str, message_id: str) -> None:
        self.call(self.remove, chat, message_id)

    def command(self, chat: str, person: str, text: str) -> None:
        """Type a slash command."""
        name, _, rest = text.partition(" ")
        payload = {"command": name, "text": _composed(rest), "user_id": person, "channel_id": chat}
        self.call(self._interact, "slash_commands", chat, person, {**payload, "team_id": TEAM})

    def click(self, post: Posted, person: str, button: str) -> None:
        [(block, element)] = [
            (block, element)
            for block in self.history[post.chat][post.id]["blocks"]
            for element in block.get("elements", ())
            if element["text"]["text"] == button
        ]
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": person, "team_id": TEAM},
            "channel": {"id": post.chat},
            "container": {"message_ts": post.id},
            "actions": [{**element, "block_id": block.get("block_id"), "action_ts": self.call(self.next_ts)}],
        }
        self.call(self._interact, "interactive", post.chat, person, payload)

    def redeliver(self, message_id: str) -> None:
        self.call(self._deliver, {**self._delivered[message_id], "retry_attempt": 1}, message_id)

    def push(self, frame: Json | str) -> None:
        """Write any frame to the newest socket, such as a `disconnect`."""
        self.call(self.peers[-1].push, frame if isinstance(frame, str) else json.dumps(frame))

    def raise_event(self, event: Json) -> None:
        """A mention comes twice, as in Slack: first as `app_mention`, which lacks `channel_type`."""
        events = [{**event, "channel_type": "im" if event["channel"].startswith("D") else "channel"}]
        if f"<@{BOT_USER}>" in event.get("text", "") and not event["channel"].startswith("D"):
            events.insert(0, {**event, "type": "app_mention"})
        for each in events:
            payload = {
                "type": "event_callback",
                "team_id": TEAM,
                "event": each,
                "is_ext_shared_channel": each.get("user_team", TEAM) != TEAM,
                "authorizations": [{"team_id": TEAM, "user_id": BOT_USER, "is_bot": True}],
            }
            envelope = {"type": "events_api", "payload": payload, "accepts_response_payload": False}
            # `acked` counts messages, so the twin of a mention is left out of it.
            counted = each["type"] == "message"
            if counted:
                self._delivered[event["ts"]] = envelope
            self._deliver(envelope, event["ts"] if counted else None)

    def _interact(self, kind: str, chat: str, person: str, payload: Json) -> None:
        ticket = {"trigger_id": self.next_ts(), "response_url": self.response_url(chat, person)}
        self._deliver({"type": kind, "payload": payload | ticket, "accepts_response_payload": True}, None)

    def _deliver(self, envelope: Json, message_id: str | None) -> None:
        if self.peers:
            envelope_id = f"envelope-{next(self._envelope_ids)}"
            self._unacked[envelope_id] = (message_id, envelope)
            self.peers[-1].push(json.dumps({**envelope, "envelope_id": envelope_id}))

    async def _link(self, socket: WebSocket) -> None:
        await self.serve_peer(socket, self._on_ack, self._greet)

    def _greet(self, peer: Peer) -> None:
        peer.push(json.dumps({"type": "hello", "num_connections": len(self.peers)}))
        if len(self.peers) == 1:
            waiting, self._unacked = self._unacked, {}
            for message_id, envelope in waiting.values():
                self._deliver({**envelope, "retry_attempt": 1}, message_id)

    def _on_ack(self, _: Peer, frame: str) -> None:
        message_id, _envelope = self._unacked.pop(json.loads(frame)["envelope_id"], (None, None))
        if message_id:
            self.acked.append(message_id)


def _composed(text: str) -> str:
    tags = {name: f"<@{person}>" for name, person in PEOPLE.items()} | {"channel": "<!channel>"}
    return re.sub(r"@(\w+)", lambda found: tags.get(found[1], found[0]), html.escape(text, quote=False))
