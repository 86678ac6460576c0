"""A copy of the store at one moment, and making an old copy safe to run again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...platforms.port import Deleted, Edited, Message
from ..model.chat import ChatRow
from . import chats, inbox, lanes, media, memories, messages, shared_records
from .transaction import Tx

_WHY = "it was under way when the backup was made"


@dataclass(frozen=True, slots=True)
class Snapshot:
    at: float
    database: bytes
    # By file name, still wrapped by the master key.
    keys: Mapping[str, bytes]
    # These files never change, so they can be copied later.
    media: frozenset[str]


def snapshot(tx: Tx) -> Snapshot:
    """For `Store.read`, which starts again if a clear comes between the rows and their keys."""
    return Snapshot(tx.now, tx.db.serialize(), tx.keyring.wrapped(), frozenset(media.files_in_use(tx)))


def is_intact(tx: Tx) -> bool:
    return bool(tx.value("PRAGMA quick_check") == "ok")


@dataclass(frozen=True, slots=True)
class Erasures:
    """What one chat has taken back, which a restore must not undo."""

    chat: ChatRow
    deleted: list[str]
    edited: list[tuple[Message, float]]
    forgotten: list[str]
    sessions: list[str]


def erasures(tx: Tx) -> list[Erasures]:
    return [_erasures_in(tx, chat) for chat in chats.every(tx)]


def _erasures_in(tx: Tx, known: ChatRow) -> Erasures:
    edits = tx.all("SELECT id, edited_at FROM messages WHERE conversation = ? AND edited_at > 0", known.id)
    sessions = """SELECT session FROM lanes WHERE conversation = ?1
                  UNION SELECT session FROM purges WHERE conversation = ?1"""
    return Erasures(
        known,
        tx.column("SELECT id FROM messages WHERE conversation = ? AND body IS NULL", known.id),
        [(message, at) for id_, at in edits if (message := messages.get(tx, known, id_))],
        tx.column("SELECT action FROM audit WHERE conversation = ? AND event = 'memory_forget'", known.id),
        tx.column(sessions, known.id),
    )


def erase_again(tx: Tx, since: Erasures, clear_turns: Callable[[Tx, ChatRow], None]) -> ChatRow:
    """Deletions and edits go through the inbox, so that the actor follows them before any turn starts."""
    later = since.chat
    known = chats.ensure(tx, later.platform, later.external_id)
    while known.epoch < later.epoch:
        for file in media.files_of(tx, known):
            tx.remove_media_file(file)
        shared_records.doom_project(tx, known)
        clear_turns(tx, known)
        known = chats.start_epoch(tx, known, later.cleared_at)
    known = chats.update(tx, known, switch=later.switch)
    lanes.retire(tx, known.id, since.sessions)
    forgotten = [memory for memory in memories.every(tx, known) if memory.id in since.forgotten]
    memories.delete(tx, known, [memory.id for memory in forgotten])
    shared_records.doom(tx, known, since.forgotten)
    for message_id in [*since.deleted, *(memory.origin for memory in forgotten if memory.origin)]:
        inbox.add(tx, known, Deleted(known.external_id, message_id), "")
    for message, at in since.edited:
        inbox.add(tx, known, Edited(known.external_id, message, at), "")
    return known


def stand_down(tx: Tx, cursor_prefix: str, end_turns: Callable[[Tx, ChatRow, str], int]) -> dict[str, int]:
    """Whatever was under way may have finished since, so none of it goes on by itself. Returns counts."""
    for known in chats.every(tx):
        # The agent's transcripts went on after the copy, with nothing here to say what they hold.
        lanes.retire(tx, known.id, lanes.sessions(tx, known).values())
        # A service will offer again what was said since, and that was answered then.
        chats.update(tx, known, cleared_at=tx.now)
    tx.run("DELETE FROM state WHERE instr(key, ?) = 1 OR conversation IS NOT NULL", cursor_prefix)
    tx.run("DELETE FROM drafts")  # Their messages may hold answers by now.
    return {
        "posts held": tx.run("UPDATE outbox SET state = 'held', reason = ? WHERE body IS NOT NULL", _WHY),
        "events quarantined": tx.run(
            """UPDATE inbox SET state = 'quarantined'
               WHERE state = 'waiting' AND kind NOT IN ('deleted', 'edited')"""
        ),
        "turns ended": sum(end_turns(tx, known, _WHY) for known in chats.every(tx)),
        "approvals cancelled": tx.run(
            "UPDATE approvals SET state = 'cancelled', body = NULL WHERE body IS NOT NULL"
        ),
        "lent tools taken back": tx.run("DELETE FROM grants"),
        "standing jobs paused": tx.run("UPDATE jobs SET state = 'paused' WHERE state = 'active'"),
    }


def drop_missing_media(tx: Tx, folder: Path) -> None:
    """A file that was deleted while the copy was being written is not in it."""
    for file in tx.column("SELECT file FROM media WHERE state = 'stored'"):
        if not (folder / file).exists():
            media.delete(tx, file)
