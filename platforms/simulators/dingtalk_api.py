"""The HTTP side of a DingTalk organisation: tokens, webhooks, the robot API, cards and media."""

import base64
import hashlib
import itertools
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from email import message_from_bytes, policy
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from .base import Posted, Upload
from .server import ChatServer, Hangup

Json = dict[str, Any]

CLIENT_ID, CLIENT_SECRET, ROBOT = "dingsimulated", "simulated-secret", "dingsimulatedrobot"
CORP, CARD_TEMPLATE = "dingcorp", "simulated-template.schema"
MAX_PARAM_BYTES = 15_000
MAX_UPLOAD_BYTES = 20 * 1024 * 1024


def opaque(seed: str) -> str:
    """DingTalk's ids are base64, so they hold `+`, `/` and `=`."""
    return base64.b64encode(hashlib.sha256(seed.encode()).digest()[:16]).decode()


BOT = f"$:LWCP_v1:${opaque('bot')}"
PEOPLE = {name: f"$:LWCP_v1:${opaque(name)}" for name in ("Ada", "Ben", "Chen")}
STAFF = {person: f"staff{number}" for number, person in enumerate(PEOPLE.values(), 1001)}
_BY_STAFF = {staff: person for person, staff in STAFF.items()}


class Denied(Exception):
    """A number is an `errcode` of the older API, which comes inside HTTP 200."""

    def __init__(self, code: str | int, status: int = 400) -> None:
        self.response = (
            JSONResponse({"errcode": code, "errmsg": "refused"})
            if isinstance(code, int)
            else JSONResponse({"code": code, "message": "refused"}, status)
        )


