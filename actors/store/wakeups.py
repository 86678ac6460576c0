"""Tasks that exist only while their chat has work."""

from collections.abc import Awaitable, Callable

import trio

from ...platforms.port import NotStored
from ..model.faults import backoff, report


class WakeUp:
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
    """Runs `serve(chat, wakeup)` at most once at a time for each chat that is woken."""

    def __init__(self, role: str, serve: Callable[[int, WakeUp], Awaitable[None]]) -> None:
        self._role = role
        self._serve = serve
        self._wakeups: dict[int, WakeUp] = {}
        self._unborn: list[int] = []
        self._births = WakeUp()

    def __len__(self) -> int:
        return len(self._wakeups)

    def __contains__(self, chat_id: int) -> bool:
        return chat_id in self._wakeups

    def wake(self, chat_id: int) -> None:
        if chat_id in self._wakeups:
            self._wakeups[chat_id].ring()
        else:
            self._wakeups[chat_id] = WakeUp()
            self._unborn.append(chat_id)
            self._births.ring()

    async def run(self) -> None:
        # After a restart, those whose tasks went with the last run are owed new ones.
        self._unborn = list(self._wakeups)
        self._births.ring()
        # Spawned from here, since a task inherits its spawner's context variables.
        async with trio.open_nursery() as nursery:
            while True:
                await self._births.wait()
                unborn, self._unborn = self._unborn, []
                for chat in unborn:
                    nursery.start_soon(self._supervise, chat, name=f"{self._role} {chat}")

    async def _supervise(self, chat_id: int) -> None:
        wakeup = self._wakeups[chat_id]
        failures = 0
        while True:
            try:
                await self._serve(chat_id, wakeup)
            except Exception as error:  # noqa: BLE001
                if not isinstance(error, NotStored):  # The store has already said why.
                    report(f"the {self._role} of chat {chat_id} crashed", error)
                await trio.sleep(backoff(failures))
                failures += 1
                continue
            if not wakeup.ringing:  # Else work arrived while it was retiring.
                del self._wakeups[chat_id]
                return
