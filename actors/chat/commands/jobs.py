"""`/tag standing`."""

import secrets
from zoneinfo import ZoneInfo

from ...model import schedule
from ...model.timing import BadTime
from ...model.wording import inline, moment
from ...store import jobs
from ...store.expiry import DRAFT_SECONDS
from ...store.jobs import Job, Task
from .. import cancelling
from .call import Call, Usage

MAX_JOBS = 50
MAX_DESCRIPTION_CHARS = 2000


def add(call: Call) -> str:
    tx, chat, author = call.tx, call.chat, call.event.author
    if not call.arguments:
        raise Usage
    try:
        when, zone, description = schedule.parse(call.arguments, tx.now, chat.zone)
    except schedule.BadZone as bad:
        return chat.phrase("bad_zone", zone=inline(str(bad), 40))
    except BadTime:
        return chat.phrase("skipped_time")
    except schedule.BadSchedule:
        return chat.phrase("bad_schedule")
    if len(description) > MAX_DESCRIPTION_CHARS:
        return chat.phrase("too_long", chars=MAX_DESCRIPTION_CHARS)
    if draft := _draft_of(call):
        jobs.delete(tx, draft.id)
    if len(_standing(call)) >= MAX_JOBS:
        return chat.phrase("too_many_jobs", count=MAX_JOBS)
    task = Task(description, when, zone.key, author, call.event.route)
    job = Job(f"job-{secrets.token_hex(4)}", "draft", schedule.next_run(when, zone, tx.now) or tx.now, task)
    jobs.add(tx, chat, job)
    return chat.phrase("job_draft", job=_describe(call, job), minutes=DRAFT_SECONDS // 60)


def confirm(call: Call) -> str:
    draft = _draft_of(call)
    if draft is None:
        return call.chat.phrase("no_draft")
    return call.chat.phrase("job_created", id=draft.id, job=_describe(call, _switch(call, draft, "active")))


def listing(call: Call) -> str:
    chat = call.chat
    lines = [
        f"- `{job.id}` {chat.phrase(f'job_is_{job.state}')}: {_describe(call, job)}"
        for job in _standing(call)
    ]
    return "\n".join(lines) or chat.phrase("no_jobs")


def pause(call: Call) -> str:
    if job := _named(call):
        _switch(call, job, "paused")
        return call.chat.phrase("job_paused", id=job.id)
    return _unknown(call)


def enable(call: Call) -> str:
    if job := _named(call):
        return call.chat.phrase("job_enabled", id=job.id, job=_describe(call, _switch(call, job, "active")))
    return _unknown(call)


def cancel(call: Call) -> str:
    job, chat = _named(call), call.chat
    if job is None:
        return _unknown(call)
    jobs.delete(call.tx, job.id)
    cancelling.stop_work(call.tx, chat, job.id, call.event.author)
    call.record("job_cancelled", job.id)
    return call.chat.phrase("job_cancelled", id=job.id)


def _switch(call: Call, job: Job, state: str) -> Job:
    # A one-off whose time has passed meanwhile runs at once.
    due = schedule.next_run(job.task.schedule, ZoneInfo(job.task.zone), call.tx.now) or call.tx.now
    jobs.update(call.tx, job.id, state, due)
    call.record(f"job_{state}", job.id)
    return Job(job.id, state, due, job.task)


def _draft_of(call: Call) -> Job | None:
    drafts = (job for job in jobs.every(call.tx, call.chat).values() if job.state == "draft")
    return next((job for job in drafts if job.task.creator.id == call.event.author.id), None)


def _standing(call: Call) -> list[Job]:
    every = jobs.every(call.tx, call.chat).values()
    return [job for job in every if job.status == "open" and not job.task.origin]


def _named(call: Call) -> Job | None:
    return next((job for job in _standing(call) if job.id == call.one_argument()), None)


def _unknown(call: Call) -> str:
    return call.chat.phrase("job_unknown", id=inline(call.one_argument(), 40))


def _describe(call: Call, job: Job) -> str:
    task = job.task
    when = dict.fromkeys([moment(job.next_run, ZoneInfo(task.zone)), call.chat.moment(job.next_run)])
    what = f"{inline(task.description)}, `{schedule.describe(task.schedule)}` {task.zone}"
    return (
        what if job.state == "paused" else call.chat.phrase("job_next_run", job=what, when=" = ".join(when))
    )
