"""`task_create`, `task_list` and `task_update`."""

import json
import secrets
from dataclasses import replace
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, Field

from ...platforms.port import Person
from ..history.search import ranking, reading
from ..model import schedule
from ..model.timing import BadTime
from ..store import jobs, ledger, turns
from ..store.jobs import Job, Task
from ..store.transaction import Tx
from ..tasks import rules
from .call import Mistake, ToolCall, success

_MAX_LIST_CHARS = 20_000
_OR_EMPTY = BeforeValidator(lambda value: "" if value is None else value)
_Short = Annotated[str, Field(max_length=200), _OR_EMPTY]
_Long = Annotated[str, Field(max_length=rules.MAX_TEXT_CHARS), _OR_EMPTY]
_Status = Annotated[Literal["open", "done", "cancelled", ""], _OR_EMPTY]


class _Arguments(BaseModel, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True):
    pass


class _New(_Arguments):
    title: Annotated[str, Field(min_length=1, max_length=rules.MAX_TITLE_CHARS)]
    due: _Short = ""
    repeat: _Short = ""
    assignee: _Short = ""
    instructions: _Long = ""


class _Listing(_Arguments):
    status: _Status = ""


class _Change(_Arguments):
    id: _Short
    status: _Status = ""
    due: _Short = ""
    assignee: _Short = ""
    note: _Long = ""


async def create(call: ToolCall) -> str:
    new, question = _New.model_validate(call.arguments), call.turn.question
    asker, zone, now = question.message.author, _zone(call), call.store.now()
    _require_leave(call)
    if not call.chat.settings.may_set_tasks(asker):
        raise Mistake("only admins may make tasks in this chat")
    if question.job and (new.instructions or new.repeat):
        raise Mistake(
            "background work may make to-dos and single reminders, but no work and nothing that repeats"
        )
    try:
        when, first = await call.store.offload(lambda: _timing(new, zone, now))
    except BadTime as problem:
        raise Mistake(str(problem)) from None
    origin = (question.message.quotes if question.job else None) or question.message.id
    assignee = await _person(call, new.assignee) if new.assignee else None
    target = question.target
    task = Task(
        new.instructions,
        when,
        zone.key,
        asker,
        target.route,
        new.title,
        assignee,
        "",
        target.thread,
        origin,
        now,
        first_due=first,
    )
    job = Job(f"task-{secrets.token_hex(4)}", "active" if first else "open", first, task)
    return await call.store.run(_add, call, job)


def _timing(new: _New, zone: ZoneInfo, now: float) -> tuple[str, float]:
    """Its schedule, and when it is first due; 0 for never."""
    first = schedule.due_at(new.due, zone, now) if new.due else None
    if not new.repeat:
        first = first or (now if new.instructions else 0)
        return f"once {first:.0f}" if first else "", first
    when = schedule.repeating(new.repeat, zone, now, first)
    least = rules.MIN_WORK_SECONDS if new.instructions else rules.MIN_REMINDER_SECONDS
    if schedule.shortest_gap(when, zone, now) < least:
        raise BadTime(f"such a task may repeat every {least // 60} minutes at most")
    return when, first or schedule.next_run(when, zone, now) or now


def _add(tx: Tx, call: ToolCall, job: Job) -> str:
    call.require_live(tx)
    _require_room(tx, call, job.task)
    jobs.add(tx, call.chat, job)
    jobs.drop_closed(tx, call.chat, rules.MAX_CLOSED)
    ledger.record(tx, call.chat, "task_made", requester=job.task.creator.id, action=job.id)
    tx.wake("actor", call.chat.id)
    return success(**rules.describe(call.chat, job))


async def listing(call: ToolCall) -> str:
    _require_leave(call, to_change=False)
    return await call.store.run(_list, call, _Listing.model_validate(call.arguments).status or "open")


def _list(tx: Tx, call: ToolCall, status: str) -> str:
    found = [job for job in jobs.every(tx, call.chat).values() if job.status == status]
    found.sort(key=lambda job: job.next_run or float("inf"))
    tasks, room = [], _MAX_LIST_CHARS
    for job in found:
        described = rules.describe(call.chat, job)
        if (room := room - len(json.dumps(described, ensure_ascii=False))) < 0:
            break
        tasks.append(described)
    call.note_shown(tx, [job.task.origin for job in found[: len(tasks)] if job.task.origin], [])
    rest = (
        {"not_shown": f"{len(found) - len(tasks)} more; `/tag tasks` lists all"}
        if found[len(tasks) :]
        else {}
    )
    return json.dumps({"tasks": tasks, **rest}, ensure_ascii=False)


