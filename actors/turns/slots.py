"""A turn's share of the agent, which runs only so many turns at once."""

import trio

# Waiters are served in order, and a chat has no more of them than lanes: that is round-robin.
MAX_TURNS = 8
# Background work has slots of its own. Hermes runs ten turns at most.
MAX_WORK = 2


class Slot:
    """Held while the turn works. It is given back before a wait, and taken again for the agent."""

    def __init__(self, slots: trio.Semaphore) -> None:
        self._slots = slots
        self._held = False

    async def __aenter__(self) -> None:
        await self.take()

    async def __aexit__(self, *exc_info: object) -> None:
        self.give_back()

    @property
    def is_free(self) -> bool:
        return self._slots.value > 0

    async def take(self) -> None:
        if not self._held:
            await self._slots.acquire()
            self._held = True

    def give_back(self) -> None:
        if self._held:
            self._held = False
            self._slots.release()
