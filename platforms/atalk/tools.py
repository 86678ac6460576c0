"""The task tools, and how far each caller reaches with them."""

from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from pydantic import Field

from ..port import NeedsOperator, Operation, Outage, Target, Visitor
from .arguments import conforming, to_draft
from .guard import Guard
from .parking import Parked, Parking, says_it_all
from .publisher import Publisher
from .relay import Relay
from .requests import Draft
from .routes import TaskRoute, peer_of, route_of
from .schemas import TOOLS
from .supervision import Supervision
from .tasks import Task
from .timeline import Timeline
from .verdicts import NeedsApproval
from .wire import Json, Rejected, Wire, require, without

_SCHEMAS = {tool["name"]: tool["parameters"] for tool in TOOLS}
_OUT_OF_REACH = "TASK_OUT_OF_REACH: this conversation cannot use that Task"
_NO_SECOND_APPROVAL = (
    "It is posted once approved, and you will not be called again for "
    "it. Your final answer needs an approval "
    "of its own, so unless you have more to say, answer exactly NO_REPLY."
)


class _Listing(Wire):
    cursor: str | None = None
    limit: int = Field(default=50, ge=1, le=200)


class Tools:
    def __init__(
        self,
        relay: Relay,
        guard: Guard,
        timeline: Timeline,
        publisher: Publisher,
        parking: Parking,
        supervision: Supervision,
    ) -> None:
        self._relay = relay
        self._guard = guard
        self._timeline = timeline
        self._publisher = publisher
        self._parking = parking
        self._supervision = supervision

    async def call(self, operation: Operation, caller: Target | None, workspace: Path) -> Json:
        kind, visitor = operation.tool.removeprefix("atalk_task_"), operation.visitor
        retry: Json = {}
        try:
            arguments = conforming(dict(operation.arguments), _SCHEMAS[operation.tool])
            here = route if caller and isinstance(route := route_of(caller), TaskRoute) else None
            if kind == "list":
                if here:
                    return {"tasks": [self._view(await self._relay.task(here.task))], "nextCursor": None}
                return await self._list(_Listing.parse(arguments), caller, visitor)
            task_id = arguments.get("workroomId") or (here.task if here else "")
            require(task_id, "MISSING_FIELD workroomId")
            require(task_id == here.task if here else _may_visit(visitor, task_id), _OUT_OF_REACH)
            task = await self._relay.task(task_id)
            require(self._reaches(caller, task, to_write=kind not in ("open", "read")), _OUT_OF_REACH)
            if kind == "open":
                return self._view(task) | await self._details(task)
            if kind == "read":
                return await self._timeline.said_before(task, arguments.get("before"))
            arguments.setdefault("threadId", (here and here.thread) or task.main_thread)
            retry = {"operationId": arguments.setdefault("operationId", str(uuid4()))}
            draft = await to_draft(kind, arguments, task, workspace, self._timeline, visitor)
            return {**retry, "result": await self._publish(draft, task, caller, operation)}
        except Rejected as error:
            return {"error": str(error)}
        except (Outage, NeedsOperator) as error:
            advice = " Retry with this operationId, so that it takes effect only once." if retry else ""
            return {"error": f"aTalk cannot be reached ({error}).{advice}", **retry}

    async def _list(self, listing: _Listing, caller: Target | None, visitor: Visitor | None) -> Json:
        page, views = await self._relay.tasks(listing.cursor, listing.limit), []
        for detail in page.workrooms:
            with suppress(Rejected):
                task = Task.parse(detail)
                if _may_visit(visitor, task.id) and self._reaches(caller, task, to_write=False):
                    views.append(self._view(task))
        return {"tasks": views, "nextCursor": page.next_cursor}

    async def _details(self, task: Task) -> Json:
        handles = {member.peer.id: member.peer.handle for member in task.members if member.peer}
        plans = [
            _pick(plan, "planId", "planVersion", "summary")
            | {
                "steps": [
                    without(step.dump(), "assignedPeerIds")
                    | {"assignedHandles": [handles.get(peer, peer) for peer in step.assigned_peer_ids]}
                    for step in plan.steps
                ]
            }
            for plan in await self._timeline.plans(task)
        ]
        return {"plans": plans, "mandate": await self._guard.limits(task)}

    def _reaches(self, caller: Target | None, task: Task, *, to_write: bool) -> bool:
        """A direct chat has the reach of the person it is with, even when a supervisor steps in."""
        if caller is None or isinstance(route_of(caller), TaskRoute):
            return True
        if (person := peer_of(caller.chat)) in self._supervision.supervisors:
            return True
        seat = task.seats.get(person)
        return seat is not None and (seat.acts or not to_write)

    async def _publish(self, draft: Draft, task: Task, caller: Target | None, operation: Operation) -> Json:
        parked = await self._parking.get(task.id, draft.operation_id)
        is_retry = bool(parked and parked.draft and parked.draft.digest == draft.digest)
        if is_retry and parked and parked.draft:
            # Another rationale would be another question to the approvers.
            draft = parked.draft
        result = await self._publisher.publish(draft)
        if isinstance(result, NeedsApproval):
            origin, visitor = operation.origin, operation.visitor
            waiting = Parked(
                thread=draft.thread_in(task),
                request=draft.request(task),
                caller=caller,
                visitor=(origin, visitor.target) if origin and visitor else None,
                draft=draft,
            )
            await self._parking.park(task.id, waiting, origin)
            if says_it_all(waiting):
                return result.dump() | {"note": _NO_SECOND_APPROVAL}
        elif is_retry:
            await self._parking.release(task.id, draft.operation_id)
        return result.dump()

    def _view(self, task: Task) -> Json:
        try:
            descriptor = task.purpose(self._relay.me).dump()
        except Rejected as error:
            descriptor = {"error": str(error)}
        return {
            "id": task.id,
            "status": task.workroom.status,
            "deadline": task.workroom.deadline,
            "descriptor": descriptor,
            "membership": _pick(task.membership, "role", "joinedAt", "leftAt"),
            "members": [
                {
                    "id": member.membership.peer_id,
                    **_pick(member.membership, "role", "leftAt"),
                    **(_pick(member.peer, "handle", "displayName", "type") if member.peer else {}),
                }
                for member in task.members
            ],
            "threads": [thread.dump() for thread in task.threads],
            "permissions": [
                _pick(view.mandate, "mandateId", "revision", "actorPeerId", "validFrom", "validUntil")
                | {"revoked": view.revocation is not None}
                for view in task.latest_mandates
            ],
            "approvals": [
                _pick(approval, "requestId", "status", "requiredApprovals", "eligiblePeerIds", "expiresAt")
                for approval in task.approvals
            ],
        }


def _may_visit(visitor: Visitor | None, task_id: str) -> bool:
    if visitor is None or visitor.reach is None:
        return True
    return task_id.lower() in {name.lower().removeprefix("task:") for name in visitor.reach}


def _pick(model: Wire, *names: str) -> Json:
    return {name: value for name, value in model.dump().items() if name in names}
