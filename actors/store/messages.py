"""History: what was said in a chat."""

import json
from collections.abc import Collection

from ...platforms.port import Message
from ..model.chat import ChatRow
from .index import LINES_OF_CHAT
from .transaction import Tx

# Longer than any service redelivers or back-fills.
_TOMBSTONE_SECONDS = 7 * 86400
# For what the service still has, and would give us again with its thread.
_FOR_GOOD_SECONDS = 3660 * 86400
Row = tuple[int, str, float, float, str | None, str | None, bytes]


def row(tx: Tx, chat: ChatRow, message: Message, expires_at: float, turn: str | None = None) -> Row:
    body = tx.encrypt(chat, "messages", message.id, message)
    return chat.id, message.id, message.at, expires_at, message.thread, turn, body


def add(tx: Tx, rows: list[Row]) -> None:
    tx.insert_many(
        "INSERT OR IGNORE INTO messages (conversation, id, at, expires_at, thread, turn, body)", rows
    )
    tx.wake("indexer")


def replace(tx: Tx, chat: ChatRow, message: Message, edited_at: float) -> bool:
    """False if it is gone, or a later edit is already stored."""
    tx.wake("indexer")
    return bool(
        tx.run(
            """UPDATE messages SET body = ?, edited_at = ?
               WHERE conversation = ? AND id = ? AND body IS NOT NULL AND edited_at <= ?""",
            tx.encrypt(chat, "messages", message.id, message),
            edited_at,
            chat.id,
            message.id,
            edited_at,
        )
    )


def delete(tx: Tx, chat: ChatRow, message_id: str, still_posted: bool = False) -> None:
    tx.wake("indexer")
    tx.run(
        """INSERT INTO messages (conversation, id, at, expires_at) VALUES (?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET body = NULL,
           expires_at = iif(body IS NULL, max(expires_at, excluded.expires_at), excluded.expires_at)""",
        chat.id,
        message_id,
        tx.now,
        tx.now + (_FOR_GOOD_SECONDS if still_posted else _TOMBSTONE_SECONDS),
    )


def is_known(tx: Tx, chat: ChatRow, message_id: str) -> bool:
    """Stored, or deleted."""
    return bool(tx.value("SELECT 1 FROM messages WHERE conversation = ? AND id = ?", chat.id, message_id))


def was_deleted(tx: Tx, chat: ChatRow, message_id: str) -> bool:
    query = "SELECT body IS NULL FROM messages WHERE conversation = ? AND id = ?"
    return bool(tx.value(query, chat.id, message_id))


def get(tx: Tx, chat: ChatRow, message_id: str) -> Message | None:
    return next(iter(_select(tx, chat, "AND id = ?", message_id)), None)


def recent(tx: Tx, chat: ChatRow, limit: int, since: float = 0) -> list[Message]:
    """Oldest first."""
    return _select(tx, chat, "AND at >= ? ORDER BY at DESC, seq DESC LIMIT ?", since, limit)[::-1]


def ours(tx: Tx, chat: ChatRow, since: float) -> list[Message]:
    return _select(tx, chat, "AND turn IS NOT NULL AND +at >= ?", since)


def in_thread(tx: Tx, chat: ChatRow, thread: str, limit: int) -> list[Message]:
    """Its latest replies, oldest first."""
    return _select(tx, chat, "AND thread = ? ORDER BY at DESC, seq DESC LIMIT ?", thread, limit)[::-1]


def by_line(tx: Tx, chat: ChatRow, lines: Collection[int]) -> dict[int, Message]:
    """A line is a message's `seq`, by which the index knows it."""
    query = """SELECT seq, messages.id, body FROM json_each(?) CROSS JOIN messages ON seq = value
               WHERE conversation = ? AND expires_at > ? AND body IS NOT NULL"""
    rows = tx.all(query, json.dumps(list(lines)), chat.id, tx.now)
    return {row["seq"]: message for row, message in tx.decrypt_all(chat, "messages", rows, Message)}


def latest_lines(tx: Tx, chat: ChatRow, limit: int) -> list[int]:
    query = """SELECT seq FROM messages WHERE conversation = ? AND body IS NOT NULL
               ORDER BY at DESC, seq DESC LIMIT ?"""
    return tx.column(query, chat.id, limit)


def extent(tx: Tx, chat: ChatRow) -> tuple[int, float | None]:
    """How many there are, and the date of the oldest. Quicker than `count`, but ahead of expiry."""
    query = f"SELECT {LINES_OF_CHAT}, min(at) FROM messages WHERE conversation = ?1 AND body IS NOT NULL"
    ((number, oldest),) = tx.all(query, chat.id)
    return number, oldest