async def update(call: ToolCall) -> str:
    change = _Change.model_validate(call.arguments)
    _require_leave(call)
    try:
        due = schedule.due_at(change.due, _zone(call), call.store.now()) if change.due else None
    except BadTime as problem:
        raise Mistake(str(problem)) from None
    assignee = await _person(call, change.assignee) if change.assignee else None
    return await call.store.run(_update, call, change, due, assignee)


def _update(tx: Tx, call: ToolCall, change: _Change, due: float | None, assignee: Person | None) -> str:
    chat, question = call.chat, call.turn.question
    asker = question.message.author
    call.require_live(tx)
    if (job := jobs.get(tx, chat, change.id.lower())) is None:
        raise Mistake("this chat has no task with that id; task_list gives the ids")
    if not rules.may_change(chat, job.task, asker) or not (job.task.origin or chat.settings.is_admin(asker)):
        raise Mistake("only its requester, its assignee or an admin may change that task")
    if due and change.status in ("done", "cancelled"):
        raise Mistake(f"a task that is {change.status} cannot be due")
    task = replace(job.task, assignee=assignee or job.task.assignee, note=change.note or job.task.note)
    if due or (change.status == "open" and job.state != "active"):
        if question.job and task.description:
            raise Mistake("background work may not start more work")
        if job.status != "open":
            _require_room(tx, call, task)
        job = _reopened(tx, replace(job, task=task), due, _zone(call))
    else:
        job = replace(job, task=task, state=job.state if change.status in ("", "open") else change.status)
    ledger.record(tx, chat, "task_changed", requester=asker.id, action=job.id, outcome=job.status)
    call.note_shown(tx, [task.origin] if task.origin else [], [])
    tx.wake("actor", chat.id)
    return success(**rules.describe(chat, jobs.save(tx, chat, job)))


def _reopened(tx: Tx, job: Job, due: float | None, zone: ZoneInfo) -> Job:
    """For one that repeats, a new `due` moves only its next time."""
    task = job.task
    if due and not task.repeats:
        task = replace(task, schedule=f"once {due:.0f}", zone=zone.key)
    due = due or rules.next_run(task, tx.now)
    if due is None and task.description:
        due = tx.now
    return Job(job.id, "active" if due else "open", due or job.next_run, task)


def _require_leave(call: ToolCall, to_change: bool = True) -> None:
    if call.chat.settings.tasks == "off":
        raise Mistake("tasks are switched off in this chat")
    if to_change and call.turn.question.message.hidden == "exchange":
        raise Mistake("this exchange is private, and others in the chat could read the task")


def _require_room(tx: Tx, call: ToolCall, task: Task) -> None:
    questions = (turn.question for turn in turns.unfinished(tx, call.chat))
    running = sum(bool(each.job) and each.message.author.id == task.creator.id for each in questions)
    if obstacle := rules.obstacle_to(task, jobs.every(tx, call.chat).values(), running):
        raise Mistake(obstacle)


def _zone(call: ToolCall) -> ZoneInfo:
    return call.directory.zone_of(call.turn.question.message.author) or call.chat.zone


async def _person(call: ToolCall, written: str) -> Person:
    ask, written = call.turn.question.message, written.strip()
    speakers = await call.store.read(reading.speakers, call.chat)
    people = await call.directory.people_in(call.chat.external_id, ask.author, speakers)
    if written.lower() in ("me", "myself", "我"):
        return ask.author
    by_id = {person.id: person for person in people}
    found = [
        person for person in people if {written, written.strip("<>"), written.strip("<@>")} & {*person.ids}
    ] or [
        by_id[id_] for id_ in ranking.named_in(written, {person.id: name for person, name in people.items()})
    ]
    if len(found) != 1:
        raise Mistake(f"assignee matches {len(found)} people of this chat; give a whole name or an id")
    return replace(found[0], owner=False, admin=False)
