"""Chats that we know of. One that is not enabled has a row too, so that its ids can be kept."""

from functools import partial

from ..model.chat import ChatRow
from .transaction import Tx

# What a clear takes along with the messages. The ledger and the day's usage stay.
_CLEARED_TABLES = ("media", "memories", "derivations", "jobs", "grants", "state", "drafts", "approved_calls")
# These keep their rows, without bodies and in a final state.
_EMPTIED_TABLES = {"inbox": "done", "outbox": "dropped", "approvals": "cancelled"}
_MAX_SKEW_SECONDS = 3600


def get(tx: Tx, chat_id: int) -> ChatRow:
    if chat_id not in tx.by_id:
        (row,) = tx.all("SELECT * FROM conversations WHERE id = ?", chat_id)
        tx.by_id[chat_id] = ChatRow(*row)
    return tx.by_id[chat_id]


def find(tx: Tx, platform: str, chat: str) -> ChatRow | None:
    if (platform, chat) not in tx.ids:
        found = tx.value("SELECT id FROM conversations WHERE platform = ? AND chat = ?", platform, chat)
        if found is None:
            return None
        tx.ids[platform, chat] = found
    return get(tx, tx.ids[platform, chat])


def ensure(tx: Tx, platform: str, chat: str) -> ChatRow:
    if known := find(tx, platform, chat):
        return known
    query = "INSERT INTO conversations (platform, chat) VALUES (?, ?) RETURNING id"
    tx.wake("archivist")
    return _expecting_key(tx, get(tx, tx.value(query, platform, chat)))


def _expecting_key(tx: Tx, chat: ChatRow) -> ChatRow:
    tx.keyring.expect(chat.key_name)
    tx.after_commit.append(partial(tx.keyring.confirm, chat.key_name))
    return chat


def every(tx: Tx) -> list[ChatRow]:
    return [ChatRow(*row) for row in tx.all("SELECT * FROM conversations ORDER BY platform, chat")]


def update(tx: Tx, chat: ChatRow, **columns: object) -> ChatRow:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    tx.run(f"UPDATE conversations SET {assignments} WHERE id = ?", *columns.values(), chat.id)
    tx.by_id.pop(chat.id, None)
    if columns.keys() & {"switch", "peer"}:  # Either may enable it.
        tx.wake("archivist")
    return get(tx, chat.id)


def start_epoch(tx: Tx, chat: ChatRow, cleared_at: float) -> ChatRow:
    """Drop all that was encrypted, and destroy the key. The turns must have been cleared first."""
    tx.require_current(chat)
    # What marks a message as deleted stays, since a late copy may have been said after the clear.
    tx.run("DELETE FROM messages WHERE conversation = ? AND body IS NOT NULL", chat.id)
    tx.run(
        "UPDATE archives SET state = 'complete', reason = '', unreadable = 0 WHERE conversation = ?", chat.id
    )
    tx.wake("indexer")
    for table in _CLEARED_TABLES:
        tx.run(f"DELETE FROM {table} WHERE conversation = ?", chat.id)
    for table, ended in _EMPTIED_TABLES.items():
        tx.run(
            f"UPDATE {table} SET body = NULL, state = ? WHERE conversation = ? AND body IS NOT NULL",
            ended,
            chat.id,
        )
    tx.after_commit.append(partial(tx.keyring.destroy, chat.key_name))
    return _expecting_key(tx, update(tx, chat, epoch=chat.epoch + 1, cleared_at=cleared_at))


def epochs_of_cleared(tx: Tx) -> dict[int, int]:
    return {row["id"]: row["epoch"] for row in tx.all("SELECT id, epoch FROM conversations WHERE epoch > 1")}


def time_in(tx: Tx, chat: ChatRow, skew: float | None = None) -> float:
    """When something that we make now was made: after all that was said, even if our clock is slow."""
    now = tx.now + (skew or 0)
    query = "SELECT max(at) FROM messages WHERE conversation = ? AND body IS NOT NULL AND at < ?"
    return float(max(now, tx.value(query, chat.id, now + _MAX_SKEW_SECONDS) or 0))


def with_work(tx: Tx, platform: str) -> list[int]:
    """Those whose actor or sender had something left to do when we last stopped."""
    return tx.column(
        """SELECT id FROM conversations WHERE platform = ? AND id IN (
               SELECT conversation FROM inbox WHERE state = 'waiting'
               UNION SELECT conversation FROM turns WHERE body IS NOT NULL
               UNION SELECT conversation FROM drafts
               UNION SELECT conversation FROM media WHERE state = 'wanted'
               UNION SELECT conversation FROM outbox WHERE body IS NOT NULL)""",
        platform,
    )


def with_jobs(tx: Tx) -> list[int]:
    return tx.column("SELECT DISTINCT conversation FROM jobs WHERE state = 'active'")


def with_approvals(tx: Tx) -> list[int]:
    return tx.column("SELECT DISTINCT conversation FROM approvals WHERE body IS NOT NULL")


def drop_cache(tx: Tx) -> None:
    tx.by_id.clear()
    tx.ids.clear()
