"""A personal LINE account, behind the port."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from pathlib import Path

import trio

from ..kit.http import CHUNK_BYTES
from ..port import (
    NETWORK_DEADLINE,
    Attachment,
    Capabilities,
    Finding,
    Link,
    Message,
    NeedsOperator,
    Outage,
    Outcome,
    Person,
    Post,
    Setup,
    Unavailable,
)
from . import checks, database, render, sender, settings, wire
from .daemon import Daemon
from .intake import Intake

# chatmux itself gives up on a download after 180 s.
_MEDIA_DEADLINE = 190


def build(setup: Setup, link: Link) -> "LineConnector":
    return LineConnector(setup, link)


class LineConnector:
    def __init__(self, setup: Setup, link: Link) -> None:
        self._link = link
        self._daemon = Daemon(settings.read(setup))
        self.capabilities = Capabilities(
            account_rate=(self._daemon.settings.sends_per_minute, 60),
            send_deadline=sender.ANSWER_DEADLINE + 2 * NETWORK_DEADLINE,
        )

    async def run(self) -> None:
        # A session of its own, since a session's push stream cannot be replaced while it seems open.
        async with aclosing(Daemon(self._daemon.settings)) as daemon:
            await Intake(daemon, self._link).run()

    async def aclose(self) -> None:
        await self._daemon.aclose()

    def split(self, markdown: str) -> list[str]:
        return render.split(markdown)

    async def send(self, post: Post) -> Outcome:
        return await sender.send(self._daemon, self._link, post)

    async def check(self) -> list[Finding]:
        return await checks.check(self._daemon, await self._link.enabled_chats())

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        arguments = {"message_id": attachment.id, "chat_id": attachment.handle}
        with _as_unavailable():
            answer = await self._daemon.client.call("get_media", arguments, _MEDIA_DEADLINE)
        if "path" not in answer:
            raise Unavailable(f"chatmux cannot fetch it ({answer.get('unavailable')})")
        try:
            file = await trio.open_file(_cached_file(str(answer["path"])), "rb")
        except OSError as error:
            raise Unavailable(f"chatmux's copy cannot be read: {error.strerror}") from None
        async with file:
            while chunk := await file.read(CHUNK_BYTES):
                await write(chunk)

    async def fetch(self, chat: str, message_id: str) -> Message:
        with _as_unavailable():
            entry, native = await self._daemon.query(database.lookup, chat, message_id)
            message = wire.message(entry, native, await self._daemon.own_id())
        if message is None or message.chat != chat:
            raise Unavailable("the message holds neither words nor a file of this chat's")
        return message

    async def list_chats(self) -> Mapping[str, str]:
        with _as_unavailable():
            return await self._daemon.chats()

    async def list_members(self, chat: str) -> list[Person]:
        with _as_unavailable():
            us = self._daemon.settings.self_id or await self._daemon.query(database.own_id) or ""
            people = await self._daemon.query(database.speakers, chat)
        return [person for person in people if not wire.is_us(person.id, us)]


def _cached_file(named: str) -> Path:
    """Any local process can listen on chatmux's port, and must not get to name our secrets as a picture."""
    path = Path(named).resolve(strict=True)
    if "/chatmux/media/" not in f"{path.parent}/" or not path.is_file():
        raise Unavailable("the file that chatmux named is not in its media cache")
    return path


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except (Outage, NeedsOperator) as error:
        raise Unavailable(f"chatmux: {error}") from None
