"""A conversation's actor: it works through the inbox in order, and runs turns as child tasks.

The store is the truth. Handling an event only changes rows; the actor then brings its running turns in line
with them. So it awaits nothing but the store, and a stop, an approval or a clear always gets through.
"""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import trio

from ...platforms.port import Ended, NotStored
from ..history.downloads import Downloads
from ..memory import remembering
from ..model.faults import backoff, report
from ..outbox.progress import Reporter
from ..permissions import approvals
from ..store import inbox, media, turns
from ..store.transaction import Cleared, Tx
from ..store.wakeups import WakeUp
from ..tasks import standing
from ..turns import clarifying
from ..turns.runner import Turn
from ..venue import Room, Services
from .commands.erasing import report_clear
from .dispatch import Dispatcher

log = logging.getLogger(__name__)
IDLE_SECONDS = 30
# A turn that has started this often, and was cut short each time, is not tried again.
MAX_STARTS = 2
_MERGE_RETRY_SECONDS = 600


@dataclass(frozen=True, slots=True)
class _Work:
    room: Room
    turns: list[turns.Record]
    downloads: list[media.Record]
    overfull: bool


async def serve(services: Services, chat_id: int, wakeup: WakeUp) -> None:
    """Returns when the conversation has been idle for a while."""
    if await services.store.run(services.room, chat_id):
        async with trio.open_nursery() as nursery:
            await _Actor(services, chat_id, wakeup, nursery).run()


class _Actor:
    def __init__(self, services: Services, chat_id: int, wakeup: WakeUp, nursery: trio.Nursery) -> None:
        self._services = services
        self._store = services.store
        self._id = chat_id
        self._wakeup = wakeup
        self._nursery = nursery
        self._downloads = Downloads(nursery)
        self._lanes: dict[str, Turn] = {}
        self._dispatcher = Dispatcher(self._lanes)
        self._consolidate_after = 0.0

    async def run(self) -> None:
        for room, turn in await self._store.insist(self._recover):
            Reporter(self._nursery, room, turn.id, turn.question.target).tell(Ended("interrupted"))
        while True:
            match await self._store.insist(self._next):
                case (room, seq):
                    await self._handle(room, seq)
                case _Work() as work:
                    self._align(work)
                    asking = any(turn.state == "asking" for turn in work.turns)
                    if not (await self._wakeup.wait(IDLE_SECONDS) or self._nursery.child_tasks or asking):
                        return

    def _room(self, tx: Tx) -> Room:
        room = self._services.room(tx, self._id)
        assert room, "a platform's venue outlives its actors"
        return room

    def _recover(self, tx: Tx) -> list[tuple[Room, turns.Record]]:
        """No turn is running yet, so one that is marked started was cut short."""
        room, interrupted = self._room(tx), []
        for turn in turns.unfinished(tx, room.conversation):
            if turn.started and not (turn.starts < MAX_STARTS and turns.requeue(tx, turn.id)):
                turns.end(tx, turn.id, "interrupted", "the gateway stopped while it ran")
                phrase = "interrupted_after_effects" if turn.effects else "interrupted"
                room.notify(tx, turn.question.target, room.phrase(phrase, count=turn.effects), turn.id)
                interrupted.append((room, turn))
        return interrupted

    def _next(self, tx: Tx) -> tuple[Room, int] | _Work:
        """Turns start only once the inbox is empty, so a deletion is never overtaken by a later question."""
        room = self._room(tx)
        seq = inbox.first_waiting(tx, room.conversation)
        return self._survey(tx) if seq is None else (room, seq)

    async def _handle(self, room: Room, seq: int) -> None:
        try:
            if cleared := await self._dispatcher.handle(room, seq):
                # Stop what the clear ended before erasing its transcripts.
                stopped = self._align(await self._store.insist(self._survey))
                self._spawn("reporting a clear", lambda: report_clear(cleared, stopped))
        except NotStored:
            await trio.sleep(backoff(2))
        except Exception as error:  # noqa: BLE001 - caught here, so that the chat's running turns survive it
            report(f"{room.conversation}: inbox item {seq} crashed its actor", error)
            if await self._store.insist(inbox.count_crash, seq):
                log.error("%s: inbox item %d is quarantined; see `troupe inbox`", room.conversation, seq)
            await trio.sleep(backoff(0))

    def _survey(self, tx: Tx) -> _Work:
        room = self._room(tx)
        approvals.expire(tx, room)
        standing.queue_due(tx, room)
        if not room.active:
            for turn in turns.unfinished(tx, room.conversation):
                turns.end(tx, turn.id, "refused", "the chat is no longer enabled and active")
        wanted = media.every(tx, room.conversation, "wanted")
        overfull = room.active and remembering.is_overfull(tx, room)
        unfinished = turns.unfinished(tx, room.conversation)
        if clarifying.expire(tx, room, unfinished):
            unfinished = turns.unfinished(tx, room.conversation)
        _cancel_lapsed_approvals(tx, room, unfinished)
        return _Work(room, unfinished, wanted, overfull)

    def _align(self, work: _Work) -> list[trio.Event]:
        """Returns an event for each turn that it halted, set when that turn is over."""
        room, stored = work.room, {turn.id: turn for turn in work.turns}
        halted = []
        for turn in self._lanes.values():
            row = stored.get(turn.record.id)
            requeued = (
                row is not None and not row.started and turn.has_started and row.starts == turn.record.starts
            )
            if row is None or requeued:
                turn.halt()
                halted.append(turn.over)
        most = 1 if room.conversation.direct else room.venue.connector.capabilities.lanes
        for record in work.turns:
            if len(self._lanes) < most and record.lane not in self._lanes and record.state == "queued":
                self._lanes[record.lane] = Turn(room, record, self._nursery, self._downloads)
                self._nursery.start_soon(self._run_turn, self._lanes[record.lane])
        for wanted in work.downloads:
            self._downloads.start(room, wanted)
        if work.overfull and self._store.now() >= self._consolidate_after:
            self._consolidate_after = float("inf")
            self._spawn("merging memories", lambda: self._consolidate(room))
        return halted

    async def _run_turn(self, turn: Turn) -> None:
        try:
            await turn.run()
        finally:
            del self._lanes[turn.record.lane]
            turn.over.set()
            self._wakeup.ring()

    async def _consolidate(self, room: Room) -> None:
        merged = False
        with suppress(Cleared):
            merged = await remembering.consolidate(room)
        self._consolidate_after = self._store.now() + (0 if merged else _MERGE_RETRY_SECONDS)
        self._wakeup.ring()

    def _spawn(self, what: str, task: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await task()
            except Exception as error:  # noqa: BLE001
                report(f"conversation {self._id}: {what} crashed", error)

        self._nursery.start_soon(guarded)


def _cancel_lapsed_approvals(tx: Tx, room: Room, unfinished: list[turns.Record]) -> None:
    """One whose turn ended before its call began can never run, and would swallow the same request again."""
    carried = {turn.question.approval for turn in unfinished}
    approvals.cancel(tx, room, lambda approval: approval.state == "approved" and approval.id not in carried)
