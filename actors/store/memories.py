"""Memory: what a chat remembers for the long term."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..model.chat import ChatRow
from .transaction import Tx


@dataclass(frozen=True, slots=True)
class Memory:
    id: str
    # A question with its delivered answer, a note that the agent saved, or a merger of older memories.
    kind: Literal["exchange", "note", "summary"]
    text: str
    author: str
    author_name: str
    at: float
    # The agent's session that it was made in, and which therefore needs no reminder of it.
    session: str = ""
    # The id of the question that led to it.
    origin: str = ""
    # In an exchange, `text` is the question.
    answer: str = ""
    # For shared memory, which lets some types fade sooner than others.
    type: str = "fact"
    # For a summary, the date of the oldest thing in it.
    since: float | None = None

    @property
    def aged_from(self) -> float:
        """Merging must not lengthen a memory's life."""
        return self.since or self.at

    @property
    def agents_words(self) -> str:
        return self.answer if self.kind == "exchange" else self.text


def new_id() -> str:
    return secrets.token_hex(4)


def add(tx: Tx, chat: ChatRow, memory: Memory, keep_for: float | None) -> bool:
    return bool(
        tx.run(
            "INSERT OR IGNORE INTO memories VALUES (?, ?, ?, ?, ?)",
            chat.id,
            memory.id,
            memory.aged_from,
            keep_for and memory.aged_from + keep_for,
            tx.encrypt(chat, "memories", memory.id, memory),
        )
    )


def every(tx: Tx, chat: ChatRow) -> list[Memory]:
    """Oldest first."""
    rows = tx.all(
        "SELECT * FROM memories WHERE conversation = ? AND coalesce(expires_at > ?, 1) ORDER BY at, rowid",
        chat.id,
        tx.now,
    )
    return [memory for _, memory in tx.decrypt_all(chat, "memories", rows, Memory)]


def count(tx: Tx, chat: ChatRow) -> int:
    return int(tx.value("SELECT count(*) FROM memories WHERE conversation = ?", chat.id))


def delete(tx: Tx, chat: ChatRow, ids: Iterable[str]) -> int:
    return sum(tx.run("DELETE FROM memories WHERE conversation = ? AND id = ?", chat.id, id_) for id_ in ids)


def limit_age(tx: Tx, chat: ChatRow, keep_for: float | None) -> None:
    """Apply a changed age limit to what is already there."""
    query = "UPDATE memories SET expires_at = at + ?1 WHERE conversation = ?2 AND expires_at IS NOT at + ?1"
    tx.run(query, keep_for, chat.id)
