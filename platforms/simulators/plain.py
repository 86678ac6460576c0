"""What the simulators of Telegram, Discord and Mattermost share: one log of messages, and its controls."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from email import policy
from email.parser import BytesParser
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.routing import BaseRoute

from .base import Posted, Upload
from .server import ChatServer

Json = dict[str, Any]


@dataclass(frozen=True)
class Said:
    id: str
    chat: str
    person: str
    text: str
    at: float
    thread: str | None = None
    quote: str | None = None
    files: Mapping[str, Upload] = field(default_factory=dict)
    edited_at: float | None = None


class PlainServer(ChatServer, ABC):
    """What is said while no client listens is in the log, and is never announced."""

    bot: str
    handle: str
    people: Mapping[str, str]

    def __init__(self, routes: Sequence[BaseRoute], chats: Sequence[str]) -> None:
        super().__init__(routes)
        self.chats = chats
        self.log: dict[str, Said] = {}
        self.files: dict[str, Upload] = {}
        self._serial = itertools.count(1)

    @property
    def settings(self) -> dict[str, Any]:
        return {"base_url": self.url}

    @abstractmethod
    def announce(self, what: str, said: Said) -> None:
        """`what` is new, edited or deleted."""

    def new_id(self) -> str:
        return str(next(self._serial))

    def name_of(self, person: str) -> str:
        return next((name for name, id_ in self.people.items() if id_ == person), "Hermes")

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
        return self.call(
            self.add, chat, person, f"{self.handle} {text}" if mention else text, thread, quote, files
        ).id

    def add(
        self,
        chat: str,
        person: str,
        text: str,
        thread: str | None,
        quote: str | None,
        files: Sequence[Upload],
    ) -> Said:
        time.sleep(0.002)  # These services date to the millisecond, and people are slower than that.
        named = {self.new_id(): file for file in files}
        self.files |= named
        said = Said(self.new_id(), chat, person, text, time.time(), thread, quote, named)
        self.log[said.id] = said
        self.announce("new", said)
        return said

    def accept(self, post: Posted) -> Said:
        """A post of the bot's. With an id, it replaces that one."""
        if post.id:
            index = next(index for index, each in enumerate(self.posted) if each.id == post.id)
            self.posted[index] = replace(self.posted[index], text=post.text)
            return self._change(post.id, post.text)
        said = self.add(
            post.chat, self.bot, post.text, post.thread, post.reply_to, [post.file] if post.file else []
        )
        self.posted.append(replace(post, id=said.id))
        return said

    def edit(self, chat: str, message_id: str, text: str) -> None:
        self.call(self._change, message_id, text)

    def _change(self, message_id: str, text: str) -> Said:
        said = self.log[message_id] = replace(self.log[message_id], text=text, edited_at=time.time())
        self.announce("edited", said)
        return said

    def delete(self, chat: str, message_id: str) -> None:
        self.call(lambda: self.announce("deleted", self.log.pop(message_id)))

    def click(self, post: Posted, person: str, button: str) -> None:
        raise NotImplementedError("troupe posts no buttons here")

    def redeliver(self, message_id: str) -> None:
        self.call(self.announce, "new", self.log[message_id])


async def form_of(request: Request) -> tuple[dict[str, str], list[Upload]]:
    """The fields and files of a form, in either encoding."""
    kind, body = request.headers.get("content-type", ""), await request.body()
    if not kind.startswith("multipart/"):
        return dict(parse_qsl(body.decode())), []
    fields, files = {}, []
    parts: Any = BytesParser(policy=policy.HTTP).parsebytes(f"content-type: {kind}\r\n\r\n".encode() + body)
    for part in parts.iter_parts():
        data = part.get_payload(decode=True)
        if name := part.get_filename():
            files.append(Upload(name, part.get_content_type(), data))
        else:
            fields[part.get_param("name", header="content-disposition")] = data.decode()
    return fields, files
