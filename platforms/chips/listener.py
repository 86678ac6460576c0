"""What each of Chips's events means for the conversations."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..kit.media import kind_of
from ..port import (
    Attachment,
    Choice,
    Command,
    Decision,
    Deleted,
    Edited,
    Event,
    Link,
    MediaKind,
    Message,
    NotSent,
    Outage,
    Person,
    Post,
    Target,
    Unknown,
)
from . import asks, bodies, wire
from .roster import Roster, Seat
from .runs import RESUMES, Runs
from .sender import OWN_POST_SECONDS, SHOWN_BY_CHIPS, Sender

NEEDS_A_PERSON = "Chips's policy said yes, but a person must: `/tag approve {id}` or `/tag deny {id}`"
CARRY_ON = (
    "Your work on my request was paused, and is now resumed. Carry on, and repeat no step that is done."
)
_SAID = "said:"
_MAX_WITH_FILES = 1000


class Listener:
    def __init__(self, roster: Roster, runs: Runs, sender: Sender, link: Link) -> None:
        self._roster = roster
        self._runs = runs
        self._sender = sender
        self._link = link
        # By message. An edit names no files, and would otherwise seem to remove them.
        self._files: dict[str, tuple[Attachment, ...]] = {}

    async def hear(self, event: wire.Event | wire.Notice) -> Sequence[Event]:
        roster = self._roster
        match event:
            case wire.Addressed():
                return await self._addressed(event)
            case wire.Overheard():
                return [await self._message(seat, event) for seat in await roster.seats(event.space_id)]
            case wire.MessageEdited():
                return [self._edited(seat, event) for seat in await roster.seats(event.space_id)]
            case wire.MessageDeleted():
                return [await self._deleted(seat, event) for seat in await roster.seats(event.space_id)]
            case wire.OwnPost():
                await self._note_own_post(event)
            case wire.Steer():
                return await self._steer(event)
            case wire.Cancel() | wire.Pause():
                return await self._halt(event)
            case wire.Resume():
                return await self._resume(event)
            case wire.Resolved():
                return await self._resolved(event)
            case wire.Answered():
                return await self._answered(event)
            case wire.Feedback():
                return await self._feedback(event)
        return await self._rearrange(event)

    async def _rearrange(self, event: wire.Event | wire.Notice) -> Sequence[Event]:
        """Agents and rooms come and go."""
        roster = self._roster
        match event:
            case wire.Attached() if await roster.find(event.agent_id):
                roster.move(event.agent_id, event.space_id)
                return self._lines(Seat(event.space_id, event.agent_id), event.catch_up.lines)
            case wire.Released():
                roster.move(event.agent_id, None)
            case wire.ForkAsked():
                return await roster.fork(event)
            case wire.AgentAsked():
                await roster.make(event)
            case wire.AgentUpdated():
                roster.rename(event.agent_id, event.name)
            case wire.AgentDeleted():
                roster.agents.pop(event.agent_id, None)
                return await self._clear(event, {event.agent_id})
            case wire.SpaceCreated():
                await roster.note_space(event)
            case wire.SpaceErased():
                return await self._clear(event, set(event.erased))
            case wire.Transferred():
                roster.transfer(event)
        return []

    async def _clear(self, event: wire.Notice, gone: set[str]) -> list[Event]:
        """Nobody could ask us to forget a room or an agent that is no longer there."""
        by, seats = Person(event.actor.id, admin=True), map(Seat.of, await self._link.enabled_chats())
        return [
            Command(seat.chat, event.id, by, "/tag admin clear", route=SHOWN_BY_CHIPS)
            for seat in seats
            if seat.space in gone or seat.agent in gone
        ]

    async def _addressed(self, event: wire.Addressed) -> list[Event]:
        roster = self._roster
        takers = (roster.harness_id,) if event.takers is None else event.takers
        asked = {await roster.taker(event.space_id, taker): taker for taker in takers}
        heard: list[Event] = []
        for seat, taker in asked.items():
            # Whose profile it is must be known, or it would run as the gateway's own.
            if seat.agent and await roster.find(seat.agent) is None:
                continue
            message = await self._message(seat, event)
            text = _without_mention(message.text, self._name_of(seat))
            await self._sender.note_members(seat, event.room.members)
            notes = await self._sender.take_news(seat), event.exchange.note, event.room.notes.get(taker)
            briefing = "\n".join(filter(None, notes))
            heard += self._lines(seat, event.context.lines)
            heard.append(replace(message, text=text, mentions_us=True, briefing=briefing))
        others = [seat for seat in await roster.seats(event.space_id) if seat not in asked]
        return heard + [await self._message(seat, event) for seat in others]

    async def _message(self, seat: Seat, event: wire.Overheard) -> Message:
        own = event.reply_to and await self._own_post(event.reply_to)
        quoted = self._lines(seat, [event.replying_to] if event.replying_to else [])
        attachments = tuple(map(_attachment, event.attachments))
        if attachments:
            self._files[event.message_id] = attachments
            if len(self._files) > _MAX_WITH_FILES:
                del self._files[next(iter(self._files))]
        return replace(
            self._said(seat, event.message_id, event.sender, event.text, event),
            quotes=own[1] if own and own[0] == seat else event.reply_to,
            quoted=quoted[0] if quoted else None,
            attachments=attachments,
        )

    def _edited(self, seat: Seat, event: wire.MessageEdited) -> Edited:
        text = _without_mention(event.text, self._name_of(seat))
        message = self._said(seat, event.message_id, event.sender, text, event)
        return Edited(seat.chat, replace(message, attachments=self._files.get(message.id, ())), message.at)

    def _said(self, seat: Seat, id_: str, sender: wire.Speaker, text: str, event: wire.Event) -> Message:
        author = self._person(seat, sender)
        return Message(seat.chat, id_, author, text, event.ts.timestamp(), profile=self._profile(seat))

    def _lines(self, seat: Seat, lines: Iterable[wire.Line]) -> list[Message]:
        """They repeat, and the store keeps each once."""
        return [
            Message(
                seat.chat,
                line.message_id,
                self._person(seat, line.speaker),
                line.text or line.transcript,
                line.at.timestamp(),
                attachments=tuple(map(_attachment, line.attachments)),
                profile=self._profile(seat),
            )
            for line in lines
            if line.message_id and line.speaker and line.at
        ]

    def _person(self, seat: Seat, speaker: wire.Speaker) -> Person:
        """Owning the room or the workspace gives no rights over the harness."""
        if speaker.kind != "person":
            us = seat.agent or self._roster.harness_id
            return Person(speaker.id, speaker.name, "self" if speaker.id == us else "bot")
        owner, guest = self._roster.is_owner(speaker.id), "guest" in (speaker.role, speaker.workspace_role)
        return Person(speaker.id, speaker.name, "guest" if guest and not owner else "member", owner=owner)

    def _name_of(self, seat: Seat) -> str:
        agent, harness = self._roster.agents.get(seat.agent or ""), self._roster.harness
        return agent.name if agent else harness.display_name if harness else ""

    def _profile(self, seat: Seat) -> str | None:
        agent = self._roster.agents.get(seat.agent or "")
        return agent.profile if agent else None

    async def _note_own_post(self, event: wire.OwnPost) -> None:
        """An ack does not say what id a post got. Its echo does."""
        if event.actor and event.idempotency_key:
            seat = Seat(event.space_id, event.actor.id if event.actor.kind == "agent" else None)
            key = f"{_SAID}msg_{event.id.partition('_')[2]}"
            await self._link.save({key: [seat.chat, event.idempotency_key]}, keep_for=OWN_POST_SECONDS)

    async def _own_post(self, message_id: str) -> tuple[Seat, str] | None:
        """Who said it, and the id that the conversation knows it by."""
        stored = (await self._link.load(_SAID + message_id)).get(_SAID + message_id)
        return (Seat.of(stored[0]), stored[1]) if stored else None

    async def _deleted(self, seat: Seat, event: wire.MessageDeleted) -> Deleted:
        own = await self._own_post(event.message_id)
        return Deleted(seat.chat, own[1] if own and own[0] == seat else event.message_id)

    async def _steer(self, event: wire.Steer) -> list[Event]:
        run = self._runs.going(event.run_id)
        seats = [run.seat] if run else await self._roster.seats(event.space_id)
        if len(seats) != 1:
            return []
        message = replace(self._said(seats[0], event.id, event.sender, event.text, event), mentions_us=True)
        if run and event.mode == "interrupt":
            return [Command(message.chat, f"{event.id}-stop", message.author, "/stop"), message]
        if run and event.mode == "steer":
            return [replace(message, text=f"/steer {event.text}")]
        return [message]

    async def _halt(self, event: wire.Cancel | wire.Pause) -> list[Event]:
        """The turn must not go on unseen, whoever asked. A pause stops it too, so that it holds no slot."""
        run = self._runs.going(event.run_id)
        if isinstance(event, wire.Cancel):
            await self._runs.forget_pause(event.run_id)
        if run is None:
            return []
        if isinstance(event, wire.Pause):
            await self._runs.pause(run)
        else:
            self._runs.cancelled(run)
        return [Command(run.seat.chat, event.id, Person(event.by, admin=True), "/stop", route=SHOWN_BY_CHIPS)]

    async def _resume(self, event: wire.Resume) -> list[Event]:
        """A new turn in the same run, with the rights of whoever asked at first."""
        if (paused := await self._runs.paused(event.run_id)) is None:
            return []
        seat, asker = Seat.of(paused.chat), paused.person or Person(event.by)
        message = Message(seat.chat, event.id, asker, CARRY_ON, event.ts.timestamp(), mentions_us=True)
        route = f"{RESUMES}{event.run_id}"
        return [replace(message, quotes=paused.reply_to, route=route, profile=self._profile(seat))]

    async def _resolved(self, event: wire.Resolved) -> list[Event]:
        ask = await asks.load(self._link, event.approval_id)
        by_us = event.resolved_by in (self._roster.harness_id, *self._roster.agents)
        if ask is None or by_us or event.decision == "expired":
            return []
        # The gate runs only the very call that it showed, so an edited one is a no.
        verdict = "approved" if event.decision == "approved" else "denied"
        shown = verdict if event.decision == verdict else event.decision
        await asks.save(self._link, replace(ask, run=event.run_id or ask.run, verdict=shown))
        person = Person(event.resolved_by) if event.resolved_by.startswith("usr_") else asks.POLICY
        if person is asks.POLICY and verdict == "approved" and not ask.by_policy:
            words = NEEDS_A_PERSON.format(id=ask.approval)
            post = Post(bodies.mint("policy", event.id), Target(ask.chat, notice=True), words)
            if isinstance(outcome := await self._sender.send(post), NotSent | Unknown):
                raise Outage(outcome.reason)
            return []
        # A no closes the card for everyone, so it stands whoever gave it.
        person = replace(person, owner=verdict == "denied" or self._roster.is_owner(person.id))
        return [Decision(ask.chat, event.id, person, ask.approval, verdict == "approved")]

    async def _answered(self, event: wire.Answered) -> list[Event]:
        question = await self._sender.question(event.ask_id)
        if question is None or event.timed_out:
            return []
        target = question.post.target
        if target.person and target.person.id != event.answered_by:
            await self._sender.ask_again(question, event.id)
            return []
        options = {str(number): option for number, option in enumerate(question.card.options, 1)}
        chosen = [options.get(value, value) for each in event.answers for value in each.values]
        answer = ", ".join(chosen + [each.free_text for each in event.answers if each.free_text])
        return [Choice(target.chat, event.id, Person(event.answered_by), question.card.id, answer)]

    async def _feedback(self, event: wire.Feedback) -> list[Event]:
        if (own := await self._own_post(event.message_id)) is None:
            return []
        if event.kind == "correction":
            text = f"Please try that again, with this correction: {event.text}"
        # Anyone else's thumb would run the asker's request with that person's rights, even the owner's.
        elif event.reaction.startswith("👎") and event.sender.id == await self._sender.asker_of(own[1]):
            text = "👎 That answer did not help. Please try again, in another way."
        else:
            return []
        # One person's thumb on one answer is one request, however often it is toggled.
        id_ = event.id if event.kind == "correction" else f"down-{event.message_id}-{event.sender.id}"
        return [replace(self._said(own[0], id_, event.sender, text, event), mentions_us=True, quotes=own[1])]


def _without_mention(text: str, name: str) -> str:
    match = re.match(r"\s*@([\w.-]*[\w-])[\s,:，：]*", text)
    return text[match.end() :] if match and match[1].lower() in bodies.handles_of(name) else text


def _attachment(file: wire.File) -> Attachment:
    kind: MediaKind = "voice" if file.transcript else kind_of(file.mime_type)
    return Attachment(
        file.attachment_id, kind, file.filename, file.mime_type, file.byte_size, file.sha256, file.transcript
    )
