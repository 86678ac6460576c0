"""Showing that the bot is at work: it is typing in a room for as long as a turn runs there."""

from contextlib import suppress

import trio

from ..port import Ended, Progress, Started, Target
from .api import FAILURES, Api, path
from .rooms import Rooms
from .upgrades import Upgrades

# It lapses by itself, so a crash leaves nobody typing for long.
LASTS_SECONDS = 30
# In case a turn's end is never reported.
MAX_SECONDS = 3600


class Indicator:
    def __init__(self, api: Api, rooms: Rooms, upgrades: Upgrades) -> None:
        self._api = api
        self._rooms = rooms
        self._upgrades = upgrades
        # The chat of each running turn, and when to give up on it.
        self._turns: dict[str, tuple[str, float]] = {}

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        if isinstance(progress, Started):
            self._turns[turn] = (target.chat, trio.current_time() + MAX_SECONDS)
        elif not isinstance(progress, Ended) or self._turns.pop(turn, None) is None:
            return
        await self._tell(target.chat)

    async def mark_seen(self, target: Target) -> None:
        """With a read receipt, which leaves nothing to take back."""
        if target.reply_to:
            with suppress(*FAILURES):
                room = await self._upgrades.room_of(target.chat)
                await self._api.call("POST", path("rooms", room, "receipt", "m.read", target.reply_to), {})

    async def keep_typing(self) -> None:
        while True:
            await trio.sleep(LASTS_SECONDS * 2 / 3)
            self._turns = {turn: each for turn, each in self._turns.items() if each[1] > trio.current_time()}
            for chat in self._busy():
                await self._tell(chat)

    def _busy(self) -> set[str]:
        return {chat for chat, _ in self._turns.values()}

    async def _tell(self, chat: str) -> None:
        with suppress(*FAILURES):
            where = path("rooms", await self._upgrades.room_of(chat), "typing", await self._rooms.us())
            await self._api.call(
                "PUT", where, {"typing": chat in self._busy(), "timeout": LASTS_SECONDS * 1000}
            )
