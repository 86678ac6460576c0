"""The audit trail and lent tools. Ids, counts and fixed words only; approved calls lie apart, encrypted."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import astuple, dataclass
from math import inf
from typing import Any

from ..model.chat import ChatRow
from . import chats
from .transaction import Tx

DAY = 86400


def record(
    tx: Tx,
    chat: ChatRow,
    event: str,
    *,
    requester: str = "",
    approver: str = "",
    action: str = "",
    digest: str = "",
    outcome: str = "",
    counts: Mapping[str, int] | None = None,
    at: float | None = None,
) -> int:
    seq: int = tx.value(
        "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING seq",
        chat.id,
        at or tx.now,
        event,
        requester,
        approver,
        action,
        digest,
        outcome,
        json.dumps(counts or {}),
    )
    return seq


def record_for_platform(tx: Tx, platform: str, event: str, digest: str, outcome: str = "") -> None:
    """Such an entry belongs to no chat, and has its platform for an action."""
    query = "INSERT INTO audit VALUES (NULL, 0, ?, ?, '', '', ?, ?, ?, '{}')"
    tx.run(query, tx.now, event, platform, digest, outcome)


def complete(tx: Tx, seq: int, outcome: str) -> None:
    tx.run("UPDATE audit SET outcome = ? WHERE seq = ?", outcome, seq)


@dataclass(frozen=True, slots=True)
class Filter:
    since: float = 0
    until: float = inf
    # As requester or approver.
    person: str | None = None
    # An action or a kind of event.
    action: str | None = None


_ALL = Filter()


def entries(
    tx: Tx, chat: ChatRow | None, limit: int, only: Filter = _ALL, with_calls: bool = False
) -> list[dict[str, Any]]:
    """The latest, oldest first."""
    rows = tx.all(
        f"""SELECT seq, at, coalesce(platform, action) AS platform, coalesce(chat, '') AS chat,
            event, requester, approver, action, digest, outcome, counts
            FROM audit LEFT JOIN conversations ON conversations.id = conversation
            WHERE {"conversation = ?1" if chat else "?1 IS NULL"} AND at >= ?3 AND at < ?4
            AND (?5 IS NULL OR ?5 IN (requester, approver)) AND (?6 IS NULL OR ?6 IN (event, action))
            ORDER BY seq DESC LIMIT ?2""",
        chat and chat.id,
        limit,
        *astuple(only),
    )
    found = [{**dict(row), "counts": json.loads(row["counts"])} for row in reversed(rows)]
    for entry in found:
        seq = entry.pop("seq")
        if with_calls:
            known = chats.find(tx, entry["platform"], entry["chat"])
            entry["call"] = known and _calls(tx, known, "id = ?", seq).get(seq)
    return found


def keep_call(tx: Tx, chat: ChatRow, seq: int, question: str, shown: str) -> None:
    """What an approver agreed to, for as long as its entry is kept and its question stands."""
    body = tx.encrypt(chat, "approved_calls", str(seq), shown)
    tx.run("INSERT OR REPLACE INTO approved_calls VALUES (?, ?, ?, ?)", seq, chat.id, question, body)


def drop_calls(
    tx: Tx, chat: ChatRow, questions: Collection[str], is_tainted: Callable[[str], bool] | None = None
) -> None:
    held = _calls(tx, chat, "true") if is_tainted else {}
    tx.run(
        """DELETE FROM approved_calls WHERE conversation = ?
           AND (question IN (SELECT value FROM json_each(?)) OR id IN (SELECT value FROM json_each(?)))""",
        chat.id,
        json.dumps(list(questions)),
        json.dumps([seq for seq, shown in held.items() if is_tainted and is_tainted(shown)]),
    )


def drop_calls_of(tx: Tx, chat: ChatRow, people: Collection[str], until: float) -> None:
    query = """DELETE FROM approved_calls WHERE id IN (SELECT seq FROM audit
               WHERE conversation = ? AND at <= ? AND requester IN (SELECT value FROM json_each(?)))"""
    tx.run(query, chat.id, until, json.dumps(list(people)))


def _calls(tx: Tx, chat: ChatRow, where: str, *params: object) -> dict[int, str]:
    rows = tx.all(f"SELECT id, body FROM approved_calls WHERE conversation = ? AND {where}", chat.id, *params)
    return {row["id"]: shown for row, shown in tx.decrypt_all(chat, "approved_calls", rows, str)}


def drop_old(tx: Tx, days_by_platform: Mapping[str, int]) -> None:
    """A platform whose settings are not known, as with a bad config, loses nothing."""
    for platform, days in days_by_platform.items():
        tx.run(
            """DELETE FROM audit WHERE at < ?1 AND (conversation = 0 AND action = ?2
               OR conversation IN (SELECT id FROM conversations WHERE platform = ?2))""",
            tx.now - days * DAY,
            platform,
        )
    tx.run("DELETE FROM approved_calls WHERE id NOT IN (SELECT seq FROM audit)")


@dataclass(frozen=True, slots=True)
class Grant:
    person: str
    tool: str
    expires_at: float
    uses_left: int | None


def grant(tx: Tx, chat: ChatRow, loan: Grant) -> None:
    query = "INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?, ?)"
    tx.run(query, chat.id, loan.person, loan.tool, loan.expires_at, loan.uses_left)


def grants(tx: Tx, chat: ChatRow, people: Sequence[str] | None = None) -> list[Grant]:
    rows = tx.all(
        """SELECT person, tool, expires_at, uses_left FROM grants
           WHERE conversation = ? AND expires_at > ? AND coalesce(uses_left, 1) > 0""",
        chat.id,
        tx.now,
    )
    return [Grant(*row) for row in rows if people is None or row["person"] in people]


def use_grant(tx: Tx, chat: ChatRow, loan: Grant, uses: int) -> None:
    query = "UPDATE grants SET uses_left = uses_left - ? WHERE conversation = ? AND person = ? AND tool = ?"
    tx.run(query, uses, chat.id, loan.person, loan.tool)


def revoke(tx: Tx, chat: ChatRow, person: str, tool: str | None) -> int:
    query = "DELETE FROM grants WHERE conversation = ? AND person = ? AND tool = coalesce(?, tool)"
    return tx.run(query, chat.id, person, tool)
