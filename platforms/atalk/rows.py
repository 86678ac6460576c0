"""The connector's durable state: one small row per fact, so that no write grows with history."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..kit.acks import stored
from ..port import Event, Link, NotStored, Outage

DAY = 86_400.0
# How long a message or an operation is recognised when it comes again.
MEMORY = 90 * DAY


class Rows:
    """A store that cannot commit is an `Outage`, like a relay that cannot be reached."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def get(self, key: str) -> Any:
        return (await self._link.load(key)).get(key)

    async def under(self, prefix: str) -> dict[str, Any]:
        """By the rest of their keys."""
        return {key.removeprefix(prefix): value for key, value in (await self._link.load(prefix)).items()}

    async def save(self, rows: Mapping[str, Any], keep_for: float | None = None) -> None:
        try:
            await self._link.save(rows, keep_for)
        except NotStored as error:
            raise Outage(f"cannot store state: {error}") from None

    async def submit(self, events: Sequence[Event], rows: Mapping[str, Any]) -> None:
        await stored(self._link.submit(events, rows))
