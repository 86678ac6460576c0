"""Connectors' own state, such as cursors."""

import json
from collections.abc import Mapping
from typing import Any

from ...crypto.keys import STORE_KEY
from .transaction import Tx


def save(tx: Tx, platform: str, state: Mapping[str, Any], keep_for: float | None = None) -> None:
    for key, value in state.items():
        if value is None:
            tx.run("DELETE FROM state WHERE platform = ? AND key = ?", platform, key)
        else:
            body = tx.keyring.get(STORE_KEY).seal(json.dumps(value).encode(), f"state row {platform}/{key}")
            tx.run(
                "INSERT OR REPLACE INTO state VALUES (?, ?, ?, ?)",
                platform,
                key,
                keep_for and tx.now + keep_for,
                body,
            )


def load(tx: Tx, platform: str, prefix: str) -> dict[str, Any]:
    rows = tx.all(
        """SELECT key, body FROM state WHERE platform = ?1 AND key >= ?2 AND key < ?2 || char(1114111)
           AND coalesce(expires_at > ?3, 1)""",
        platform,
        prefix,
        tx.now,
    )
    key = tx.keyring.get(STORE_KEY)
    return {name: json.loads(key.open(body, f"state row {platform}/{name}")) for name, body in rows}
