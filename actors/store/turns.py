"""Turns: queued, started, then ended."""

import json
import secrets
from dataclasses import asdict, dataclass
from typing import Any

from ...platforms.port import Message, Target
from .transaction import Conversation, Tx, codec


@dataclass(frozen=True, slots=True)
class Question:
    message: Message
    target: Target
    # Set when the turn continues one whose call was approved.
    approval: str | None = None
    # Set when a standing job asks.
    job: str | None = None


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    lane: str
    question: Question
    started: bool
    starts: int
    effects: int


@dataclass(frozen=True, slots=True)
class Given:
    """What a turn was shown: ids with their reason codes."""

    scope: str
    messages: tuple[tuple[str, str], ...]
    media: tuple[tuple[str, str], ...]
    memories: tuple[str, ...]
    left_out: int


def add(tx: Tx, conversation: Conversation, lane: str, question: Question) -> str:
    turn = secrets.token_hex(16)
    tx.run(
        """INSERT INTO turns (id, conversation, lane, message, at, state, body)
           VALUES (?, ?, ?, ?, ?, 'queued', ?)""",
        turn,
        conversation.id,
        lane,
        question.message.id,
        tx.now,
        tx.seal(conversation, "turns", turn, question),
    )
    tx.wake("actor", conversation.id)
    return turn


def unfinished(tx: Tx, conversation: Conversation) -> list[Record]:
    """Oldest first. One that cannot be read is failed, so that it blocks no other."""
    query = "SELECT * FROM turns WHERE conversation = ? AND state IN ('queued', 'started') ORDER BY seq"
    rows = tx.all(query, conversation.id)
    records = [
        Record(row["id"], row["lane"], question, row["state"] == "started", row["starts"], row["effects"])
        for row, question in tx.open_all(conversation, "turns", rows, Question)
    ]
    for damaged in {row["id"] for row in rows} - {record.id for record in records}:
        end(tx, damaged, "failed", "damaged")
    return records


def count(tx: Tx, conversation: Conversation, state: str) -> int:
    return int(
        tx.value("SELECT count(*) FROM turns WHERE conversation = ? AND state = ?", conversation.id, state)
    )


def rephrase(tx: Tx, conversation: Conversation, turn: str, question: Question) -> None:
    tx.run("UPDATE turns SET body = ? WHERE id = ?", tx.seal(conversation, "turns", turn, question), turn)


def start(tx: Tx, turn: str) -> None:
    tx.run("UPDATE turns SET state = 'started', starts = starts + 1 WHERE id = ? AND state = 'queued'", turn)


def is_running(tx: Tx, turn: str, starts: int) -> bool:
    return bool(
        tx.value("SELECT 1 FROM turns WHERE id = ? AND state = 'started' AND starts = ?", turn, starts)
    )


def requeue(tx: Tx, turn: str) -> bool:
    """Refused once the turn has had an effect, which a second run would repeat."""
    query = (
        "UPDATE turns SET state = 'queued' WHERE id = ? AND state IN ('queued', 'started') AND effects = 0"
    )
    return bool(tx.run(query, turn))


def end(tx: Tx, turn: str, state: str, reason: str = "") -> bool:
    """False if it had ended already."""
    query = (
        "UPDATE turns SET state = ?, reason = ?, body = NULL WHERE id = ? AND state IN ('queued', 'started')"
    )
    return bool(tx.run(query, state, reason, turn))


def count_effect(tx: Tx, turn: str) -> None:
    tx.run("UPDATE turns SET effects = effects + 1 WHERE id = ?", turn)


def note_given(tx: Tx, turn: str, session: str, given: Given) -> None:
    tx.run("UPDATE turns SET session = ?, given = ? WHERE id = ?", session, json.dumps(asdict(given)), turn)


def session_of(tx: Tx, turn: str) -> str | None:
    session: str | None = tx.value("SELECT session FROM turns WHERE id = ?", turn)
    return session


def said_in(tx: Tx, conversation: Conversation, session: str) -> set[str]:
    """The ids of the questions and answers that this session's transcript holds."""
    return set(
        tx.column(
            """WITH past AS (SELECT id, message FROM turns
                             WHERE conversation = ?1 AND state = 'done' AND session = ?2)
               SELECT message FROM past
               UNION SELECT id FROM messages WHERE conversation = ?1 AND turn IN (SELECT id FROM past)""",
            conversation.id,
            session,
        )
    )


def aside_lane(person: str) -> str:
    """For this person's exchanges that the others in the chat do not see."""
    return f"aside:{person}"


def last_given(
    tx: Tx, conversation: Conversation, thread: str | None = None, reader: str = ""
) -> Given | None:
    """Of the latest answer that `reader` saw, preferring one in `thread`."""
    given = tx.value(
        """SELECT given FROM turns WHERE conversation = ? AND state = 'done' AND given IS NOT NULL
           AND (lane NOT LIKE ? OR lane = ?)
           ORDER BY coalesce(? IN (lane, message), 0) DESC, seq DESC LIMIT 1""",
        conversation.id,
        aside_lane("%"),
        aside_lane(reader),
        thread,
    )
    return codec(Given).validate_json(given) if given else None


def for_message(tx: Tx, conversation: Conversation, message_id: str) -> list[dict[str, Any]]:
    query = "SELECT id, state, reason FROM turns WHERE conversation = ? AND message = ? ORDER BY seq"
    return [dict(row) for row in tx.all(query, conversation.id, message_id)]