def all_stand(tx: Tx, chat: ChatRow, read: Collection[Message]) -> bool:
    """Whether none of these has been edited, deleted or expired since it was read."""
    query = """SELECT messages.id, body FROM json_each(?) CROSS JOIN messages
               ON conversation = ? AND messages.id = value WHERE expires_at > ? AND body IS NOT NULL"""
    rows = tx.all(query, json.dumps([message.id for message in read]), chat.id, tx.now)
    return {message for _, message in tx.decrypt_all(chat, "messages", rows, Message)} == set(read)


def after(tx: Tx, chat: ChatRow, message_id: str, limit: int) -> tuple[list[Message], str | None]:
    """A page in the order of ids, expired ones included, and where the next begins."""
    query = """SELECT id, body FROM messages WHERE conversation = ? AND id > ? AND body IS NOT NULL
               ORDER BY id LIMIT ?"""
    rows = tx.all(query, chat.id, message_id, limit)
    page = [message for _, message in tx.decrypt_all(chat, "messages", rows, Message)]
    return page, rows[-1]["id"] if len(rows) == limit else None


def speakers(tx: Tx, chat: ChatRow, limit: int) -> set[str]:
    """All ids of the authors of the latest messages."""
    return {id_ for message in recent(tx, chat, limit) for id_ in message.author.ids}


def _select(tx: Tx, chat: ChatRow, rest: str, *params: object) -> list[Message]:
    rows = tx.all(
        # The plus keeps SQLite off the expiry index, which would visit every chat.
        f"""SELECT id, body FROM messages
            WHERE conversation = ? AND +expires_at > ? AND body IS NOT NULL {rest}""",
        chat.id,
        tx.now,
        *params,
    )
    return [message for _, message in tx.decrypt_all(chat, "messages", rows, Message)]


def count(tx: Tx, chat: ChatRow) -> int:
    query = "SELECT count(body) FROM messages WHERE conversation = ? AND +expires_at > ?"
    return int(tx.value(query, chat.id, tx.now))


def last_heard_at(tx: Tx, chat: ChatRow) -> float:
    """The service's date of the latest stored message that is not ours."""
    query = "SELECT max(at) FROM messages WHERE conversation = ? AND body IS NOT NULL AND turn IS NULL"
    return float(tx.value(query, chat.id) or 0)


def turns_of_our_posts(tx: Tx, chat: ChatRow) -> dict[str, str]:
    query = "SELECT id, turn FROM messages WHERE conversation = ? AND turn IS NOT NULL AND body IS NOT NULL"
    return {row["id"]: row["turn"] for row in tx.all(query, chat.id)}


def we_spoke_in(tx: Tx, chat: ChatRow, thread: str) -> bool:
    query = "SELECT 1 FROM messages WHERE conversation = ? AND thread = ? AND turn IS NOT NULL LIMIT 1"
    return bool(tx.value(query, chat.id, thread))


def threads(tx: Tx, chat: ChatRow, since: float) -> list[str]:
    """The most recently active first."""
    return tx.column(
        """SELECT thread FROM messages INDEXED BY messages_in_order
           WHERE conversation = ? AND body IS NOT NULL AND at >= ? AND thread IS NOT NULL
           GROUP BY thread ORDER BY max(at) DESC""",
        chat.id,
        since,
    )


def limit_age(tx: Tx, chat: ChatRow, keep_for: float, before: float | None) -> None:
    """Apply an age limit to what was stored under the limit `before`, if that is known."""
    rows = "WHERE conversation = ?1 AND body IS NOT NULL"
    if before is None:
        # The index says at once that nothing outlives the limit. Reading millions of rows would fail a start.
        if tx.value("SELECT EXISTS (SELECT 1 FROM messages WHERE expires_at > ?)", tx.now + keep_for):
            query = f"UPDATE messages SET expires_at = ?2 {rows} AND +expires_at > ?2"
            tx.run(query, chat.id, tx.now + keep_for)
    elif before != keep_for:
        query = f"UPDATE messages SET expires_at = expires_at + ?2 {rows} AND +expires_at > ?3"
        tx.run(query, chat.id, keep_for - before, tx.now)


def trim(tx: Tx, chat_id: int, limit: int) -> None:
    tx.run(
        """DELETE FROM messages WHERE seq IN (
               SELECT seq FROM messages WHERE conversation = ? AND body IS NOT NULL
               ORDER BY at DESC, seq DESC LIMIT -1 OFFSET ?)""",
        chat_id,
        limit,
    )
