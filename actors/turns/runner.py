"""One turn, from its place in the queue to its reply, and what the agent may ask of it meanwhile."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Literal

import trio

from ...platforms.port import Authorises, Connector, Ended, Operation, Spent, Started, Step
from ..history.attachments import Attachments
from ..history.downloads import Downloads
from ..history.names import Directory
from ..memory.shared import SharedMemory
from ..model import tools
from ..model.agent import Agent, Failed, Over, Permit, Prompt, Reply, TurnFacts, failure
from ..model.chat import Chat, Cleared
from ..model.faults import report
from ..model.mandate import Deny
from ..model.shell import OpenShell, Shell
from ..model.wording import well_formed
from ..outbox import posting
from ..outbox.progress import Narrator, Reporter
from ..permissions.budgets import A_MODEL_CALL
from ..permissions.gate import Gate, Reservation, Waiting
from ..store import approvals, gauges, lanes, turns, usage
from ..store.approvals import Approval
from ..store.database import Store
from ..store.transaction import Tx
from ..tools import answering
from ..tools.call import ToolCall
from . import admission, clarifying, gauge, lifecycle, replies
from .lifecycle import State
from .prompt import Outdated, PromptBuilder
from .slots import Slots

log = logging.getLogger(__name__)
_DENIALS = {
    "not_allowed": "this tool is not allowed for this person in this chat",
    "expired": "the mandate has expired",
    "stopped": "the turn has ended",
    "path_outside": "paths must lie in this chat's folder or among this turn's files",
    "folder_full": "this chat's folder has reached its quota; files must be deleted, or the chat cleared",
    "over_budget": "a budget is used up, and the chat has been told",
    "no_approver": "it needs approval, and nobody is left who could give it",
    "no_approver_here": "it needs approval, and no approver can see this direct chat",
    "too_large_to_show": "it needs approval, and its arguments are too long for an approver to read",
    "too_many_pending": "too many calls already wait for approval in this chat",
    "approval_gone": "its approval expired or was used",
    "mandate_changed": "the mandate changed after it was approved",
    "settings_changed": "the chat's settings changed during this turn; the person can ask again",
    "files_changed": "a file that it names changed after it was requested",
}


class Turn:
    """Runs one turn. To the agent it is a `TurnPort`."""

    def __init__(
        self,
        chat: Chat,
        record: turns.Record,
        reporter: Reporter,
        downloads: Downloads,
        *,
        store: Store,
        agent: Agent,
        connector: Connector,
        directory: Directory,
        slots: Slots,
        shared_memory: SharedMemory | None,
        service_of: Callable[[str], Connector | None],
        open_shell: OpenShell,
    ) -> None:
        self.facts = TurnFacts(
            record.id,
            chat.platform,
            chat.external_id,
            chat.direct,
            record.question.message.author,
            chat.agent_profile,
            chat.settings.profile_memory,
            chat.workspace,
            chat.settings.sandbox,
            chat.settings.instructions,
            chat.settings.model,
        )
        self._walls = _walls_of(chat)
        self._chat = chat
        self._store = store
        self._agent = agent
        self._connector = connector
        self._directory = directory
        self._shared_memory = shared_memory if chat.shares_memory else None
        self._service_of = service_of
        self._open_shell = open_shell
        self._shell: Shell | None = None
        self.record = record
        self.over = trio.Event()
        self._downloads = downloads
        self._slot = slots.for_turn(is_work=bool(record.question.job))
        self._scope = trio.CancelScope()
        self._watchdog = trio.CancelScope()
        self._reporter = reporter
        self._narrator = Narrator(store, chat, record.id, record.question.target)
        self.has_started = False
        self._approval: Approval | None = None
        self._session = ""
        # Both exist before the agent first hears of this turn.
        self.gate: Gate
        self._tools: ToolCall

    def halt(self) -> None:
        """Stop it, since the store says that it has ended, or is to start afresh."""
        self._scope.cancel()

    async def run(self) -> None:
        outcome: Literal["done", "failed", "stopped"] = "stopped"
        try:
            with self._scope:
                outcome = await self._run()
        except (Over, Cleared):
            pass
        except Exception as error:  # noqa: BLE001
            report(f"{self._chat}: turn {self.record.id} crashed", error)
            outcome = await self._fail("failed", f"a bug ({type(error).__name__}); see the log")
        if self._reporter.has_begun:
            self._reporter.tell(Ended(outcome))

    async def _run(self) -> Literal["done", "failed", "stopped"]:
        chat = self._chat
        if isinstance(self._connector, Authorises) and not await admission.admits(
            self._connector, self._store, chat, self.record
        ):
            return "failed"
        if not self._slot.is_free:
            self._reporter.mark_seen()
        async with self._slot:
            await self._agent.ready()
            if not await self._store.insist(self._start):
                return "stopped"
            self.has_started = True
            self._reporter.tell(Started(self.record.question.message.text, self.record.question.approval))
            try:
                with self._watchdog:
                    result = await self._work()
                if self._watchdog.cancelled_caught:
                    return await self._fail("timed_out", "no progress within turn_timeout_seconds", True)
                if self._tools.queries:
                    await self._store.insist(clarifying.ask, chat, self.record, self._tools.queries)
                    return "done"
                if isinstance(result, Failed):
                    reason = turns.REFUSED + result.reason if result.refused else result.reason
                    return await self._fail(result.notice, reason, result.spoils_session)
                await replies.deliver(
                    self._store, self._directory, chat, self.record, self.gate, self._session, result
                )
                return "done"
            finally:
                await self._store.remove(self.gate.folder)

    async def _work(self) -> Reply | Failed:
        """Have the agent answer, and show meanwhile that it is at it."""
        if not self.record.question.job:
            self._reporter.start_beside(self._narrator.run, self.gate.require_live)
        try:
            self._keep_alive()
            prompt = await self._prompt()
            self._watchdog.deadline = inf  # Waiting for a slot is no fault of this turn.
            await self._slot.take()
            self._keep_alive()
            if not (sandbox := self.facts.sandbox):
                return await self._agent.run(self, prompt)
            async with self._open_shell(sandbox, self.facts.workspace, self.gate.folder) as self._shell:
                return await self._agent.run(self, prompt)
        finally:
            self._narrator.stop()

    def _start(self, tx: Tx) -> bool:
        """Committed before the agent hears of it, so that a crash can tell what may have happened."""
        chat = self._chat
        # Read again: the question may have been edited or withdrawn while it waited.
        queued = next((turn for turn in turns.unfinished(tx, chat) if turn.id == self.record.id), None)
        if queued is None:
            return False
        record = replace(queued, starts=queued.starts + 1)
        self._approval = approvals.unsettled(tx, chat).get(queued.question.approval or "")
        folder = self._approval.call.folder if self._approval else record.id
        self.gate = Gate(
            chat,
            record,
            self._store.folders.scratch / folder,
            self._store,
            self._connector,
            self._directory,
            self._service_of,
            partial(lifecycle.note_effect, turn=record.id),
        )
        continues = queued.question.approval or queued.question.clarification
        charge = {} if queued.starts or continues else {"turns": 1}
        if queued.question.approval and not self._approval:
            lifecycle.end(tx, record.id, State.REFUSED, "its approval expired or was cancelled")
        elif not self.gate.has_room(tx, charge | A_MODEL_CALL):
            self._end_over_budget(tx, "a budget is used up")
        else:
            usage.spend(tx, chat, self.facts.asker.id, charge)
            lifecycle.start(tx, record.id)
            self.record = record
            return True
        return False

    def _end_over_budget(self, tx: Tx, reason: str) -> None:
        reason = f"{reason} (setting: mandate.limits)"
        lifecycle.end(tx, self.record.id, State.REFUSED, reason, outcome="denied:over_budget")

    async def _prompt(self) -> Prompt:
        chat = self._chat
        attachments = Attachments(
            chat,
            self._store,
            self._agent,
            self._downloads,
            self.gate.folder,
            self.gate.attachments,
            self._slot.give_back,
        )
        chat.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        while True:
            with suppress(Outdated):
                builder = PromptBuilder(
                    chat,
                    self.record,
                    self.gate,
                    attachments,
                    self._slot,
                    self._store,
                    self._connector,
                    self._directory,
                    self._shared_memory,
                )
                prompt = await builder.gather(self._approval.call.attachments if self._approval else ())
                break
        self._session = prompt.session
        self._tools = ToolCall(
            chat,
            self.record,
            prompt.session,
            self._store,
            self._directory,
            attachments,
            self._shared_memory,
            self.gate.require_live,
            [],
        )
        return prompt

    async def _fail(self, phrase: str, reason: str, spoils_session: bool = False) -> Literal["failed"]:
        """A session that still holds the question is not continued, or each later turn would send it."""

        def record(tx: Tx) -> None:
            if lifecycle.end(tx, self.record.id, State.FAILED, reason):
                log.warning("%s: turn %s failed: %s", self._chat, self.record.id, reason)
                posting.notify(
                    tx, self._chat, self.record.question.target, self._chat.phrase(phrase), self.record.id
                )
                if spoils_session and self._session:
                    lanes.retire(tx, self._chat.id, [self._session])

        await self._store.insist(record)
        return "failed"

    def _keep_alive(self) -> None:
        self._watchdog.deadline = trio.current_time() + self._chat.settings.turn_timeout_seconds

    def _tell(self, progress: Step | Spent) -> None:
        self._reporter.tell(progress)
        self._narrator.tell(progress)

    # `TurnPort`

    @property
    def asker_is_owner(self) -> bool:
        return self.gate.rights.owner

    @property
    def streams(self) -> bool:
        return self._narrator.streams

    def hear(self, words: str) -> None:
        self._narrator.hear(words)

    def as_stored(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
        return self.gate.as_stored(tool, arguments)

    async def before_model_call(self) -> frozenset[str] | None:
        def check(tx: Tx) -> tuple[bool, frozenset[str] | None]:
            self.gate.require_live(tx)
            if not (affordable := self.gate.has_room(tx, A_MODEL_CALL)):
                self._end_over_budget(tx, "the budget of tokens or money ran out")
                tx.wake("actor", self._chat.id)
            return affordable, self.gate.offers(tx)

        self._keep_alive()
        affordable, offered = await self._store.run(check)
        if not affordable:
            raise Over
        return offered

    async def spend(self, spent: Spent, by_subagent: bool = False) -> None:
        def record(tx: Tx) -> None:
            chat = self._chat
            tokens = spent.input_tokens + spent.output_tokens
            cost = {} if spent.usd is None else {"usd": spent.usd, "priced_tokens": tokens}
            usage.spend(tx, chat, self.facts.asker.id, {"tokens": tokens, **cost})
            usage.count(tx, chat.platform, "tokens", "input", spent.input_tokens)
            usage.count(tx, chat.platform, "tokens", "output", spent.output_tokens)
            if not by_subagent:
                last = gauges.of_session(tx, self._session)
                gauges.put(tx, self._session, gauge.advance(last, spent, self.record.id, tx.now))

        await self._store.run(record)
        self._tell(replace(spent, window=None) if by_subagent else spent)

    async def request(self, tool: str, arguments: Mapping[str, Any]) -> Permit | str:
        self._keep_alive()
        if self._walls != _walls_of(self._chat):
            return _explain(await self.gate.refuse(tool, {}, "settings_changed"))
        return await self._act_on(await self.gate.check(tool, well_formed(dict(arguments))))

    async def resume_approved(self) -> tuple[str, Mapping[str, Any], Permit | str] | None:
        approval, self._approval = self._approval, None
        if approval is None:
            return None
        call, is_outdated = approval.call, self._walls != _walls_of(self._chat)
        verdict = (
            self.gate.refuse(call.tool, {}, "settings_changed") if is_outdated else self.gate.resume(approval)
        )
        return call.tool, call.arguments, await self._act_on(await verdict)

    async def finish(self, permit: Permit, succeeded: bool, made: Iterable[Path] = ()) -> None:
        self._keep_alive()
        assert isinstance(permit, Reservation)
        self.gate.made.update(made)
        await self.gate.finish(permit, succeeded)
        self._tell(
            Step(
                permit.operation.id, permit.operation.tool, "done" if succeeded else "failed", permit.approval
            )
        )

    async def ask_after_all(self, permit: Permit) -> str:
        self._tell(Step(permit.operation.id, permit.operation.tool, "failed"))
        assert isinstance(permit, Reservation)
        return _explain(await self.gate.ask_after_all(permit))

    async def _act_on(self, verdict: Permit | Waiting | Deny) -> Permit | str:
        if not isinstance(verdict, Permit):
            return _explain(verdict)
        self._tell(Step(verdict.operation.id, verdict.operation.tool, "started", verdict.approval))
        answer = await self._answer(verdict.operation)
        if answer is None:
            return verdict
        await self.finish(verdict, succeeded="error" not in json.loads(answer))
        return answer

    async def _answer(self, operation: Operation) -> str | None:
        if not (self.facts.sandbox and tools.named(operation.tool).sandboxed):
            return await answering.answer(operation, self._tools, self._service_of(operation.tool))
        assert self._shell, "a turn with a sandbox opens it before the agent runs"
        self._watchdog.deadline += self.facts.sandbox.seconds
        return await self._shell.run(operation)


def _walls_of(chat: Chat) -> tuple[object, ...]:
    """What a turn is built around. After a reload has changed it, a tool would run within the old walls."""
    return chat.settings.sandbox, chat.settings.memory, chat.settings.profile_memory, chat.agent_profile


def _explain(verdict: Waiting | Deny) -> str:
    if isinstance(verdict, Deny):
        return failure(f"Denied: {_DENIALS.get(verdict.reason, verdict.reason)}. Do not try another way.")
    note = (
        "It has not run. The approvers have been asked; if they agree it runs by itself and you get the "
        "result. Do not repeat it. Say briefly that it waits for approval."
    )
    return json.dumps({"status": "waiting_for_approval", "approval": verdict.approval, "note": note})
