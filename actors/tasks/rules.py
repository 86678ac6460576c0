"""Who may change a task, how many there may be, and how one is described."""

from collections.abc import Iterable
from typing import Any
from zoneinfo import ZoneInfo

from ...platforms.port import Person
from ..model import schedule
from ..model.chat import Chat
from ..model.wording import moment
from ..store.jobs import Job, Task

MAX_TITLE_CHARS = 300
MAX_TEXT_CHARS = 2000
MAX_OPEN_IN_CHAT = 200
MAX_OPEN_OF_PERSON = 25
MAX_WORK_OF_PERSON = 5
MAX_CLOSED = 100
# The shortest time between two runs of one that repeats.
MIN_REMINDER_SECONDS = 300
MIN_WORK_SECONDS = 900


def may_change(chat: Chat, task: Task, person: Person) -> bool:
    theirs = {*task.creator.ids, *(task.assignee.ids if task.assignee else ())}
    return not theirs.isdisjoint(person.ids) or chat.settings.is_admin(person)


def obstacle_to(task: Task, others: Iterable[Job], running: int) -> str | None:
    """Why one more may not be opened. `running` counts its creator's work that is queued or under way."""
    still_open = [job.task for job in others if job.status == "open"]
    theirs = [each for each in still_open if each.creator.id == task.creator.id]
    if len(still_open) >= MAX_OPEN_IN_CHAT:
        return f"this chat has {MAX_OPEN_IN_CHAT} open tasks, which is the most; settle one first"
    if len(theirs) >= MAX_OPEN_OF_PERSON:
        return f"its requester has {MAX_OPEN_OF_PERSON} open tasks here, which is the most; settle one first"
    if task.description and running + sum(bool(each.description) for each in theirs) >= MAX_WORK_OF_PERSON:
        return f"its requester has {MAX_WORK_OF_PERSON} tasks with instructions here, which is the most"
    return None


def next_run(task: Task, now: float) -> float | None:
    """An interval keeps its beat, whatever a snooze or downtime did to one run."""
    due = schedule.next_run(task.schedule, ZoneInfo(task.zone), now)
    if due and task.first_due and task.schedule.startswith("every"):
        return due - (now - task.first_due) % round(due - now)
    return due


def describe(chat: Chat, job: Job) -> dict[str, Any]:
    """For the model and the operator. Times are spelled out, so that a mistake shows."""
    task = job.task
    fields = {
        "id": job.id,
        "title": task.title or task.description,
        "kind": "work" if task.description else "reminder" if job.next_run and not task.assignee else "to-do",
        "status": job.status,
        "paused": job.state == "paused",
        "due": job.next_run and moment(job.next_run, ZoneInfo(task.zone)),
        "repeat": task.repeats and schedule.describe(task.schedule),
        "requester": chat.name_of(task.creator),
        "assignee": task.assignee and chat.name_of(task.assignee),
        "instructions": task.title and task.description,
        "note": task.note,
    }
    return {key: value for key, value in fields.items() if value}
