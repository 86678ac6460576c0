"""The audit trail, the day's usage and lent tools. Ids, counts and fixed words only."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..model.chat import ChatRow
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


def complete(tx: Tx, seq: int, outcome: str) -> None:
    tx.run("UPDATE audit SET outcome = ? WHERE seq = ?", outcome, seq)


def entries(tx: Tx, chat: ChatRow | None, limit: int) -> list[dict[str, Any]]:
    """The latest, oldest first."""
    rows = tx.all(
        f"""SELECT at, platform, chat, event, requester, approver, action, digest, outcome, counts
            FROM audit JOIN conversations ON conversations.id = conversation
            WHERE {"conversation = ?1" if chat else "?1 IS NULL"} ORDER BY seq DESC LIMIT ?2""",
        chat and chat.id,
        limit,
    )
    return [{**dict(row), "counts": json.loads(row["counts"])} for row in reversed(rows)]


def spend(tx: Tx, chat: ChatRow, person: str, amounts: Mapping[str, int]) -> None:
    for metric, amount in amounts.items():
        tx.run(
            """INSERT INTO usage VALUES (?, ?, ?, ?, ?)
               ON CONFLICT DO UPDATE SET amount = amount + excluded.amount""",
            int(tx.now // DAY),
            chat.id,
            person,
            metric,
            amount,
        )


def spent_in_chat(tx: Tx, chat: ChatRow, person: str | None = None) -> dict[str, int]:
    return _spent(tx, "conversation = ? AND person = coalesce(?, person)", chat.id, person)


def spent_on_platform(tx: Tx, platform: str, person: str) -> dict[str, int]:
    return _spent(
        tx,
        "person = ? AND conversation IN (SELECT id FROM conversations WHERE platform = ?)",
        person,
        platform,
    )


def _spent(tx: Tx, where: str, *params: object) -> dict[str, int]:
    query = f"""SELECT metric, sum(amount) FROM usage
                WHERE day = ? AND {where} AND metric NOT LIKE 'told:%' GROUP BY metric"""
    return {row[0]: row[1] for row in tx.all(query, int(tx.now // DAY), *params)}


def first_today(tx: Tx, chat: ChatRow, person: str, notice: str) -> bool:
    """True once a day, for notices that must not repeat."""
    query = "INSERT OR IGNORE INTO usage VALUES (?, ?, ?, ?, 1)"
    return bool(tx.run(query, int(tx.now // DAY), chat.id, person, f"told:{notice}"))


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
