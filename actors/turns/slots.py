"""A turn's share of the agent, which runs only so many turns at once."""

from collections.abc import Sequence

import trio

# Hermes runs no more. Chats take turns: waiters are served in order, and a chat has at most one a lane.
MAX_TURNS = 10
# Background work never takes more of them than this.
MAX_WORK = 2


class Slots:
    """The gateway's, which all platforms share."""

    def __init__(self) -> None:
        self._turns = trio.Semaphore(MAX_TURNS)
        self._work = trio.Semaphore(MAX_WORK)

    def for_turn(self, is_work: bool) -> "Slot":
        return Slot([self._work, self._turns] if is_work else [self._turns])


class Slot:
    """Held while the turn works. It is given back before a wait, and taken again for the agent."""

    def __init__(self, needed: Sequence[trio.Semaphore]) -> None:
        self._needed = needed
        self._held: list[trio.Semaphore] = []

    async def __aenter__(self) -> None:
        await self.take()

    async def __aexit__(self, *exc_info: object) -> None:
        self.give_back()

    @property
    def is_free(self) -> bool:
        return all(semaphore.value for semaphore in self._needed)

    async def take(self) -> None:
        try:
            for semaphore in self._needed[len(self._held) :]:
                await semaphore.acquire()
                self._held.append(semaphore)
        except trio.Cancelled:
            self.give_back()
            raise

    def give_back(self) -> None:
        while self._held:
            self._held.pop().release()
