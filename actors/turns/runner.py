"""One turn, from its place in the queue to its reply, and what the agent may ask of it meanwhile."""

import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any, Literal

import trio

from ...platforms.port import Authorises, Ended, Outage, Person, Refused, Spent, Started, Step
from ..history.attachments import Attachments
from ..history.downloads import Downloads
from ..model.agent import Failed, Prompt
from ..model.faults import backoff, report
from ..model.mandate import Deny
from ..model.wording import well_formed
from ..outbox.progress import Reporter
from ..permissions.gate import Gate, Over, Permit, Waiting
from ..store import approvals, gauges, lanes, ledger, turns
from ..store.approvals import Approval
from ..store.transaction import Cleared, Tx
from ..tools.own_tools import OwnTools, failure
from ..venue import Room
from . import clarifying, gauge, replies
from .prompt import Briefer, Outdated
from .slots import Slot

log = logging.getLogger(__name__)
_DENIALS = {
    "not_allowed": "this tool is not allowed for this person in this chat",
    "expired": "the mandate has expired",
    "stopped": "the turn has ended",
    "path_outside": "paths must lie in this chat's folder or among this turn's files",
    "over_budget": "today's budget is used up, and the chat has been told",
    "no_approver": "it needs approval, and nobody is left who could give it",
    "no_approver_here": "it needs approval, and no approver can see this direct chat",
    "too_large_to_show": "it needs approval, and its arguments are too long for an approver to read",
    "too_many_pending": "too many calls already wait for approval in this chat",
    "approval_gone": "its approval expired or was used",
    "mandate_changed": "the mandate changed after it was approved",
    "files_changed": "a file that it names changed after it was requested",
}


