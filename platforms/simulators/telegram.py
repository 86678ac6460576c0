"""Telegram's Bot API, with one bot that polls."""

import json
import re
import time

import trio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .base import Posted, Upload
from .plain import Json, PlainServer, Said, form_of
from .server import Hangup

TOKEN = "7000000001:" + "S" * 35
_POLL_SECONDS = 1
_CODE_OR_LINK = re.compile(r"```.*?```|`[^`]*`|\[((?:\\.|[^]])*)]\((?:\\.|[^)])*\)", re.S)


class TelegramSimulator(PlainServer):
    """Updates wait until a later offset confirms them, or the client has them dropped."""

    platform = "telegram"
    bot, handle = "7000000001", "@hermes_bot"
    people = {"Ada": "1001", "Ben": "1002", "Chen": "1003"}  # noqa: RUF012
    features = frozenset({"ambient", "quotes", "edits", "files_in", "files_out"})

    def __init__(self, chats: int = 16) -> None:
        routes = [
            Route("/bot{token}/{method}", self._api, methods=["GET", "POST"]),
            Route("/file/bot{token}/{id}", self._download),
        ]
        super().__init__(routes, [f"-10012345678{n:02}" for n in range(chats)])
        self.privacy_mode = False
        self._updates: list[Json] = []
        self._polled_at = 0.0

    @property
    def env(self) -> dict[str, str]:
        return {"TELEGRAM_BOT_TOKEN": TOKEN}

    @property
    def connections(self) -> int:
        return int(time.monotonic() - self._polled_at < 2 * _POLL_SECONDS)

    def dm(self, person: str) -> str:
        return person

    def announce(self, what: str, said: Said) -> None:
        if what != "deleted" and said.person != self.bot:
            key = "message" if what == "new" else "edited_message"
            self._updates.append({"update_id": int(self.new_id()), key: self._message(said)})

    def migrate(self, chat: str, to: str) -> None:
        """As when a group becomes a supergroup."""
        notice = {
            "message_id": 1,
            "date": int(time.time()),
            "chat": self._chat(chat),
            "migrate_to_chat_id": int(to),
        }
        self.call(lambda: self._updates.append({"update_id": int(self.new_id()), "message": notice}))

    def _user(self, id_: str) -> Json:
        return {"id": int(id_), "is_bot": id_ == self.bot, "first_name": self.name_of(id_)}

    def _chat(self, chat: str) -> Json:
        return {"id": int(chat), "type": "supergroup" if chat.startswith("-") else "private"}

    def _message(self, said: Said, with_quote: bool = True) -> Json:
        message: Json = {"message_id": int(said.id), "date": int(said.at), "from": self._user(said.person)}
        message["chat"] = self._chat(said.chat)
        words, marks = ("caption", "caption_entities") if said.files else ("text", "entities")
        message[words] = said.text
        if said.text.startswith(self.handle):
            message[marks] = [{"type": "mention", "offset": 0, "length": len(self.handle)}]
        for id_, file in said.files.items():
            about = {"file_name": file.name, "mime_type": file.mime, "file_size": len(file.data)}
            message["document"] = {"file_id": id_, "file_unique_id": f"u{id_}", **about}
        if said.thread:
            message |= {"message_thread_id": int(said.thread), "is_topic_message": True}
        if said.quote in self.log and with_quote:
            message["reply_to_message"] = self._message(self.log[said.quote], with_quote=False)
        return message | ({"edit_date": int(said.edited_at)} if said.edited_at else {})

    async def _download(self, request: Request) -> Response:
        return Response(self.files[request.path_params["id"]].data)

    async def _api(self, request: Request) -> Response:
        if self.down or self.rejecting or request.path_params["token"] != TOKEN:
            return _error(502, "Bad Gateway") if self.down else _error(401, "Unauthorized")
        fields, files = await form_of(request)
        fields |= request.query_params
        result: object = True
        match request.path_params["method"]:
            case "getMe":
                result = self._user(self.bot) | {
                    "username": self.handle[1:],
                    "can_read_all_group_messages": not self.privacy_mode,
                }
            case "getUpdates":
                result = await self._poll(int(fields.get("offset", 0)), "timeout" in fields)
            case "deleteWebhook" if fields.get("drop_pending_updates") == "true":
                self._updates.clear()
            case "getWebhookInfo":
                result = {"url": "", "has_custom_certificate": False, "pending_update_count": 0}
            case "getChat" if fields["chat_id"] in self.people.values():
                result = self._chat(fields["chat_id"]) | {"first_name": self.name_of(fields["chat_id"])}
            case "getChat" if fields["chat_id"] not in self.chats:
                return _error(400, "Bad Request: chat not found")
            case "getChat":
                result = self._chat(fields["chat_id"])
            case "getFile":
                result = {
                    "file_id": (id_ := fields["file_id"]),
                    "file_unique_id": f"u{id_}",
                    "file_path": id_,
                }
            case "sendMessage" | "sendDocument" | "editMessageText":
                return self._send(fields, files)
            case method if method.startswith("send") and method != "sendChatAction":
                return _error(404, "Not Found")
        return JSONResponse({"ok": True, "result": result})

    async def _poll(self, offset: int, waits: bool) -> list[Json]:
        self._polled_at = time.monotonic()
        self._updates = [update for update in self._updates if update["update_id"] >= offset]
        with trio.move_on_after(_POLL_SECONDS if waits and offset else 0.1):
            while not self._updates:
                await trio.sleep(0.01)
        return self._updates[:100]

    def _send(self, fields: dict[str, str], files: list[Upload]) -> Response:
        if seconds := self.take_throttle():
            return _error(429, "Too Many Requests", retry_after=round(seconds))
        text = bare = fields.get("text", "")
        pings = re.findall(r"(?<!\\)]\(tg://user\?id=(\d+)", text)
        if fields.get("parse_mode") == "MarkdownV2":
            bare = _CODE_OR_LINK.sub("", text)
            if re.search(r"[][()#+=.!{}-]", re.sub(r"\\.", "", bare)):
                return _error(400, "Bad Request: can't parse entities")
            text = re.sub(r"\\(.)", r"\1", re.sub(r"\[([^]]*)]\(tg://user\?id=\d+\)", r"@\1", text))
        if len(text) > 4096:
            return _error(400, "Bad Request: message is too long")
        pings += [id_ for name, id_ in self.people.items() if re.search(rf"(?i)(?<!\w)@{name}\b", bare)]
        quote = str(json.loads(fields.get("reply_parameters", "{}")).get("message_id", "")) or None
        place = fields.get("message_id", ""), fields["chat_id"], text, fields.get("message_thread_id"), quote
        said = self.accept(Posted(*place, file=next(iter(files), None), pings=tuple(pings)))
        return (
            Hangup() if self.take_lost_reply() else JSONResponse({"ok": True, "result": self._message(said)})
        )


def _error(status: int, description: str, **parameters: int) -> Response:
    body = {"ok": False, "error_code": status, "description": description}
    return JSONResponse(body | ({"parameters": parameters} if parameters else {}), status)
