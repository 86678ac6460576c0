"""A Discord server with one bot in it: REST v10 and the gateway."""

import itertools
import json
import re
import time
from datetime import UTC, datetime

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from .base import Posted
from .plain import Json, PlainServer, Said, form_of
from .server import Hangup, Peer

TOKEN, GUILD = "simulated.discord.token", "900000000000000001"
_EPOCH_MS = 1_420_070_400_000
_PUBLIC_THREAD, _PRIVATE_THREAD = 11, 12
_HEARTBEAT, _IDENTIFY, _RESUME, _INVALID_SESSION, _HELLO, _ACK = 1, 2, 6, 9, 10, 11


class DiscordSimulator(PlainServer):
    """A thread has the id of the message that it hangs from, and is opened by its first reply."""

    platform = "discord"
    bot = "800000000000000009"
    handle = f"<@{bot}>"
    people = {name: f"80000000000000000{n}" for n, name in enumerate(("Ada", "Ben", "Chen"), 1)}  # noqa: RUF012
    features = frozenset({"ambient", "quotes", "edits", "deletions", "files_in", "files_out"})

    def __init__(self, chats: int = 16) -> None:
        routes = [
            WebSocketRoute("/gateway", self._socket),
            Route("/api/v10/{path:path}", self._api, methods=["GET", "POST", "PUT", "PATCH", "DELETE"]),
            Route("/files/{id}", lambda request: Response(self.files[request.path_params["id"]].data)),
        ]
        super().__init__(routes, [f"7000000000000001{n:02}" for n in range(chats)])
        self.reads_content = True
        self.private_threads: set[str] = set()
        self._parents: dict[str, str] = {}
        self._nonces: dict[str, Said] = {}
        self._sequence = itertools.count(1)

    @property
    def env(self) -> dict[str, str]:
        """With two of Hermes's habits off, whose routes are not simulated."""
        return {
            "DISCORD_BOT_TOKEN": TOKEN,
            "DISCORD_AUTO_THREAD": "false",
            "DISCORD_COMMAND_SYNC_POLICY": "off",
        }

    def dm(self, person: str) -> str:
        return f"6{person[1:]}"

    def new_id(self) -> str:
        return str((int(time.time() * 1000) - _EPOCH_MS << 22) + int(super().new_id()) % 4096)

    def announce(self, what: str, said: Said) -> None:
        if said.thread and said.thread not in self._parents:
            self._parents[said.thread] = said.chat
            self._dispatch("THREAD_CREATE", self._channel(said.thread))
        event = {"new": "MESSAGE_CREATE", "edited": "MESSAGE_UPDATE", "deleted": "MESSAGE_DELETE"}[what]
        self._dispatch(event, self._message(said))

    def command(self, thread: str, person: str, name: str, **options: str) -> None:
        """Use one of the bot's slash commands."""
        member = {
            "user": self._user(person),
            "roles": [],
            "flags": 0,
            "joined_at": _time(0),
            "permissions": "0",
        }
        given = [{"name": key, "type": 3, "value": value} for key, value in options.items()]
        about = {"id": self.new_id(), "application_id": self.bot, "type": 2, "token": "t", "version": 1}
        place = {
            "guild_id": GUILD,
            "channel": self._channel(thread),
            "member": member,
            "attachment_size_limit": 0,
        }
        self.call(
            self._dispatch,
            "INTERACTION_CREATE",
            about | place | {"data": {"id": "1", "name": name, "options": given}},
        )

    def _dispatch(self, event: str, data: Json) -> None:
        for peer in self.peers:
            peer.push(json.dumps({"op": 0, "t": event, "s": next(self._sequence), "d": data}))

    def _user(self, id_: str) -> Json:
        return {
            "id": id_,
            "username": self.name_of(id_),
            "discriminator": "0",
            "avatar": None,
            "bot": id_ == self.bot,
        }

    def _channel(self, id_: str) -> Json:
        if id_.startswith("6"):
            return {"id": id_, "type": 1, "recipients": [self._user(f"8{id_[1:]}")]}
        channel = {"id": id_, "type": 0, "guild_id": GUILD, "name": f"chat{id_[-2:]}", "position": 0}
        if id_ not in self._parents:
            return channel
        return channel | {
            "type": _PRIVATE_THREAD if id_ in self.private_threads else _PUBLIC_THREAD,
            "parent_id": self._parents[id_],
            "owner_id": self.bot,
            "message_count": 0,
            "member_count": 0,
            "thread_metadata": {
                "archived": False,
                "auto_archive_duration": 60,
                "archive_timestamp": _time(0),
            },
        }

    def _message(self, said: Said) -> Json:
        files = [
            {"id": id_, "filename": file.name, "content_type": file.mime, "size": len(file.data)}
            | dict.fromkeys(("url", "proxy_url"), f"{self.url}/files/{id_}")
            for id_, file in said.files.items()
        ]
        message: Json = {
            "id": said.id,
            "channel_id": said.thread or said.chat,
            **({} if said.chat.startswith("6") else {"guild_id": GUILD}),
            "author": self._user(said.person),
            "content": said.text,
            "type": 19 if said.quote else 0,
            "timestamp": _time(said.at),
            "edited_timestamp": said.edited_at and _time(said.edited_at),
            "mentions": [self._user(id_) for id_ in re.findall(r"<@(\d+)>", said.text)],
            "attachments": files,
            **{key: [] for key in ("mention_roles", "embeds")},
            **dict.fromkeys(("mention_everyone", "tts", "pinned"), False),
        }
        if said.quote in self.log:
            message["message_reference"] = {"message_id": said.quote, "channel_id": message["channel_id"]}
            message["referenced_message"] = self._message(self.log[said.quote])
        return message

    async def _socket(self, socket: WebSocket) -> None:
        hello = json.dumps({"op": _HELLO, "d": {"heartbeat_interval": 41250}})
        await self.serve_peer(socket, self._on_frame, lambda peer: peer.push(hello))

    def _on_frame(self, peer: Peer, frame: str) -> None:
        if (op := json.loads(frame)["op"]) == _IDENTIFY:
            session = {"session_id": "s", "resume_gateway_url": f"{self.ws_url}/gateway"}
            self._dispatch(
                "READY",
                {"user": self._user(self.bot), "guilds": [{"id": GUILD, "unavailable": True}], **session},
            )
            us = {"user": self._user(self.bot), "roles": [], "flags": 0, "joined_at": _time(0)}
            guild = {"id": GUILD, "name": "Team", "member_count": 4, "members": [us], "unavailable": False}
            self._dispatch("GUILD_CREATE", guild | {"channels": [*map(self._channel, self.chats)]})
        elif op in (_HEARTBEAT, _RESUME):
            peer.push(json.dumps({"op": _ACK} if op == _HEARTBEAT else {"op": _INVALID_SESSION, "d": False}))

    async def _api(self, request: Request) -> Response:
        path = request.path_params["path"].split("/")
        if path == ["gateway"]:
            return JSONResponse({"url": f"{self.ws_url}/gateway"})
        is_known = (
            path[0] in ("interactions", "webhooks") or request.headers.get("authorization") == f"Bot {TOKEN}"
        )
        if self.down or self.rejecting or not is_known:
            return JSONResponse({"code": 0, "message": "No"}, 503 if self.down else 401)
        match request.method, path:
            case "POST", ["channels", channel, "messages"]:
                return await self._send(request, channel, "")
            case "PATCH", ["channels", channel, "messages", id_]:
                return await self._send(request, channel, id_)
            case "POST", ["users", "@me", "channels"]:
                return JSONResponse(self._channel(self.dm(str((await request.json())["recipient_id"]))))
            case "POST", ["interactions", id_, _, "callback"]:
                self.acked.append(id_)
                return JSONResponse({"interaction": {"id": id_, "type": 2}})
            case "GET", _:
                found = self._look_up(path)
                return (
                    JSONResponse({"code": 0, "message": "Unknown"}, 404)
                    if found is None
                    else JSONResponse(found)
                )
        return Response(status_code=204)  # Typing and reactions.

    def _look_up(self, path: list[str]) -> object:
        match path:
            case ["users", id_] if id_ in ("@me", self.bot, *self.people.values()):
                return self._user(self.bot if id_ == "@me" else id_)
            case ["oauth2", "applications", "@me"]:
                about = {"id": self.bot, "name": "Hermes", "description": "", "icon": None, "verify_key": ""}
                rules = {
                    "bot_public": False,
                    "bot_require_code_grant": False,
                    "flags": self.reads_content << 19,
                }
                return about | rules | {"owner": self._user(self.people["Ada"])}
            case ["users", "@me", "guilds"]:
                return [{"id": GUILD, "name": "Team"}]
            case ["guilds", _, "channels"]:
                return [*map(self._channel, self.chats)]
            case ["channels", id_] if id_ in (
                *self.chats,
                *self._parents,
                *map(self.dm, self.people.values()),
            ):
                return self._channel(id_)
            case ["channels", id_, "messages"]:
                return [self._message(s) for s in reversed(self.log.values()) if (s.thread or s.chat) == id_][
                    :99
                ]
            case ["channels", _, "messages", id_] if id_ in self.log:
                return self._message(self.log[id_])
        return None

    async def _send(self, request: Request, channel: str, id_: str) -> Response:
        if seconds := self.take_throttle():
            return JSONResponse({"retry_after": seconds, "global": False}, 429, {"via": "1.1 google"})
        is_form = request.headers["content-type"].startswith("multipart/")
        fields, files = (
            await form_of(request) if is_form else ({"payload_json": (await request.body()).decode()}, [])
        )
        body = json.loads(fields["payload_json"])
        if len(text := body.get("content") or "") > 2000:
            return JSONResponse({"code": 50035, "message": "Invalid Form Body"}, 400)
        if not (said := self._nonces.get(body.get("enforce_nonce") and body["nonce"])):
            allowed = body.get("allowed_mentions") or {"parse": ["users", "everyone"]}
            named = re.findall(r"<@!?(\d+)>", text)
            pings = [
                each
                for each in named
                if "users" in allowed["parse"] or each in map(str, allowed.get("users", ()))
            ]
            pings += ["everyone"] * (
                "everyone" in allowed["parse"] and bool(re.search("@everyone|@here", text))
            )
            chat, thread = (self._parents[channel], channel) if channel in self._parents else (channel, None)
            quote = str(body.get("message_reference", {}).get("message_id", "")) or None
            said = self.accept(
                Posted(id_, chat, text, thread, quote, next(iter(files), None), pings=tuple(pings))
            )
            self._nonces[body.get("nonce") or said.id] = said
        return Hangup() if self.take_lost_reply() else JSONResponse(self._message(said))


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat()
