"""A chat's actor: it works through the inbox in order, and runs turns as child tasks.

The store is the truth. Handling an event only changes rows; the actor then brings its running turns in line
with them. So it awaits nothing but the store, and a stop, an approval or a clear always gets through.
"""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import trio

from ...platforms.port import Connector, Ended, NotStored
from ..history.downloads import Downloads
from ..memory import remembering
from ..model.chat import Chat, Cleared
from ..model.faults import backoff, report
from ..outbox import drafts, posting
from ..outbox.progress import Reporter
from ..permissions import approvals
from ..store import inbox, media, turns
from ..store.database import Store
from ..store.transaction import Tx
from ..store.wakeups import WakeUp
from ..tasks import alarms
from ..turns import clarifying, lifecycle
from ..turns.lifecycle import State
from ..turns.runner import Turn
from . import cancelling
from .commands.erasing import Erased
from .dispatch import Dispatcher
from .maker import ChatMaker

log = logging.getLogger(__name__)
IDLE_SECONDS = 30
# A turn that has started this often, and was cut short each time, is not tried again.
MAX_STARTS = 2
_MERGE_RETRY_SECONDS = 600


@dataclass(frozen=True, slots=True)
class _Work:
    chat: Chat
    turns: list[turns.Record]
    downloads: list[media.Record]
    overfull: bool


