"""The queue of events that actors must act on, and the record of what became of each."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, get_args

from ...platforms.port import Deleted, Echo, Edited, Event, Message
from ..model.chat import ChatRow
from .transaction import Tx

MAX_CRASHES = 3
_KINDS: dict[str, type[Event]] = {kind.__name__.lower(): kind for kind in get_args(Event)}


@dataclass(frozen=True, slots=True)
class Item:
    seq: int
    event: Event
    rule: str


def _identify(event: Event) -> tuple[str, str]:
    """The id that its duplicates share, and its author."""
    match event:
        case Edited():
            return f"edit:{event.message.id}:{event.at}", event.message.author.id
        case Deleted():
            return f"delete:{event.message_id}", ""
        case Echo():
            return f"echo:{event.message_id}", ""
        case _:
            return event.id, event.author.id


def add(tx: Tx, chat: ChatRow, event: Event, rule: str, *, waiting: bool = True) -> bool:
    """False for a duplicate. Unless it is `waiting` for the actor, only its ids are kept."""
    event_id, author = _identify(event)
    added = tx.run(
        """INSERT OR IGNORE INTO inbox (conversation, id, at, kind, author, rule, state, body)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
        chat.id,
        event_id,
        tx.now,
        type(event).__name__.lower(),
        author,
        rule,
        "waiting" if waiting else "done",
        tx.encrypt(chat, "inbox", event_id, event) if waiting else None,
    )
    if added and waiting:
        tx.wake("actor", chat.id)
    return bool(added)


def first_waiting(tx: Tx, chat: ChatRow) -> int | None:
    seq: int | None = tx.value(
        "SELECT min(seq) FROM inbox WHERE conversation = ? AND state = 'waiting'", chat.id
    )
    return seq


def read(tx: Tx, chat: ChatRow, seq: int) -> Item:
    (row,) = tx.all("SELECT * FROM inbox WHERE seq = ?", seq)
    return Item(seq, tx.decrypt(chat, "inbox", row["id"], row["body"], _KINDS[row["kind"]]), row["rule"])


def waiting_after(tx: Tx, chat: ChatRow, seq: int, at: float) -> list[Item]:
    """Without messages that were said by `at`, and only came later."""
    query = "SELECT * FROM inbox WHERE conversation = ? AND state = 'waiting' AND seq > ? ORDER BY seq"
    return [
        Item(row["seq"], event, row["rule"])
        for row in tx.all(query, chat.id, seq)
        for _, event in tx.decrypt_all(chat, "inbox", [row], _KINDS[row["kind"]])
        if not (isinstance(event, Message) and event.at <= at)
    ]


def received_at(tx: Tx, seq: int) -> float:
    return float(tx.value("SELECT at FROM inbox WHERE seq = ?", seq))


def put_back(tx: Tx, chat: ChatRow, item: Item) -> None:
    body = tx.encrypt(chat, "inbox", _identify(item.event)[0], item.event)
    tx.run("UPDATE inbox SET state = 'waiting', body = ? WHERE seq = ?", body, item.seq)


def finish(tx: Tx, seq: int, rule: str | None = None) -> None:
    tx.run("UPDATE inbox SET state = 'done', body = NULL, rule = coalesce(?, rule) WHERE seq = ?", rule, seq)


def discard(tx: Tx, chat: ChatRow, event_id: str, rule: str) -> bool:
    query = """UPDATE inbox SET state = 'done', body = NULL, rule = ?
               WHERE conversation = ? AND id = ? AND body IS NOT NULL"""
    return bool(tx.run(query, rule, chat.id, event_id))


def ids_from(tx: Tx, chat: ChatRow, people: Collection[str], until: float) -> list[str]:
    query = """SELECT id FROM inbox WHERE conversation = ? AND at <= ?
               AND author IN (SELECT value FROM json_each(?))"""
    return tx.column(query, chat.id, until, json.dumps(list(people)))


def count_crash(tx: Tx, seq: int, cause: str) -> bool:
    """True if that put it in quarantine."""
    state = tx.value(
        """UPDATE inbox SET cause = ?, crashes = crashes + 1,
           state = iif(crashes + 1 >= ?, 'quarantined', state)
           WHERE seq = ? RETURNING state""",
        cause,
        MAX_CRASHES,
        seq,
    )
    return bool(state == "quarantined")


def release(tx: Tx, seq: int) -> bool:
    """Give a quarantined event another chance."""
    chat = tx.value(
        """UPDATE inbox SET state = 'waiting', crashes = 0
           WHERE seq = ? AND state = 'quarantined' RETURNING conversation""",
        seq,
    )
    if chat:
        tx.wake("actor", chat)
    return bool(chat)


def drop(tx: Tx, seq: int) -> bool:
    query = """UPDATE inbox SET state = 'done', body = NULL, rule = 'dropped'
               WHERE seq = ? AND state = 'quarantined'"""
    return bool(tx.run(query, seq))


def open_items(tx: Tx) -> list[dict[str, Any]]:
    rows = tx.all(
        """SELECT seq, platform, chat, inbox.id AS event, kind, author, at, state, crashes, cause
           FROM inbox JOIN conversations ON conversations.id = conversation
           WHERE state != 'done' ORDER BY seq"""
    )
    return [dict(row) for row in rows]


def verdicts(tx: Tx, chat: ChatRow, message_id: str | None, limit: int) -> list[dict[str, Any]]:
    """What became of the latest messages that were addressed to us, or of one. Oldest first."""
    rows = tx.all(
        """SELECT id AS message, author, at, rule, state FROM inbox
           WHERE conversation = ? AND kind IN ('message', 'command') AND id = coalesce(?, id)
           ORDER BY seq DESC LIMIT ?""",
        chat.id,
        message_id,
        limit,
    )
    return [dict(row) for row in reversed(rows)]
