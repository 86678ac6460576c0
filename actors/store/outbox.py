"""Posts, each stored under a fixed id before its first attempt."""

import secrets
from dataclasses import dataclass, replace
from typing import Any, Literal

from ...platforms.port import ApprovalCard, Ping, QuestionCard, Settled, Target
from ..model.chat import ChatRow
from .media import EncryptedFile
from .memories import Memory
from .transaction import Tx


@dataclass(frozen=True, slots=True)
class Draft:
    target: Target
    text: str = ""
    file: EncryptedFile | None = None
    approval: ApprovalCard | None = None
    question: QuestionCard | None = None
    # The outbox id of the post that this one overwrites.
    replaces: str | None = None
    settled: Settled | None = None
    # Once it is delivered: its line in history, and the memory that it completes.
    line: str | None = None
    memory: Memory | None = None
    pings: tuple[Ping, ...] = ()
    live: Literal["steps", "text"] | None = None
    # If the post that it replaces cannot be edited, it goes out as one of its own.
    or_post: bool = False
    # An attempt may have arrived. It waits to be sent again only because a repeat is harmless.
    doubted: bool = False


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    turn: str | None
    at: float
    state: str
    not_before: float
    tries: int
    first_tried_at: float | None
    draft: Draft


def add(tx: Tx, chat: ChatRow, draft: Draft, turn: str | None = None) -> str:
    post = secrets.token_hex(16)
    tx.run(
        """INSERT INTO outbox (id, conversation, turn, at, state, file, body)
           VALUES (?, ?, ?, ?, 'pending', ?, ?)""",
        post,
        chat.id,
        turn,
        tx.now,
        draft.file and draft.file.file,
        tx.encrypt(chat, "outbox", post, draft),
    )
    tx.wake("sender", chat.id)
    return post


def head(tx: Tx, chat: ChatRow) -> Entry | None:
    """The next post in order. Held posts are out of the line, and parked ones until they are due."""
    order = "iif(state = 'parked' AND not_before > ?, not_before, 0), seq"
    return next(iter(_select(tx, chat, f"state != 'held' ORDER BY {order} LIMIT 1", tx.now)), None)


def get(tx: Tx, chat: ChatRow, post: str) -> Entry | None:
    """None once it has ended."""
    return next(iter(_select(tx, chat, "id = ?", post)), None)


def unsent(tx: Tx, chat: ChatRow) -> list[Entry]:
    return _select(tx, chat, "1 ORDER BY seq")


def in_doubt(tx: Tx, chat: ChatRow) -> list[Entry]:
    return _select(tx, chat, "state IN ('sending', 'unsure', 'held') ORDER BY seq")


def _select(tx: Tx, chat: ChatRow, rest: str, *params: object) -> list[Entry]:
    rows = tx.all(
        f"SELECT * FROM outbox WHERE conversation = ? AND body IS NOT NULL AND {rest}",
        chat.id,
        *params,
    )
    entries = [
        Entry(
            row["id"],
            row["turn"],
            row["at"],
            row["state"],
            row["not_before"],
            row["tries"],
            row["first_tried_at"],
            draft,
        )
        for row, draft in tx.decrypt_all(chat, "outbox", rows, Draft)
    ]
    for damaged in {row["id"] for row in rows} - {entry.id for entry in entries}:
        end(tx, damaged, "refused", "its stored copy is damaged")
        tx.wake("sender", chat.id)
    return entries


def begin_attempt(tx: Tx, post: str) -> bool:
    return bool(
        tx.run(
            """UPDATE outbox SET state = 'sending', first_tried_at = coalesce(first_tried_at, ?)
               WHERE id = ? AND state IN ('pending', 'parked')""",
            tx.now,
            post,
        )
    )


def defer(tx: Tx, post: str, state: str, reason: str, seconds: float, tries: int) -> None:
    query = (
        "UPDATE outbox SET state = ?, reason = ?, not_before = ?, tries = ? WHERE id = ? AND body IS NOT NULL"
    )
    tx.run(query, state, reason, tx.now + seconds, tries, post)


def end(tx: Tx, post: str, state: str, reason: str = "", message_id: str | None = None) -> None:
    query = """UPDATE outbox SET state = ?, reason = ?, message = ?, body = NULL
               WHERE id = ? AND body IS NOT NULL RETURNING file"""
    for file in filter(None, tx.column(query, state, reason, message_id, post)):
        tx.remove_media_file(file)


def dismiss(tx: Tx, post: str) -> None:
    end(tx, post, "dropped")
    tx.run("UPDATE outbox SET state = 'dropped', reason = 'an operator gave it up' WHERE id = ?", post)


def keep_nothing_of(tx: Tx, chat: ChatRow, entry: Entry) -> None:
    """The asker still gets this answer, but it leaves no line and no memory."""
    rewrite(tx, chat, entry.id, replace(entry.draft, line=None, memory=None))


def rewrite(tx: Tx, chat: ChatRow, post: str, draft: Draft) -> None:
    query = "UPDATE outbox SET body = ? WHERE id = ? AND body IS NOT NULL"
    tx.run(query, tx.encrypt(chat, "outbox", post, draft), post)


def drop_unsent(tx: Tx, chat: ChatRow, post: str, reason: str) -> bool:
    """False if it has gone out, or may have."""
    if (entry := get(tx, chat, post)) and entry.draft.doubted:
        return False
    query = "UPDATE outbox SET state = 'dropped', reason = ?, body = NULL WHERE id = ? AND state = 'pending'"
    return bool(tx.run(query, reason, post))


def is_on_its_way(tx: Tx, chat: ChatRow, turn: str) -> bool:
    query = """SELECT 1 FROM outbox WHERE conversation = ? AND body IS NOT NULL AND turn = ?
               AND state IN ('pending', 'sending', 'unsure')"""
    return bool(tx.value(query, chat.id, turn))


def backlog(tx: Tx, chat: ChatRow) -> int:
    query = "SELECT count(*) FROM outbox WHERE conversation = ? AND body IS NOT NULL AND state != 'held'"
    return int(tx.value(query, chat.id))


def message_id(tx: Tx, post: str) -> str | None:
    found: str | None = tx.value("SELECT message FROM outbox WHERE id = ?", post)
    return found


def is_known(tx: Tx, chat: ChatRow, message: str) -> bool:
    return bool(tx.value("SELECT 1 FROM outbox WHERE conversation = ? AND message = ?", chat.id, message))


_SUMMARY = """SELECT outbox.id, conversation, platform, chat, turn, at, state, reason, tries, message
              FROM outbox JOIN conversations ON conversations.id = conversation"""


def undelivered(tx: Tx) -> list[dict[str, Any]]:
    return [dict(row) for row in tx.all(f"{_SUMMARY} WHERE state NOT IN ('sent', 'dropped') ORDER BY seq")]


def of_turn(tx: Tx, turn: str) -> list[dict[str, Any]]:
    return [dict(row) for row in tx.all(f"{_SUMMARY} WHERE turn = ? ORDER BY seq", turn)]


def summaries(tx: Tx, id_prefix: str) -> list[dict[str, Any]]:
    rows = tx.all(f"{_SUMMARY} WHERE outbox.id >= ?1 AND outbox.id < ?1 || 'g'", id_prefix)
    return [dict(row) for row in rows]
