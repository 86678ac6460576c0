"""The one gate before every effect of a turn. It never waits for a person."""

import json
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from ...platforms.port import Authorises, Connector, NeedsConsent, Operation, Origin, Person, Refused
from ..history.names import Directory
from ..model import tools
from ..model.agent import Over, Permit
from ..model.chat import Chat, Cleared
from ..model.mandate import Allow, AskFirst, Deny, Rights, decide, has_a_shell
from ..model.tools import ALWAYS_ON
from ..outbox import posting
from ..store import approvals, ledger, quota, turns, usage
from ..store.approvals import Approval, Parked
from ..store.database import Store
from ..store.transaction import Tx
from ..store.turns import Record
from . import approvals as approving
from . import budgets, paths
from .rights import current_rights

P = ParamSpec("P")
T = TypeVar("T")
_TOOL_NAME = re.compile(r"[\w.:-]{1,64}", re.A)


@dataclass(frozen=True, slots=True)
class Reservation(Permit):
    """A permit, with what the gate needs to complete it or take it back."""

    call: Parked
    entry: int
    cost: Mapping[str, int]
    loan: ledger.Grant | None = None


@dataclass(frozen=True, slots=True)
class Waiting:
    approval: str


class Gate:
    def __init__(
        self,
        chat: Chat,
        turn: Record,
        folder: Path,
        store: Store,
        connector: Connector,
        directory: Directory,
        service_of: Callable[[str], Connector | None],
        note_effect: Callable[[Tx], None],
    ) -> None:
        """`service_of` finds the service that offers a tool. `note_effect` bars the turn from a rerun."""
        self._store = store
        self._connector = connector
        self._directory = directory
        self._service_of = service_of
        self._note_effect = note_effect
        self._chat = chat
        self._turn = turn
        self._asker = turn.question.message.author
        self._always_on = (
            ALWAYS_ON
            | chat.service_tools
            | (tools.SHARED_MEMORY_TOOLS if chat.shares_memory else frozenset())
        )
        self.folder = folder
        # The attachments that were copied into `folder`, and the files that this turn's tools made.
        self.attachments: dict[str, Path] = {}
        self.made: set[Path] = set()

    @property
    def rights(self) -> Rights:
        """The asker's, as they stand now."""
        return current_rights(self._chat, self._asker)

    def require_live(self, tx: Tx) -> None:
        if not turns.is_running(tx, self._turn.id, self._turn.starts):
            raise Over

    def offers(self, tx: Tx) -> frozenset[str] | None:
        """The tools, or their globs, that the model is shown; None for all."""
        rights = self.rights
        if rights.owner and not rights.expired(tx.now):
            return None
        mandate, lent = rights.mandate, self._loans(tx)
        named = {*self._always_on, *mandate.tools, *mandate.ask_first, *lent}
        if self._chat.settings.tasks == "off":
            named -= tools.TASK_TOOLS
        return frozenset(
            tool
            for tool in named
            if not isinstance(decide(rights, tool, self._always_on, lent, tx.now), Deny)
        )

    async def check(self, tool: str, arguments: Mapping[str, Any]) -> Reservation | Waiting | Deny:
        call = self._as_call(tool, arguments)
        try:
            call, found = self._confined(call)
        except paths.Outside as outside:
            refusal = await self._run(self._refuse, call, "path_outside")
            # The advice may quote the call, so it is for the model and not for the ledger.
            return Deny(outside.advice) if outside.advice and refusal.reason == "path_outside" else refusal
        if (
            found
            and tools.named(tool).writes
            and await self._store.offload(lambda: self._would_overfill(call))
        ):
            return await self._run(self._refuse, call, "folder_full")
        if tools.covers(self.rights.mandate.ask_first, tool):
            call = replace(call, file_digests=await self._store.offload(lambda: paths.digests(found)))
            await self._learn_approvers_names()
        only_attachments = bool(found) and set(found) <= set(self.attachments.values())
        reads_attachment = only_attachments and tools.named(tool).reads_attachments
        verdict = await self._run(self._decide, call, await self._cost(tool, found), reads_attachment)
        return await self._ask_service(verdict) if isinstance(verdict, Reservation) else verdict

    async def resume(self, approval: Approval) -> Reservation | Waiting | Deny:
        """Use up an approval, if all that it was bound to still holds."""
        try:
            call, found = self._confined(approval.call)
        except paths.Outside:
            call, found = replace(approval.call, arguments={}), []
        call = replace(call, file_digests=await self._store.offload(lambda: paths.digests(found)))
        verdict = await self._run(self._redeem, approval, call, await self._cost(call.tool, found))
        return await self._ask_service(verdict) if isinstance(verdict, Reservation) else verdict

    async def ask_after_all(self, permit: Reservation) -> Waiting | Deny:
        """The agent's own safety check stopped a permitted call, so it goes to the same approvers."""
        await self._learn_approvers_names()
        return await self._run(self._take_back_and_park, permit, await self._bound(permit.call))

    async def finish(self, permit: Reservation, succeeded: bool) -> None:
        await self._store.insist(ledger.complete, permit.entry, "done" if succeeded else "failed")
        if isinstance(connector := self._connector, Authorises):
            await connector.ran(self._turn.question.target, permit.operation, succeeded)

    def as_stored(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
        """The arguments as a parked call would hold them; None if they would be refused."""
        try:
            return self._confine(tool, arguments)[0]
        except paths.Outside:
            return None

    def owns(self, path: Path) -> bool:
        """`path` must be resolved."""
        return (
            path.is_relative_to(self._chat.workspace.resolve())
            or path in self.made
            or path in self.attachments.values()
        )

    def current_copy(self, path: Path) -> Path:
        """The transcript still names earlier turns' copies, which are gone. This turn may have its own."""
        if path.parent.parent != self.folder.parent:
            return path
        return next((copy for copy in self.attachments.values() if copy.name == path.name), path)

    def let_file_out(self, tx: Tx, size: int, objection: str | None) -> str | None:
        """Charge and record a file on a reply. Returns why it may not leave, if so."""
        wanted = {"files": 1, "file_bytes": size}
        if objection is None and self.rights.expired(tx.now):
            objection = "expired"
        if objection is None and not self.has_room(tx, wanted):
            objection = "over_budget"
        if objection is None:
            usage.spend(tx, self._chat, self._asker.id, wanted)
        outcome = f"denied:{objection}" if objection else "queued"
        ledger.record(
            tx,
            self._chat,
            "file",
            requester=self._asker.id,
            action="send_file",
            outcome=outcome,
            counts={"bytes": size},
        )
        return objection

    def has_room(self, tx: Tx, wanted: Mapping[str, float]) -> bool:
        return budgets.has_room(tx, self._chat, self.rights, self._asker, self._turn.question.target, wanted)

    def _as_call(self, tool: str, arguments: Mapping[str, Any]) -> Parked:
        turn, revision = self._turn, self.rights.revision
        return Parked(turn.question, turn.lane, tool, dict(arguments), revision, {}, self.folder.name, ())

    def _would_overfill(self, call: Parked) -> bool:
        return (
            quota.bytes_in(self._chat.workspace) + len(str(call.arguments)) > self._chat.settings.folder_bytes
        )

    async def _learn_approvers_names(self) -> None:
        await self._directory.learn(map(Person, self.rights.approvers))

    def _confined(self, call: Parked) -> tuple[Parked, list[Path]]:
        arguments, found = self._confine(call.tool, call.arguments)
        return replace(call, arguments=arguments, attachments=tuple(self.attachments)), found

    def _confine(self, tool: str, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], list[Path]]:
        rights = self.rights
        if rights.owner or tools.covers(rights.mandate.remote_tools, tool):
            return dict(arguments), []
        on_the_host = has_a_shell(rights.mandate) and not self._chat.settings.sandbox
        return paths.confine(tool, arguments, self._chat.workspace, self.owns, on_the_host)

    async def _bound(self, call: Parked) -> Parked:
        _, found = self._confined(call)
        return replace(call, file_digests=await self._store.offload(lambda: paths.digests(found)))

    async def _run(
        self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T | Deny:
        def if_live(tx: Tx) -> T:
            self.require_live(tx)
            return work(tx, *args, **kwargs)

        try:
            return await self._store.run(if_live)
        except (Over, Cleared):
            await self._store.run(
                ledger.record,
                self._chat,
                "tool",
                requester=self._asker.id,
                outcome="denied:stopped",
            )
            return Deny("stopped")

    def _loans(self, tx: Tx) -> dict[str, ledger.Grant]:
        return {loan.tool: loan for loan in ledger.grants(tx, self._chat, self._asker.ids)}

    def _decide(
        self, tx: Tx, call: Parked, cost: Mapping[str, int], reads_attachment: bool
    ) -> Reservation | Waiting | Deny:
        if call.revision != self.rights.revision:
            return self._refuse(tx, call, "mandate_changed")  # Its paths were checked under other rights.
        loans = self._loans(tx)
        match Allow() if reads_attachment else decide(self.rights, call.tool, self._always_on, loans, tx.now):
            case Deny(reason):
                return self._refuse(tx, call, reason)
            case AskFirst():
                return self._park(tx, call)
            case Allow(lent):
                return self._reserve(tx, call, cost, loans[call.tool] if lent else None)

    def _redeem(
        self, tx: Tx, approval: Approval, call: Parked, cost: Mapping[str, int]
    ) -> Reservation | Deny:
        current = approvals.unsettled(tx, self._chat).get(approval.id)
        if current is None or current.state != "approved" or current.expires_at <= tx.now:
            return self._refuse(tx, call, "approval_gone", approval)
        approvals.end(tx, approval.id, "used")
        bound, loans = approval.call, self._loans(tx)
        verdict = decide(self.rights, call.tool, self._always_on, loans, tx.now)
        if isinstance(verdict, Deny):
            return self._refuse(tx, call, verdict.reason, approval)
        if bound.revision != self.rights.revision:
            return self._refuse(tx, call, "mandate_changed", approval)
        if (bound.arguments, bound.file_digests) != (call.arguments, call.file_digests):
            return self._refuse(tx, call, "files_changed", approval)
        return self._reserve(
            tx, call, cost, loans[call.tool] if verdict == Allow(lent=True) else None, current
        )

    def _reserve(
        self,
        tx: Tx,
        call: Parked,
        cost: Mapping[str, int],
        loan: ledger.Grant | None,
        approval: Approval | None = None,
    ) -> Reservation | Deny:
        if not self.has_room(tx, cost):
            return self._refuse(tx, call, "over_budget", approval)
        self._charge(tx, cost, loan)
        if not tools.named(call.tool).harmless:
            self._note_effect(tx)
        operation_id = approval.id if approval and call.by_service else secrets.token_hex(16)
        entry = self._record(tx, call, "started", approval)
        if approval:
            shown = approving.show(call.arguments)
            ledger.keep_call(tx, self._chat, entry, call.question.message.id, shown)
        here = self._chat
        return Reservation(
            Operation(
                operation_id, call.tool, call.arguments, Origin(here.external_id, here.platform, here.epoch)
            ),
            approval.id if approval else None,
            call,
            entry,
            cost,
            loan,
        )

    async def _cost(self, tool: str, found: list[Path]) -> dict[str, int]:
        """A file given to a service's own tool is a file sent."""
        is_services = self._service_of(tool) is not None
        sizes = await self._store.offload(lambda: paths.sizes(found)) if is_services and found else []
        return {"tool_calls": 1} | ({"files": len(sizes), "file_bytes": sum(sizes)} if sizes else {})

    def _charge(self, tx: Tx, cost: Mapping[str, int], loan: ledger.Grant | None) -> None:
        usage.spend(tx, self._chat, self._asker.id, cost)
        if loan:
            ledger.use_grant(tx, self._chat, loan, cost["tool_calls"])

    def _park(self, tx: Tx, call: Parked) -> Waiting | Deny:
        chat, digest = self._chat, self._digest(tx, call)
        for waiting in approvals.unsettled(tx, chat).values():
            if waiting.digest == digest:
                return Waiting(waiting.id)
        if obstacle := approving.obstacle(tx, chat, self.rights, call):
            if obstacle in ("no_approver", "no_approver_here"):
                posting.notify(
                    tx, chat, call.question.target, chat.phrase(obstacle, tool=call.tool), self._turn.id
                )
            return self._refuse(tx, call, obstacle)
        self._note_effect(tx)
        self._record(tx, call, "parked")
        return Waiting(approving.ask(tx, chat, self.rights, self._turn.id, call, digest))

    def _take_back(self, tx: Tx, permit: Reservation, outcome: str) -> None:
        self._charge(tx, {metric: -amount for metric, amount in permit.cost.items()}, permit.loan)
        ledger.complete(tx, permit.entry, outcome)

    def _take_back_and_park(self, tx: Tx, permit: Reservation, call: Parked) -> Waiting | Deny:
        self._take_back(tx, permit, "flagged")
        return self._park(tx, call)

    async def _ask_service(self, permit: Reservation) -> Reservation | Waiting | Deny:
        connector = self._connector
        if not isinstance(connector, Authorises) or permit.call.tool in ALWAYS_ON:
            return permit
        match await connector.may_run(self._turn.question.target, permit.operation):
            case Refused(reason):
                await self._store.run(self._take_back, permit, f"denied:{reason}")
                return Deny(reason)
            case NeedsConsent():
                call = replace(await self._bound(permit.call), by_service=True)
                return await self._run(self._await_consent, permit, call)
            case _:
                # The service took a while, and the turn may have been stopped meanwhile.
                return await self._run(lambda tx: permit)

    def _await_consent(self, tx: Tx, permit: Reservation, call: Parked) -> Waiting:
        self._take_back(tx, permit, "parked")
        expires_at = tx.now + approving.SERVICE_TTL_SECONDS
        approval = Approval(
            permit.operation.id, self._turn.id, "pending", expires_at, self._digest(tx, call), "", None, call
        )
        approvals.add(tx, self._chat, approval)
        return Waiting(approval.id)

    def _refuse(self, tx: Tx, call: Parked, reason: str, approval: Approval | None = None) -> Deny:
        self._record(tx, call, f"denied:{reason}", approval)
        return Deny(reason)

    async def refuse(self, tool: str, arguments: Mapping[str, Any], reason: str) -> Deny:
        return await self._run(self._refuse, self._as_call(tool, arguments), reason)

    def _record(self, tx: Tx, call: Parked, outcome: str, approval: Approval | None = None) -> int:
        return ledger.record(
            tx,
            self._chat,
            "tool",
            requester=self._asker.id,
            approver=approval.approver if approval else "",
            # The model chooses the name, and the ledger holds no text.
            action=call.tool if _TOOL_NAME.fullmatch(call.tool) else "invalid",
            digest=self._digest(tx, call),
            outcome=outcome,
        )

    def _digest(self, tx: Tx, call: Parked) -> str:
        bound = [self._asker.id, call.revision, call.tool, call.arguments, call.file_digests]
        return tx.digest(self._chat, json.dumps(bound, sort_keys=True).encode())
