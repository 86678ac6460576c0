"""The chatmux daemon, with a LINE account behind it."""

import itertools
import json
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import trio

from .base import Posted, Upload
from .line_mcp import Json, McpServer, Tool
from .line_store import ChatStore, bare

US = f"line:u{1:032}"
MAX_FAILURES = 3
MAX_UNITS = 5000

_TO_TYPES = {"u": "USER", "r": "ROOM", "c": "GROUP"}
_EXTENSIONS = {"image/jpeg": "jpg", "image/png": "png", "image/gif": "gif", "image/webp": "webp"}


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _now_ms() -> int:
    return int(time.time() * 1000)


def _failure(error: str, detail: str) -> Json:
    return {"success": False, "error": error, "detail": detail}


class LineSimulator(McpServer):
    """The real daemon allows 5 sends a minute. The default here spares tests and demos the wait."""

    platform = "line_user"
    features = frozenset({"ambient", "quotes", "edits", "deletions", "files_in", "backfill"})

    def __init__(self, chats: int = 24, sends_per_minute: int = 600) -> None:
        text, number = "string", "number"
        super().__init__(
            {
                "list_chats": Tool(self._list_chats, {"platform": text, "limit": number, "offset": number}),
                "get_media": Tool(self._get_media, {"message_id": text, "chat_id": text}, ("message_id",)),
                "read_events": Tool(self._read_events, {"since": text, "limit": number}),
                "send_message": Tool(self._send, {"chat_id": text, "text": text}, ("chat_id", "text")),
                "get_status": Tool(self._get_status),
            }
        )
        self.chats = [f"line:c{n + 1:032}" for n in range(chats)]
        self.people = {name: f"line:u{n + 2:032}" for n, name in enumerate(("Ada", "Ben", "Chen"))}
        self.names = {US: "Hermes"} | {person: name for name, person in self.people.items()}
        self.sends_per_minute = sends_per_minute
        self.media: dict[str, Json] = {}
        self._ids = itertools.count(1001)
        self._sent_at: list[float] = []
        self._coming_failures: list[tuple[str, bool]] = []
        self._failures: list[str] = []

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="chatmux-"))
        self.store = ChatStore(self.folder / "chatmux.db")
        for person, name in self.names.items():
            self.store.contact(person, name)
        for number, chat in enumerate(self.chats, 1):
            self.store.chat(chat, f"Group {number}")
        return super().__enter__()

    def __exit__(self, *exc_info: object) -> None:
        super().__exit__(*exc_info)
        self.store.db.close()
        shutil.rmtree(self.folder)

    @property
    def env(self) -> dict[str, str]:
        return {}

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "base_url": f"{self.url}/mcp",
            "self_id": US,
            "chatmux_db": str(self.folder / "chatmux.db"),
            "sends_per_minute": str(self.sends_per_minute),
        }

    # What people do

    def dm(self, person: str) -> str:
        return person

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
        """On LINE each file is a message of its own, before the words. Returns the id of the first."""
        ids = [self._say_file(chat, person, file) for file in files]
        if text := f"@Hermes {text}" if mention else text:
            raw: Json = {"contentMetadata": self._mentions_in(text)}
            if quote:
                raw |= {"relatedMessageId": bare(quote), "messageRelationType": "REPLY"}
            ids.append(self.receive(chat, person, {"type": "text", "text": text}, raw))
        return ids[0]

    def receive(
        self, chat: str, person: str, content: Json, raw: Json | None = None, *, backfilled_at: float = 0
    ) -> str:
        """Any message from the adapter. One that is backfilled is dated then, and comes with no push."""
        id_ = f"{chat.partition(':')[0]}:{next(self._ids)}"
        at = int(backfilled_at * 1000) or _now_ms()
        to_type = _TO_TYPES.get(bare(chat)[0])
        raw = {
            "from": bare(person),
            "to": bare(US if chat == person else chat),
            "toType": to_type,
            "id": bare(id_),
            "createdTime": at,
            "contentType": "NONE" if content["type"] == "text" else content["type"].upper(),
            "contentMetadata": {},
        } | (raw or {})
        filed_under = person if to_type == "ROOM" else chat
        source = "backfill" if backfilled_at else "live"
        self.call(self.store.add, filed_under, id_, person, at, content, raw, source)
        if not backfilled_at:
            self.call(self.push)
        return id_

    def edit(self, chat: str, message_id: str, text: str | None) -> None:
        self.call(self.store.rewrite, chat, message_id, text, _now_ms())
        self.call(self.push)

    def delete(self, chat: str, message_id: str) -> None:
        self.edit(chat, message_id, None)

    def click(self, post: Posted, person: str, button: str) -> None:
        raise NotImplementedError("chatmux has no buttons")

    def redeliver(self, message_id: str) -> None:
        """The daemon keeps one row for a message that its adapter repeats, so a reader sees nothing new."""

    def _say_file(self, chat: str, person: str, file: Upload) -> str:
        kind = file.mime.partition("/")[0]
        kind = kind if kind in ("image", "audio", "video") else "file"
        path = (
            self.folder / "chatmux/media/line/msg" / f"{len(self.media)}.{_EXTENSIONS.get(file.mime, 'bin')}"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)
        details = {"FILE_NAME": file.name, "FILE_SIZE": str(len(file.data))} if kind == "file" else {}

        def arrive() -> str:
            id_ = self.receive(chat, person, {"type": kind}, {"contentMetadata": details})
            self.media[id_] = {"path": str(path), "mime": file.mime}
            return id_

        return self.call(arrive)

    def _mentions_in(self, text: str) -> Json:
        """ "@Ada" and "@All" become real mentions, as when picked in the app."""
        whom = {name: {"M": bare(person)} for person, name in self.names.items()} | {"All": {"A": "1"}}
        listed = [
            {"S": str(_units(text[: found.start()])), "E": str(_units(text[: found.end()]))} | whom[found[1]]
            for found in re.finditer(rf"@({'|'.join(whom)})\b", text)
        ]
        return {"MENTION": json.dumps({"MENTIONEES": listed})} if listed else {}

    # Faults. chatmux has no credentials, so `reject_credentials` ends its own login to LINE.

    def fail_next_send(self, detail: str, *, arrives: bool = False) -> None:
        """The adapter fails, or never answers. One that `arrives` is in the chat, but not in the log."""
        self._coming_failures.append((detail, arrives))

    def restart(self) -> None:
        self._failures.clear()
        self.drop_connections()

    # Tools

    async def _read_events(self, since: str | None = None, limit: int = 100) -> Json:
        head = f"evt:{self.store.head}"
        if since is not None and not re.fullmatch(r"evt:\d+", since):
            return {"error": "invalid_cursor", "detail": f"not a cursor issued by this core: {since}"}
        found = self.store.events(int(bare(since or head)), limit + 1)
        events = found[:limit]
        following = events[-1]["cursor"] if events else since or head
        return {"events": events, "next_cursor": following, "head_cursor": head, "has_more": found != events}

    async def _list_chats(self, platform: str = "", limit: int = 50, offset: int = 0) -> Json:
        chats = [chat for chat in self.store.chats() if platform in ("", chat["platform"])]
        return {
            "chats": chats[offset : offset + limit],
            "total": len(chats),
            "limit": limit,
            "offset": offset,
        }

    async def _get_media(self, message_id: str, chat_id: str = "") -> Json:
        return self.media.get(message_id, {"unavailable": "no_adapter"})

    async def _get_status(self) -> Json:
        # Another client's sends use up the same limit.
        remaining = 0 if self.take_throttle() else self._sends_left()
        adapter = {
            "state": "disconnected" if self.rejecting else "connected",
            "rate_limit": {"remaining": remaining, "resets_in_seconds": 60},
        }
        status = {"adapters": {"line": adapter}, "send_blocked": len(self._failures) >= MAX_FAILURES}
        return status | ({"send_blocked_reason": self._failures[-1]} if status["send_blocked"] else {})

    async def _send(self, chat_id: str, text: str) -> Json | None:
        if self.rejecting or not chat_id.startswith("line:"):
            return _failure("adapter_unavailable", f"{chat_id.partition(':')[0]} adapter is not connected")
        if len(self._failures) >= MAX_FAILURES:
            return _failure("send_blocked", "the kill switch stays tripped until the daemon is restarted")
        # Past the limit it waits, and then sends whether or not its caller is still there.
        while not self._sends_left():
            await trio.sleep(0.05)
        self._sent_at.append(time.monotonic())
        post = Posted(f"line:{next(self._ids)}", chat_id, text)
        if _units(text) > MAX_UNITS:
            self.fail_next_send("platform refused")
        if self._coming_failures:
            detail, arrives = self._coming_failures.pop(0)
            self._failures.append(detail)
            self.posted += [post] if arrives else []
            return _failure("send_failed", detail)
        self._failures.clear()
        self.posted.append(post)
        at = self.echo(post)
        return (
            None
            if self.take_lost_reply()
            else {"success": True, "message_id": bare(post.id), "timestamp": at}
        )

    def echo(self, post: Posted) -> int:
        """Enter one of the account's own posts in the log."""
        content, at = {"type": "text", "text": post.text}, _now_ms()
        self.call(self.store.add, post.chat, post.id, US, at, content, {"outgoing": True}, "live")
        self.call(self.push)
        return at

    def _sends_left(self) -> int:
        return max(self.sends_per_minute - sum(at > time.monotonic() - 60 for at in self._sent_at), 0)
