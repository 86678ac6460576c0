"""Watching Tasks. One request shows which have news, and each of those is then read on its own."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Protocol

import trio

from ..kit.nursery import open_helpers
from ..port import Link, Outage
from . import assignments
from .questions import believable, from_task
from .records import Verified, verify_record
from .relay import Relay
from .rows import MEMORY, Rows
from .supervision import Supervision
from .tasks import TERMINAL, Task
from .wire import Json, Rejected

log = logging.getLogger(__name__)

INTERVAL = 2.0
# A sweep brings some 4 KB per Task, so an agent with many sweeps less often.
SECONDS_PER_TASK = 0.05
LONGEST_PAUSE = 30.0
AT_ONCE = 16


class Chore(Protocol):
    """Unfinished work, in rows named `<row_prefix><task id>:...`."""

    row_prefix: str

    async def attend(self, task: Task) -> None: ...


class Poller:
    def __init__(self, relay: Relay, supervision: Supervision, chores: Sequence[Chore], link: Link) -> None:
        self._relay = relay
        self._supervision = supervision
        self._chores = chores
        self._link = link
        self._rows = Rows(link)
        self._slots = trio.CapacityLimiter(AT_ONCE)
        self._cursors: dict[str, int] = {}
        # By job: when it may next start, and how long it paused last.
        self._not_before: dict[str, float] = {}
        self._pauses: dict[str, float] = {}

    async def run(self) -> None:
        # Read afresh, since the operator may have reset them.
        self._cursors = await self._rows.under("cursor:")
        self._not_before.clear()
        async with open_helpers() as jobs:
            while True:
                try:
                    pause = max(INTERVAL, await self.sweep(jobs) * SECONDS_PER_TASK)
                    self._link.warn("tasks", None)
                except (Outage, Rejected) as error:
                    self._link.warn("tasks", f"The list of Tasks cannot be read ({error}).")
                    pause = max(INTERVAL, _retry_after(error))
                await trio.sleep(pause)

    async def sweep(self, jobs: trio.Nursery) -> int:
        """Start a job for each Task that needs one. Returns the number of Tasks."""
        owing = [
            (chore, {key.partition(":")[0] for key in await self._rows.under(chore.row_prefix)})
            for chore in self._chores
        ]
        details = await self._list()
        for task_id, detail in details.items():
            latest = detail.get("latestEventSequence")
            has_news = not isinstance(latest, int) or latest > self._cursors.get(task_id, 0)
            if has_news and detail["workroom"].get("status") not in TERMINAL:
                self._start(jobs, f"events:{task_id}", self._catch_up, detail)
            for chore, task_ids in owing:
                if task_id in task_ids:
                    self._start(jobs, f"{chore.row_prefix}{task_id}", chore.attend, detail)
        return len(details)

    async def _list(self) -> dict[str, Json]:
        details, cursors = {}, set[str | None]()
        cursor = None
        while cursor not in cursors:
            cursors.add(cursor)
            page = await self._relay.tasks(cursor)
            cursor = page.next_cursor
            for detail in page.workrooms:
                match detail:
                    case {"workroom": {"id": str(task_id)}}:
                        details[task_id] = detail
        return details

    def _start(
        self, jobs: trio.Nursery, name: str, job: Callable[[Task], Awaitable[bool | None]], detail: Json
    ) -> None:
        if trio.current_time() >= self._not_before.get(name, -float("inf")):
            self._not_before[name] = float("inf")
            jobs.start_soon(self._work, name, job, detail)

    async def _work(self, name: str, job: Callable[[Task], Awaitable[bool | None]], detail: Json) -> None:
        """A job that fails, or returns False for having found nothing, waits longer each time."""
        wait = 0.0
        try:
            async with self._slots:
                is_idle = await job(Task.parse(detail)) is False
            self._link.warn(name, None)
        except (Outage, Rejected) as error:
            self._link.warn(name, f"Task {detail['workroom']['id']} is held up ({error}).")
            is_idle, wait = True, _retry_after(error)
        self._pauses[name] = (
            min(LONGEST_PAUSE, 2 * self._pauses.get(name, 0) or INTERVAL / 2) if is_idle else 0
        )
        self._not_before[name] = trio.current_time() + max(wait, self._pauses[name])

    async def _catch_up(self, task: Task) -> bool:
        start = cursor = self._cursors.get(task.id, 0)
        async with aclosing(self._relay.events(task.id, cursor)) as pages:
            async for records in pages:
                verified = []
                for record in records:
                    if isinstance(sequence := record.get("sequence"), int) and sequence > cursor:
                        cursor = sequence
                        try:
                            verified.append(verify_record(record, task, self._relay.me))
                        except Rejected as error:
                            await self._quarantine(task, sequence, error)
                if cursor > self._cursors.get(task.id, 0):
                    await self._submit(task, verified, cursor)
                    self._cursors[task.id] = cursor
        return cursor > start

    async def _submit(self, task: Task, events: Sequence[Verified], cursor: int) -> None:
        """The new questions among them, together with the cursor and the marks that they were heard."""
        events, marks = await assignments.only_new(self._rows, task.id, self._relay.me.peer.id, events)
        questions = []
        for event in events:
            mark = f"heard:{event.envelope_id}"
            if event.is_for_us and mark not in marks and not await self._rows.get(mark):
                marks[mark] = True
                question = from_task(event, task, self._relay.me, self._supervision.supervisors)
                questions.append(believable(question, self._link.now()))
        await self._rows.submit(questions, {**marks, f"cursor:{task.id}": cursor})

    async def _quarantine(self, task: Task, sequence: int, error: Rejected) -> None:
        # What was published before we joined is not sealed to us.
        if str(error) != "NOT_A_RECIPIENT":
            log.warning("aTalk: event %d of Task %s was quarantined: %s", sequence, task.id, error)
            self._link.warn("quarantine", f"Event {sequence} of Task {task.id} was skipped ({error}).")
            await self._rows.save({f"quarantined:{task.id}:{sequence}": str(error)}, MEMORY)


def _retry_after(error: Outage | Rejected) -> float:
    return (error.retry_after or 0) if isinstance(error, Outage) else 0