class OpenApi(ChatServer):
    def __init__(self, routes: Sequence[BaseRoute], chats: Sequence[str]) -> None:
        handlers: dict[str, Callable[[Json], Json | Response]] = {
            "/v1.0/gateway/connections/open": self._open_connection,
            "/v1.0/oauth2/accessToken": self._access_token,
            "/v1.0/robot/groupMessages/send": self._send_to_group,
            "/v1.0/robot/oToMessages/batchSend": self._send_to_person,
            "/v1.0/robot/messageFiles/download": self._download_address,
            "/v1.0/robot/emotion/reply": self._react,
            "/v1.0/robot/emotion/recall": self._unreact,
            "/v1.0/card/instances/createAndDeliver": self._deliver_card,
            "/v1.0/card/streaming": self._stream_card,
            "/robot/sendBySession": self._send_by_session,
            "/media/upload": self._upload,
        }
        api = [
            Route(path, self._endpoint(handle), methods=["POST", "PUT"]) for path, handle in handlers.items()
        ]
        super().__init__([*routes, *api, Route("/files/{code}", self._serve_file)])
        self.chats = chats
        # The path and body of each call.
        self.calls: list[tuple[str, Json]] = []
        self.reactions: dict[str, list[str]] = {}
        self.tickets: set[str] = set()
        # Each webhook's chat, and when it expires.
        self.sessions: dict[str, tuple[str, float]] = {}
        self.tokens: set[str] = set()
        self._files: dict[str, Upload] = {}
        self._failures: dict[str, list[Denied]] = {}
        self._numbers = itertools.count(1)

    def dm(self, person: str) -> str:
        return f"cid{opaque(f'dm {person}')}"

    def calls_to(self, ending: str) -> list[Json]:
        return [body for path, body in self.calls if path.endswith(ending)]

    def fail_next(self, ending: str, code: str | int, status: int = 400) -> None:
        """Refuse the next call whose path ends so."""
        self._failures.setdefault(ending, []).append(Denied(code, status))

    def new_id(self, prefix: str) -> str:
        return f"{prefix}{opaque(str(next(self._numbers)))}"

    def store_file(self, file: Upload) -> str:
        self._files[code := f"code{next(self._numbers)}"] = file
        return code

    def webhook(self, chat: str, expires_at: float) -> str:
        self.sessions[session := f"session{next(self._numbers)}"] = (chat, expires_at)
        return f"{self.url}/robot/sendBySession?session={session}"

    def _endpoint(
        self, handle: Callable[[Json], Json | Response]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            if self.down:
                return Response(status_code=503)
            path, body = request.url.path, {**request.query_params, **await _body(request)}
            self.calls.append((path, body))
            try:
                if path.startswith(("/v1.0/robot", "/v1.0/card")):
                    self._require_token(request.headers.get("x-acs-dingtalk-access-token"))
                for ending, failures in list(self._failures.items()):
                    if failures and path.endswith(ending):
                        raise failures.pop(0)
                answer = handle(body)
            except Denied as denied:
                return denied.response
            return JSONResponse(answer) if isinstance(answer, dict) else answer

        return endpoint

    def _require_token(self, token: str | None) -> None:
        if self.rejecting or token not in self.tokens:
            raise Denied("InvalidAuthentication")

    def _open_connection(self, body: Json) -> Json:
        if self.rejecting or (body["clientId"], body["clientSecret"]) != (CLIENT_ID, CLIENT_SECRET):
            raise Denied("authFailed", 401)
        self.tickets.add(ticket := self.new_id("ticket"))
        return {"endpoint": f"{self.ws_url}/connect", "ticket": ticket}

    def _access_token(self, body: Json) -> Json:
        if self.rejecting or (body["appKey"], body["appSecret"]) != (CLIENT_ID, CLIENT_SECRET):
            raise Denied("invalidClientIdOrSecret")
        self.tokens.add(token := f"token{next(self._numbers)}")
        return {"accessToken": token, "expireIn": 7200}

    def _send_by_session(self, body: Json) -> Json | Response:
        chat, expires_at = self.sessions.get(body["session"], ("", 0))
        if expires_at < time.time():
            raise Denied(300001)
        text = body["text"]["content"] if body["msgtype"] == "text" else body["markdown"]["text"]
        at = body.get("at", {})
        for name, person in PEOPLE.items():  # As the app shows them.
            text = (
                text.replace(f"@{STAFF[person]}", f"@{name}")
                if STAFF[person] in at.get("atUserIds", ())
                else text
            )
        post = Posted(
            self.new_id("msg"), chat, text, pings=_pings(at.get("atUserIds", ()), at.get("isAtAll"))
        )
        return self._accept(post, {"errcode": 0, "errmsg": "ok"}, too_fast=130101)

    def _send_to_group(self, body: Json) -> Json | Response:
        return self._send(self._group(body["openConversationId"]), body)

    def _send_to_person(self, body: Json) -> Json | Response:
        [staff] = body["userIds"]
        if staff not in _BY_STAFF:
            return {"processQueryKey": self.new_id("key"), "invalidStaffIdList": [staff]}
        return self._send(self.dm(_BY_STAFF[staff]), body)

    def _send(self, chat: str, body: Json) -> Json | Response:
        _require_robot(body)
        if len(body["msgParam"].encode()) > MAX_PARAM_BYTES:
            raise Denied("invalidParameter.msgParam.tooLong")
        post, fields = Posted(self.new_id("key"), chat, ""), json.loads(body["msgParam"])
        match body["msgKey"]:
            case "sampleMarkdown":
                post.text = fields["text"]
            case "sampleImageMsg":
                post.file = self._files[fields["photoURL"]]
            case "sampleFile":
                file = self._files[fields["mediaId"]]
                post.file = Upload(fields["fileName"], file.mime, file.data)
            case _:
                raise Denied("invalidParameter.msgKey.invalid")
        return self._accept(post, {"processQueryKey": post.id})

    def _deliver_card(self, body: Json) -> Json | Response:
        if body["cardTemplateId"] != CARD_TEMPLATE:
            raise Denied("param.templateNotExist")
        space, _, place = body["openSpaceId"].removeprefix("dtv1.card//").partition(".")
        chat = self._group(place) if space == "IM_GROUP" else self.dm(_BY_STAFF[place])
        at = body.get("imGroupOpenDeliverModel", {}).get("atUserIds", {})
        text = body["cardData"]["cardParamMap"].get("content", "")
        post = Posted(body["outTrackId"], chat, text, pings=_pings(at, "@ALL" in at))
        return self._accept(post, {"success": True, "result": {"deliverResults": [{"success": True}]}})

    def _stream_card(self, body: Json) -> Json:
        for post in self.posted:
            if post.id == body["outTrackId"]:
                post.text = ("" if body["isFull"] else post.text) + body["content"]
                return {"success": True}
        raise Denied("param.stream.outTrackId")

    def _accept(self, post: Posted, answer: Json, too_fast: str | int = "send.too.fast") -> Json | Response:
        if self.take_throttle() is not None:
            raise Denied(too_fast)
        self.posted.append(post)
        return Hangup() if self.take_lost_reply() else answer

    def _group(self, chat: str) -> str:
        if chat not in self.chats:
            raise Denied("invalid.openConversationId")
        return chat

    def _react(self, body: Json) -> Json:
        self.reactions.setdefault(body["openMsgId"], []).append(body["emotionName"])
        return {"success": True}

    def _unreact(self, body: Json) -> Json:
        shown = self.reactions.get(body["openMsgId"], [])
        shown[:] = [name for name in shown if name != body["emotionName"]]
        return {"success": True}

    def _upload(self, body: Json) -> Json:
        if body["access_token"] not in self.tokens:
            raise Denied(40014)
        if len(body["media"].data) > MAX_UPLOAD_BYTES:
            raise Denied(40006)
        return {
            "errcode": 0,
            "errmsg": "ok",
            "type": body["type"],
            "media_id": self.store_file(body["media"]),
        }

    def _download_address(self, body: Json) -> Json:
        _require_robot(body)
        if body["downloadCode"] not in self._files:
            raise Denied("invalidParameter.downloadCode")
        return {"downloadUrl": f"{self.url}/files/{body['downloadCode']}"}

    async def _serve_file(self, request: Request) -> Response:
        return Response(self._files[request.path_params["code"]].data, media_type="application/octet-stream")


def _require_robot(body: Json) -> None:
    if body["robotCode"] not in (ROBOT, CLIENT_ID):
        raise Denied("invalidParameter.robotCode.notExsit")


def _pings(staff: Sequence[str], everyone: object) -> tuple[str, ...]:
    return ("everyone",) if everyone else tuple(_BY_STAFF[each] for each in staff if each in _BY_STAFF)


async def _body(request: Request) -> Json:
    kind = request.headers.get("content-type", "")
    if not kind.startswith("multipart/"):
        return dict(await request.json())
    whole = f"content-type: {kind}\r\n\r\n".encode() + await request.body()
    parts: Any = message_from_bytes(whole, policy=policy.HTTP).get_payload()
    return {
        part.get_param("name", header="content-disposition"): (
            Upload(part.get_filename(), part.get_content_type(), part.get_payload(decode=True))
            if part.get_filename()
            else part.get_payload()
        )
        for part in parts
    }
