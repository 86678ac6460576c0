"""Tasks that exist only while their conversation has work."""

from collections.abc import Awaitable, Callable

import trio

from ..platforms.port import NotStored
from .faults import backoff, report


class Doorbell:
    """Says that the store holds new work. Any number of rings count as one."""

    def __init__(self) -> None:
        self._rung = trio.Event()

    @property
    def ringing(self) -> bool:
        return self._rung.is_set()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, at_most: float = float("inf")) -> bool:
        with trio.move_on_after(max(at_most, 0)):
            await self._rung.wait()
        rung, self._rung = self._rung, trio.Event()
        return rung.is_set()


class Registry:
    """Runs `serve(conversation, doorbell)` at most once at a time for each conversation that is woken."""

    def __init__(self, role: str, serve: Callable[[int, Doorbell], Awaitable[None]]) -> None:
        self._role = role
        self._serve = serve
        self._doorbells: dict[int, Doorbell] = {}
        self._unborn: list[int] = []
        self._births = Doorbell()

    def __len__(self) -> int:
        return len(self._doorbells)

    def __contains__(self, conversation: int) -> bool:
        return conversation in self._doorbells

    def wake(self, conversation: int) -> None:
        if conversation in self._doorbells:
            self._doorbells[conversation].ring()
        else:
            self._doorbells[conversation] = Doorbell()
            self._unborn.append(conversation)
            self._births.ring()

    async def run(self) -> None:
        # After a restart, those whose tasks went with the last run are owed new ones.
        self._unborn = list(self._doorbells)
        self._births.ring()
        # Spawned from here, since a task inherits its spawner's context variables.
        async with trio.open_nursery() as nursery:
            while True:
                await self._births.wait()
                unborn, self._unborn = self._unborn, []
                for conversation in unborn:
                    nursery.start_soon(self._supervise, conversation, name=f"{self._role} {conversation}")

    async def _supervise(self, conversation: int) -> None:
        doorbell = self._doorbells[conversation]
        failures = 0
        while True:
            try:
                await self._serve(conversation, doorbell)
            except Exception as error:  # noqa: BLE001
                if not isinstance(error, NotStored):  # The store has already said why.
                    report(f"the {self._role} of conversation {conversation} crashed", error)
                await trio.sleep(backoff(failures))
                failures += 1
                continue
            if not doorbell.ringing:  # Else work arrived while it was retiring.
                del self._doorbells[conversation]
                return
