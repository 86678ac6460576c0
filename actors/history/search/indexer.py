"""Keeping the stored index in step with the messages, after they were acknowledged."""

import secrets
from collections.abc import Callable
from contextlib import suppress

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
_LINES_AT_ONCE = 25
_PAUSE_SECONDS = 0.005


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
            for chat in behind:
                with suppress(Cleared):
                    await self._index_some(chat)
                await trio.sleep(_PAUSE_SECONDS)

    async def run(self) -> None:
        while True:
            await self.catch_up()
            await self.wakeup.wait()
            await trio.sleep(0.05)  # A busy chat's lines then share a commit, and a search waits little.

    async def _index_some(self, chat: Chat) -> None:
        stamps, said, records = await self._store.read(_waiting, chat)
        texts = {line: reading.searchable(chat, message) for line, message in said.items()}
        for line, message in said.items():
            for record in records:
                if record.message == message.id:
                    texts[line] += f"\n{await self._text_of(record)}"

        def hashed(tx: Tx) -> dict[int, list[tuple[int, int, int]]]:
            index = archives.index_of(tx, chat)
            return {
                line: index.postings(line, said[line].author.id, terms.weights(text))
                for line, text in texts.items()
            }

        await self._store.insist(archives.settle, chat, stamps, await self._store.read(hashed))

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


def _waiting(tx: Tx, chat: Chat) -> tuple[dict[int, bytes], dict[int, Message], list[media.Record]]:
    stamps = archives.waiting(tx, chat, _LINES_AT_ONCE)
    said = messages.by_line(tx, chat, [line for line, stamp in stamps.items() if stamp])
    return stamps, said, media.of_messages(tx, chat, [message.id for message in said.values()])
