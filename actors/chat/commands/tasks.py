"""`/tag tasks`."""

from dataclasses import replace

from ...model.chat import Chat
from ...model.wording import inline
from ...store import jobs
from ...store.jobs import Job
from ...tasks import rules
from .. import cancelling
from .call import Call


def listing(call: Call) -> str:
    still_open = [job for job in jobs.every(call.tx, call.chat).values() if job.status == "open"]
    still_open.sort(key=lambda job: job.next_run or float("inf"))
    return "\n".join(_line(call.chat, job) for job in still_open) or call.chat.phrase("no_tasks")


def done(call: Call) -> str:
    return _settle(call, "done")


def cancel(call: Call) -> str:
    return _settle(call, "cancelled")


def _settle(call: Call, state: str) -> str:
    chat, person = call.chat, call.event.author
    if (job := jobs.get(call.tx, chat, call.one_argument())) is None:
        return chat.phrase("task_unknown", id=inline(call.one_argument(), 40))
    if not rules.may_change(chat, job.task, person):
        return chat.phrase("task_not_yours")
    jobs.save(call.tx, chat, replace(job, state=state))
    cancelling.stop_work(call.tx, chat, job.id, person)
    call.record("task_changed", job.id, state)
    return chat.phrase(f"task_is_{state}", id=job.id)


def _line(chat: Chat, job: Job) -> str:
    about = rules.describe(chat, job)
    details = [
        inline(about["title"]),
        inline(about.get("assignee", about["requester"])),
        chat.phrase("job_is_paused") if "paused" in about else about.get("due"),
        chat.phrase("task_repeats", schedule=inline(about["repeat"])) if "repeat" in about else None,
    ]
    return f"- `{job.id}` {', '.join(filter(None, details))}"
