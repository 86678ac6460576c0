"""What was used: by day, chat and person for budgets and accounts, and in all for the metrics."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from ..model.chat import ChatRow
from .ledger import DAY
from .transaction import Tx

# Thirteen whole months, whichever they are.
KEPT_DAYS = 428
# The upper bounds of the buckets that durations are counted in.
BUCKET_SECONDS = (1, 2, 5, 10, 20, 60, 180, 600)


def spend(tx: Tx, chat: ChatRow, person: str, amounts: Mapping[str, float]) -> None:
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


def spent(
    tx: Tx, platform: str, since: float, chat: ChatRow | None = None, people: Collection[str] | None = None
) -> dict[str, float]:
    """By metric, from the day of `since` until today."""
    rows = tx.all(
        """SELECT metric, sum(amount) FROM usage JOIN conversations ON id = conversation
           WHERE day BETWEEN ?1 AND ?2 AND platform = ?3 AND metric NOT LIKE 'told:%'
           AND (?4 IS NULL OR conversation = ?4)
           AND (?5 IS NULL OR person IN (SELECT value FROM json_each(?5))) GROUP BY metric""",
        int(since // DAY),
        int(tx.now // DAY),
        platform,
        chat and chat.id,
        None if people is None else json.dumps(list(people)),
    )
    return {row[0]: row[1] for row in rows}


def today_in(tx: Tx, chat: ChatRow) -> dict[str, float]:
    query = "SELECT metric, sum(amount) FROM usage WHERE day = ? AND conversation = ? GROUP BY metric"
    rows = tx.all(query, int(tx.now // DAY), chat.id)
    return {metric: amount for metric, amount in rows if not metric.startswith(("told:", "priced"))}


def rows_since(tx: Tx, since: float) -> list[dict[str, Any]]:
    query = """SELECT day, platform, chat, person, metric, amount FROM usage
               JOIN conversations ON id = conversation WHERE day >= ? AND metric NOT LIKE 'told:%'"""
    return [dict(row) for row in tx.all(query, int(since // DAY))]


def first_today(tx: Tx, chat: ChatRow, person: str, notice: str) -> bool:
    """True once a day, for notices that must not repeat."""
    query = "INSERT OR IGNORE INTO usage VALUES (?, ?, ?, ?, 1)"
    return bool(tx.run(query, int(tx.now // DAY), chat.id, person, f"told:{notice}"))


def count(tx: Tx, platform: str, name: str, label: str, amount: float = 1) -> None:
    """These totals never expire, since a counter that falls looks like a restart."""
    query = (
        "INSERT INTO totals VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET amount = amount + excluded.amount"
    )
    tx.run(query, platform, name, label, amount)


def time(tx: Tx, platform: str, name: str, seconds: float) -> None:
    count(tx, platform, name, next((str(most) for most in BUCKET_SECONDS if seconds <= most), "+Inf"))
    count(tx, platform, name, "sum", max(seconds, 0))


def totals(tx: Tx) -> list[tuple[str, str, str, float]]:
    return [tuple(row) for row in tx.all("SELECT platform, name, label, amount FROM totals")]
