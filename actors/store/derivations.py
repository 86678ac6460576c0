"""What was made from what, so that forgetting a message can follow it."""

import json
from collections.abc import Collection, Iterable
from typing import Literal

from ...platforms.port import Message
from ..model.chat import ChatRow
from .transaction import Tx

Kind = Literal["session", "turn", "memory"]
MEMORY_PREFIX = "memory:"
# Among the sources of a summary, marks the questions that were merged into it.
QUESTION_PREFIX = "question:"


def memory_source(memory_id: str) -> str:
    """Memories are sources too. A message goes by its own id."""
    return MEMORY_PREFIX + memory_id


def author_source(person_id: str) -> str:
    """A message's author is a source too, since what is made from the message outlasts it."""
    return f"author:{person_id}"


def sources_in(shown: Iterable[Message]) -> list[str]:
    return list({source: None for each in shown for source in (each.id, author_source(each.author.id))})


def add(tx: Tx, chat: ChatRow, kind: Kind, item: str, sources: Iterable[str]) -> None:
    tx.require_current(chat)
    rows = [(chat.id, kind, item, source) for source in sources]
    tx.insert_many("INSERT OR IGNORE INTO derivations", rows)


def note_shown(
    tx: Tx,
    chat: ChatRow,
    turn: str,
    session: str,
    messages: Collection[str],
    memories: Iterable[str] = (),
) -> None:
    add(tx, chat, "turn", turn, messages)
    add(tx, chat, "session", session, [*messages, *map(memory_source, memories)])


def sources_of(tx: Tx, chat: ChatRow, kind: Kind, item: str) -> list[str]:
    query = "SELECT source FROM derivations WHERE conversation = ? AND kind = ? AND item = ?"
    return tx.column(query, chat.id, kind, item)


def made_from(tx: Tx, chat: ChatRow, kind: Kind, sources: Collection[str]) -> set[str]:
    query = """SELECT item FROM derivations
               WHERE conversation = ? AND kind = ? AND source IN (SELECT value FROM json_each(?))"""
    return set(tx.column(query, chat.id, kind, json.dumps(list(sources))))
