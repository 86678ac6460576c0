"""Connectors' own state, such as cursors."""

import json
from collections.abc import Mapping
from typing import Any

from ...crypto.keys import STORE_KEY, Unreadable
from ...platforms.port import ChatContent
from . import chats
from .transaction import Tx

# The platform name under which the runtime keeps state of its own.
OURS = ""


def check(state: Mapping[str, Any]) -> None:
    """Raise `TypeError` for state that cannot be saved, before it shares a commit with anything else."""
    for name, value in state.items():
        try:
            name.encode()
            json.dumps(value.value if isinstance(value, ChatContent) else value)
        except (TypeError, ValueError, RecursionError) as error:
            raise TypeError(f"the state {name!r} cannot be saved as JSON") from error


def save(tx: Tx, platform: str, state: Mapping[str, Any], keep_for: float | None = None) -> None:
    for name, value in state.items():
        if value is None:
            tx.run("DELETE FROM state WHERE platform = ? AND key = ?", platform, name)
            continue
        if isinstance(value, ChatContent):
            owner = chats.ensure(tx, value.origin.platform or platform, value.origin.chat)
            if value.origin.epoch not in (None, owner.epoch):
                continue
            key, value, chat = tx.keyring.ensure(owner.key_name), value.value, owner.id
        else:
            key, chat = tx.keyring.get(STORE_KEY), None
        tx.run(
            "INSERT OR REPLACE INTO state VALUES (?, ?, ?, ?, ?)",
            platform,
            name,
            keep_for and tx.now + keep_for,
            key.encrypt(json.dumps(value).encode(), f"state row {platform}/{name}"),
            chat,
        )


def load(tx: Tx, platform: str, prefix: str, if_damaged: str | None = None) -> dict[str, Any]:
    """A damaged row gives `if_damaged`, or without that raises `Unreadable`."""
    rows = tx.all(
        """SELECT key, body, conversation FROM state
           WHERE platform = ?1 AND key >= ?2 AND key < ?2 || char(1114111)
           AND coalesce(expires_at > ?3, 1)""",
        platform,
        prefix,
        tx.now,
    )
    state = {}
    for name, body, chat in rows:
        key_name = chats.get(tx, chat).key_name if chat else STORE_KEY
        try:
            state[name] = json.loads(tx.keyring.get(key_name).decrypt(body, f"state row {platform}/{name}"))
        except Unreadable:
            if key_name in tx.keyring.lost:
                continue  # As after a clear. One chat's loss must not stop its whole platform.
            if if_damaged is None:
                raise
            state[name] = if_damaged
    return state
