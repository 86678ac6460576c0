"""The Web API of the Slack simulator, and the history and files behind it."""

import html
import itertools
import json
import mimetypes
import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from .base import Posted, Upload
from .server import ChatServer, Hangup

Json = dict[str, Any]

TEAM, BOT_USER, BOT_ID = "T0TROUPE", "U0HERMES", "B0HERMES"
BOT_TOKEN, APP_TOKEN = "xoxb-simulated", "xapp-simulated"
PEOPLE = {"Ada": "U0ADA", "Ben": "U0BEN", "Chen": "U0CHEN"}
SCOPES = (
    "app_mentions:read,channels:history,channels:read,chat:write,commands,files:read,files:write,"
    "groups:history,groups:read,im:history,im:read,im:write,mpim:history,mpim:read,reactions:write,"
    "usergroups:read,users:read"
)

_NAMES = {person: name for name, person in PEOPLE.items()} | {BOT_USER: "Hermes"}
_POSTS = ("chat.postMessage", "chat.postEphemeral", "chat.update", "files.completeUploadExternal")
_STRUCTURED = ("blocks", "metadata", "files")


class _Error(Exception):
    """Answered as HTTP 200 with `ok: false`."""


class WebApi(ChatServer, ABC):
    def __init__(self, routes: Sequence[BaseRoute], chats: Sequence[str]) -> None:
        own = [
            Route("/api/{method}", self._api, methods=["GET", "POST"]),
            Route("/files/{id}", self._download),
            Route("/uploads/{id}", self._upload, methods=["POST"]),
            Route("/responses/{ticket}", self._respond, methods=["POST"]),
        ]
        super().__init__([*routes, *own])
        self.chats = chats
        self.scopes = SCOPES
        self.page_size = 100
        # Members, by handle.
        self.user_groups: dict[str, list[str]] = {}
        self.zones: dict[str, str] = {}
        self.calls: list[tuple[str, Json]] = []
        self.history: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self._files: dict[str, Upload] = {}
        self._file_ids = itertools.count(1)
        self._tickets: list[tuple[str, str]] = []
        self._errors: dict[str, str] = {}
        self._last_tick = 0
        self.streaming: set[str] = set()
        self._methods: dict[str, Callable[[Json], Json]] = {
            "apps.connections.open": lambda _: {"url": f"{self.ws_url}/link?ticket=1"},
            "assistant.threads.setStatus": lambda _: {},
            "auth.test": lambda _: {
                "team_id": TEAM,
                "team": "Troupe",
                "url": "https://troupe.slack.com/",
                "user_id": BOT_USER,
                "bot_id": BOT_ID,
            },
            "chat.postEphemeral": self._post_ephemeral,
            "chat.postMessage": self._post_message,
            "chat.appendStream": self._append_stream,
            "chat.startStream": self._start_stream,
            "chat.stopStream": self._stop_stream,
            "chat.update": self._update,
            "conversations.history": self._list_history,
            "conversations.info": lambda args: {"channel": {"id": self._chat(args), "is_member": True}},
            "conversations.members": lambda args: self._page(args, "members", list(_NAMES)),
            "conversations.open": lambda args: {"channel": {"id": self.dm(args["users"])}},
            "conversations.replies": self._list_replies,
            "files.completeUploadExternal": self._complete_upload,
            "files.getUploadURLExternal": self._start_upload,
            "files.info": lambda args: {"file": self._describe(args["file"])},
            "reactions.add": lambda _: {},
            "reactions.remove": lambda _: {},
            "usergroups.list": self._user_groups,
            "users.conversations": self._list_chats,
            "users.info": self._user,
        }

    @abstractmethod
    def raise_event(self, event: Json) -> None: ...

    def _user_groups(self, args: Json) -> Json:
        if "usergroups:read" not in self.scopes:
            return {"ok": False, "error": "missing_scope", "needed": "usergroups:read"}
        with_users = str(args.get("include_users")).lower() in ("1", "true")
        groups = [
            {"id": f"S0{handle.upper()}", "handle": handle, **({"users": users} if with_users else {})}
            for handle, users in self.user_groups.items()
        ]
        return {"usergroups": groups}

    def dm(self, person: str) -> str:
        return f"D{person[1:]}"

    def fail_next(self, method: str, error: str) -> None:
        self._errors[method] = error

    def calls_to(self, method: str) -> list[Json]:
        return [args for name, args in self.calls if name == method]

    def next_ts(self) -> str:
        self._last_tick = max(self._last_tick + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._last_tick, 1_000_000))

    def store_file(self, file: Upload) -> Json:
        file_id = f"F0{next(self._file_ids)}"
        self._files[file_id] = file
        return self._describe(file_id)

    def response_url(self, chat: str, person: str) -> str:
        self._tickets.append((chat, person))
        return f"{self.url}/responses/{len(self._tickets) - 1}"

    def append(self, chat: str, message: Json, thread: str | None) -> str:
        ts = self.next_ts()
        message = {"type": "message", **message, "ts": ts}
        if thread and (root := self.history[chat].get(thread)):
            root |= {"thread_ts": thread, "latest_reply": ts, "reply_count": root.get("reply_count", 0) + 1}
            message |= {"thread_ts": thread, "parent_user_id": root.get("user")}
        self.history[chat][ts] = message
        self.raise_event({**message, "channel": chat})
        return ts

    def change(self, chat: str, ts: str, changes: Json) -> None:
        old = self.history[chat][ts]
        self.history[chat][ts] = new = old | changes | {"edited": {"ts": self.next_ts()}}
        self._notice(chat, "message_changed", message=new, previous_message=old)

    def remove(self, chat: str, ts: str) -> None:
        self._notice(chat, "message_deleted", deleted_ts=ts, previous_message=self.history[chat].pop(ts))

    def _notice(self, chat: str, subtype: str, **fields: Any) -> None:
        self.raise_event(
            {"type": "message", "subtype": subtype, "channel": chat, "ts": self.next_ts(), **fields}
        )

    async def _api(self, request: Request) -> Response:
        method, args = request.path_params["method"], await _arguments(request)
        self.calls.append((method, args))
        if self.down:
            return Response(status_code=503)
        if method in _POSTS and (seconds := self.take_throttle()) is not None:
            return JSONResponse({"ok": False, "error": "ratelimited"}, 429, {"retry-after": f"{seconds:g}"})
        try:
            if not self._accepts(request, APP_TOKEN if method.startswith("apps.") else BOT_TOKEN):
                raise _Error("invalid_auth")
            if method in self._errors or method not in self._methods:
                raise _Error(self._errors.pop(method, "unknown_method"))
            answer = self._methods[method](args)
        except _Error as error:
            return JSONResponse({"ok": False, "error": str(error)})
        if method in _POSTS and self.take_lost_reply():
            return Hangup()
        return JSONResponse({"ok": True, **answer}, headers={"x-oauth-scopes": self.scopes})

    def _accepts(self, request: Request, token: str) -> bool:
        return not self.rejecting and request.headers.get("authorization") == f"Bearer {token}"

    def _chat(self, args: Json, key: str = "channel") -> str:
        if args[key] not in self.chats and not args[key].startswith("D"):
            raise _Error("channel_not_found")
        return str(args[key])

    def _user(self, args: Json) -> Json:
        if (person := args["user"]) not in _NAMES:
            raise _Error("user_not_found")
        profile = {"display_name": _NAMES[person]}
        user = {"id": person, "team_id": TEAM, "is_bot": person == BOT_USER, "profile": profile}
        return {"user": user | {"tz": self.zones.get(person, "UTC")}}

    def _list_chats(self, args: Json) -> Json:
        return self._page(args, "channels", [{"id": chat, "name": chat[2:].lower()} for chat in self.chats])

    def _post_message(self, args: Json) -> Json:
        chat, seen = self._chat(args), _seen(args)
        content: Json = {key: args[key] for key in ("text", "blocks", "metadata") if key in args}
        ts = self.append(chat, {"user": BOT_USER, "bot_id": BOT_ID, **content}, args.get("thread_ts"))
        self.posted.append(Posted(ts, chat, thread=args.get("thread_ts"), **seen))
        return {"channel": chat, "ts": ts}

    def _post_ephemeral(self, args: Json) -> Json:
        chat, ts = self._chat(args), self.next_ts()
        self.posted.append(
            Posted(ts, chat, thread=args.get("thread_ts"), private_to=args["user"], **_seen(args))
        )
        return {"message_ts": ts}

    async def _respond(self, request: Request) -> Response:
        chat, person = self._tickets[int(request.path_params["ticket"])]
        if error := self._errors.pop("response_url", None):
            return PlainTextResponse(error, 404)
        self.posted.append(Posted(self.next_ts(), chat, private_to=person, **_seen(await request.json())))
        return PlainTextResponse("ok")

    def _start_stream(self, args: Json) -> Json:
        if not {"thread_ts", "recipient_user_id", "recipient_team_id"} <= args.keys():
            raise _Error("invalid_arguments")
        answer = self._post_message({**args, "text": args["markdown_text"]})
        self.streaming.add(answer["ts"])
        return answer

    def _append_stream(self, args: Json) -> Json:
        self._stop_stream(args)
        so_far = self.history[self._chat(args)][args["ts"]]["text"]
        answer = self._update({**args, "text": so_far + args["markdown_text"]})
        self.streaming.add(args["ts"])
        return answer

    def _stop_stream(self, args: Json) -> Json:
        if args["ts"] not in self.streaming:
            raise _Error("message_not_in_streaming_state")
        self.streaming.remove(args["ts"])
        return {"channel": args["channel"], "ts": args["ts"]}

    def _update(self, args: Json) -> Json:
        chat, ts = self._chat(args), args["ts"]
        if ts in self.streaming:
            raise _Error("streaming_state_conflict")
        if ts not in self.history[chat]:
            raise _Error("message_not_found")
        if len(args["text"].encode()) > 4000:
            raise _Error("msg_too_long")
        # Blocks stay unless they are replaced, and an update parses bare mentions unless told not to.
        seen = _seen({"blocks": self.history[chat][ts].get("blocks", []), "parse": "client", **args})
        [post] = [post for post in self.posted if post.id == ts]
        post.text, post.buttons, post.pings = seen["text"], seen["buttons"], seen["pings"]
        self.change(chat, ts, {key: args[key] for key in ("text", "blocks") if key in args})
        return {"channel": chat, "ts": ts}

    def _list_history(self, args: Json) -> Json:
        messages = reversed(self.history[self._chat(args)].values())
        return self._messages(args, [m for m in messages if m.get("thread_ts", m["ts"]) == m["ts"]])

    def _list_replies(self, args: Json) -> Json:
        messages = self.history[self._chat(args)]
        if args["ts"] not in messages:
            raise _Error("thread_not_found")
        return self._messages(
            args, [m for m in messages.values() if args["ts"] in (m["ts"], m.get("thread_ts"))]
        )

    def _messages(self, args: Json, messages: list[Json]) -> Json:
        oldest, latest = float(args.get("oldest", 0)), float(args.get("latest", "inf"))
        messages = [message for message in messages if oldest < float(message["ts"]) < latest]
        if args.get("include_all_metadata") not in (True, "true", "1"):
            messages = [{key: m[key] for key in m if key != "metadata"} for m in messages]
        return self._page(args, "messages", messages)

    def _page(self, args: Json, key: str, items: Sequence[object]) -> Json:
        start = int(args.get("cursor") or 0)
        end = start + min(int(args.get("limit", 100)), self.page_size)
        return {
            key: items[start:end],
            "response_metadata": {"next_cursor": str(end) if end < len(items) else ""},
        }

    def _describe(self, file_id: str) -> Json:
        if file_id not in self._files:
            raise _Error("file_not_found")
        file, url = self._files[file_id], f"{self.url}/files/{file_id}"
        named = {"id": file_id, "name": file.name, "mimetype": file.mime, "size": len(file.data)}
        return {**named, "url_private": url, "url_private_download": url}

    async def _download(self, request: Request) -> Response:
        if not self._accepts(request, BOT_TOKEN):
            return HTMLResponse("<title>Sign in to Slack</title>")
        if self.down or not (file := self._files.get(request.path_params["id"])):
            return Response(status_code=503 if self.down else 404)
        return Response(file.data, media_type=file.mime)

    def _start_upload(self, args: Json) -> Json:
        mime = mimetypes.guess_type(args["filename"])[0] or "application/octet-stream"
        file_id = self.store_file(Upload(args["filename"], mime, b""))["id"]
        return {"file_id": file_id, "upload_url": f"{self.url}/uploads/{file_id}"}

    async def _upload(self, request: Request) -> Response:
        empty = self._files[file_id := request.path_params["id"]]
        self._files[file_id] = Upload(empty.name, empty.mime, await request.body())
        return PlainTextResponse("OK")

    def _complete_upload(self, args: Json) -> Json:
        chat, thread, text = (
            self._chat(args, "channel_id"),
            args.get("thread_ts"),
            args.get("initial_comment", ""),
        )
        files = [self._describe(file["id"]) for file in args["files"]]
        ts = self.append(
            chat, {"subtype": "file_share", "user": BOT_USER, "text": text, "files": files}, thread
        )
        for file in files:
            self.posted.append(
                Posted(ts, chat, thread=thread, file=self._files[file["id"]], **_seen({"text": text}))
            )
        return {"files": files}


