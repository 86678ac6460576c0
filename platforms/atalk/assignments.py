"""Which of a plan's steps are news to us. Colleagues republish the whole plan for every change."""

from collections.abc import Sequence
from dataclasses import replace

from ...crypto.signatures import digest
from .payloads import Plan, Step
from .records import Verified
from .rows import Rows
from .wire import Json


async def only_new(rows: Rows, task: str, us: str, events: Sequence[Verified]) -> tuple[list[Verified], Json]:
    """The events, each plan with just the steps to take up now, and the rows that remember them.

    A step is taken up again once it has been something other than ours to execute, or under a new title.
    """
    plans: dict[str, Json] = {}
    latest: dict[str, Verified] = {}
    for event in events:
        if isinstance(plan := event.payload, Plan):
            row = f"plan:{task}:{plan.plan_id or task}"
            known = plans.get(row) or await rows.get(row) or {"version": 0, "steps": []}
            if plan.plan_version > known["version"]:
                ours = {
                    _mark(step)
                    for step in plan.steps
                    if step.status == "executing" and us in step.assigned_peer_ids
                }
                plans[row] = {
                    "version": plan.plan_version,
                    "steps": sorted(ours.intersection(known["steps"])),
                }
                latest[row] = event
    # Only the last version counts: a step that was assigned and cancelled while we were away must not run.
    news = {}
    for row, event in latest.items():
        steps = tuple(step for step in event.steps if _mark(step) not in plans[row]["steps"])
        plans[row]["steps"] += map(_mark, steps)
        news[event.envelope_id] = replace(event, steps=steps)
    kept = (news.get(event.envelope_id) if isinstance(event.payload, Plan) else event for event in events)
    return list(filter(None, kept)), plans


def _mark(step: Step) -> str:
    return digest([step.id, step.title])[:22]
