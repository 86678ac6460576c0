"""Telling the service how a turn is going. Best effort: it never delays or fails the turn."""

import trio

from ...platforms.port import NETWORK_DEADLINE, Connector, Ended, Progress, ShowsProgress, Target
from ..model.chat import Chat
from ..model.faults import report
from ..store import outbox
from ..store.database import Store

_MAX_WAITING = 200
_DELIVERY_WAIT_SECONDS = 60
# Enough to gather a turn's evidence, which a request made meanwhile would slow down.
_HEAD_START_SECONDS = 0.05


class Reporter:
    def __init__(
        self, nursery: trio.Nursery, store: Store, connector: Connector, chat: Chat, turn: str, target: Target
    ) -> None:
        self._store = store
        self._chat = chat
        self._turn = turn
        self._target = target
        self._send, self._receive = trio.open_memory_channel[Progress](float("inf"))
        if isinstance(connector, ShowsProgress):
            nursery.start_soon(self._run, connector)

    def tell(self, progress: Progress) -> None:
        if self._send.statistics().current_buffer_used < _MAX_WAITING or isinstance(progress, Ended):
            self._send.send_nowait(progress)

    async def _run(self, connector: ShowsProgress) -> None:
        await trio.sleep(_HEAD_START_SECONDS)
        async for progress in self._receive:
            try:
                if isinstance(progress, Ended):
                    await self._wait_for_delivery()
                with trio.move_on_after(NETWORK_DEADLINE):
                    await connector.show(self._turn, self._target, progress)
            except Exception as error:  # noqa: BLE001
                report(f"{self._chat}: showing progress failed", error)
            if isinstance(progress, Ended):
                return

    async def _wait_for_delivery(self) -> None:
        with trio.move_on_after(_DELIVERY_WAIT_SECONDS):
            while await self._store.run(outbox.is_on_its_way, self._chat, self._turn):
                await trio.sleep(0.2)
