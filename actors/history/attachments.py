"""Opening a chat's files for one turn."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from ...crypto.keys import Unreadable
from ...platforms.port import MAX_FILE_BYTES, File, Unavailable
from ..model import layout
from ..model.agent import Agent, Reading
from ..model.chat import Chat
from ..model.wording import shorten
from ..store import files, media
from ..store.database import Store
from . import documents
from .downloads import Downloads
from .evidence.model import Pick

log = logging.getLogger(__name__)
MAX_OWN_FILES = 10
MAX_DOCUMENT_CHARS = 20_000
# Once a prompt has this many pictures, scanned pages are left to open_attachment.
_MANY_PICTURES = 10
# For all the files of a prompt together.
_PROMPT_WAIT_SECONDS = 180
# A tool call holds one of the agent's threads, so it gives up soon, and the model may ask again.
_TOOL_WAIT_SECONDS = 5
_TOO_LARGE = "it was too large to include"


@dataclass(slots=True)
class Attached:
    files: list[File] = field(default_factory=list)
    records: list[media.Record] = field(default_factory=list)
    # Items for the model.
    left_out: list[str] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)
    # For the operator, without the files' names.
    unread: list[str] = field(default_factory=list)

    def leave_out(self, record: media.Record, why: str) -> None:
        if why == files.TOO_LARGE or (record.encrypted.attachment.size or 0) > MAX_FILE_BYTES:
            self.cannot_read(record, files.TOO_LARGE)
        else:
            self.cannot_read(record, why, ". open_attachment may open it")

    def cannot_read(self, record: media.Record, why: str, advice: str = "") -> None:
        self.left_out.append(layout.item(f"{label(record)}: {why}{advice}"))
        self.unread.append(f"{record.encrypted.attachment.kind} {record.handle}: {why}")


def label(record: media.Record) -> str:
    attachment = record.encrypted.attachment
    return f'{attachment.kind} "{shorten(attachment.name, 80)}", id {record.handle}'


class Attachments:
    """Makes plaintext copies in `folder`, and enters each in `opened` under its handle."""

    def __init__(
        self,
        chat: Chat,
        store: Store,
        agent: Agent,
        downloads: Downloads,
        folder: Path,
        opened: dict[str, Path],
        before_waiting: Callable[[], None],
    ) -> None:
        self._chat = chat
        self._store = store
        self._agent = agent
        self._downloads = downloads
        self._folder = folder
        self._opened = opened
        self._before_waiting = before_waiting
        self._patient_until = trio.current_time() + _PROMPT_WAIT_SECONDS

    async def attach(
        self,
        records: Sequence[media.Record],
        asked_in: Collection[str],
        picks: Sequence[Pick],
        also: Collection[str],
    ) -> Attached:
        """The question's own files are limited in number only; those picked as evidence, in bytes too."""
        settings, attached = self._chat.settings, Attached()
        by_handle = {record.handle: record for record in records}
        own = [record for record in records if record.message in asked_in or record.handle in also]
        picked = [by_handle[pick.id] for pick in picks if by_handle[pick.id] not in own]
        for record in (*own[MAX_OWN_FILES:], *picked[settings.max_reply_media_items :]):
            attached.leave_out(record, "there were too many files")
        bytes_left = settings.max_reply_media_bytes
        # In the order in which they were posted, so that "the second picture" means the same to the model.
        for record in sorted(picked[: settings.max_reply_media_items], key=records.index):
            bytes_left -= await self._add(attached, record, bytes_left)
        for record in own[:MAX_OWN_FILES]:
            await self._add(attached, record, float("inf"))
        return attached

    async def _add(self, attached: Attached, record: media.Record, most_bytes: float) -> int:
        """Returns the bytes that it takes. A picture counts as large as it is once shrunk."""
        attachment = record.encrypted.attachment
        try:
            if attachment.kind != "image" and (record.size or attachment.size or 0) > most_bytes:
                raise Unavailable(_TOO_LARGE)
            if record.state != "stored":
                self._before_waiting()
            file = await self.open(record, self._patient_until - trio.current_time())
            if file.kind in ("image", "file"):
                self._before_waiting()
            scans = sum(file.kind == "image" for file in attached.files) < _MANY_PICTURES
            reading = await self.read(record, file, scans=scans)
            size = reading.pictures[0].size if file.kind == "image" and reading.pictures else file.size
            if size > most_bytes and not reading.problem:
                raise Unavailable(_TOO_LARGE)
        except Unavailable as failure:
            attached.leave_out(record, str(failure))
            return 0
        attached.records.append(record)
        if reading.problem:
            attached.cannot_read(record, reading.problem, f". It is saved at {file.path}")
            return 0
        if file.kind != "image" and not attachment.transcript:
            attached.files.append(file)
        attached.files += reading.pictures
        if file.kind == "file":
            pages = " (its scanned pages are attached as pictures, in order)" if reading.pictures else ""
            about = f"{label(record)}: saved at {file.path}{pages}"
            attached.documents.append(layout.item(f"{about}\n{excerpt(reading)}"))
        return size

    async def open(self, record: media.Record, seconds: float = _TOOL_WAIT_SECONDS) -> File:
        """A plaintext copy that lasts for this turn. Raises `Unavailable`."""
        chat = self._chat
        if record.state != "stored":
            ended = self._downloads.start(chat, record)
            with trio.move_on_after(max(seconds, 0)):
                await ended.wait()
            state, reason = await self._store.insist(media.outcome_of, record.encrypted.file)
            if state != "stored":
                raise Unavailable(reason or "it is still downloading")
        try:
            file = documents.retyped(await files.copy_out(self._store, record.encrypted, self._folder))
        except (Unreadable, OSError) as damage:
            log.error("%s: cannot open a file of message %s: %s", chat, record.message, damage)
            raise Unavailable("its stored copy cannot be opened") from None
        self._opened[record.handle] = file.path.resolve()
        return file

    async def read(self, record: media.Record, file: File, offset: int = 0, scans: bool = True) -> Reading:
        """`file` is what `open` gave. Sound and video are left to the agent's own tools."""
        if file.kind not in ("image", "file"):
            return Reading()
        reading = await self._agent.read_file(file, offset, MAX_DOCUMENT_CHARS, scans)
        if reading.problem:
            log.warning(
                "%s: cannot read a file of message %s: %s", self._chat, record.message, reading.problem
            )
        for picture in reading.pictures:
            if picture != file:
                self._opened[picture.path.name] = picture.path.resolve()
        return reading


def excerpt(reading: Reading) -> str:
    more = f"\n(cut here; open_attachment with offset {reading.next} gives more)" if reading.next else ""
    return (reading.text if reading.text.strip() else "(it has no text)") + more
