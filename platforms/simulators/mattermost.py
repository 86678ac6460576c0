"""A Mattermost server with one bot on it: API v4 and its WebSocket."""

import json
import re

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from .base import Posted
from .plain import Json, PlainServer, Said, form_of
from .server import Hangup

TOKEN = "simulated" + "0" * 17


def _id(word: str) -> str:
    return word.lower().ljust(26, "x")


class MattermostSimulator(PlainServer):
    platform = "mattermost"
    # What a handshake gets during an outage. Some proxies answer 403.
    outage_status = 503
    bot, handle = _id("hermes"), "@hermes"
    people = {name: _id(name) for name in ("Ada", "Ben", "Chen")}  # noqa: RUF012
    features = frozenset({"ambient", "threads", "edits", "deletions", "files_in", "files_out"})

    def __init__(self, chats: int = 16) -> None:
        routes = [
            WebSocketRoute("/api/v4/websocket", self._socket),
            Route("/api/v4/{path:path}", self._api, methods=["GET", "POST", "PUT"]),
        ]
        super().__init__(routes, [_id(f"chat{n:02}") for n in range(chats)])

    @property
    def env(self) -> dict[str, str]:
        return {"MATTERMOST_URL": self.url, "MATTERMOST_TOKEN": TOKEN}

    def dm(self, person: str) -> str:
        return f"dm{person[:24]}"

    def new_id(self) -> str:
        return super().new_id().rjust(26, "p")

    def announce(self, what: str, said: Said) -> None:
        data = {"post": json.dumps(self._post(said))}
        if what == "new":
            kind = "D" if said.chat.startswith("dm") else "O"
            data |= {"channel_type": kind, "sender_name": f"@{self.name_of(said.person)}"}
        event = {"new": "posted", "edited": "post_edited", "deleted": "post_deleted"}[what]
        for peer in self.peers:
            peer.push(json.dumps({"event": event, "data": data, "broadcast": {"channel_id": said.chat}}))

    def _post(self, said: Said) -> Json:
        files = [
            {"id": id_, "name": f.name, "mime_type": f.mime, "size": len(f.data)}
            for id_, f in said.files.items()
        ]
        return {
            "id": said.id,
            "channel_id": said.chat,
            "user_id": said.person,
            "message": said.text,
            "root_id": said.thread or "",
            "type": "",
            "create_at": int(said.at * 1000),
            "edit_at": int((said.edited_at or 0) * 1000),
            "props": {"from_bot": "true"} if said.person == self.bot else {},
            "file_ids": list(said.files),
            "metadata": {"files": files},
        }

    def _user(self, id_: str) -> Json:
        name = "hermes" if id_ == self.bot else self.name_of(id_)
        return {"id": id_, "username": name, "is_bot": id_ == self.bot}

    def _pings(self, text: str) -> tuple[str, ...]:
        words = {
            word.lower() for word in re.findall(r"(?<![^\W_])@(\w+)", re.sub(r"(?ms)^```.*?^```", "", text))
        }
        everyone = ["everyone"] if words & {"all", "channel", "here"} else []
        return (*everyone, *(id_ for name, id_ in self.people.items() if name.lower() in words))

    async def _socket(self, socket: WebSocket) -> None:
        if self.down:
            await socket.send_denial_response(Response(status_code=self.outage_status))
            return
        await self.serve_peer(socket, lambda peer, _: peer.push('{"status": "OK", "seq_reply": 1}'))

    async def _api(self, request: Request) -> Response:
        if self.down or self.rejecting or request.headers.get("authorization") != f"Bearer {TOKEN}":
            return JSONResponse({}, 503 if self.down else 401)
        match request.method, request.path_params["path"].split("/"):
            case "POST", ["posts"]:
                return self._create(await request.json())
            case "PUT", ["posts", id_, "patch"]:
                return JSONResponse(
                    self._post(self.accept(Posted(id_, "", (await request.json())["message"])))
                )
            case "POST", ["files"]:
                self.files[id_ := self.new_id()] = (await form_of(request))[1][0]
                return JSONResponse({"file_infos": [{"id": id_}]}, 201)
            case "POST", ["channels", "direct"]:
                return JSONResponse({"id": self.dm((await request.json())[1])}, 201)
            case "POST", ["users", _, "typing"]:
                return JSONResponse({"status": "OK"})
            case "GET", ["files", id_] if id_ in self.files:
                return Response(self.files[id_].data)
            case _, path:
                found = self._look_up(path)
                return JSONResponse(found or {}, 404 if found is None else 200)

    def _look_up(self, path: list[str]) -> object:
        match path:
            case ["users"]:
                return [*map(self._user, [self.bot, *self.people.values()])]
            case ["users", id_] if id_ in ("me", self.bot, *self.people.values()):
                return self._user(self.bot if id_ == "me" else id_)
            case ["users", "me", "channels"]:
                return [{"id": chat, "name": chat[:6], "type": "O"} for chat in self.chats]
            case ["channels", chat, "posts"]:
                return self._list([said for said in self.log.values() if said.chat == chat])
            case ["channels", chat, *_] if chat in self.chats:
                return {"id": chat, "type": "O", "display_name": chat[:6]}
            case ["posts", id_] if id_ in self.log:
                return self._post(self.log[id_])
            case ["posts", id_, "thread"]:
                return self._list([said for said in self.log.values() if id_ in (said.id, said.thread)])
        return None

    def _list(self, found: list[Said]) -> Json:
        return {
            "order": [said.id for said in reversed(found)],
            "posts": {said.id: self._post(said) for said in found},
        }

    def _create(self, body: Json) -> Response:
        if self.take_throttle():
            return JSONResponse({}, 429)
        text, file = body["message"], next((self.files[id_] for id_ in body.get("file_ids", ())), None)
        said = self.accept(
            Posted(
                "", body["channel_id"], text, body.get("root_id") or None, file=file, pings=self._pings(text)
            )
        )
        return Hangup() if self.take_lost_reply() else JSONResponse(self._post(said), 201)
