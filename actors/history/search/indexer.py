"""Keeping the stored index in step with the messages, after they were acknowledged."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import trio

from ....crypto.keys import Unreadable
from ....platforms.port import Message
from ...model.agent import Agent
from ...model.chat import Chat, Cleared
from ...store import archives, files, media, messages
from ...store.database import Store
from ...store.transaction import Tx
from ...store.wakeups import WakeUp
from .. import documents
from . import reading, terms

MAX_DOCUMENT_CHARS = 200_000
# Each posting changes a page of its own, and acknowledgements wait for the commit.
_LINES_AT_ONCE = 50
_PAUSE_SECONDS = 0.005


@dataclass(frozen=True, slots=True)
class _Batch:
    """Lines of one chat that wait to be indexed."""

    chat: Chat
    stamps: dict[int, bytes]
    said: dict[int, Message]
    files: list[media.Record]


class Indexer:
    """For the chats of one platform."""

    def __init__(self, store: Store, agent: Agent, chats_behind: Callable[[Tx], list[Chat]]) -> None:
        self.wakeup = WakeUp()
        self._store = store
        self._agent = agent
        self._chats_behind = chats_behind

    async def catch_up(self) -> None:
        """The chats take turns, so that one's long past delays no other's new lines."""
        while behind := await self._store.read(self._chats_behind):
            while behind:
                batches = await self._store.read(_next_batches, behind)
                behind = behind[len(batches) :]
                with suppress(Cleared):
                    await self._index(batches)
                await trio.sleep(_PAUSE_SECONDS)

    async def run(self) -> None:
        while True:
            await self.catch_up()
            await self.wakeup.wait()
            await trio.sleep(0.05)  # A busy chat's lines then share a commit, and a search waits little.

    async def _index(self, batches: Sequence[_Batch]) -> None:
        read = {
            record.encrypted.file: await self._text_of(record) for batch in batches for record in batch.files
        }
        postings = await self._store.read(lambda tx: [_postings(tx, batch, read) for batch in batches])

        def settle(tx: Tx) -> None:
            for batch, its_postings in zip(batches, postings, strict=True):
                archives.settle(tx, batch.chat, batch.stamps, its_postings)

        await self._store.insist(settle)

    async def _text_of(self, record: media.Record) -> str:
        if record.state != "stored" or record.encrypted.attachment.kind != "file":
            return ""
        folder = self._store.folders.scratch / secrets.token_hex(16)
        try:
            file = await files.copy_out(self._store, record.encrypted, folder)
            return await documents.text_of(self._agent, file, MAX_DOCUMENT_CHARS)
        except (Unreadable, OSError):
            return ""  # It is still found by its name, and a turn that opens it is told why it fails.
        finally:
            await self._store.remove(folder)


def _next_batches(tx: Tx, behind: Sequence[Chat]) -> list[_Batch]:
    """For the first chats, as many as fill a commit."""
    batches, room = [], _LINES_AT_ONCE
    for chat in behind:
        stamps = archives.waiting(tx, chat, room)
        try:
            said = messages.by_line(tx, chat, [line for line, stamp in stamps.items() if stamp])
            files = media.of_messages(tx, chat, [message.id for message in said.values()])
        except Cleared:
            stamps, said, files = {}, {}, []
        batches.append(_Batch(chat, stamps, said, files))
        if (room := room - max(len(stamps), 1)) <= 0:
            break
    return batches


def _postings(tx: Tx, batch: _Batch, read: Mapping[str, str]) -> dict[int, list[tuple[int, int, int]]]:
    """`read` has the text of each file."""
    index, postings = archives.index_of(tx, batch.chat), {}
    for line, message in batch.said.items():
        attached = (read[record.encrypted.file] for record in batch.files if record.message == message.id)
        text = "\n".join([reading.searchable(batch.chat, message), *attached])
        postings[line] = index.postings(line, message.author.id, terms.weights(text))
    return postings
