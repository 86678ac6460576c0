"""Gathering what a turn is shown: the messages, files and memories that matter, within their budgets."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import trio

from ...platforms.port import NETWORK_DEADLINE, Connector, Fetches, Message, Unavailable
from ..history.attachments import Attached, Attachments, label
from ..history.evidence.model import Line, Media, Pick, Selection
from ..history.evidence.selector import select
from ..history.names import Directory
from ..memory import recall, remembering
from ..memory.shared import Caller, SharedMemory
from ..model import layout
from ..model.agent import Over, Prompt
from ..model.chat import MAX_MESSAGE_CHARS, Chat
from ..model.settings import Mandate
from ..model.tools import ALWAYS_ON
from ..model.wording import shorten
from ..permissions.gate import Gate
from ..store import derivations, lanes, media, memories, messages, turns
from ..store.database import Store
from ..store.memories import Memory
from ..store.transaction import Tx
from . import lifecycle
from .slots import Slot

log = logging.getLogger(__name__)
MAX_SERVICE_NOTE_CHARS = 20_000
_MAX_OTHER_FILES = 10
_MIN_LINE_CHARS = 200
_OCCASIONS = {
    "job": "Standing job, now due",
    "approval": "The call that you requested was approved; this is the message that led to it",
}


class Outdated(Exception):
    """Something that was picked has been edited or deleted since. Gather again."""


@dataclass(frozen=True, slots=True)
class _Snapshot:
    session: str
    fresh: bool
    history: list[Message]
    memories: list[Memory]
    media: list[media.Record]
    already_said: set[str]
    has_file_tools: bool


class PromptBuilder:
    def __init__(
        self,
        chat: Chat,
        turn: turns.Record,
        gate: Gate,
        attachments: Attachments,
        slot: Slot,
        store: Store,
        connector: Connector,
        directory: Directory,
        shared_memory: SharedMemory | None,
    ) -> None:
        self._store = store
        self._connector = connector
        self._directory = directory
        self._shared_memory = shared_memory
        self._chat = chat
        self._turn = turn
        self._ask = turn.question.message
        self._gate = gate
        self._attachments = attachments
        self._slot = slot
        self._unreadable: set[str] = set()

    async def gather(self, also_attach: Sequence[str] = ()) -> Prompt:
        """Build the prompt, and record what is in it. Raises `Outdated` or `Over`."""
        chat, ask = self._chat, self._ask
        for anchor in dict.fromkeys(filter(None, (ask.quotes, ask.thread))):
            await self._fetch(anchor)
        opened = await self._store.insist(self._open_session)
        seen = await self._store.read(self._snapshot, *opened)
        partial = [message.id for message in [*seen.history[-20:], ask] if message.partial]
        if any([await self._fetch(message_id) for message_id in partial[-3:]]):
            seen = await self._store.read(self._snapshot, *opened)
        if ask.partial:
            whole = await self._store.insist(messages.get, chat, ask.id)
            ask = whole or ask
        speakers = [
            person
            for message in [ask, *reversed(seen.history)]
            for person in (message.author, *message.mentions)
        ]
        await self._directory.learn(speakers, before_waiting=self._slot.give_back)

        selection, recalled = await self._store.offload(lambda: self._choose(seen, ask))
        by_id = {message.id: message for message in seen.history}
        question = self._turn.question
        attached = await self._attachments.attach(seen.media, question.sources, selection.media, also_attach)
        picks = [
            pick for pick in selection.messages if pick.id not in seen.already_said or pick.id == ask.quotes
        ]
        posters = [record.message for record in attached.records if record.message in by_id]
        shown = [by_id[id_] for id_ in dict.fromkeys([*(pick.id for pick in picks), *posters])]
        lines, budget = self._lines(shown, attached)
        recalled = _within(recalled, budget)
        shown = [message for message in shown if message.id in lines]

        reasons = {pick.id: pick.reason for pick in (*selection.messages, *selection.media)}
        given = turns.Given(
            selection.scope,
            tuple((message.id, reasons.get(message.id, "posted_the_file")) for message in shown),
            tuple((record.handle, reasons.get(record.handle, "own_file")) for record in attached.records),
            tuple(memory.id for memory in recalled),
            len(attached.left_out),
        )
        sections = [
            (
                "From the service",
                [layout.item(shorten(ask.briefing, MAX_SERVICE_NOTE_CHARS))] if ask.briefing else [],
            ),
            ("Remembered from this chat", [layout.item(remembering.render(memory)) for memory in recalled]),
            ("From shared memory", await self._shared(seen.session, ask, recalled)),
            (
                "Earlier messages, oldest first",
                [lines[message.id] for message in seen.history if message.id in lines],
            ),
            ("Text of attached documents", attached.documents),
            ("Could not be shown", [*attached.left_out, *self._unread(ask, shown)]),
            ("Other files in this chat, for open_attachment", self._others(seen, attached, by_id)),
        ]
        if not await self._store.insist(self._commit, seen.session, given, shown, recalled, attached.records):
            raise Over
        occasion = (
            _OCCASIONS["approval"]
            if question.approval
            else _OCCASIONS["job"]
            if question.job
            else "Message to you"
        )
        return Prompt(
            seen.session,
            layout.question(ask, chat.name_of, occasion) + _asked_back(question),
            layout.context(sections, chat.workspace if seen.has_file_tools else None),
            tuple(attached.files),
        )

    async def _fetch(self, message_id: str) -> bool:
        """Complete a message that we lack, or hold only in part."""
        chat, connector = self._chat, self._connector
        if not isinstance(connector, Fetches) or (message_id == self._ask.id and not self._ask.partial):
            return False
        if not await self._store.insist(self._lacks, message_id):
            return False
        self._slot.give_back()
        with trio.move_on_after(NETWORK_DEADLINE):
            try:
                await self._store.insist(self._keep, await connector.fetch(chat.external_id, message_id))
                return True
            except Unavailable as failure:
                log.info("%s: could not fetch message %s: %s", chat, message_id, failure)
        self._unreadable.add(message_id)
        return False

    def _lacks(self, tx: Tx, message_id: str) -> bool:
        stored = messages.get(tx, self._chat, message_id)
        return stored.partial if stored else not messages.was_deleted(tx, self._chat, message_id)

    def _keep(self, tx: Tx, message: Message) -> None:
        chat = self._chat
        # After a clear, the service still has what we were told to forget.
        if message.at <= chat.cleared_at:
            return
        message = replace(message, text=message.text[:MAX_MESSAGE_CHARS], quoted=None, partial=False)
        if not messages.replace(tx, chat, message, 0):
            expires_at = tx.now + self._chat.settings.tier0_ttl_seconds
            messages.add(tx, [messages.row(tx, chat, message, expires_at)])
        media.want(tx, chat, message)

    def _open_session(self, tx: Tx) -> tuple[str, bool]:
        self._gate.require_live(tx)
        return lanes.use(tx, self._chat, self._turn.lane)

    def _snapshot(self, tx: Tx, session: str, fresh: bool) -> _Snapshot:
        """Read the whole history, off the writer. `_commit` checks that what was picked still stands."""
        chat, settings, ask = self._chat, self._chat.settings, self._ask
        history = (
            messages.recent(tx, chat, settings.tier0_max_count) if settings.tier0_context_enabled else []
        )
        ids = [message.id for message in history]
        if ask.id in ids:
            # In a thread, our answer to the previous question may be later than this one.
            place = ids.index(ask.id)
            history[place:] = [message for message in history[place:] if message.author.kind == "self"]
        anchors = (messages.get(tx, chat, id_) for id_ in {ask.thread, ask.quotes} - {*ids, ask.id} if id_)
        # Shown again, they would fail this turn too. A quote asks for it all the same.
        refused = turns.refused_by_model(tx, chat) - {ask.id, ask.quotes}
        history = [message for message in [*filter(None, anchors), *history] if message.id not in refused]
        offered = self._gate.offers(tx)
        return _Snapshot(
            session,
            fresh,
            sorted(history, key=lambda message: message.at),
            memories.every(tx, chat),
            media.every(tx, chat),
            turns.said_in(tx, chat, session),
            has_file_tools=offered is None or bool(offered - ALWAYS_ON - set(Mandate().tools)),
        )

    def _choose(self, seen: _Snapshot, ask: Message) -> tuple[Selection, list[Memory]]:
        name_of = self._chat.name_of
        by_message: dict[str, list[Media]] = {}
        for record in seen.media:
            attachment = record.encrypted.attachment
            kind = "audio" if attachment.kind == "voice" else attachment.kind
            by_message.setdefault(record.message, []).append(Media(record.handle, kind, attachment.name))

        def as_line(message: Message) -> Line:
            return Line(
                message.id,
                name_of(message.author),
                layout.spoken(message, name_of),
                min(message.at, ask.at),
                tuple(map(name_of, message.mentions)),
                message.quotes,
                message.thread,
                tuple(by_message.get(message.id, ())),
            )

        question = as_line(ask)
        selection = select([as_line(message) for message in seen.history], question)
        if self._turn.question.job or ask.hidden == "exchange":
            selection = _with_recent_discussion(selection, seen.history)
        return selection, recall.recall(seen.memories, question.text, seen.session, seen.fresh, ask.at)

    def _lines(self, shown: Sequence[Message], attached: Attached) -> tuple[dict[str, str], int]:
        """Best first, and no one message takes more than half of what is left while others wait."""
        lines, budget = {}, self._chat.settings.max_context_chars
        for index, message in enumerate(shown):
            notes = [f"attached here: {label(r)}" for r in attached.records if r.message == message.id]
            overhead = len(layout.line(replace(message, text=""), self._chat.name_of, 0, notes)) + 1
            share = budget if index == len(shown) - 1 else max(budget // 2, min(budget, _MIN_LINE_CHARS))
            text = layout.line(message, self._chat.name_of, max(share - overhead, 1), notes)
            if share > overhead:
                lines[message.id] = text
                budget -= len(text)
        return lines, budget

    async def _shared(self, session: str, ask: Message, recalled: Sequence[Memory]) -> list[str]:
        chat = self._chat
        if self._shared_memory is None:
            return []
        known = frozenset(memory.id for memory in recalled)
        caller = Caller(chat, session, self._turn.id, chat.settings.shared_project, known)
        found = await self._shared_memory.recall(caller, ask.text)
        return [layout.item(f"{hit.author}: {hit.text}" if hit.author else hit.text) for hit in found]

    def _unread(self, ask: Message, shown: Iterable[Message]) -> list[str]:
        problems = []
        if any(message.partial for message in (ask, *shown)):
            problems.append("- A forwarded message could not be read. Say so if it matters.")
        if ask.quotes in self._unreadable:
            problems.append("- The message that this one quotes could not be read.")
        return problems

    def _others(self, seen: _Snapshot, attached: Attached, by_id: dict[str, Message]) -> list[str]:
        others = [r for r in seen.media if r.message in by_id and r not in attached.records][
            -_MAX_OTHER_FILES:
        ]
        return [
            layout.item(f"{label(r)}, from {self._chat.name_of(by_id[r.message].author)}") for r in others
        ]

    def _commit(
        self,
        tx: Tx,
        session: str,
        given: turns.Given,
        shown: Sequence[Message],
        recalled: Sequence[Memory],
        records: Sequence[media.Record],
    ) -> bool:
        """From here on, withdrawing any of these reaches this turn and what it makes.

        False if the question was edited meanwhile, and the turn is to start afresh.
        """
        chat = self._chat
        self._gate.require_live(tx)
        question = next(turn.question for turn in turns.unfinished(tx, chat) if turn.id == self._turn.id)
        if question != self._turn.question:
            lifecycle.requeue(tx, self._turn.id)
            tx.wake("actor", chat.id)
            return False
        if (
            any(messages.get(tx, chat, message.id) != message for message in shown)
            or (recalled and not set(recalled) <= set(memories.every(tx, chat)))
            or any(media.outcome_of(tx, record.encrypted.file)[0] != "stored" for record in records)
            or lanes.use(tx, chat, self._turn.lane)[0] != session
        ):
            raise Outdated
        lifecycle.note_given(tx, self._turn.id, session, given)
        sources = [*question.sources, *(message.id for message in shown)]
        derivations.note_shown(tx, chat, self._turn.id, session, sources, [memory.id for memory in recalled])
        return True


def _asked_back(question: turns.Question) -> str:
    answered = question.clarification.answered if question.clarification else []
    items = [layout.item(f"You asked: {query.text}\nThey answered: {said.text}") for query, said in answered]
    return (
        "\n".join(["\n\n[You asked back, and now have the answer. Go on from there.]", *items])
        if items
        else ""
    )


def _with_recent_discussion(selection: Selection, history: Sequence[Message]) -> Selection:
    """A job or an aside follows no exchange, and is usually about whatever was discussed lately."""
    picked = {pick.id for pick in selection.messages}
    latest = [
        Pick(m.id, "recent_discussion")
        for m in reversed(history)
        if m.id not in picked and m.author.kind != "self"
    ]
    return replace(selection, messages=(*selection.messages, *latest[:20]))


def _within(recalled: Sequence[Memory], chars: int) -> list[Memory]:
    kept = []
    for memory in recalled:
        if (cost := len(remembering.render(memory))) <= chars:
            kept.append(memory)
            chars -= cost
    return kept
