"""The cost records and the receipt that follow permitted work. They are owed until the relay has them."""

from collections import defaultdict
from contextlib import suppress

import trio

from ..port import Link, NeedsOperator, Outage
from .answers import Refusal
from .journal import Journal
from .payloads import Cost
from .receipts import Attestation
from .relay import Relay
from .rows import DAY, Rows
from .tasks import Task
from .wire import Json, Rejected, Wire, stable_id

CHAIN_TRIES = 3
KEEP_OWED = 7 * DAY


class Debt(Wire):
    attestation: Attestation
    thread: str
    at: float
    # Sent again unchanged if its answer was lost.
    signed: Json | None = None

    @property
    def row(self) -> Json:
        return {self.key: self.dump()}

    @property
    def key(self) -> str:
        return f"owed:{self.attestation.task}:{self.attestation.operation_id}"


def cost(operation_id: str, index: int, **fields: object) -> Json:
    return {"version": 1, "kind": "cost", "costId": stable_id(f"{operation_id}:cost:{index}"), **fields}


class Bookkeeper:
    row_prefix = "owed:"

    def __init__(self, relay: Relay, journal: Journal, link: Link) -> None:
        self._relay = relay
        self._journal = journal
        self._link = link
        self._rows = Rows(link)
        self._locks: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)

    async def record(
        self, attestation: Attestation, thread: str, also: Json, keep_for: float = KEEP_OWED
    ) -> None:
        """Commit the debt together with the rows in `also`. Failing to pay it does not undo the work."""
        debt = Debt(attestation=attestation, thread=thread, at=self._link.now())
        await self._rows.save(debt.row | also, keep_for)
        with suppress(Outage, NeedsOperator, Rejected):
            await self._pay(attestation.task)

    async def attend(self, task: Task) -> None:
        await self._pay(task.id)

    async def _pay(self, task_id: str) -> None:
        async with self._locks[task_id]:
            debts = map(Debt.parse, (await self._rows.under(f"owed:{task_id}:")).values())
            for debt in sorted(debts, key=lambda debt: debt.at):
                task = await self._relay.task(task_id)
                if not task.why_ended(self._link.now()) and task.membership.role != "observer":
                    await self._publish_costs(task, debt)
                    await self._chain_receipt(task, debt)
                await self._rows.save({debt.key: None})

    async def _publish_costs(self, task: Task, debt: Debt) -> None:
        for index, content in enumerate(debt.attestation.costs):
            key = f"cost-{debt.attestation.operation_id}-{index}"
            await self._journal.append(task, debt.thread, content["costId"], key, Cost.parse(content))

    async def _chain_receipt(self, task: Task, debt: Debt) -> None:
        """All members share one chain, so another's receipt may get in first."""
        signed = debt.signed
        for tries_left in reversed(range(CHAIN_TRIES)):
            if signed is None:
                signed = debt.attestation.signed(self._relay.me, task.latest_receipt_hash, self._link.now())
                await self._rows.save(debt.model_copy(update={"signed": signed}).row, KEEP_OWED)
            try:
                await self._relay.append_receipt(task.id, signed)
                return
            except Refusal:
                if not tries_left:
                    raise
            task, signed = await self._relay.task(task.id), None
