"""The part of Feishu's HTTP API that a chat bot uses."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from .base import Upload
from .feishu_chats import APP_ID, APP_SECRET, BOT, NAMES, PEOPLE, TENANT, Chats, Json, Refusal
from .feishu_wire import SERVICE
from .server import Hangup

SCOPES = {
    "im:message:send_as_bot",
    "im:message.group_at_msg:readonly",
    "im:message.p2p_msg:readonly",
    "im:message.group_msg",
    "im:message:readonly",
    "im:resource",
    "im:chat:read",
    "im:chat.members:read",
    "im:message.reactions:write_only",
}

_IM = "/open-apis/im/v1"
_RIGHTS = "/open-apis/drive/v1/permissions/{id}"
_MIB = 1024 * 1024


class OpenApi(Chats):
    """Each endpoint has a name, under which `calls` records it and `fail_next` fails it."""

    def __init__(self, routes: Sequence[BaseRoute], chats: Sequence[str]) -> None:
        message, react = f"{_IM}/messages/{{id}}", "im:message.reactions:write_only"
        endpoints: list[tuple[str, str, Callable[..., Any], str]] = [
            ("POST", "/callback/ws/endpoint", self._endpoint, ""),
            ("POST", "/open-apis/auth/v3/tenant_access_token/internal", self._login, ""),
            ("GET", "/open-apis/bot/v3/info", self._bot, ""),
            ("GET", "/open-apis/application/v6/scopes", self._scopes, ""),
            ("GET", "/open-apis/contact/v3/users/{id}", self._user, "contact:user.base:readonly"),
            ("POST", "/open-apis/contact/v3/users/batch_get_id", self._ids, "contact:user.id:readonly"),
            (
                "GET",
                "/open-apis/docx/v1/documents/{id}/raw_content",
                self._raw_content,
                "docx:document:readonly",
            ),
            ("GET", f"{_RIGHTS}/members", self._collaborators, "docs:permission.member:retrieve"),
            ("GET", f"{_RIGHTS}/public", self._sharing, "docs:permission.setting:read"),
            ("GET", f"{_IM}/chats", self._list_chats, "im:chat:read"),
            ("GET", f"{_IM}/chats/{{id}}", self._chat, "im:chat:read"),
            ("GET", f"{_IM}/chats/{{id}}/members", self._members, "im:chat.members:read"),
            ("GET", f"{_IM}/chats/{{id}}/members/is_in_chat", self._is_in_chat, "im:chat.members:read"),
            ("GET", f"{_IM}/messages", self._history, "im:message:readonly"),
            ("POST", f"{_IM}/messages", self._create, "im:message:send_as_bot"),
            ("GET", message, self._get, "im:message:readonly"),
            ("PUT", message, self._edit, "im:message:send_as_bot"),
            ("PATCH", message, self._patch, "im:message:send_as_bot"),
            ("POST", f"{message}/reply", self._reply, "im:message:send_as_bot"),
            ("GET", f"{message}/resources/{{key}}", self._download, "im:message:readonly"),
            ("POST", f"{message}/reactions", self._react, react),
            ("DELETE", f"{message}/reactions/{{key}}", self._unreact, react),
            ("POST", f"{_IM}/images", self._upload_image, "im:resource"),
            ("POST", f"{_IM}/files", self._upload_file, "im:resource"),
        ]
        super().__init__([*routes, *(self._route(*endpoint) for endpoint in endpoints)], chats)
        self.scopes = set(SCOPES)
        self.calls: list[str] = []
        # By token: its text, whom its link is open to, and its collaborators' ids.
        self.documents: dict[str, tuple[str, str, Sequence[str]]] = {}
        # By reaction id: the message, and the emoji.
        self.reactions: dict[str, tuple[str, str]] = {}
        # The one token that is valid. Change it to revoke those given out.
        self.token = "t-simulated"
        self.ping_seconds = 120
        self.user_agent = ""
        self._failures: dict[str, list[Refusal]] = {}

    def fail_next(self, endpoint: str, code: int, status: int = 400) -> None:
        self._failures.setdefault(endpoint, []).append(Refusal(code, status))

    def client_config(self) -> Json:
        timing = {"ReconnectCount": -1, "ReconnectInterval": 1, "ReconnectNonce": 0}
        return {"PingInterval": self.ping_seconds, **timing}

    def _route(self, method: str, path: str, handler: Callable[..., Any], scope: str) -> Route:
        name = handler.__name__.lstrip("_")

        async def serve(request: Request) -> Response:
            self.calls.append(name)
            if self.down:
                return Response("<h1>502 Bad Gateway</h1>", 502, media_type="text/html")
            try:
                self._admit(name, scope, request)
                answer = handler(request)
                answer = await answer if inspect.isawaitable(answer) else answer
            except Refusal as refusal:
                return JSONResponse({"code": refusal.code, "msg": "refused"}, refusal.status, refusal.headers)
            return answer if isinstance(answer, Response) else _ok(data=answer)

        return Route(path, serve, methods=[method])

    def _admit(self, name: str, scope: str, request: Request) -> None:
        if self._failures.get(name):
            raise self._failures[name].pop(0)
        if name in ("endpoint", "login"):
            return
        if self.rejecting or request.headers.get("authorization") != f"Bearer {self.token}":
            raise Refusal(99991663)
        if scope and scope not in self.scopes:
            raise Refusal(99991672)

    # The app

    async def _endpoint(self, request: Request) -> Json:
        if self.rejecting or await request.json() != {"AppID": APP_ID, "AppSecret": APP_SECRET}:
            raise Refusal(1000040345, 200)
        self.user_agent = request.headers["user-agent"]
        url = f"{self.ws_url}/ws/v2?device_id={self.new_id('device')}&service_id={SERVICE}"
        return {"URL": url, "ClientConfig": self.client_config()}

    async def _login(self, request: Request) -> Response:
        if self.rejecting or await request.json() != {"app_id": APP_ID, "app_secret": APP_SECRET}:
            raise Refusal(10014, 200)
        return _ok(tenant_access_token=self.token, expire=7200)

    def _bot(self, request: Request) -> Response:
        return _ok(bot={"open_id": BOT, "app_name": NAMES[BOT], "activate_status": 2})

    def _scopes(self, request: Request) -> Json:
        return {
            "scopes": [
                {
                    "scope_name": scope,
                    "grant_status": 1 if scope in self.scopes else 2,
                    "scope_type": "tenant",
                }
                for scope in sorted(SCOPES | self.scopes)
            ]
        }

    # People and chats

    def _user(self, request: Request) -> Json:
        if (person := request.path_params["id"]) not in PEOPLE.values():
            raise Refusal(41050)
        return {"user": {"open_id": person, "user_id": NAMES[person].lower(), "name": NAMES[person]}}

    async def _ids(self, request: Request) -> Json:
        known = {f"{name.lower()}@example.com": {"user_id": id_} for name, id_ in PEOPLE.items()}
        return {"user_list": [{"email": e, **known.get(e, {})} for e in (await request.json())["emails"]]}

    def _list_chats(self, request: Request) -> Json:
        return _page(
            request, [{"chat_id": chat, "name": f"Group {n}"} for n, chat in enumerate(self.chats)], 100
        )

    def _chat(self, request: Request) -> Json:
        self.require_member(chat := request.path_params["id"])
        return {
            "chat_mode": "p2p" if self.is_direct(chat) else "group",
            "external": False,
            "tenant_key": TENANT,
        }

    def _members(self, request: Request) -> Json:
        self.require_member(chat := request.path_params["id"])
        people = [person for person in PEOPLE.values() if chat in self.chats or chat == self.dm(person)]
        return _page(request, [{"member_id": person, "name": NAMES[person]} for person in people], 100)

    def _is_in_chat(self, request: Request) -> Json:
        return {
            "is_in_chat": request.path_params["id"] in self.chats or self.is_direct(request.path_params["id"])
        }

    # Reading

    def _history(self, request: Request) -> Json:
        query, everything = request.query_params, self.messages.values()
        if query["container_id_type"] == "thread":
            items = [item for item in everything if item.get("thread_id") == query["container_id"]]
        else:
            self.require_member(query["container_id"])
            items = [
                item
                for item in everything
                if item["chat_id"] == query["container_id"]
                and not ("thread_id" in item and "root_id" in item)
                and int(item["create_time"]) >= 1000 * int(query.get("start_time", 0))
            ]
        return _page(request, items[::-1] if query.get("sort_type") == "ByCreateTimeDesc" else items, 50)

    def _get(self, request: Request) -> Json:
        if not (item := self.messages.get(request.path_params["id"])):
            raise Refusal(230001)
        return {"items": [item, *self.forwards.get(item["message_id"], ())]}

    def _download(self, request: Request) -> Response:
        key = request.path_params["key"]
        message = self.standing(request.path_params["id"])
        holders = [message, *self.forwards.get(message["message_id"], ())]
        if not any(key in holder["body"]["content"] for holder in holders):
            raise Refusal(234003)
        file_type, file = self.files[key]
        if (file_type == "message") != (request.query_params["type"] == "image"):
            raise Refusal(234001)
        return Response(file.data, headers={"content-disposition": "attachment"}, media_type=file.mime)

    # Documents

    def _raw_content(self, request: Request) -> Json:
        return {"content": self._document(request)[0]}

    def _sharing(self, request: Request) -> Json:
        return {"permission_public": {"link_share_entity": self._document(request)[1]}}

    def _collaborators(self, request: Request) -> Json:
        return {"items": [{"member_id": member, "perm": "view"} for member in self._document(request)[2]]}

    def _document(self, request: Request) -> tuple[str, str, Sequence[str]]:
        if request.path_params["id"] not in self.documents:
            raise Refusal(1770032, 403)
        return self.documents[request.path_params["id"]]

    # Writing

    async def _create(self, request: Request) -> Json | Response:
        body = await self._post_body(request)
        receiver, kind = body["receive_id"], request.query_params["receive_id_type"]
        if kind != "chat_id" and (kind != "open_id" or receiver not in PEOPLE.values()):
            raise Refusal(230013)
        item = self.accept_post(receiver if kind == "chat_id" else self.dm(receiver), body)
        return Hangup() if self.take_lost_reply() else item

    async def _reply(self, request: Request) -> Json | Response:
        body, parent = await self._post_body(request), self.standing(request.path_params["id"])
        item = self.accept_post(parent["chat_id"], body, parent["message_id"])
        return Hangup() if self.take_lost_reply() else item

    async def _edit(self, request: Request) -> Json:
        body = await self._post_body(request)
        return self.accept_edit(request.path_params["id"], body["msg_type"], body["content"])

    async def _patch(self, request: Request) -> Json:
        self.accept_edit(
            request.path_params["id"], "interactive", (await self._post_body(request))["content"]
        )
        return {}

    async def _post_body(self, request: Request) -> Json:
        if (seconds := self.take_throttle()) is not None:
            raise Refusal(99991400, 429, {"x-ogw-ratelimit-reset": f"{seconds:g}"})
        body: Json = await request.json()
        if len(await request.body()) > (150_000 if body.get("msg_type") == "text" else 30_000):
            raise Refusal(230025)
        return body

    async def _react(self, request: Request) -> Json:
        message, reaction = self.standing(request.path_params["id"]), self.new_id("reaction")
        self.reactions[reaction] = (
            message["message_id"],
            (await request.json())["reaction_type"]["emoji_type"],
        )
        return {"reaction_id": reaction}

    def _unreact(self, request: Request) -> Json:
        if not self.reactions.pop(request.path_params["key"], None):
            raise Refusal(231011)
        return {}

    async def _upload_image(self, request: Request) -> Json:
        return await self._upload(request, "image", 10 * _MIB)

    async def _upload_file(self, request: Request) -> Json:
        return await self._upload(request, "file", 30 * _MIB)

    async def _upload(self, request: Request, field: str, most: int) -> Json:
        form = await _form(request)
        if not 0 < len(data := form[field]) <= most:
            raise Refusal(234006 if data else 234010)
        file = Upload(form.get("file_name", b"image").decode(), "application/octet-stream", data)
        return {f"{field}_key": self.store_file(file, form[f"{field}_type"].decode())}


async def _form(request: Request) -> dict[str, bytes]:
    """lark-oapi gives its file no filename, and Starlette would then take the bytes for text."""
    boundary = request.headers["content-type"].partition("boundary=")[2].encode()
    parts = (part.partition(b"\r\n\r\n") for part in (await request.body()).split(b"--" + boundary)[1:-1])
    return {head.split(b'"')[1].decode(): data.removesuffix(b"\r\n") for head, _, data in parts}


def _ok(**fields: Any) -> Response:
    return JSONResponse({"code": 0, "msg": "success", **fields})


def _page(request: Request, items: list[Json], most: int) -> Json:
    start, size = (
        int(request.query_params.get("page_token") or 0),
        int(request.query_params.get("page_size", 20)),
    )
    if size > most:
        raise Refusal(99992402)
    return {
        "items": items[start : start + size],
        "has_more": start + size < len(items),
        "page_token": str(start + size),
    }
