"""Each turn is a run. A run's events leave in order, and wait here until Chips has answered for them."""

import secrets
from collections import deque
from dataclasses import dataclass, field
from math import inf

import trio
from pydantic import TypeAdapter

from ..port import (
    ChatContent,
    Ended,
    Link,
    NotSent,
    Origin,
    Outcome,
    Progress,
    Refused,
    Sent,
    Spent,
    Started,
    Step,
    Target,
)
from . import asks, bodies
from .bodies import Body
from .outlet import Outlet
from .roster import Seat

STATUS_SECONDS = 1.5
# During a long outage, a run's later steps and usage are dropped. Its ending never is.
MAX_UNSENT = 500
# How long a failed turn counts against the harness's health, unless its agent has another.
FAILURE_SECONDS = 600
# Begins the route of the question that takes up a paused run.
RESUMES = "resumes:"
_STATE, _PAUSED = "run:", "paused:"
_STORED_TARGET = TypeAdapter(Target)
_KEEP_SECONDS = 7 * 86400


@dataclass(eq=False)
class Run:
    id: str
    seat: Seat
    # Whom it answers.
    target: Target | None = None
    # The approval whose call it is there to run, until that call has been reported.
    approval: str | None = None
    # Those under way, with when each began.
    steps: dict[str, tuple[Step, float]] = field(default_factory=dict)
    unsent: deque[Body] = field(default_factory=deque)
    status_at: float = -inf
    ended: bool = False
    sending: trio.Lock = field(default_factory=trio.Lock)

    @property
    def envelope(self) -> Body:
        return {**self.seat.envelope, "run_id": self.id}

    def add(self, body: Body) -> None:
        if not self.ended and len(self.unsent) < MAX_UNSENT:
            self.unsent.append({**self.envelope, "idempotency_key": secrets.token_hex(16), **body})

    def close_steps(self) -> None:
        for step, _ in self.steps.values():
            self.add(bodies.step(Step(step.id, step.tool, "failed")))

    def end(self, outcome: str) -> None:
        self.close_steps()
        if not self.ended:
            self.unsent.append(
                {**self.envelope, "idempotency_key": f"{self.id}-end", **bodies.ending(outcome)}
            )
        self.ended = True


class Runs:
    def __init__(self, outlet: Outlet, link: Link) -> None:
        # By agent, when its last turn failed.
        self._failed_at: dict[str | None, float] = {}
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

    def failing(self) -> list[str | None]:
        """The agents whose last turn failed, a short while ago."""
        return [agent for agent, at in self._failed_at.items() if trio.current_time() - at < FAILURE_SECONDS]

    def of_turn(self, turn: str | None) -> Run | None:
        run = self._by_turn.get(turn or "")
        return None if run is None or run.ended else run

    def going(self, run_id: str | None) -> Run | None:
        run = self._open.get(run_id or "")
        return None if run is None or run.ended else run

    async def open(self, seat: Seat, goal: str, turn: str | None = None) -> Run:
        run = Run(bodies.mint("run", secrets.token_hex(16)), seat)
        run.add(bodies.started(goal))
        return await self._track(run, turn)

    async def _track(self, run: Run, turn: str | None) -> Run:
        self._open[run.id] = run
        if turn:
            self._by_turn[turn] = run
        async with run.sending:  # Recorded before Chips hears of it, or a crash would leave it open.
            await self._link.save({_STATE + run.id: run.seat.chat}, keep_for=_KEEP_SECONDS)
        return run

    def cancelled(self, run: Run) -> None:
        """Chips has ended it, and takes nothing more for it."""
        run.unsent.clear()
        run.ended = True

    async def pause(self, run: Run) -> None:
        """It stays open in Chips, also through a restart, and nothing more of its turn is shown."""
        target = _STORED_TARGET.dump_python(run.target or Target(run.seat.chat), mode="json")
        await self._link.save({_PAUSED + run.id: ChatContent(target, Origin(run.seat.chat))}, _KEEP_SECONDS)
        run.close_steps()
        run.ended = True

    async def paused(self, run_id: str | None) -> Target | None:
        """Whom the paused run was answering."""
        stored = (await self._link.load(key := f"{_PAUSED}{run_id}")).get(key)
        return _STORED_TARGET.validate_python(stored) if stored else None

    async def forget_pause(self, run_id: str | None) -> None:
        await self._link.save({f"{_PAUSED}{run_id}": None})

    async def _begin(self, turn: str, target: Target, started: Started) -> None:
        seat, run_id = Seat.of(target.chat), target.route.removeprefix(RESUMES)
        if target.route.startswith(RESUMES) and (paused := await self.paused(run_id)):
            run = Run(run_id, seat, paused)
            if before := self._open.get(run_id):
                async with before.sending:
                    run.unsent, before.unsent = before.unsent, deque()
            await self._track(run, turn)
            await self.forget_pause(run_id)
        else:
            run = await self.open(seat, started.question, turn)
            run.target, run.approval = target, started.approval

    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        if isinstance(progress, Started):
            await self._begin(turn, target, progress)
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
                self._failed_at[run.seat.agent] = trio.current_time() if outcome == "failed" else -inf
                run.end(outcome)
        await self.flush(run)

    async def flush(self, run: Run) -> Outcome | None:
        """What stopped it, if anything did."""
        async with run.sending:
            while run.unsent:
                if wait := self._outlet.wait_left:
                    return NotSent("rate_limited", wait)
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
            if run.ended and self._open.get(run.id) is run:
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