async def _arguments(request: Request) -> Json:
    if request.headers.get("content-type", "").startswith("application/json"):
        return {**request.query_params, **json.loads(await request.body() or "{}")}
    args: Json = {**request.query_params, **await request.form()}
    return {key: json.loads(value) if key in _STRUCTURED else value for key, value in args.items()}


def _seen(args: Json) -> Json:
    """The text, buttons and pings that people get from a post."""
    blocks = args.get("blocks") or ()
    sections = [block["text"] for block in blocks if block["type"] == "section"]
    buttons = [button["text"]["text"] for block in blocks for button in block.get("elements", ())]
    if any(len(section["text"]) > 3000 for section in sections) or any(len(label) > 75 for label in buttons):
        raise _Error("invalid_blocks")
    text = "\n".join(section["text"] for section in sections) or args.get("text", "")
    pings = [person or "everyone" for person in re.findall(r"<(?:@(\w+)|!)", f"{text} {args.get('text')}")]
    parses_names = args.get("parse", "none") != "none" or not all(each.get("verbatim") for each in sections)
    if parses_names and re.search(r"@(channel|here|everyone)\b", text):
        pings.append("everyone")
    text = re.sub(r"<@(\w+)>", lambda found: f"@{_NAMES.get(found[1], found[1])}", text)
    text = re.sub(r"<(?:[^<>|]*\|)?([^<>]*)>", r"\1", text)
    return {"text": html.unescape(text), "buttons": tuple(buttons), "pings": tuple(dict.fromkeys(pings))}
