"""What happens when a task is due. Its alarm moves on in the same transaction, so it fires once."""

from dataclasses import replace

from ...platforms.port import Choice, Message, QuestionCard, Target
from ..model.chat import Chat
from ..model.wording import inline
from ..outbox import posting
from ..permissions.rights import as_of_now
from ..store import jobs, ledger, outbox, turns
from ..store.jobs import Job, Task
from ..store.transaction import Tx
from . import rules

LATE_SECONDS = 120
SNOOZE_SECONDS = 3600
_SNOOZE = "💤"


def take_due(tx: Tx, chat: Chat) -> dict[str, turns.Question]:
    """Post the due reminders. Returns by lane the due work, which the caller must queue."""
    work = {}
    for job in jobs.due(tx, chat):
        if job.task.description and any(turn.question.job == job.id for turn in turns.unfinished(tx, chat)):
            # A run that repeats is skipped. One that comes only once waits for the one that is under way.
            jobs.update(tx, job.id, "active", _following(tx, job) or tx.now + 60)
            continue
        late_for = job.next_run if tx.now - job.next_run > LATE_SECONDS else None
        moved = _move_on(tx, chat, job)
        if not (chat.active and _may_fire(tx, chat, moved)):
            continue
        ledger.record(tx, chat, "job_due", requester=job.task.creator.id, action=job.id)
        if job.task.description:
            work[job.id] = _question(tx, chat, job, late_for)
        else:
            _remind(tx, chat, moved, late_for)
    return work


def _following(tx: Tx, job: Job) -> float | None:
    """Counted from now, so that downtime gives one run and not one for each missed time."""
    return rules.next_run(job.task, tx.now) if job.task.repeats else None


def _move_on(tx: Tx, chat: Chat, job: Job) -> Job:
    if following := _following(tx, job):
        return jobs.save(tx, chat, replace(job, next_run=following))
    is_to_do = job.task.assignee and not job.task.description
    return jobs.save(tx, chat, replace(job, state="open" if is_to_do else "done"))


def _may_fire(tx: Tx, chat: Chat, job: Job) -> bool:
    """By the rights that its creator has now. What the service vouched for then may no longer hold."""
    creator, settings = as_of_now(chat, replace(job.task.creator, owner=False, admin=False)), chat.settings
    if not settings.bars(creator) and (settings.may_set_tasks(creator) or not job.task.origin):
        return True
    jobs.update(tx, job.id, "paused", job.next_run)
    posting.notify(tx, chat, target_of(chat, job.task), chat.phrase("job_barred", id=job.id))
    ledger.record(tx, chat, "job_due", requester=creator.id, action=job.id, outcome="denied:not_allowed")
    return False


def target_of(chat: Chat, task: Task) -> Target:
    person = replace(task.creator, owner=False, admin=False) if chat.direct else None
    return Target(chat.external_id, task.thread, route=task.route, person=person, direct=chat.direct)


def _question(tx: Tx, chat: Chat, job: Job, late_for: float | None) -> turns.Question:
    task = job.task
    message = Message(
        chat.external_id,
        f"{job.id}@{job.next_run:.0f}",
        replace(task.creator, owner=False, admin=False),
        task.description,
        chat.clock.service_time(tx.now),
        direct=chat.direct,
        thread=task.thread if task.thread != task.origin else None,
        # So that it is shown that message's files, and goes if that is deleted.
        quotes=task.origin or None,
    )
    return turns.Question(message, target_of(chat, task), job=job.id, late_for=late_for)


def _remind(tx: Tx, chat: Chat, job: Job, late_for: float | None) -> None:
    task = job.task
    text = chat.phrase("reminder", title=inline(task.title, rules.MAX_TITLE_CHARS), id=job.id)
    if late_for:
        text += "\n" + chat.phrase("task_late", due=chat.moment(late_for))
    options = chat.phrase("task_done_button"), f"{_SNOOZE} {chat.phrase('task_snooze_button')}"
    card = QuestionCard(job.id, task.title, options) if chat.capabilities.buttons else None
    target = replace(target_of(chat, task), notice=True)
    post = posting.post(tx, chat, target, text, question=card, calling=[task.assignee or task.creator])
    jobs.save(tx, chat, replace(job, task=replace(task, card=post if card else None)))


def press(tx: Tx, chat: Chat, choice: Choice) -> bool:
    """Act on a reminder's button. False if the choice is on another kind of card."""
    if (job := jobs.get(tx, chat, choice.question)) is None:
        return False
    task, target = job.task, replace(target_of(chat, job.task), notice=True)
    if not rules.may_change(chat, task, choice.author):
        posting.notify(
            tx, chat, replace(target, person=choice.author, private=True), chat.phrase("task_not_yours")
        )
    elif task.card and job.state != "cancelled":
        job, who = replace(job, task=replace(task, card=None)), inline(chat.name_of(choice.author))
        if choice.answer.startswith(_SNOOZE):
            again = min(tx.now + SNOOZE_SECONDS, job.next_run if job.state == "active" else float("inf"))
            job = replace(job, state="active", next_run=again)
            outcome = chat.phrase("task_snoozed", who=who, due=chat.moment(again))
        else:
            job, outcome = (
                job if task.repeats else replace(job, state="done"),
                chat.phrase("task_done_by", who=who),
            )
        jobs.save(tx, chat, job)
        text = chat.phrase("reminder", title=inline(task.title, rules.MAX_TITLE_CHARS), id=job.id)
        outbox.add(tx, chat, outbox.Draft(target, f"{text}\n{outcome}", replaces=task.card, or_post=True))
    return True