class Turn:
    def __init__(self, room: Room, record: turns.Record, nursery: trio.Nursery, downloads: Downloads) -> None:
        self.room = room
        self.record = record
        self.over = trio.Event()
        self._nursery = nursery
        self._downloads = downloads
        self._slot = Slot(room.services.turn_slots)
        self._scope = trio.CancelScope()
        self._watchdog = trio.CancelScope()
        self._reporter: Reporter | None = None
        self._approval: Approval | None = None
        self._session = ""
        # Both exist before the agent first hears of this turn.
        self.gate: Gate
        self._tools: OwnTools

    @property
    def asker(self) -> Person:
        return self.record.question.message.author

    @property
    def has_started(self) -> bool:
        return self._reporter is not None

    def halt(self) -> None:
        """The store says that it has ended, or is to start afresh."""
        self._scope.cancel()

    async def run(self) -> None:
        outcome: Literal["done", "failed", "stopped"] = "stopped"
        try:
            with self._scope:
                outcome = await self._run()
        except (Over, Cleared):
            pass
        except Exception as error:  # noqa: BLE001
            report(f"{self.room.conversation}: turn {self.record.id} crashed", error)
            outcome = await self._fail("failed", f"a bug ({type(error).__name__}); see the log")
        if self._reporter:
            self._reporter.tell(Ended(outcome))

    async def _run(self) -> Literal["done", "failed", "stopped"]:
        room = self.room
        if refusal := await self._service_refusal():
            await room.store.insist(turns.end, self.record.id, "refused", refusal.reason)
            log.warning("%s: the service allows no turn: %s", room.conversation, refusal.reason)
            return "failed"
        async with self._slot:
            await room.services.agent.ready()
            if not await room.store.insist(self._start):
                return "stopped"
            self._reporter = Reporter(self._nursery, room, self.record.id, self.record.question.target)
            self._reporter.tell(Started(self.record.question.message.text, self.record.question.approval))
            try:
                with self._watchdog:
                    self._keep_alive()
                    prompt = await self._prompt()
                    self._watchdog.deadline = inf  # Waiting for a slot is no fault of this turn.
                    await self._slot.take()
                    self._keep_alive()
                    result = await room.services.agent.run(self, prompt)
                if self._watchdog.cancelled_caught:
                    return await self._fail("timed_out", "no progress within turn_timeout_seconds", True)
                if self._tools.queries:
                    await room.store.insist(clarifying.ask, room, self.record, self._tools.queries)
                    return "done"
                if isinstance(result, Failed):
                    reason = turns.REFUSED + result.reason if result.refused else result.reason
                    return await self._fail(result.notice, reason, result.spoils_session)
                await replies.deliver(room, self.record, self.gate, self._session, result)
                return "done"
            finally:
                await room.store.remove(self.gate.folder)

    async def _service_refusal(self) -> Refused | None:
        connector, failures = self.room.venue.connector, 0
        while isinstance(connector, Authorises):
            try:
                verdict = await connector.may_start(self.record.question.target)
                return verdict if isinstance(verdict, Refused) else None
            except Outage:
                await trio.sleep(backoff(failures))
                failures += 1
        return None

    def _start(self, tx: Tx) -> bool:
        """Committed before the agent hears of it, so that a crash can tell what may have happened."""
        room = self.room
        # Read again: the question may have been edited or withdrawn while it waited.
        queued = next(
            (turn for turn in turns.unfinished(tx, room.conversation) if turn.id == self.record.id), None
        )
        if queued is None:
            return False
        record = replace(queued, starts=queued.starts + 1)
        self._approval = approvals.unsettled(tx, room.conversation).get(queued.question.approval or "")
        folder = self._approval.call.folder if self._approval else record.id
        self.gate = Gate(room, record, room.store.folders.scratch / folder)
        continues = queued.question.approval or queued.question.clarification
        charge = {} if queued.starts or continues else {"turns": 1}
        if queued.question.approval and not self._approval:
            turns.end(tx, record.id, "refused", "its approval expired or was cancelled")
        elif not self.gate.has_room(tx, {**charge, "tokens": 1}):
            self._end_over_budget(tx, "a daily budget is used up")
        else:
            ledger.spend(tx, room.conversation, self.asker.id, charge)
            turns.start(tx, record.id)
            self.record = record
            return True
        return False

    def _end_over_budget(self, tx: Tx, reason: str) -> None:
        turns.end(tx, self.record.id, "refused", f"{reason} (setting: mandate.limits)")
        ledger.record(
            tx, self.room.conversation, "turn", requester=self.asker.id, outcome="denied:over_budget"
        )

    async def _prompt(self) -> Prompt:
        room = self.room
        attachments = Attachments(room, self.gate, self._downloads, self._slot)
        room.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        while True:
            with suppress(Outdated):
                briefer = Briefer(room, self.record, self.gate, attachments, self._slot)
                prompt = await briefer.gather(self._approval.call.attachments if self._approval else ())
                break
        self._session = prompt.session
        self._tools = OwnTools(room, self.record, self.gate, attachments, prompt.session)
        return prompt

    async def _fail(self, phrase: str, reason: str, spoils_session: bool = False) -> Literal["failed"]:
        """A session that still holds the question is not continued, or each later turn would send it."""

        def record(tx: Tx) -> None:
            if turns.end(tx, self.record.id, "failed", reason):
                log.warning("%s: turn %s failed: %s", self.room.conversation, self.record.id, reason)
                self.room.notify(tx, self.record.question.target, self.room.phrase(phrase), self.record.id)
                if spoils_session and self._session:
                    lanes.retire(tx, self.room.conversation.id, [self._session])

        await self.room.store.insist(record)
        return "failed"

    def _keep_alive(self) -> None:
        self._watchdog.deadline = trio.current_time() + self.room.settings.turn_timeout_seconds

    def _tell(self, progress: Step | Spent) -> None:
        if self._reporter:
            self._reporter.tell(progress)

    # What the agent calls. Each raises `Over` or `Cleared`, or denies, once the turn has ended.

    async def before_model_call(self) -> frozenset[str] | None:
        """The tools to offer; None for all."""

        def check(tx: Tx) -> tuple[bool, frozenset[str] | None]:
            self.gate.require_live(tx)
            if not (affordable := self.gate.has_room(tx, {"tokens": 1})):
                self._end_over_budget(tx, "the token budget ran out")
                tx.wake("actor", self.room.conversation.id)
            return affordable, self.gate.offers(tx)

        self._keep_alive()
        affordable, offered = await self.room.store.run(check)
        if not affordable:
            raise Over
        return offered

    async def spend(self, spent: Spent, by_subagent: bool = False) -> None:
        def record(tx: Tx) -> None:
            chat = self.room.conversation
            ledger.spend(tx, chat, self.asker.id, {"tokens": spent.input_tokens + spent.output_tokens})
            if not by_subagent:
                last = gauges.of_session(tx, self._session)
                gauges.put(tx, self._session, gauge.advance(last, spent, self.record.id, tx.now))

        await self.room.store.run(record)
        self._tell(replace(spent, window=None) if by_subagent else spent)

    async def request(self, tool: str, arguments: Mapping[str, Any]) -> Permit | str:
        """Either a permit for the agent to run the tool, or the tool's result as JSON."""
        self._keep_alive()
        return await self._act_on(await self.gate.check(tool, well_formed(dict(arguments))))

    async def resume_approved(self) -> tuple[str, Mapping[str, Any], Permit | str] | None:
        """In a continuation, once: the stored call, and what `request` would give for it."""
        approval, self._approval = self._approval, None
        if approval is None:
            return None
        return (
            approval.call.tool,
            approval.call.arguments,
            await self._act_on(await self.gate.resume(approval)),
        )

    async def finish(self, permit: Permit, succeeded: bool, made: Iterable[Path] = ()) -> None:
        self._keep_alive()
        self.gate.made.update(made)
        await self.gate.finish(permit, succeeded)
        self._tell(
            Step(
                permit.operation.id, permit.operation.tool, "done" if succeeded else "failed", permit.approval
            )
        )

    async def ask_after_all(self, permit: Permit) -> str:
        self._tell(Step(permit.operation.id, permit.operation.tool, "failed"))
        return _explain(await self.gate.ask_after_all(permit))

    async def _act_on(self, verdict: Permit | Waiting | Deny) -> Permit | str:
        if not isinstance(verdict, Permit):
            return _explain(verdict)
        self._tell(Step(verdict.operation.id, verdict.operation.tool, "started", verdict.approval))
        answer = await self._tools.answer(verdict.operation)
        if answer is None:
            return verdict
        await self.finish(verdict, succeeded="error" not in json.loads(answer))
        return answer


def _explain(verdict: Waiting | Deny) -> str:
    if isinstance(verdict, Deny):
        return failure(f"Denied: {_DENIALS.get(verdict.reason, verdict.reason)}. Do not try another way.")
    note = (
        "It has not run. The approvers have been asked; if they agree it runs by itself and you get the "
        "result. Do not repeat it. Say briefly that it waits for approval."
    )
    return json.dumps({"status": "waiting_for_approval", "approval": verdict.approval, "note": note})
