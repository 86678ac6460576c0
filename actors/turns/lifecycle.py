"""The states of a turn, and the only code that changes a turn's row. Expiry deletes those long ended."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import asdict, replace
from enum import StrEnum, auto

from ..model.chat import Chat, ChatRow
from ..outbox import posting
from ..store import chats, ledger, turns, usage
from ..store.approvals import Approval
from ..store.transaction import Tx
from ..store.turns import Given, Question, Record


class State(StrEnum):
    # It waits for the asker's answer, and holds neither a lane nor a slot.
    ASKING = auto()
    QUEUED = auto()
    STARTED = auto()
    DONE = auto()
    FAILED = auto()
    # A rule or a budget forbade it.
    REFUSED = auto()
    # By a person, or by a clear.
    STOPPED = auto()
    # Its question was deleted.
    WITHDRAWN = auto()
    # It was cut short, and may not run again.
    INTERRUPTED = auto()


_CUT_OFF = {State.FAILED, State.REFUSED, State.STOPPED, State.WITHDRAWN, State.INTERRUPTED}
# None is a turn that does not exist yet. A state with no entry is final.
TRANSITIONS: Mapping[State | None, set[State]] = {
    None: {State.QUEUED, State.ASKING},
    State.ASKING: {State.QUEUED, *_CUT_OFF},
    State.QUEUED: {State.STARTED, *_CUT_OFF},
    State.STARTED: {State.QUEUED, State.DONE, *_CUT_OFF},
}


class IllegalTransition(Exception):
    """A bug: the table has no such step."""


def _require(old: State | None, new: State) -> None:
    if new not in TRANSITIONS.get(old, ()):
        raise IllegalTransition(f"a turn cannot go from {old} to {new}")


def _state_of(tx: Tx, turn: str) -> State | None:
    state = tx.value("SELECT state FROM turns WHERE id = ?", turn)
    return State(state) if state else None


def add(tx: Tx, chat: ChatRow, lane: str, question: Question, state: State = State.QUEUED) -> str:
    """Make a turn. Those of one lane run one at a time, and share a session."""
    _require(None, state)
    turn = secrets.token_hex(16)
    tx.run(
        """INSERT INTO turns (id, conversation, lane, message, at, state, asker, body)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
        turn,
        chat.id,
        lane,
        question.message.id,
        tx.now,
        state,
        question.message.author.id,
        tx.encrypt(chat, "turns", turn, question),
    )
    tx.wake("actor", chat.id)
    return turn


def resume(tx: Tx, chat: ChatRow, approval: Approval) -> None:
    """Queue the turn that runs an approved call, and answers from its result."""
    add(tx, chat, approval.call.lane, replace(approval.call.question, approval=approval.id))


def start(tx: Tx, turn: str) -> None:
    _require(_state_of(tx, turn), State.STARTED)
    query = "UPDATE turns SET state = ?, starts = starts + 1 WHERE id = ? RETURNING conversation, at"
    ((chat, asked_at),) = tx.all(query, State.STARTED, turn)
    usage.time(tx, chats.get(tx, chat).platform, "wait_seconds", tx.now - asked_at)


def requeue(tx: Tx, turn: str) -> bool:
    """Have a turn run from its beginning. False once it has had an effect, which that would repeat."""
    _require(_state_of(tx, turn), State.QUEUED)
    return bool(tx.run("UPDATE turns SET state = ? WHERE id = ? AND effects = 0", State.QUEUED, turn))


def end(tx: Tx, turn: str, state: State, reason: str = "", outcome: str = "") -> bool:
    """End a turn and drop its question. False if it had ended already, since a stop may race a failure."""
    old = _state_of(tx, turn)
    if old is None or old not in TRANSITIONS:
        return False
    if state in TRANSITIONS:
        raise IllegalTransition(f"{state} is not an end")
    _require(old, state)
    tx.run("UPDATE turns SET state = ?, reason = ?, body = NULL WHERE id = ?", state, reason, turn)
    _account_for(tx, turn, state, outcome or state)
    return True


def _account_for(tx: Tx, turn: str, state: State, outcome: str) -> None:
    (row,) = tx.all("SELECT conversation, at, asker, given, effects FROM turns WHERE id = ?", turn)
    chat, given = chats.get(tx, row["conversation"]), json.loads(row["given"] or "{}")
    counts = {kind: len(given.get(kind, ())) for kind in ("messages", "media", "memories")}
    counts |= {"effects": row["effects"], "seconds": round(tx.now - row["at"])}
    scope = given.get("scope", "")
    ledger.record(tx, chat, "turn", requester=row["asker"], action=scope, outcome=outcome, counts=counts)
    usage.count(tx, chat.platform, "turns", state)
    if state == State.DONE:
        usage.time(tx, chat.platform, "answer_seconds", tx.now - row["at"])


def end_all(tx: Tx, chat: ChatRow, state: State, reason: str = "") -> int:
    """End all of a chat's turns, readable or not. Returns how many there were."""
    return sum(end(tx, turn, state, reason) for turn in turns.unfinished_ids(tx, chat))


def clear(tx: Tx, chat: ChatRow) -> None:
    """The turns' part in a clear: all stop, and none says any more what it was shown."""
    end_all(tx, chat, State.STOPPED)
    tx.run("UPDATE turns SET given = NULL WHERE conversation = ?", chat.id)


def interrupt_all(tx: Tx, chat: ChatRow, reason: str) -> int:
    """The turns' part in a restore: any may have finished since the backup, so none goes on."""
    return end_all(tx, chat, State.INTERRUPTED, reason)


def interrupt_for_withdrawal(tx: Tx, chat: Chat, turn: Record) -> None:
    end(tx, turn.id, State.INTERRUPTED, "a message that it used was withdrawn")
    posting.notify(tx, chat, turn.question.target, chat.phrase("interrupted_by_withdrawal"))


def survey(tx: Tx, chat: ChatRow) -> list[Record]:
    """The unfinished turns, oldest first. One that cannot be read is failed, so that it blocks no other."""
    records = turns.unfinished(tx, chat)
    for damaged in set(turns.unfinished_ids(tx, chat)) - {record.id for record in records}:
        end(tx, damaged, State.FAILED, "damaged")
    return records


def note_effect(tx: Tx, turn: str) -> None:
    tx.run("UPDATE turns SET effects = effects + 1 WHERE id = ?", turn)


def rephrase(tx: Tx, chat: ChatRow, turn: str, question: Question) -> None:
    tx.run("UPDATE turns SET body = ? WHERE id = ?", tx.encrypt(chat, "turns", turn, question), turn)


def note_given(tx: Tx, turn: str, session: str, given: Given) -> None:
    tx.run("UPDATE turns SET session = ?, given = ? WHERE id = ?", session, json.dumps(asdict(given)), turn)
