"""Turns: queued, started, then ended. One that waits for the asker's answer is `asking` before all that."""

import json
import secrets
from dataclasses import asdict, dataclass
from typing import Any

from ...platforms.port import Message, Target
from .records import decode
from .transaction import ChatRow, Tx

# Begins the reason of a failed turn whose request the provider objected to.
REFUSED = "the provider refused it: "
_FAILURES_KEPT_OUT = 200

CHAT_LANE = ""
_UNFINISHED = "state IN ('asking', 'queued', 'started')"


@dataclass(frozen=True, slots=True)
class Query:
    """A question from the agent to the asker."""

    text: str
    options: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    # The id of the message or the click that gave it.
    source: str


@dataclass(frozen=True, slots=True)
class Clarification:
    """All that the agent has asked back about one question. The first query without an answer is open."""

    queries: tuple[Query, ...]
    answers: tuple[Answer, ...]
    # The turn that asked last.
    asked_by: str
    expires_at: float

    @property
    def answered(self) -> list[tuple[Query, Answer]]:
        return list(zip(self.queries, self.answers, strict=False))


@dataclass(frozen=True, slots=True)
class Question:
    message: Message
    target: Target
    # Set when the turn continues one whose call was approved.
    approval: str | None = None
    # Set when a standing job asks.
    job: str | None = None
    # Set when the turn continues one that asked back.
    clarification: Clarification | None = None

    @property
    def sources(self) -> list[str]:
        """The ids of the messages that it is made of."""
        answers = self.clarification.answers if self.clarification else ()
        return [self.message.id, *(answer.source for answer in answers)]


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    lane: str
    question: Question
    state: str
    starts: int
    effects: int

    @property
    def started(self) -> bool:
        return self.state == "started"


@dataclass(frozen=True, slots=True)
class Given:
    """What a turn was shown: ids with their reason codes."""

    scope: str
    messages: tuple[tuple[str, str], ...]
    media: tuple[tuple[str, str], ...]
    memories: tuple[str, ...]
    left_out: int


def add(tx: Tx, chat: ChatRow, lane: str, question: Question, state: str = "queued") -> str:
    turn = secrets.token_hex(16)
    tx.run(
        """INSERT INTO turns (id, conversation, lane, message, at, state, body)
           VALUES (?, ?, ?, ?, ?, ?, ?)""",
        turn,
        chat.id,
        lane,
        question.message.id,
        tx.now,
        state,
        tx.encrypt(chat, "turns", turn, question),
    )
    tx.wake("actor", chat.id)
    return turn


def unfinished(tx: Tx, chat: ChatRow) -> list[Record]:
    """Oldest first. One that cannot be read is failed, so that it blocks no other."""
    query = f"SELECT * FROM turns WHERE conversation = ? AND {_UNFINISHED} ORDER BY seq"
    rows = tx.all(query, chat.id)
    records = [
        Record(row["id"], row["lane"], question, row["state"], row["starts"], row["effects"])
        for row, question in tx.decrypt_all(chat, "turns", rows, Question)
    ]
    for damaged in {row["id"] for row in rows} - {record.id for record in records}:
        end(tx, damaged, "failed", "damaged")
    return records


def count(tx: Tx, chat: ChatRow, state: str) -> int:
    return int(tx.value("SELECT count(*) FROM turns WHERE conversation = ? AND state = ?", chat.id, state))


def rephrase(tx: Tx, chat: ChatRow, turn: str, question: Question) -> None:
    tx.run("UPDATE turns SET body = ? WHERE id = ?", tx.encrypt(chat, "turns", turn, question), turn)


def start(tx: Tx, turn: str) -> None:
    tx.run("UPDATE turns SET state = 'started', starts = starts + 1 WHERE id = ? AND state = 'queued'", turn)


def is_running(tx: Tx, turn: str, starts: int) -> bool:
    return bool(
        tx.value("SELECT 1 FROM turns WHERE id = ? AND state = 'started' AND starts = ?", turn, starts)
    )


def requeue(tx: Tx, turn: str) -> bool:
    """Refused once the turn has had an effect, which a second run would repeat."""
    query = f"UPDATE turns SET state = 'queued' WHERE id = ? AND {_UNFINISHED} AND effects = 0"
    return bool(tx.run(query, turn))


def end(tx: Tx, turn: str, state: str, reason: str = "") -> bool:
    """False if it had ended already."""
    query = f"UPDATE turns SET state = ?, reason = ?, body = NULL WHERE id = ? AND {_UNFINISHED}"
    return bool(tx.run(query, state, reason, turn))


def count_effect(tx: Tx, turn: str) -> None:
    tx.run("UPDATE turns SET effects = effects + 1 WHERE id = ?", turn)


def note_given(tx: Tx, turn: str, session: str, given: Given) -> None:
    tx.run("UPDATE turns SET session = ?, given = ? WHERE id = ?", session, json.dumps(asdict(given)), turn)


def session_of(tx: Tx, turn: str) -> str | None:
    session: str | None = tx.value("SELECT session FROM turns WHERE id = ?", turn)
    return session


def said_in(tx: Tx, chat: ChatRow, session: str) -> set[str]:
    """The ids of the questions and answers that this session's transcript holds."""
    return set(
        tx.column(
            """WITH past AS (SELECT id, message FROM turns
                             WHERE conversation = ?1 AND state = 'done' AND session = ?2)
               SELECT message FROM past
               UNION SELECT id FROM messages WHERE conversation = ?1 AND turn IN (SELECT id FROM past)""",
            chat.id,
            session,
        )
    )


def refused_by_model(tx: Tx, chat: ChatRow) -> set[str]:
    """The ids of questions that the provider refused, or that failed and then failed a turn shown them."""
    return set(
        tx.column(
            """WITH failed AS (SELECT seq, message, reason, given FROM turns
                               WHERE conversation = ?1 AND state = 'failed' ORDER BY seq DESC LIMIT ?3)
               SELECT message FROM failed WHERE instr(reason, ?2) = 1
               UNION SELECT failed.message FROM failed AS later, json_each(later.given, '$.messages') AS shown
                     JOIN failed ON failed.message = json_extract(shown.value, '$[0]')""",
            chat.id,
            REFUSED,
            _FAILURES_KEPT_OUT,
        )
    )


def aside_lane(person: str) -> str:
    """For this person's exchanges that the others in the chat do not see."""
    return f"aside:{person}"


def last_given(tx: Tx, chat: ChatRow, thread: str | None = None, reader: str = "") -> Given | None:
    """Of the latest answer that `reader` saw, preferring one in `thread`."""
    given = tx.value(
        """SELECT given FROM turns WHERE conversation = ? AND state = 'done' AND given IS NOT NULL
           AND (lane NOT LIKE ? OR lane = ?)
           ORDER BY coalesce(? IN (lane, message), 0) DESC, seq DESC LIMIT 1""",
        chat.id,
        aside_lane("%"),
        aside_lane(reader),
        thread,
    )
    return decode(Given, given) if given else None


def for_message(tx: Tx, chat: ChatRow, message_id: str) -> list[dict[str, Any]]:
    query = "SELECT id, state, reason FROM turns WHERE conversation = ? AND message = ? ORDER BY seq"
    return [dict(row) for row in tx.all(query, chat.id, message_id)]
