"""Work that waits for consent. It outlives the process, and goes on by itself once approvers have decided."""

from ..port import Attachment, ChatContent, Decision, Event, Link, Message, Origin, Person, Target
from .guard import Guard, Permit
from .publisher import Publisher
from .questions import briefing, hidden
from .relay import Relay
from .requests import Draft
from .routes import DirectRoute, route_of, task_chat
from .rows import DAY, Rows
from .tasks import Task
from .terms import Request
from .verdicts import Denied, NeedsApproval
from .wire import Json, Wire, compact

PATIENCE = 30 * DAY
_ATALK = Person("atalk", "aTalk")


class Parked(Wire):
    thread: str
    request: Request
    # Who to tell: in one of our chats, or on another platform.
    caller: Target | None = None
    visitor: tuple[Origin, Target] | None = None
    # One of these: a task tool's publication, the id of a call that the runtime holds, or a file to read.
    draft: Draft | None = None
    call: str | None = None
    file: Attachment | None = None


class Parking:
    row_prefix = "parked:"

    def __init__(self, relay: Relay, guard: Guard, publisher: Publisher, link: Link) -> None:
        self._relay = relay
        self._guard = guard
        self._publisher = publisher
        self._link = link
        self._rows = Rows(link)

    async def park(self, task_id: str, parked: Parked, origin: Origin | None) -> None:
        """A clear of the chat that it came from withdraws it."""
        value = ChatContent(parked.dump(), origin) if origin else parked.dump()
        await self._rows.save({_row(task_id, parked.request.operation_id): value}, PATIENCE)

    async def get(self, task_id: str, operation_id: str) -> Parked | None:
        row = await self._rows.get(_row(task_id, operation_id))
        return Parked.parse(row) if row else None

    async def release(self, task_id: str, operation_id: str) -> None:
        await self._rows.save({_row(task_id, operation_id): None})

    async def attend(self, task: Task) -> None:
        for operation_id, row in (await self._rows.under(_row(task.id, ""))).items():
            if (events := await self._resume(task, Parked.parse(row))) is not None:
                await self._rows.submit(events, {_row(task.id, operation_id): None})

    async def _resume(self, task: Task, parked: Parked) -> list[Event] | None:
        """None while it must still wait."""
        request = parked.request.model_copy(update={"participant_peer_ids": task.participants})
        async with self._guard.locks[task.id]:
            verdict = await self._guard.check(
                task, parked.thread, parked.draft.request(task) if parked.draft else request
            )
        if isinstance(verdict, NeedsApproval):
            return None
        if parked.draft:
            if isinstance(result := await self._publisher.publish(parked.draft), NeedsApproval):
                return None
            refusal = str(result) if isinstance(result, Denied) else None
            if parked.visitor:
                done = {_row(task.id, request.operation_id): None}
                what = (request.summary or "").removeprefix(f"For {parked.draft.visitor}: ")
                await self._link.tell_visitor(*parked.visitor, f"{what} (aTalk)", refusal, done)
            if says_it_all(parked) and not refusal:
                return []
            return self._tell(task, parked, {"operationId": request.operation_id, "result": result.dump()})
        if parked.call and parked.caller:
            return [_decision(task, parked.caller, parked.call, verdict)]
        outcome = (
            verdict.dump() if isinstance(verdict, Denied) else {"status": "approved; the file is attached"}
        )
        return self._tell(task, parked, outcome, parked.file if isinstance(verdict, Permit) else None)

    def _tell(self, task: Task, parked: Parked, outcome: Json, file: Attachment | None = None) -> list[Event]:
        """A new turn, with the rights and the route of the question that led to the operation."""
        caller, request = parked.caller, parked.request
        if caller is None or caller.person is None:
            return []
        route, is_here = route_of(caller), caller.chat == task_chat(task.id)
        message = Message(
            chat=caller.chat,
            id=f"{request.operation_id}:consent",
            author=caller.person,
            text=f"[aTalk] The wait for consent is over: {request.summary}.\n{compact(outcome)}\n"
            "Do not repeat the operation. Carry on with the work, or say why you cannot.",
            at=self._link.now(),
            direct=isinstance(route, DirectRoute),
            mentions_us=True,
            attachments=(file,) if file else (),
            route=caller.route,
            briefing=briefing(task, self._relay.me, parked.thread) if is_here else "",
            hidden=hidden(caller.chat, route) if isinstance(route, DirectRoute) else "nothing",
        )
        return [message]


def says_it_all(parked: Parked) -> bool:
    """A message in the caller's own Task. A turn that reported it would cost another approval."""
    draft, caller = parked.draft, parked.caller
    return bool(
        draft and caller and caller.chat == task_chat(draft.task) and parked.request.action == "message.send"
    )


def _decision(task: Task, caller: Target, call: str, verdict: Permit | Denied) -> Decision:
    signers = verdict.approvers if isinstance(verdict, Permit) else ()
    author = task.peer(signers[0]).as_person(supervises=False) if signers else _ATALK
    decision_id = f"{call}:{task.workroom.current_key_epoch}:{task.latest_event_sequence}"
    return Decision(
        caller.chat, decision_id, author, call, isinstance(verdict, Permit), True, route=caller.route
    )


def _row(task_id: str, operation_id: str) -> str:
    return f"parked:{task_id}:{operation_id}"
