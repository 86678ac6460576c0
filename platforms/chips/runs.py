"""Each turn is a run. A run's events leave in order, and wait here until Chips has answered for them."""

import secrets
from collections import deque
from dataclasses import dataclass, field

import trio

from ..port import Ended, Link, NotSent, Outcome, Progress, Refused, Sent, Spent, Started, Step
from . import asks, bodies
from .bodies import Body
from .outlet import Outlet
from .roster import Seat

STATUS_SECONDS = 1.5
# During a long outage, a run's later steps and usage are dropped. Its ending never is.
MAX_UNSENT = 500
_STATE = "run:"
_KEEP_SECONDS = 7 * 86400


@dataclass(eq=False)
class Run:
    id: str
    seat: Seat
    # The approval whose call it is there to run, until that call has been reported.
    approval: str | None = None
    # Those under way, with when each began.
    steps: dict[str, tuple[Step, float]] = field(default_factory=dict)
    unsent: deque[Body] = field(default_factory=deque)
    status_at: float = float("-inf")
    ended: bool = False
    sending: trio.Lock = field(default_factory=trio.Lock)

    @property
    def envelope(self) -> Body:
        return {**self.seat.envelope, "run_id": self.id}

    def add(self, body: Body) -> None:
        if not self.ended and len(self.unsent) < MAX_UNSENT:
            self.unsent.append({**self.envelope, "idempotency_key": secrets.token_hex(16), **body})

    def end(self, outcome: str) -> None:
        for step, _ in self.steps.values():
            self.add(bodies.step(Step(step.id, step.tool, "failed")))
        if not self.ended:
            self.unsent.append(
                {**self.envelope, "idempotency_key": f"{self.id}-end", **bodies.ending(outcome)}
            )
        self.ended = True


class Runs:
    def __init__(self, outlet: Outlet, link: Link) -> None:
        self.last_failed = False
        self._outlet = outlet
        self._link = link
        self._by_turn: dict[str, Run] = {}
        # Every run that Chips may still think open.
        self._open: dict[str, Run] = {}

    async def close_leftovers(self) -> None:
        """Those of an earlier process. A turn that runs again gets a new run."""
        for key, chat in (await self._link.load(_STATE)).items():
            if (run_id := key.removeprefix(_STATE)) not in self._open:
                self._open[run_id] = Run(run_id, Seat.of(chat))
                self._open[run_id].end("interrupted")

    def of_turn(self, turn: str | None) -> Run | None:
        run = self._by_turn.get(turn or "")
        return None if run is None or run.ended else run

    def going(self, run_id: str | None) -> Run | None:
        run = self._open.get(run_id or "")
        return None if run is None or run.ended else run

    async def open(self, seat: Seat, goal: str, turn: str | None = None) -> Run:
        run = Run(bodies.mint("run", secrets.token_hex(16)), seat)
        run.add(bodies.started(goal))
        self._open[run.id] = run
        if turn:
            self._by_turn[turn] = run
        async with run.sending:  # Recorded before Chips hears of it, or a crash would leave it open.
            await self._link.save({_STATE + run.id: seat.chat}, keep_for=_KEEP_SECONDS)
        return run

    def cancelled(self, run: Run) -> None:
        """Chips has ended it, and takes nothing more for it."""
        run.unsent.clear()
        run.ended = True

    async def show(self, turn: str, seat: Seat, progress: Progress) -> None:
        if isinstance(progress, Started):
            (await self.open(seat, progress.question, turn)).approval = progress.approval
        if (run := self._by_turn.get(turn)) is None:
            return
        match progress:
            case Started():
                self._set_status(run, None)
            case Step():
                await self._step(run, progress)
            case Spent():
                for body in bodies.usage(progress):
                    run.add(body)
            case Ended(outcome):
                del self._by_turn[turn]
                await self._report_approved_call(run, "skipped")
                self.last_failed = outcome == "failed"
                run.end(outcome)
        await self.flush(run)

    async def flush(self, run: Run) -> Outcome | None:
        """What stopped it, if anything did."""
        async with run.sending:
            while run.unsent:
                event = run.unsent[0]
                outcome = await self._outlet.write(event)
                if not isinstance(outcome, Sent | Refused):
                    return NotSent(
                        outcome.reason, outcome.retry_after if isinstance(outcome, NotSent) else None
                    )
                if run.unsent and run.unsent[0] is event:
                    run.unsent.popleft()
                if isinstance(outcome, Refused) and event["type"] == "run.started":
                    self._link.warn("run", f"Chips refused to start a run: {outcome.reason}")
                    self.cancelled(run)
                elif event["type"] == "run.started":
                    self._link.warn("run", None)
            if run.ended and run.id in self._open:
                await self._link.save({_STATE + run.id: None})
                del self._open[run.id]
        return None

    async def resend(self) -> None:
        for run in list(self._open.values()):
            await self.flush(run)

    def _set_status(self, run: Run, tool: str | None) -> None:
        if (now := trio.current_time()) - run.status_at >= STATUS_SECONDS:
            run.status_at = now
            run.add(bodies.status(tool))

    async def _step(self, run: Run, step: Step) -> None:
        now = trio.current_time()
        if step.status == "started":
            run.steps[step.id] = step, now
            run.add(bodies.step(step))
            self._set_status(run, step.tool)
            return
        _, began = run.steps.pop(step.id, (step, now))
        run.add(bodies.step(step, now - began))
        if not run.steps:
            self._set_status(run, None)
        if step.approval:
            await self._report_approved_call(run, "executed" if step.status == "done" else "failed")

    async def _report_approved_call(self, run: Run, outcome: str) -> None:
        """To the earlier run that asked, which still takes this."""
        approval, run.approval = run.approval, None
        if approval and (ask := await asks.load(self._link, asks.id_of(run.seat.chat, approval))):
            body = {"type": "approval.executed", "approval_id": ask.id, "outcome": outcome}
            run.unsent.append({**run.envelope, "run_id": ask.run, "idempotency_key": f"{ask.id}-ran", **body})
