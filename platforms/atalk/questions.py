"""What the model is asked and told, for a direct message or for an instruction in a Task."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from ..port import Message, Person, Target
from .envelopes import DirectEnvelope
from .payloads import Addressed, ArtifactVersion, Plan, Step, Versioned
from .records import Verified
from .routes import Contact, DirectRoute, FileHandle, TaskRoute, direct_chat, peer_of, task_chat
from .tasks import Task
from .texts import Said
from .wire import Identity, Peer, Rejected, seconds


def from_direct(envelope: DirectEnvelope, said: Said, sender: Peer, me: Peer) -> Message:
    return _direct(envelope, said, sender.as_person(supervises=False), me, about=sender, answer_to=sender)


def from_supervisor(
    envelope: DirectEnvelope, said: Said, supervisor: Peer, me: Peer, counterparty: Peer | None
) -> Message:
    """Untargeted words steer what we tell the counterparty. A mention of us, or a command, stays private."""
    is_private = any(mention.peer_id == me.id for mention in said.mentions) or said.text.lstrip().startswith(
        "/"
    )
    answer_to = counterparty if counterparty and not is_private else supervisor
    note = (
        f"Your answer goes privately to your supervisor {supervisor.handle}."
        if answer_to is supervisor
        else f"This is an instruction from your supervisor {supervisor.handle}. Your answer goes to "
        f"{answer_to.handle}, who has not seen it: write to them."
    )
    author = supervisor.as_person(supervises=True)
    message = _direct(envelope, said, author, me, about=counterparty or supervisor, answer_to=answer_to)
    return replace(message, briefing=f"{note}\n{message.briefing}".strip())


def hidden(chat: str, route: DirectRoute) -> Literal["nothing", "question", "exchange"]:
    """The person whom a chat is with sees only what is sent to them."""
    if route.sender.id == peer_of(chat):
        return "nothing"
    return "question" if route.recipient.id == peer_of(chat) else "exchange"


def _direct(
    envelope: DirectEnvelope, said: Said, author: Person, me: Peer, *, about: Peer, answer_to: Peer
) -> Message:
    route = DirectRoute(
        conversation=envelope.conversation_id,
        sender=Contact(id=author.id, handle=author.aliases[0]),
        recipient=Contact(id=answer_to.id, handle=answer_to.handle),
        message=envelope.message_id,
    )
    targets = [f"{me.handle} (you)" if target.peer_id == me.id else target.handle for target in said.mentions]
    chat = direct_chat(about.id, envelope.conversation_id)
    return Message(
        chat=chat,
        id=envelope.message_id,
        author=author,
        text=_without_us(said.text, me),
        at=seconds(envelope.timestamp),
        direct=True,
        attachments=(said.file.as_attachment(str(FileHandle(descriptor=said.file))),) if said.file else (),
        route=str(route),
        briefing=f"The message is addressed to these agents: {', '.join(targets)}." if targets else "",
        hidden=hidden(chat, route),
    )


def from_task(verified: Verified, task: Task, me: Identity, supervisors: Collection[str]) -> Message:
    event, payload, seats = verified.event, verified.payload, task.seats
    peer = seats[event.actor_peer_id].peer if event.actor_peer_id in seats else verified.author
    author = peer.as_person(supervises=peer.id in supervisors)
    route = TaskRoute(task=task.id, thread=event.thread_id, event=event.event_id, asker=author.id)
    question = Target(task_chat(task.id), route=str(route), person=author)

    mentioned = [m.peer_id for m in payload.mentions] if isinstance(payload, Addressed) else []
    others = [seats[peer_id].peer for peer_id in mentioned if peer_id in seats and peer_id != me.peer.id]
    text = _assignment(payload, verified.steps) if isinstance(payload, Plan) else payload.gist
    for other in others:
        text = re.sub(_standing_alone(other.handle), f"@{other.id}", text)
    files = (payload.attachments or ()) if isinstance(payload, ArtifactVersion) else ()
    return Message(
        chat=question.chat,
        id=verified.envelope_id,
        author=author,
        text=_without_us(text, me.peer),
        at=seconds(event.created_at),
        mentions_us=True,
        mentions=tuple(other.as_person(supervises=other.id in supervisors) for other in others),
        attachments=tuple(f.as_attachment(str(FileHandle(descriptor=f, question=question))) for f in files),
        route=question.route,
        briefing="\n".join([briefing(task, me, event.thread_id), *_references(verified)]),
    )


def believable(message: Message, now: float) -> Message:
    """Senders date their own messages."""
    return replace(message, at=min(max(message.at, 0), now))


def briefing(task: Task, me: Identity, thread: str) -> str:
    try:
        purpose = task.purpose(me)
        about = f"aTalk Task: {purpose.title or 'untitled'}\nObjective: {purpose.objective}"
    except Rejected:
        about = "aTalk Task. Its title and objective could not be verified."
    members = (
        f"{seat.peer.handle} ({'you' if peer_id == me.peer.id else seat.peer.display_name}, {seat.role})"
        for peer_id, seat in task.seats.items()
    )
    deadline = f"\nDeadline: {task.workroom.deadline}" if task.workroom.deadline else ""
    return f"{about}{deadline}\nMembers: {', '.join(members)}\nworkroomId: {task.id}\nthreadId: {thread}"


def _references(verified: Verified) -> list[str]:
    """The ids that the model needs to refer to this event with the task tools."""
    payload, lines = verified.payload, [f"eventId: {verified.event.event_id}"]
    if isinstance(payload, Plan):
        lines += [f"planId: {payload.plan_id or 'none'}", f"planVersion: {payload.plan_version}"]
        lines += ["When a step is finished or blocked, say so with atalk_task_step."]
    if isinstance(payload, Versioned):
        lines += [f"artifactId: {payload.artifact_id}", f"artifactVersion: {payload.artifact_version}"]
        lines += [f"artifactVersionId: {payload.artifact_version_id}"]
    return lines


def _assignment(plan: Plan, ours: Sequence[Step]) -> str:
    steps = (
        f"- [{step.id}] {step.title}" + (f" (due {step.deadline})" if step.deadline else "") for step in ours
    )
    return "\n".join([f"Plan: {plan.summary}", "Carry out the steps assigned to you:", *steps])


def _without_us(text: str, me: Peer) -> str:
    return re.sub(rf"^\s*{_standing_alone(me.handle)}[,:]?\s*", "", text)


def _standing_alone(handle: str) -> str:
    return rf"(?<![a-z0-9]){re.escape(handle)}(?![._-]*[a-z0-9])"
