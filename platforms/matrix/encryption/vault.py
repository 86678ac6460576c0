"""Encryption's rows in the connector's state, which the store encrypts."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from ...port import ChatContent, Link
from ..api import path

DAY = 86400.0
# Sessions and their keys, after their last use.
KEEP_UNUSED = 365 * DAY

# The chat that a room belongs to, whose clear its content goes with. They differ after an upgrade.
ChatOf = Callable[[str], Awaitable[str]]


def row(*segments: str) -> str:
    """A row's name. It ends in a slash, so it is the prefix only of the rows under it."""
    return path("encryption", *segments) + "/"


class Vault:
    """A ratchet cannot be turned back, so a change stays here, and is seen, until a `flush` succeeds."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._unsaved: dict[str, tuple[Any, float | None]] = {}
        self._lock = trio.Lock()

    def put(self, name: str, value: Any, keep_for: float | None = None) -> None:
        """None deletes."""
        self._unsaved[name] = value, keep_for

    async def load(self, prefix: str) -> dict[str, Any]:
        async with self._lock:
            rows = await self._link.load(prefix)
        for name, (value, _) in self._unsaved.items():
            if name.startswith(prefix):
                rows[name] = value.value if isinstance(value, ChatContent) else value
        return {name: value for name, value in rows.items() if value is not None}

    async def get(self, name: str) -> Any:
        return (await self.load(name)).get(name)

    async def flush(self) -> None:
        """Commit the rows of each lifetime together, the shortest first. Raises `NotStored`.

        What a ratchet gave never outlives the ratchet, so it is durable by the time that its step is.
        """
        async with self._lock:
            changes = dict(self._unsaved)
            for lifetime in sorted({kept for _, kept in changes.values()}, key=lambda s: (s is None, s)):
                rows = {name: value for name, (value, kept) in changes.items() if kept == lifetime}
                await self._link.save(rows, lifetime)
                for name in rows:
                    if self._unsaved[name] is changes[name]:
                        del self._unsaved[name]
