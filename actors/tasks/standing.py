"""Running standing jobs, as ordinary turns with the rights that their creator has by then."""

from dataclasses import replace
from zoneinfo import ZoneInfo

from ...platforms.port import Message, Target
from ..model import schedule
from ..model.chat import Chat
from ..outbox import posting
from ..permissions.rights import current_rights
from ..store import jobs, ledger, turns
from ..store.transaction import Tx


def take_due(tx: Tx, chat: Chat) -> dict[str, turns.Question]:
    """Move the due jobs' alarms on. Returns by lane the questions that the caller must queue."""
    due = {}
    for job in jobs.every(tx, chat).values():
        if job.state != "active" or job.next_run > tx.now:
            continue
        task = job.task
        # Counted from now, so that downtime gives one run and not one for each missed time.
        following = schedule.next_run(task.schedule, ZoneInfo(task.zone), tx.now)
        if following is None:
            jobs.delete(tx, job.id)
        else:
            jobs.update(tx, job.id, "active", following)
        if not chat.active or any(turn.question.job == job.id for turn in turns.unfinished(tx, chat)):
            continue
        # What the service vouched for when the job was made may no longer hold.
        creator = replace(task.creator, owner=False, admin=False)
        target = Target(
            chat.external_id,
            route=task.route,
            person=creator if chat.direct else None,
            direct=chat.direct,
        )
        if chat.settings.bars(replace(creator, owner=current_rights(chat, creator).owner)):
            if following is not None:
                jobs.update(tx, job.id, "paused", following)
            posting.notify(tx, chat, target, chat.phrase("job_barred", id=job.id))
            ledger.record(
                tx, chat, "job_due", requester=creator.id, action=job.id, outcome="denied:not_allowed"
            )
            continue
        message = Message(
            chat.external_id,
            f"{job.id}@{job.next_run:.0f}",
            creator,
            task.description,
            chat.clock.service_time(tx.now),
            direct=chat.direct,
        )
        due[job.id] = turns.Question(message, target, job=job.id)
        ledger.record(tx, chat, "job_due", requester=task.creator.id, action=job.id)
    return due
