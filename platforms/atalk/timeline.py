"""Reading back in a Task: its plans, its files and what was said. Only what verifies is given."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from ..port import Link, Message
from .payloads import Addressed, ArtifactVersion, Plan, Versioned
from .records import Verified, verify_record
from .relay import Relay
from .routes import task_chat
from .tasks import Task
from .wire import Json, Rejected, clip, require, seconds

# One call looks this many events back, and gives this many characters.
_WINDOW = 200
_PAGE_CHARS = 20_000


class Timeline:
    def __init__(self, relay: Relay, link: Link) -> None:
        self._relay = relay
        self._link = link

    async def plans(self, task: Task) -> list[Plan]:
        """The highest version of each, the last changed first."""
        latest: dict[str, Plan] = {}
        async for _, event in self._events(task, 0, "plan"):
            if isinstance(plan := event.payload, Plan):
                known = latest.pop(plan.plan_id or task.id, plan)
                latest[plan.plan_id or task.id] = plan if plan.plan_version >= known.plan_version else known
        return list(latest.values())[::-1]

    async def plan_with(self, task: Task, step_id: str, status: str) -> Json:
        """The next version of the plan that has this step, with nothing changed but its status."""
        plans = await self.plans(task)
        for plan in plans:
            if any(step.id == step_id for step in plan.steps):
                steps = [
                    step.dump() | ({"status": status} if step.id == step_id else {}) for step in plan.steps
                ]
                named = {
                    "planId": plan.plan_id or task.id
                }  # The relay needs an id, which an app may leave out.
                return plan.dump() | named | {"planVersion": plan.plan_version + 1, "steps": steps}
        known = ", ".join(step.id for plan in plans for step in plan.steps)
        raise Rejected(f"UNKNOWN_STEP: the steps are {clip(known, 1000) or 'none'}")

    async def file_called(self, task: Task, version_id: str) -> str:
        names = [
            f"{file.file_name or file.title} (version {file.artifact_version})"
            async for _, event in self._events(task, 0, "artifact_version")
            if isinstance(file := event.payload, ArtifactVersion) and file.artifact_version_id == version_id
        ]
        require(names, "UNKNOWN_FILE: submit it first, and give the ids from that result")
        return names[0]

    async def said_before(self, task: Task, before: int | None) -> Json:
        """The latest page, in order. `next` continues further back."""
        start = max(0, (before - 1 if before else task.latest_event_sequence or 0) - _WINDOW)
        said: dict[Message, Json] = {}
        async with aclosing(self._events(task, start)) as events:
            async for sequence, event in events:
                if before and sequence >= before:
                    break
                if isinstance(event.payload, Addressed):
                    author, at = event.author.as_person(supervises=False), seconds(event.event.created_at)
                    said[Message(task_chat(task.id), str(sequence), author, "", at)] = _line(sequence, event)
        page, room = list[Json](), _PAGE_CHARS
        for message in reversed(await self._link.unforgotten(list(said))):
            if (room := room - len(said[message]["text"]) - 200) < 0 and page:
                return {"messages": page, "next": page[0]["sequence"]}
            page.insert(0, said[message])
        return {"messages": page, "next": start + 1 if start else None}

    async def _events(self, task: Task, after: int, kind: str = "") -> AsyncGenerator[tuple[int, Verified]]:
        async with aclosing(self._relay.events(task.id, after, kind)) as pages:
            async for records in pages:
                for record in records:
                    with suppress(Rejected):  # The poller reports it.
                        event = verify_record(record, task, self._relay.me)
                        yield record["sequence"], event


def _line(sequence: int, verified: Verified) -> Json:
    event, payload, gist = verified.event, verified.payload, verified.payload.gist
    cut = f"… ({len(gist) - _PAGE_CHARS:,} more characters are left out)" if gist[_PAGE_CHARS:] else ""
    ids = {
        k: v for k, v in payload.dump().items() if isinstance(payload, Versioned) and k.startswith("artifact")
    }
    about = {
        "sequence": sequence,
        "eventId": event.event_id,
        "at": event.created_at,
        "from": verified.author.handle,
    }
    return about | ids | {"text": gist[:_PAGE_CHARS] + cut}
