"""Running standing jobs, as ordinary turns with the rights that their creator has by then."""

from dataclasses import replace
from zoneinfo import ZoneInfo

from ...platforms.port import Message, Target
from ..model import schedule
from ..permissions.rights import current_rights
from ..store import jobs, ledger, turns
from ..store.transaction import Tx
from ..venue import Room


def queue_due(tx: Tx, room: Room) -> None:
    conversation = room.conversation
    for job in jobs.every(tx, conversation).values():
        if job.state != "active" or job.next_run > tx.now:
            continue
        task = job.task
        # Counted from now, so that downtime gives one run and not one for each missed time.
        following = schedule.next_run(task.schedule, ZoneInfo(task.zone), tx.now)
        if following is None:
            jobs.delete(tx, job.id)
        else:
            jobs.update(tx, job.id, "active", following)
        if not room.active or any(turn.question.job == job.id for turn in turns.unfinished(tx, conversation)):
            continue
        # What the service vouched for when the job was made may no longer hold.
        creator = replace(task.creator, owner=False, admin=False)
        target = Target(
            conversation.external_id,
            route=task.route,
            person=creator if conversation.direct else None,
            direct=conversation.direct,
        )
        if room.settings.bars(replace(creator, owner=current_rights(room, creator).owner)):
            if following is not None:
                jobs.update(tx, job.id, "paused", following)
            room.notify(tx, target, room.phrase("job_barred", id=job.id))
            ledger.record(
                tx, conversation, "job_due", requester=creator.id, action=job.id, outcome="denied:not_allowed"
            )
            continue
        message = Message(
            conversation.external_id,
            f"{job.id}@{job.next_run:.0f}",
            creator,
            task.description,
            room.venue.service_time(tx.now),
            direct=conversation.direct,
        )
        turns.add(tx, conversation, job.id, turns.Question(message, target, job=job.id))
        ledger.record(tx, conversation, "job_due", requester=task.creator.id, action=job.id)
