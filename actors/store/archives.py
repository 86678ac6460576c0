"""The chats that keep a long history: what is still to be indexed, and how much of their past is read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from ..model.chat import ChatRow
from .index import Index
from .transaction import Tx


@dataclass(frozen=True, slots=True)
class Archive:
    conversation: int
    days: int
    state: str
    reason: str
    cursor: str | None
    reached: float | None
    unreadable: int
    lines: int


def get(tx: Tx, chat: ChatRow) -> Archive | None:
    row = tx.one("SELECT * FROM archives WHERE conversation = ?", chat.id)
    return Archive(*row) if row else None


def keep(tx: Tx, chat: ChatRow, days: int | None) -> None:
    """Open, change or close a chat's archive. With more days than before, its past is read afresh."""
    before = get(tx, chat)
    if days == (before and before.days):
        return
    if not (days and before):
        query = (
            "INSERT OR IGNORE INTO unindexed SELECT seq, conversation FROM messages WHERE conversation = ?"
        )
        tx.run(query, chat.id)
    if not days:
        tx.run("DELETE FROM archives WHERE conversation = ?", chat.id)
    elif before and days < before.days:
        tx.run("UPDATE archives SET days = ? WHERE conversation = ?", days, chat.id)
    else:
        tx.run(
            """INSERT OR REPLACE INTO archives (conversation, days, lines)
               SELECT ?1, ?2, count(*) FROM messages WHERE conversation = ?1 AND body IS NOT NULL""",
            chat.id,
            days,
        )
    tx.wake("indexer")


def update(tx: Tx, chat: ChatRow, /, **columns: object) -> None:
    tx.require_current(chat)
    assignments = ", ".join(f"{name} = ?" for name in columns)
    tx.run(f"UPDATE archives SET {assignments} WHERE conversation = ?", *columns.values(), chat.id)


def index_of(tx: Tx, chat: ChatRow) -> Index:
    return Index(tx.db, chat.id, partial(tx.digest, chat), tx.now)


def backlog(tx: Tx, chat: ChatRow) -> int:
    return int(tx.value("SELECT count(*) FROM unindexed WHERE conversation = ?", chat.id))


def behind(tx: Tx) -> list[int]:
    """The chats with lines to index."""
    return tx.column(
        "SELECT id FROM conversations WHERE EXISTS (SELECT 1 FROM unindexed WHERE conversation = id)"
    )


def waiting(tx: Tx, chat: ChatRow, limit: int) -> dict[int, bytes]:
    """The latest lines to index, each with what `stamps` gives for it."""
    query = "SELECT line FROM unindexed WHERE conversation = ? ORDER BY line DESC LIMIT ?"
    return stamps(tx, chat, tx.column(query, chat.id, limit))


def stamps(tx: Tx, chat: ChatRow, lines: list[int]) -> dict[int, bytes]:
    """For each line, bytes that change with its text and its files. Empty for one that is not to be found."""
    rows = tx.all(
        """SELECT value, substr(body, 1, 12), (
               SELECT count(*) FROM media
               WHERE conversation = ?2 AND message = messages.id AND state = 'stored')
           FROM json_each(?1) LEFT JOIN messages ON seq = value AND conversation = ?2
           AND conversation IN (SELECT conversation FROM archives)""",
        json.dumps(lines),
        chat.id,
    )
    return {line: b"%b%d" % (nonce, files) if nonce else b"" for line, nonce, files in rows}


def settle(
    tx: Tx, chat: ChatRow, read: Mapping[int, bytes], postings: Mapping[int, list[tuple[int, int, int]]]
) -> None:
    """Replace the postings of lines that were `waiting`. One that has changed since stays in the queue."""
    same = [line for line, stamp in stamps(tx, chat, list(read)).items() if stamp == read[line]]
    # A removed message's `seq` may have gone to another chat's, which is then in the queue for that chat.
    lines = tx.column(
        """DELETE FROM unindexed
           WHERE conversation = ? AND line IN (SELECT value FROM json_each(?)) RETURNING line""",
        chat.id,
        json.dumps(same),
    )
    index_of(tx, chat).replace({line: postings.get(line, []) for line in lines})
