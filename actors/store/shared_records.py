"""What shared memory has of each chat, and the queue of what it is still to get or to lose."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from ..model.chat import ChatRow
from . import chats
from .memories import Memory
from .transaction import Tx

# "hidden" is as far as a service without true deletion can go.
ProjectState = Literal["open", "doomed", "erased", "hidden"]


@dataclass(frozen=True, slots=True)
class Queued:
    seq: int
    chat: ChatRow
    id: str
    project: str
    text: str
    type: str


@dataclass(frozen=True, slots=True)
class Erasure:
    chat_id: int
    project: str
    # None for the whole project.
    memories: frozenset[str] | None


@dataclass(frozen=True, slots=True)
class SharedText:
    text: str
    is_note: bool
    type: str = "fact"


def open_project(tx: Tx, chat: ChatRow, prefix: str) -> str:
    """Named from the epoch's key, so the name says nothing of the chat and no other store arrives at it."""
    name = prefix + tx.digest(chat, b"shared project")
    query = "INSERT OR IGNORE INTO shared_projects VALUES (?, ?, ?, 'open')"
    tx.run(query, chat.id, chat.epoch, name)
    # Read back, since a spare key gives another name.
    query = "SELECT name FROM shared_projects WHERE conversation = ? AND epoch = ?"
    return str(tx.value(query, chat.id, chat.epoch))


def project_state(tx: Tx, chat: ChatRow) -> ProjectState | None:
    """None if the chat never used shared memory in that epoch."""
    query = "SELECT state FROM shared_projects WHERE conversation = ? AND epoch = ?"
    state: ProjectState | None = tx.value(query, chat.id, chat.epoch)
    return state


def users(tx: Tx) -> list[int]:
    return tx.column("SELECT conversation FROM shared_projects WHERE state = 'open'")


def offer(tx: Tx, chat: ChatRow, memory: Memory) -> None:
    """Queue a memory as it is. The service's own settings decide later what is saved of it."""
    body = tx.encrypt(chat, "shared_records", memory.id, memory)
    query = "INSERT OR IGNORE INTO shared_records VALUES (NULL, ?, ?, ?, ?, 'raw', ?)"
    tx.run(query, chat.id, memory.id, memory.at, memory.session, body)
    tx.wake("shared_memory")


def take_offers(tx: Tx) -> list[tuple[ChatRow, Memory]]:
    """Remove what was offered, oldest first, for the caller to `enqueue` in this transaction."""
    taken = []
    for row in tx.all("SELECT * FROM shared_records WHERE state = 'raw' ORDER BY seq"):
        chat = chats.get(tx, row["conversation"])
        taken += [(chat, memory) for _, memory in tx.decrypt_all(chat, "shared_records", [row], Memory)]
    tx.run("DELETE FROM shared_records WHERE state = 'raw'")
    return taken


def enqueue(tx: Tx, chat: ChatRow, memory: Memory, text: str) -> None:
    body = tx.encrypt(chat, "shared_records", memory.id, SharedText(text, memory.kind == "note", memory.type))
    query = "INSERT OR IGNORE INTO shared_records VALUES (NULL, ?, ?, ?, ?, 'queued', ?)"
    tx.run(query, chat.id, memory.id, memory.at, memory.session, body)
    tx.wake("shared_memory")


def trim_queue(tx: Tx, chat: ChatRow, most: int) -> int:
    """Drop the oldest. They are doomed rather than deleted, since one may have arrived unconfirmed."""
    query = """SELECT id FROM shared_records WHERE conversation = ? AND state = 'queued'
               ORDER BY seq DESC LIMIT -1 OFFSET ?"""
    return doom(tx, chat, tx.column(query, chat.id, most))


def next_queued(tx: Tx, after: int) -> Queued | None:
    """A damaged row is dropped on the way."""
    query = """SELECT r.*, p.name FROM shared_records r JOIN shared_projects p USING (conversation)
               WHERE r.state = 'queued' AND p.state = 'open' AND seq > ? ORDER BY seq LIMIT 1"""
    while row := tx.one(query, after):
        chat = chats.get(tx, row["conversation"])
        for _, body in tx.decrypt_all(chat, "shared_records", [row], SharedText):
            return Queued(row["seq"], chat, row["id"], row["name"], body.text, body.type)
        doom(tx, chat, [row["id"]])
    return None


def mark_saved(tx: Tx, queued: Queued) -> None:
    """One that was forgotten on its way stays doomed."""
    query = """UPDATE shared_records SET state = 'saved', body = NULL
               WHERE conversation = ? AND id = ? AND state = 'queued'"""
    tx.run(query, queued.chat.id, queued.id)


def sessions(tx: Tx, chat: ChatRow) -> dict[str, str]:
    """For each memory that may be recalled, the session that made it."""
    query = "SELECT id, session FROM shared_records WHERE conversation = ? AND state != 'doomed'"
    return {row["id"]: row["session"] for row in tx.all(query, chat.id)}


def doom(tx: Tx, chat: ChatRow, ids: Collection[str]) -> int:
    for id_ in ids:
        tx.run("DELETE FROM shared_records WHERE conversation = ? AND id = ? AND state = 'raw'", chat.id, id_)
    query = """UPDATE shared_records SET state = 'doomed', body = NULL
               WHERE conversation = ? AND id = ? AND state != 'doomed'"""
    if count := sum(tx.run(query, chat.id, id_) for id_ in ids):
        tx.wake("shared_memory")
    return count


def doom_older(tx: Tx, chat: ChatRow, before: float) -> None:
    query = "SELECT id FROM shared_records WHERE conversation = ? AND at <= ?"
    doom(tx, chat, tx.column(query, chat.id, before))


def doom_project(tx: Tx, chat: ChatRow) -> None:
    tx.run("DELETE FROM shared_records WHERE conversation = ?", chat.id)
    query = "UPDATE shared_projects SET state = 'doomed' WHERE conversation = ? AND state = 'open'"
    if tx.run(query, chat.id):
        tx.wake("shared_memory")


def erasures(tx: Tx) -> list[Erasure]:
    whole = tx.all("SELECT conversation, name FROM shared_projects WHERE state = 'doomed'")
    partial = tx.all(
        """SELECT conversation, name, group_concat(id) FROM shared_records r JOIN shared_projects p
           USING (conversation) WHERE r.state = 'doomed' AND p.state = 'open'
           GROUP BY conversation"""
    )
    return [Erasure(chat, name, None) for chat, name in whole] + [
        Erasure(chat, name, frozenset(ids.split(","))) for chat, name, ids in partial
    ]


def finish(tx: Tx, erasure: Erasure, outcome: ProjectState) -> None:
    if erasure.memories is None:
        tx.run("UPDATE shared_projects SET state = ? WHERE name = ?", outcome, erasure.project)
    for id_ in erasure.memories or ():
        query = "DELETE FROM shared_records WHERE conversation = ? AND id = ? AND state = 'doomed'"
        tx.run(query, erasure.chat_id, id_)


def owes_erasure(tx: Tx, chat: ChatRow) -> bool:
    """For this epoch or an earlier one."""
    query = "SELECT 1 FROM shared_projects WHERE conversation = ? AND state = 'doomed'"
    return bool(tx.value(query, chat.id))


def has_work(tx: Tx) -> bool:
    return bool(erasures(tx) or tx.value("SELECT 1 FROM shared_records WHERE state = 'queued' LIMIT 1"))
