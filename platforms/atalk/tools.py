"""The task tools, and how far each caller reaches with them."""

from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from pydantic import Field

from ..port import NeedsOperator, Operation, Origin, Outage, Target
from .arguments import conforming, to_draft
from .parking import Parked, Parking
from .publisher import Publisher
from .relay import Relay
from .requests import Draft
from .routes import TaskRoute, peer_of, route_of
from .schemas import TOOLS
from .supervision import Supervision
from .tasks import Task
from .verdicts import NeedsApproval
from .wire import Id, Json, Rejected, Wire, require

_SCHEMAS = {tool["name"]: tool["parameters"] for tool in TOOLS}
_OUT_OF_REACH = "TASK_OUT_OF_REACH: this conversation cannot use that Task"


class _Listing(Wire):
    cursor: str | None = None
    limit: int = Field(default=50, ge=1, le=200)


class _Opening(Wire):
    workroom_id: Id


class Tools:
    def __init__(
        self, relay: Relay, publisher: Publisher, parking: Parking, supervision: Supervision
    ) -> None:
        self._relay = relay
        self._publisher = publisher
        self._parking = parking
        self._supervision = supervision

    async def call(self, operation: Operation, caller: Target | None, workspace: Path) -> Json:
        retry: Json = {}
        try:
            arguments = conforming(dict(operation.arguments), _SCHEMAS[operation.tool])
            if operation.tool == "atalk_task_list":
                return await self._list(_Listing.parse(arguments), caller)
            task = await self._open(_Opening.parse(arguments).workroom_id, caller)
            if operation.tool == "atalk_task_open":
                return self._view(task)
            require(self._reaches(caller, task, to_write=True), _OUT_OF_REACH)
            retry = {"operationId": arguments.setdefault("operationId", str(uuid4()))}
            draft = await to_draft(arguments, task, workspace)
            return {**retry, "result": await self._publish(draft, task, caller, operation.origin)}
        except Rejected as error:
            return {"error": str(error)}
        except (Outage, NeedsOperator) as error:
            advice = " Retry with this operationId, so that it takes effect only once." if retry else ""
            return {"error": f"aTalk cannot be reached ({error}).{advice}", **retry}

    async def _list(self, listing: _Listing, caller: Target | None) -> Json:
        if caller and isinstance(route := route_of(caller), TaskRoute):
            return {"tasks": [self._view(await self._relay.task(route.task))], "nextCursor": None}
        page, views = await self._relay.tasks(listing.cursor, listing.limit), []
        for detail in page.workrooms:
            with suppress(Rejected):
                if self._reaches(caller, task := Task.parse(detail), to_write=False):
                    views.append(self._view(task))
        return {"tasks": views, "nextCursor": page.next_cursor}

    async def _open(self, task_id: str, caller: Target | None) -> Task:
        if caller and isinstance(route := route_of(caller), TaskRoute):
            require(route.task == task_id, _OUT_OF_REACH)
        task = await self._relay.task(task_id)
        require(self._reaches(caller, task, to_write=False), _OUT_OF_REACH)
        return task

    def _reaches(self, caller: Target | None, task: Task, *, to_write: bool) -> bool:
        """A direct chat has the reach of the person it is with, even when a supervisor steps in."""
        if caller is None or isinstance(route_of(caller), TaskRoute):
            return True
        if (person := peer_of(caller.chat)) in self._supervision.supervisors:
            return True
        seat = task.seats.get(person)
        return seat is not None and (seat.acts or not to_write)

    async def _publish(self, draft: Draft, task: Task, caller: Target | None, origin: Origin | None) -> Json:
        parked = await self._parking.get(task.id, draft.operation_id)
        is_retry = bool(parked and parked.draft and parked.draft.digest == draft.digest)
        if is_retry and parked and parked.draft:
            # Another rationale would be another question to the approvers.
            draft = parked.draft
        result = await self._publisher.publish(draft)
        if isinstance(result, NeedsApproval):
            waiting = Parked(
                thread=draft.thread_in(task), request=draft.request(task), caller=caller, draft=draft
            )
            await self._parking.park(task.id, waiting, origin)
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


def _pick(model: Wire, *names: str) -> Json:
    return {name: value for name, value in model.dump().items() if name in names}
