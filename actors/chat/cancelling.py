"""Ending tasks and work that is under way, when what they rest on is gone."""

from collections.abc import Callable
from functools import partial

from ...platforms.port import Person
from ..model.chat import Chat
from ..outbox import posting
from ..permissions import approvals
from ..permissions.rights import current_rights
from ..store import chats, jobs, lanes, ledger, turns
from ..store.approvals import Approval
from ..store.jobs import Task
from ..store.transaction import Tx
from ..tasks.alarms import target_of
from ..turns import lifecycle
from ..turns.lifecycle import State
from .maker import ChatMaker


def stop_work(tx: Tx, chat: Chat, job: str, person: Person | None = None) -> None:
    for turn in turns.unfinished(tx, chat):
        if turn.question.job == job:
            lifecycle.end(tx, turn.id, State.STOPPED, "its job was cancelled")
    approvals.cancel(tx, chat, lambda each: each.call.question.job == job, person)
    if session := lanes.sessions(tx, chat).get(job):
        lanes.retire(tx, chat.id, [session])


def stop_cancelled_work(tx: Tx, chat: Chat) -> None:
    """A tool can only mark a task as cancelled."""
    questions = [turn.question for turn in turns.unfinished(tx, chat)]
    for job_id in {question.job for question in questions if question.job}:
        if (job := jobs.get(tx, chat, job_id)) and job.state == "cancelled":
            stop_work(tx, chat, job_id)


def stop_barred_askers(tx: Tx, chat: Chat) -> None:
    """Whether the settings changed by a reload or across a restart. A task's alarm looks after its own."""
    for turn in turns.unfinished(tx, chat):
        if not turn.question.job and chat.settings.bars(turn.question.message.author):
            lifecycle.end(tx, turn.id, State.REFUSED, "the asker may no longer ask (setting: triggers)")


def withdraw(tx: Tx, chat: Chat, is_tainted: Callable[[Task], bool]) -> set[str]:
    """Delete the tasks that came from words that were taken back. Returns their origins."""
    origins = set()
    for job in jobs.every(tx, chat).values():
        if job.task.origin and is_tainted(job.task):
            origins.add(job.task.origin)
            jobs.delete(tx, job.id)
            stop_work(tx, chat, job.id)
            ledger.record(tx, chat, "job_cancelled", action=job.id, outcome="withdrawn")
            if job.status == "open":
                posting.notify(tx, chat, target_of(chat, job.task), chat.phrase("task_withdrawn", id=job.id))
    return origins


def follow_rights(tx: Tx, maker: ChatMaker) -> None:
    """After a change of settings. The gate needs none of this, since it reads the rights at each call."""
    busy = {*chats.with_work(tx, maker.platform), *chats.with_jobs(tx), *chats.with_approvals(tx)}
    for chat in maker.every(tx):
        if chat.id in busy:
            if chat.active:
                approvals.cancel(tx, chat, partial(_is_outdated, chat))
            tx.wake("actor", chat.id)
            tx.wake("sender", chat.id)


def _is_outdated(chat: Chat, approval: Approval) -> bool:
    asker = approval.call.question.message.author
    has_changed = approval.call.revision != current_rights(chat, asker).revision
    return approval.state == "pending" and bool(has_changed or chat.settings.bars(asker))