class Actor:
    def __init__(
        self,
        chat_id: int,
        wakeup: WakeUp,
        nursery: trio.Nursery,
        *,
        store: Store,
        connector: Connector,
        maker: ChatMaker,
        new_dispatcher: Callable[[Mapping[str, Turn]], Dispatcher],
        new_downloads: Callable[[trio.Nursery], Downloads],
        new_turn: Callable[[Chat, turns.Record, Reporter, Downloads], Turn],
        consolidate: Callable[[Chat], Awaitable[bool]],
        report_clear: Callable[[Erased, list[trio.Event]], Awaitable[None]],
    ) -> None:
        self._id = chat_id
        self._wakeup = wakeup
        self._nursery = nursery
        self._store = store
        self._connector = connector
        self._maker = maker
        self._new_turn = new_turn
        self._merge_memories = consolidate
        self._report_clear = report_clear
        self._downloads = new_downloads(nursery)
        self._lanes: dict[str, Turn] = {}
        # For the turns that wait for their lane.
        self._waiting: dict[str, Reporter] = {}
        self._dispatcher = new_dispatcher(self._lanes)
        self._consolidate_after = 0.0

    async def run(self) -> None:
        """Serve the chat until it has been idle for a while."""
        for chat, turn in await self._store.insist(self._recover):
            self._reporter(chat, turn).tell(Ended("interrupted"))
        while True:
            match await self._store.insist(self._next):
                case (chat, seq):
                    await self._handle(chat, seq)
                case _Work() as work:
                    self._align(work)
                    asking = any(turn.state == State.ASKING for turn in work.turns)
                    if not (await self._wakeup.wait(IDLE_SECONDS) or self._nursery.child_tasks or asking):
                        return

    def _reporter(self, chat: Chat, turn: turns.Record) -> Reporter:
        return Reporter(self._nursery, self._store, self._connector, chat, turn.id, turn.question.target)

    def _recover(self, tx: Tx) -> list[tuple[Chat, turns.Record]]:
        """No turn is running yet, so one that is marked started was cut short."""
        chat, interrupted = self._maker.get(tx, self._id), []
        for turn in lifecycle.survey(tx, chat):
            if turn.started and not (turn.starts < MAX_STARTS and lifecycle.requeue(tx, turn.id)):
                lifecycle.end(tx, turn.id, State.INTERRUPTED, "the gateway stopped while it ran")
                phrase = "interrupted_after_effects" if turn.effects else "interrupted"
                posting.notify(
                    tx, chat, turn.question.target, chat.phrase(phrase, count=turn.effects), turn.id
                )
                interrupted.append((chat, turn))
        return interrupted

    def _next(self, tx: Tx) -> tuple[Chat, int] | _Work:
        """Turns start only once the inbox is empty, so a deletion is never overtaken by a later question."""
        chat = self._maker.get(tx, self._id)
        seq = inbox.first_waiting(tx, chat)
        return self._survey(tx) if seq is None else (chat, seq)

    async def _handle(self, chat: Chat, seq: int) -> None:
        try:
            if cleared := await self._dispatcher.handle(chat, seq):
                # Stop what the clear ended before erasing its transcripts.
                stopped = self._align(await self._store.insist(self._survey))
                self._spawn("reporting a clear", lambda: self._report_clear(cleared, stopped))
        except NotStored:
            await trio.sleep(backoff(2))
        except Exception as error:  # noqa: BLE001 - caught here, so that the chat's running turns survive it
            report(f"{chat}: inbox item {seq} crashed its actor", error)
            if await self._store.insist(inbox.count_crash, seq, type(error).__name__):
                log.error("%s: inbox item %d is quarantined; see `troupe inbox`", chat, seq)
            await trio.sleep(backoff(0))

    def _survey(self, tx: Tx) -> _Work:
        chat = self._maker.get(tx, self._id)
        approvals.expire(tx, chat)
        for lane, question in alarms.take_due(tx, chat).items():
            lifecycle.add(tx, chat, lane, question)
        cancelling.stop_cancelled_work(tx, chat)
        cancelling.stop_barred_askers(tx, chat)
        if not chat.active:
            lifecycle.end_all(tx, chat, State.REFUSED, "the chat is no longer enabled and active")
        wanted = media.wanted(tx, chat)
        overfull = chat.active and remembering.is_overfull(tx, chat)
        unfinished = lifecycle.survey(tx, chat)
        if clarifying.expire(tx, chat, unfinished):
            unfinished = lifecycle.survey(tx, chat)
        _cancel_lapsed_approvals(tx, chat, unfinished)
        drafts.close_ended(tx, chat)
        return _Work(chat, unfinished, wanted, overfull)

    def _align(self, work: _Work) -> list[trio.Event]:
        """Start and halt tasks to match the rows. Returns for each halted turn an event set at its end."""
        chat, stored = work.chat, {turn.id: turn for turn in work.turns}
        halted = []
        for turn in self._lanes.values():
            row = stored.get(turn.record.id)
            requeued = (
                row is not None and not row.started and turn.has_started and row.starts == turn.record.starts
            )
            if row is None or requeued:
                turn.halt()
                halted.append(turn.over)
        for record in work.turns:
            is_running = any(turn.record.id == record.id for turn in self._lanes.values())
            if record.state == State.QUEUED and not is_running:
                self._start_or_mark(chat, record)
        for gone in self._waiting.keys() - stored.keys():
            if (reporter := self._waiting.pop(gone)).has_begun:
                reporter.tell(Ended("stopped"))
        for wanted in work.downloads:
            self._downloads.start(chat, wanted)
        if work.overfull and self._store.now() >= self._consolidate_after:
            self._consolidate_after = float("inf")
            self._spawn("merging memories", lambda: self._consolidate(chat))
        return halted

    def _start_or_mark(self, chat: Chat, record: turns.Record) -> None:
        """Background work has a lane apart, so that it keeps no question waiting."""
        reporter, is_work = (
            self._waiting.pop(record.id, None) or self._reporter(chat, record),
            bool(record.question.job),
        )
        most = 1 if chat.direct or is_work else chat.capabilities.lanes
        alike = sum(bool(turn.record.question.job) == is_work for turn in self._lanes.values())
        if alike < most and record.lane not in self._lanes:
            self._lanes[record.lane] = self._new_turn(chat, record, reporter, self._downloads)
            self._nursery.start_soon(self._run_turn, self._lanes[record.lane])
        else:
            self._waiting[record.id] = reporter
            reporter.mark_seen()

    async def _run_turn(self, turn: Turn) -> None:
        try:
            await turn.run()
        finally:
            del self._lanes[turn.record.lane]
            turn.over.set()
            self._wakeup.ring()

    async def _consolidate(self, chat: Chat) -> None:
        merged = False
        with suppress(Cleared):
            merged = await self._merge_memories(chat)
        self._consolidate_after = self._store.now() + (0 if merged else _MERGE_RETRY_SECONDS)
        self._wakeup.ring()

    def _spawn(self, what: str, task: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await task()
            except Exception as error:  # noqa: BLE001
                report(f"chat {self._id}: {what} crashed", error)

        self._nursery.start_soon(guarded)


def _cancel_lapsed_approvals(tx: Tx, chat: Chat, unfinished: list[turns.Record]) -> None:
    """One whose turn ended before its call began can never run, and would swallow the same request again."""
    carried = {turn.question.approval for turn in unfinished}
    approvals.cancel(tx, chat, lambda approval: approval.state == "approved" and approval.id not in carried)
