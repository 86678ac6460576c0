"""Posts, files and cards. A post's id is its idempotency key, so sending it again never shows it twice."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from ..port import (
    ApprovalCard,
    ChatContent,
    Link,
    NeedsOperator,
    NotSent,
    NotStored,
    Origin,
    Outage,
    Outcome,
    Post,
    QuestionCard,
    Refused,
    Sent,
    Settled,
    Step,
)
from . import asks, bodies, wire
from .api import Api, Refusal
from .bodies import Body
from .outlet import Held, Outlet
from .roster import Roster, Seat
from .runs import Run, Runs

# The route of something that Chips shows the result of itself, so that we need not say it too.
SHOWN_BY_CHIPS = "shown"
_QUESTION = "question:"
_QUESTION_SECONDS = 86400
# How long a reply to one of our posts, or feedback on it, is understood.
OWN_POST_SECONDS = 7 * 86400
_ASKER, _MEMBERS, _HELD = "asker:", "members:", "held:"
WAS_HELD = (
    "Chips held your last message from the agents that it named, until a person acts. Do not repeat it or "
    "wait for them: say what is done and what is blocked."
)


@dataclass(frozen=True, slots=True)
class Question:
    """A card that is out in Chips. It outlives its run, and the gateway's process."""

    post: Post
    card: QuestionCard


_STORED_QUESTION = TypeAdapter(Question)


