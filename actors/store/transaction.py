"""What a function that runs in the store is given."""

import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError

from ...crypto.keys import Keyring, Unreadable
from .removal import Remover

log = logging.getLogger(__name__)
T = TypeVar("T")
# Who has new work once the transaction commits.
Worker = Literal["actor", "courier", "timekeeper", "shared_memory"]
_ROWS_PER_STATEMENT = 128


@dataclass(frozen=True, slots=True)
class Conversation:
    """A row of `conversations` as it was when read. A clear raises the epoch and so outdates it."""

    id: int
    platform: str
    chat: str
    epoch: int
    peer: str
    switch: Literal["on", "off"] | None
    cleared_at: float
    noticed: bool
    language: str
    bot_turns: int
    bot_turn_at: float
    profile: str | None

    @property
    def key_name(self) -> str:
        return f"{self.id}-{self.epoch}"

    @property
    def direct(self) -> bool:
        return bool(self.peer)

    def __str__(self) -> str:
        return f"{self.platform}/{self.chat}"


class Cleared(Exception):
    """The conversation was cleared after this work began, so its result must not be kept."""


codec: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def encode(value: object) -> bytes:
    adapter = codec(type(value))
    try:
        return adapter.dump_json(value, exclude_defaults=True)
    except PydanticSerializationError:
        # Services pass on half an emoji as a lone surrogate, which UTF-8 cannot hold.
        return json.dumps(adapter.dump_python(value), ensure_ascii=False).encode(errors="replace")


class Tx:
    def __init__(
        self, db: sqlite3.Connection, keyring: Keyring, media_folder: Path, remover: Remover
    ) -> None:
        self._remover = remover
        self._media_folder = media_folder
        self.db = db
        self.keyring = keyring
        self.now = 0.0
        # These spare the message path its queries. `conversations` keeps them true.
        self.by_id: dict[int, Conversation] = {}
        self.ids: dict[tuple[str, str], int] = {}
        self.wakes: dict[tuple[Worker, int], None] = {}
        # These run on the writer, so each must be brief.
        self.after_commit: list[Callable[[], object]] = []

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

    def wake(self, worker: Worker, conversation: int = 0) -> None:
        self.wakes[worker, conversation] = None

    def discard(self, path: Path) -> None:
        """Have a file or folder deleted once this has committed, on another thread."""
        self.after_commit.append(partial(self._remover.discard, path))

    def remove_media_file(self, file: str) -> None:
        self.discard(self._media_folder / file)

    def require_current(self, conversation: Conversation) -> None:
        known = self.by_id.get(conversation.id)
        epoch = (
            known.epoch
            if known
            else self.value("SELECT epoch FROM conversations WHERE id = ?", conversation.id)
        )
        if epoch != conversation.epoch:
            raise Cleared

    def seal(self, conversation: Conversation, table: str, row: str, value: object) -> bytes:
        self.require_current(conversation)
        return self.keyring.ensure(conversation.key_name).seal(encode(value), f"{table} row {row}")

    def open(self, conversation: Conversation, table: str, row: str, sealed: bytes, kind: type[T]) -> T:
        self.require_current(conversation)
        plain = self.keyring.get(conversation.key_name).open(sealed, f"{table} row {row}")
        value: T = codec(kind).validate_json(plain)
        return value

    def open_all(
        self, conversation: Conversation, table: str, rows: Iterable[sqlite3.Row], kind: type[T]
    ) -> list[tuple[sqlite3.Row, T]]:
        """Open the `body` of rows that have an `id`. A damaged one is reported and hides no other."""
        opened = []
        for row in rows:
            try:
                opened.append((row, self.open(conversation, table, row["id"], row["body"], kind)))
            except Unreadable as damage:
                log.error("%s: skipped a damaged row: %s", conversation, damage)
        return opened

    def digest(self, conversation: Conversation, data: bytes) -> str:
        self.require_current(conversation)
        return self.keyring.ensure(conversation.key_name).digest(data)
