"""Reading turns. Only `turns/lifecycle.py` changes them."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ...platforms.port import Message, Target
from ..model.chat import ChatRow
from .records import decode
from .transaction import Tx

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
    # Set when a task asks.
    job: str | None = None
    # Set when the turn continues one that asked back.
    clarification: Clarification | None = None
    # When the task was due, if it runs late.
    late_for: float | None = None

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
    # What could not be read, and why, in our own words.
    unread: tuple[str, ...] = ()


def unfinished(tx: Tx, chat: ChatRow) -> list[Record]:
    """Oldest first, without any that cannot be read."""
    rows = tx.all(f"SELECT * FROM turns WHERE conversation = ? AND {_UNFINISHED} ORDER BY seq", chat.id)
    return [
        Record(row["id"], row["lane"], question, row["state"], row["starts"], row["effects"])
        for row, question in tx.decrypt_all(chat, "turns", rows, Question)
    ]


def unfinished_ids(tx: Tx, chat: ChatRow) -> list[str]:
    return tx.column(f"SELECT id FROM turns WHERE conversation = ? AND {_UNFINISHED}", chat.id)


def count(tx: Tx, chat: ChatRow, state: str) -> int:
    return int(tx.value("SELECT count(*) FROM turns WHERE conversation = ? AND state = ?", chat.id, state))


def latest_results(tx: Tx, limit: int, chat: ChatRow | None = None) -> list[tuple[str, str]]:
    """The state and reason of the latest turns that were answered or failed, the last first."""
    query = f"""SELECT state, reason FROM turns WHERE state IN ('done', 'failed')
                AND {"conversation = ?2" if chat else "?2 IS NULL"} ORDER BY seq DESC LIMIT ?1"""
    return [tuple(row) for row in tx.all(query, limit, chat and chat.id)]


def under_way(tx: Tx) -> list[dict[str, str]]:
    query = """SELECT platform, state FROM turns JOIN conversations ON conversations.id = conversation
               WHERE state IN ('queued', 'started')"""
    return [dict(row) for row in tx.all(query)]


def earliest(tx: Tx, turn_ids: Collection[str]) -> float:
    """When the first of these was made; now, if there is none."""
    query = "SELECT min(at) FROM turns WHERE id IN (SELECT value FROM json_each(?))"
    return float(tx.value(query, json.dumps(list(turn_ids))) or tx.now)


def had_effect(tx: Tx, turn: str) -> bool:
    return bool(tx.value("SELECT effects FROM turns WHERE id = ?", turn))


def has_ended(tx: Tx, turn: str) -> bool:
    return not tx.value(f"SELECT 1 FROM turns WHERE id = ? AND {_UNFINISHED}", turn)


def is_running(tx: Tx, turn: str, starts: int) -> bool:
    return bool(
        tx.value("SELECT 1 FROM turns WHERE id = ? AND state = 'started' AND starts = ?", turn, starts)
    )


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
    query = "SELECT id, state, reason, given FROM turns WHERE conversation = ? AND message = ? ORDER BY seq"
    return [dict(row) for row in tx.all(query, chat.id, message_id)]