class Sender:
    def __init__(self, api: Api, outlet: Outlet, roster: Roster, runs: Runs, link: Link) -> None:
        self._api = api
        self._outlet = outlet
        self._roster = roster
        self._runs = runs
        self._link = link

    async def send(self, post: Post) -> Outcome:
        if not post.target.chat:
            return Refused("an agent cannot open a direct chat in Chips")
        if post.target.notice and post.target.route == SHOWN_BY_CHIPS:
            return Sent(post.id)
        try:
            return await self._send(post, Seat.of(post.target.chat))
        except Outage as outage:
            return NotSent(str(outage), outage.retry_after)
        except (NeedsOperator, NotStored) as problem:
            return NotSent(str(problem))
        except Refusal as refusal:
            return Refused(str(refusal))

    async def question(self, ask_id: str) -> Question | None:
        stored = await self._stored(_QUESTION + ask_id)
        return _STORED_QUESTION.validate_python(stored) if stored else None

    async def ask_again(self, question: Question, seed: str) -> None:
        """Chips closes a card at anyone's answer, while only the asker's counts."""
        await self.send(replace(question.post, id=bodies.mint("again", seed)))

    async def asker_of(self, post_id: str) -> str | None:
        """Whose question this post answered."""
        asker: str | None = await self._stored(_ASKER + post_id)
        return asker

    async def note_members(self, seat: Seat, members: Sequence[wire.Member]) -> None:
        """Stored, so that an answer which leaves after a restart can still hand work on."""
        if members and all(member.name for member in members):
            agents = [member.name for member in members if member.kind != "person"]
            people = [member.name for member in members if member.kind == "person"]
            names = ChatContent([agents, people], Origin(seat.chat))
            await self._link.save({_MEMBERS + seat.chat: names}, keep_for=OWN_POST_SECONDS)

    async def take_news(self, seat: Seat) -> str:
        """What the agent must learn at its next turn of what became of its last post."""
        if not await self._stored(_HELD + seat.chat):
            return ""
        await self._link.save({_HELD + seat.chat: None})
        return WAS_HELD

    async def _stored(self, key: str) -> Any:
        return (await self._link.load(key)).get(key)

    async def _with_safe_mentions(self, post: Post, seat: Seat) -> str:
        """The asker may be pinged, and the agent's own words may hand work to another agent."""
        spared = {bodies.whole_handle(asker.name)} if (asker := post.target.person) else set()
        if (members := await self._stored(_MEMBERS + seat.chat)) is None:
            return bodies.defuse(post.text, None, spared)
        agents, people = members
        if not post.target.notice:
            spared |= bodies.handles_for_hand_offs(agents, people)
        return bodies.defuse(post.text, [*agents, *people], spared)

    async def _send(self, post: Post, seat: Seat) -> Outcome:
        agent = seat.agent and await self._roster.find(seat.agent)
        if seat.agent and not (agent and agent.room == await self._roster.room_of(seat.space)):
            # Chips would hold these words, and post them in whichever room the agent joins next.
            return Refused("the agent has left the room")
        if isinstance(post.card, ApprovalCard):
            return await self._ask_approval(post, seat, post.card)
        if isinstance(post.card, QuestionCard) and 2 <= len(post.card.options) <= 4:
            return await self._ask_question(post, seat, post.card)
        if post.settled and await self._card_shows(seat, post.settled):
            return Sent(post.id)
        return await self._say(post, seat)

    async def _say(self, post: Post, seat: Seat) -> Outcome:
        asker, reply_to = post.target.person, post.target.reply_to or ""
        text = await self._with_safe_mentions(post, seat)
        body: Body = {"type": "message.post", "idempotency_key": post.id, "text": text}
        if asker and not post.target.notice:
            await self._link.save({_ASKER + post.id: asker.id}, keep_for=OWN_POST_SECONDS)
        if post.file:
            body["upload_ids"] = [await self._api.upload(post.file)]
        # A reply gives an agent a turn, and two of them would thank each other for ever.
        replies = asker is not None and asker.kind != "bot" and reply_to.startswith("msg_")
        run = self._runs.of_turn(post.turn)
        if run and (stalled := await self._runs.flush(run)):
            return stalled
        attached = ({"reply_to": reply_to} if replies else {}) | (run.envelope if run else {})
        outcome = await self._outlet.write(seat.envelope | attached | body)
        if isinstance(outcome, Refused) and attached:  # The run has just ended, or the question is gone.
            outcome = await self._outlet.write(seat.envelope | body)
        if isinstance(outcome, Held):
            with suppress(NotStored):  # The post has arrived all the same.
                await self._link.save({_HELD + seat.chat: True}, keep_for=OWN_POST_SECONDS)
            return Sent(post.id)
        return outcome

    async def _ask_approval(self, post: Post, seat: Seat, card: ApprovalCard) -> Outcome:
        ask_id, harness = asks.id_of(seat.chat, card.id), self._roster.harness
        body = bodies.approval(
            ask_id, card, post.text, harness.owner_id if harness else None, self._link.now()
        )
        async with self._run_for(post, seat) as run:
            if await asks.load(self._link, ask_id) is None:
                by_policy = asks.POLICY.id in card.approvers
                await asks.save(self._link, asks.Ask(ask_id, card.id, seat.chat, run.id, by_policy=by_policy))
                run.add(bodies.step(Step(card.id, card.tool, "done"), title=f"Asked to run {card.tool}"))
            outcome = await self._write_in(run, post, body)
        # In words, it can still be answered with `/tag approve`.
        return await self._say(post, seat) if isinstance(outcome, Refused) else outcome

    async def _ask_question(self, post: Post, seat: Seat, card: QuestionCard) -> Outcome:
        ask_id = bodies.mint("qst", post.id)
        stored = _STORED_QUESTION.dump_python(Question(post, card), mode="json")
        await self._link.save(
            {_QUESTION + ask_id: ChatContent(stored, Origin(seat.chat))}, keep_for=_QUESTION_SECONDS
        )
        async with self._run_for(post, seat) as run:
            outcome = await self._write_in(run, post, bodies.question(ask_id, card))
        return await self._say(post, seat) if isinstance(outcome, Refused) else outcome

    async def _card_shows(self, seat: Seat, settled: Settled) -> bool:
        """Close the card if it was answered outside Chips. True if Chips's own answer says it all."""
        ask = await asks.load(self._link, asks.id_of(seat.chat, settled.approval))
        if ask is None or settled.state == "expired":
            return False
        if ask.verdict is None:
            decision = "approved" if settled.state == "approved" else "denied"
            body = {"type": "approval.resolved", "approval_id": ask.id, "decision": decision}
            await self._outlet.write(seat.envelope | body | {"run_id": ask.run, "idempotency_key": ask.id})
        return ask.verdict == settled.state

    @asynccontextmanager
    async def _run_for(self, post: Post, seat: Seat) -> AsyncIterator[Run]:
        """A card needs a run. Where its turn's has ended, it gets one of its own."""
        if run := self._runs.of_turn(post.turn):
            yield run
            return
        run = await self._runs.open(seat, "Asking")
        try:
            yield run
        finally:
            run.end("done")
        await self._runs.flush(run)

    async def _write_in(self, run: Run, post: Post, body: Body) -> Outcome:
        stalled = await self._runs.flush(run)
        return stalled or await self._outlet.write(run.envelope | body | {"idempotency_key": post.id})
