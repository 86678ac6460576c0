"""The check before every effect in a Task: the signed mandate, what has been used, and consent."""

from collections import defaultdict
from dataclasses import dataclass

import trio

from ..port import Link
from .consent import approvers, consent_request
from .journal import Journal
from .mandates import terms_in_force
from .payloads import ApprovalRequest
from .relay import Relay
from .requests import as_applied_to
from .rows import DAY, Rows
from .tasks import Task
from .terms import Request, Spend, Terms, Volume
from .usage import Usage
from .verdicts import Allowed, Denied, NeedsApproval, evaluate
from .wire import Json, Rejected, seconds, stable_id


@dataclass(frozen=True, slots=True)
class Permit:
    terms: Terms
    request: Request
    approvers: tuple[str, ...]


class Guard:
    """Hold `locks[task id]` from fetching the Task until `charge`, so that no two calls share one unit."""

    def __init__(self, relay: Relay, journal: Journal, link: Link) -> None:
        self._relay = relay
        self._journal = journal
        self._link = link
        self._rows = Rows(link)
        self.locks: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)

    def terms(self, task: Task, mandate_id: str | None = None) -> Terms | Denied:
        try:
            return terms_in_force(task, self._relay.me, mandate_id, self._link.now())
        except Rejected as error:
            return Denied(code=str(error))

    async def check(self, task: Task, thread: str, request: Request) -> Permit | Denied | NeedsApproval:
        """Where consent is missing, it has been asked for by the time this returns."""
        if isinstance(terms := self.terms(task, request.mandate_id), Denied):
            return terms
        me, now, usage = self._relay.me, self._link.now(), await self._usage(terms)
        is_charged = bool(await self._rows.get(charge_row(terms.key, request.operation_id)))
        counted = usage.applied_to(request, terms, now, charged=is_charged)
        if not is_charged:
            counted = counted.model_copy(
                update={"met_end_condition_ids": usage.met_end_conditions(terms, now)}
            )
        signers = approvers(task, me, terms, request, now)
        match evaluate(as_applied_to(terms, request), counted, me.peer.id, signers, now):
            case Allowed():
                return Permit(terms, request, tuple(sorted(set().union(*signers.values()))))
            case NeedsApproval() as verdict:
                return await self._ask(task, thread, terms, request, verdict)
            case denied:
                return denied

    async def charge(self, permit: Permit) -> None:
        request = permit.request
        await self.count(permit.terms, request.operation_id, request.volume_delta, request.spend)

    async def count(
        self, terms: Terms, operation_id: str, volume: Volume, spend: Spend | None = None
    ) -> None:
        """Once per operation, however often it is retried."""
        row = charge_row(terms.key, operation_id)
        if not await self._rows.get(row):
            usage = (await self._usage(terms)).plus(volume, spend, terms, self._link.now())
            keep_for = max(0, seconds(terms.valid_until) - self._link.now()) + DAY
            await self._rows.save({f"usage:{terms.key}": usage.dump(), row: True}, keep_for)

    async def limits(self, task: Task) -> Json:
        """For the model: what its mandate allows, and how much of that is used."""
        if isinstance(terms := self.terms(task), Denied):
            return terms.dump()
        shown = ("validUntil", "allowedActions", "allowedTools", "spendLimits", "volumeLimits")
        return {
            **{name: value for name, value in terms.dump().items() if name in shown},
            "needsApproval": [threshold.when.dump() for threshold in terms.approval_thresholds],
            "used": (await self._usage(terms)).dump(),
        }

    async def _usage(self, terms: Terms) -> Usage:
        return Usage.parse(await self._rows.get(f"usage:{terms.key}") or {})

    async def _ask(
        self, task: Task, thread: str, terms: Terms, request: Request, verdict: NeedsApproval
    ) -> Denied | NeedsApproval:
        missing = [
            ApprovalRequest.parse(consent_request(request, terms, threshold))
            for threshold in terms.approval_thresholds
            if threshold.id in verdict.threshold_ids
        ]
        for approval in filter(None, (task.approval(asked.request_id) for asked in missing)):
            if approval.status == "rejected":
                return Denied(code="CONSENT_REJECTED")
            if approval.status == "expired" or approval.has_expired(self._link.now()):
                return Denied(code="CONSENT_EXPIRED")
        for asked in missing:
            if task.approval(asked.request_id) is None:
                event_id, key = stable_id(f"{asked.request_id}:event"), f"approval-{asked.request_id}"
                await self._journal.append(task, thread, event_id, key, asked)
        return verdict.model_copy(update={"request_ids": tuple(asked.request_id for asked in missing)})


def charge_row(mandate_key: str, operation_id: str) -> str:
    return f"charged:{mandate_key}:{operation_id}"
