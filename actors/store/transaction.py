"""What a function that runs in the store is given."""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeVar

from ...crypto.keys import Keyring, Unreadable
from ..model.chat import ChatRow, Cleared
from .records import decode, encode
from .removal import Remover

log = logging.getLogger(__name__)
T = TypeVar("T")
# Who has new work once the transaction commits.
Worker = Literal["actor", "sender", "housekeeping", "shared_memory", "indexer", "archivist"]
_ROWS_PER_STATEMENT = 128
_CHAT = "SELECT * FROM conversations WHERE id = ?"


class Tx:
    def __init__(
        self, db: sqlite3.Connection, keyring: Keyring, media_folder: Path, remover: Remover
    ) -> None:
        self._remover = remover
        self._media_folder = media_folder
        self.db = db
        self.keyring = keyring
        self.now = 0.0
        # These spare the message path its queries. `chats` keeps them true.
        self.by_id: dict[int, ChatRow] = {}
        self.ids: dict[tuple[str, str], int] = {}
        self.wakes: dict[tuple[Worker, int], None] = {}
        # These run on the writer, so each must be brief.
        self.after_commit: list[Callable[[], object]] = []

    def for_reading(self, db: sqlite3.Connection, now: float) -> "Tx":
        """One for another thread, which shares nothing that the writer changes."""
        reading = Tx(db, self.keyring.for_reading(), self._media_folder, self._remover)
        reading.now = now
        return reading

    def run(self, sql: str, *params: object) -> int:
        return self.db.execute(sql, params).rowcount

    def all(self, sql: str, *params: object) -> list[sqlite3.Row]:
        return self.db.execute(sql, params).fetchall()

    def one(self, sql: str, *params: object) -> sqlite3.Row | None:
        return next(iter(self.all(sql, *params)), None)

    def column(self, sql: str, *params: object) -> list[Any]:
        return [row[0] for row in self.all(sql, *params)]

    def value(self, sql: str, *params: object) -> Any:
        return next(iter(self.column(sql, *params)), None)

    def insert_many(self, head: str, rows: Sequence[Sequence[object]]) -> None:
        """Many rows to a statement: `executemany` gives up the GIL per row, and then waits to get it back."""
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            batch = rows[start : start + _ROWS_PER_STATEMENT]
            marks = f"({','.join('?' * len(batch[0]))})"
            self.db.execute(
                f"{head} VALUES {','.join([marks] * len(batch))}", list(chain.from_iterable(batch))
            )

    def wake(self, worker: Worker, chat_id: int = 0) -> None:
        self.wakes[worker, chat_id] = None

    def discard(self, path: Path) -> None:
        """Have a file or folder deleted once this has committed, on another thread."""
        self.after_commit.append(partial(self._remover.discard, path))

    def remove_media_file(self, file: str) -> None:
        self.discard(self._media_folder / file)

    def require_current(self, chat: ChatRow) -> None:
        if chat.id not in self.by_id and (row := self.one(_CHAT, chat.id)):
            self.by_id[chat.id] = ChatRow(*row)
        if chat.id not in self.by_id or self.by_id[chat.id].epoch != chat.epoch:
            raise Cleared

    def encrypt(self, chat: ChatRow, table: str, row: str, value: object) -> bytes:
        self.require_current(chat)
        return self.keyring.ensure(chat.key_name).encrypt(encode(value), f"{table} row {row}")

    def decrypt(self, chat: ChatRow, table: str, row: str, encrypted: bytes, kind: type[T]) -> T:
        self.require_current(chat)
        plain = self.keyring.get(chat.key_name).decrypt(encrypted, f"{table} row {row}")
        return decode(kind, plain)

    def decrypt_all(
        self, chat: ChatRow, table: str, rows: Iterable[sqlite3.Row], kind: type[T]
    ) -> list[tuple[sqlite3.Row, T]]:
        """Open the `body` of rows that have an `id`. A damaged one is reported and hides no other."""
        opened = []
        for row in rows:
            try:
                opened.append((row, self.decrypt(chat, table, row["id"], row["body"], kind)))
            except Unreadable as damage:
                log.error("%s: skipped a damaged row: %s", chat, damage)
        return opened

    def digest(self, chat: ChatRow, data: bytes) -> str:
        self.require_current(chat)
        return self.keyring.ensure(chat.key_name).digest(data)
