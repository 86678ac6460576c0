"""Knowing since when each chat went unheard, for services whose history can be read afterwards.

The state is one time up to which everything was heard, and the time at which each chat was first
enabled. Nothing older is missed, so a first install answers no old mentions. Both move on a timer and
not with each message, which costs some overlap; the runtime drops the duplicates.
"""

from dataclasses import dataclass
from typing import Any

import trio

from ..port import Link
from .acks import stored

MAX_AGE = 24 * 3600.0
TICK = 30.0

_PREFIX = "cursor:"
_HEARD, _SINCE = f"{_PREFIX}heard", f"{_PREFIX}since:"


@dataclass(frozen=True, slots=True)
class Gap:
    chat: str
    start: float
    enabled_at: float


class Gaps:
    def __init__(self, link: Link, overlap: float) -> None:
        """`overlap` is longer than a dead connection takes to be noticed, with room for unequal clocks."""
        self._link = link
        self._overlap = overlap
        self._heard = 0.0
        self._since: dict[str, float] = {}

    async def load(self) -> list[Gap]:
        """Call before connecting. Chats that are new now have no past to catch up on."""
        state = await self._link.load(_PREFIX)
        self._heard = state.pop(_HEARD, 0.0)
        known = {key.removeprefix(_SINCE): at for key, at in state.items()}
        self._since = known
        await self._save({})
        floor = max(self._heard, self._link.now() - MAX_AGE)
        return [
            Gap(chat, max(floor, known[chat]), known[chat])
            for chat in await self._link.enabled_chats()
            if chat in known
        ]

    async def keep_closed(self) -> None:
        """Run once the gaps are read, for as long as the connection lasts."""
        while True:
            self._heard = max(self._heard, self._link.now() - self._overlap)
            await self._save({_HEARD: self._heard})
            await trio.sleep(TICK)

    async def _save(self, state: dict[str, Any]) -> None:
        chats, now = set(await self._link.enabled_chats()), self._link.now()
        state |= {_SINCE + chat: None for chat in self._since.keys() - chats}
        state |= {_SINCE + chat: now for chat in sorted(chats - self._since.keys())}
        self._since = {chat: self._since.get(chat, now) for chat in chats}
        if state:
            await stored(self._link.submit([], state))
