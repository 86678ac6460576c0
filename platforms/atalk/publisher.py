"""Publishing in a Task: guard, charge, effect, receipt. One operation id has one effect."""

from typing import Literal

from ..port import Link, Outage
from .answers import Refusal
from .bookkeeper import Bookkeeper
from .descriptors import Descriptor
from .guard import Guard, Permit
from .journal import Journal
from .payloads import Payload
from .receipts import Attestation, receipt_id
from .relay import InDoubt, Relay
from .requests import Draft
from .rows import MEMORY, Rows
from .tasks import Task, check_targets
from .timeline import Timeline
from .transfers import Transfers
from .verdicts import Denied, NeedsApproval
from .wire import Json, Rejected, Wire


class Executed(Wire):
    """Ids only: the model has no use for ciphertext, and must not see a file's key."""

    status: Literal["executed"] = "executed"
    value: Json
    receipt: Json


Result = Executed | Denied | NeedsApproval


class Publisher:
    def __init__(
        self,
        relay: Relay,
        guard: Guard,
        journal: Journal,
        books: Bookkeeper,
        transfers: Transfers,
        timeline: Timeline,
        link: Link,
    ) -> None:
        self._relay = relay
        self._guard = guard
        self._journal = journal
        self._books = books
        self._transfers = transfers
        self._timeline = timeline
        self._rows = Rows(link)

    async def publish(self, draft: Draft) -> Result:
        """Raises `Outage`, after which the same draft may be given again."""
        async with self._guard.locks[draft.task]:
            known = await self._rows.get(_row(draft))
            if known is None:
                await self._rows.save({_row(draft): {"digest": draft.digest}}, MEMORY)
            elif known["digest"] != draft.digest:
                return Denied(code="OPERATION_ID_REUSED", detail="it was first used for other content")
            elif "result" in known:
                return Executed.parse(known["result"])
            try:
                return await self._for_present_members(draft, await self._relay.task(draft.task))
            except Rejected as error:
                return Denied(code=str(error))

    async def _for_present_members(self, draft: Draft, task: Task) -> Result:
        """If someone joins or leaves meanwhile, the relay refuses, and the guard must see the new members."""
        while True:
            try:
                return await self._attempt(draft, task)
            except Refusal:
                before, task = task, await self._relay.task(draft.task)
                if task.workroom.current_key_epoch <= before.workroom.current_key_epoch:
                    raise

    async def _attempt(self, draft: Draft, task: Task) -> Result:
        thread = draft.thread_in(task)
        sealed = await self._journal.sealed_content(task, draft.event_id)
        if draft.step:
            draft = draft.model_copy(
                update={"content": sealed or await self._timeline.plan_with(task, *draft.step)}
            )
        earlier = sealed.get("attachments")
        file = Descriptor.parse(earlier[0]) if earlier else None
        if record := await self._journal.find(task, draft.event_id):
            return await self._finish(draft, task, record, file)

        permit = await self._check(draft, task)
        if isinstance(permit, Permit) and draft.file and not file:
            file = await self._transfers.upload(draft.file, {"workroomId": task.id})
            task, permit = await self._check_after_upload(draft, file)
        if not isinstance(permit, Permit):
            return permit
        await self._guard.charge(permit)
        payload = draft.payload(task, file)
        record = await self._journal.append(task, thread, draft.event_id, draft.idempotency_key, payload)
        return await self._finish(draft, task, record, file)

    async def _check(self, draft: Draft, task: Task) -> Permit | Denied | NeedsApproval:
        check_targets(draft.payload(task), task.seats, self._relay.me.peer.id, publishing=True)
        return await self._guard.check(task, draft.thread_in(task), draft.request(task))

    async def _check_after_upload(
        self, draft: Draft, file: Descriptor
    ) -> tuple[Task, Permit | Denied | NeedsApproval]:
        """An upload can take minutes, and nobody can open it until the event gives them its key."""
        permit = None
        try:
            task = await self._relay.task(draft.task)
            permit = await self._check(draft, task)
            return task, permit
        finally:
            if not isinstance(permit, Permit):
                await self._transfers.discard(file)

    async def _finish(self, draft: Draft, task: Task, record: Json, file: Descriptor | None) -> Executed:
        payload = draft.payload(task, file)
        ids = _ids(payload)
        attested = {"descriptor": file.dump(), **ids, "record": record} if file else record
        attestation = Attestation.of(task.id, draft.operation_id, payload.action_name, attested)
        result = Executed(
            value={"eventId": draft.event_id, "sequence": record.get("sequence"), **ids},
            receipt={"receiptId": receipt_id(draft.operation_id)},
        )
        done = {_row(draft): {"digest": draft.digest, "result": result.dump()}}
        try:
            await self._books.record(attestation, draft.thread_in(task), done, MEMORY)
        except Outage as outage:
            raise InDoubt(str(outage)) from None
        return result


def _ids(payload: Payload) -> Json:
    names = ("planId", "planVersion", "artifactId", "artifactVersion", "artifactVersionId", "deliverableId")
    return {name: value for name, value in payload.dump().items() if name in names}


def _row(draft: Draft) -> str:
    return f"operation:{draft.task}:{draft.operation_id}"
