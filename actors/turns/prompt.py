"""Gathering what a turn is shown: the messages, files and memories that matter, within their budgets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import trio

from ...platforms.port import Connector, Message
from ..history.attachments import Attached, Attachments, label
from ..history.evidence.model import Line, Media, Pick, Selection
from ..history.evidence.selector import select
from ..history.fetching import Fetcher
from ..history.links import read_links
from ..history.lookback import Lookback, look_back
from ..history.names import Directory
from ..history.search import reading
from ..memory import recall, remembering
from ..memory.shared import Caller, SharedMemory
from ..model import layout
from ..model.agent import Over, Prompt
from ..model.chat import Chat
from ..model.settings import Mandate
from ..model.tools import ALWAYS_ON
from ..model.wording import shorten
from ..permissions.gate import Gate
from ..store import archives, derivations, lanes, media, memories, messages, turns
from ..store.database import Store
from ..store.memories import Memory
from ..store.transaction import Tx
from . import bearings, lifecycle
from .slots import Slot

MAX_SERVICE_NOTE_CHARS = 20_000
_MAX_OTHER_FILES = 10
_MIN_LINE_CHARS = 200
_OCCASIONS = {
    "job": "A task that you were given earlier is due: do it now, and answer with its result",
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
    # How many messages the whole history has besides the question, and the date of the oldest.
    extent: tuple[int, float | None]
    archive: archives.Archive | None
    refused: set[str]
    # The questions that were answered.
    asked: set[str]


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
        self._fetcher = Fetcher(chat, store, connector, slot.give_back)
        self._directory = directory
        self._shared_memory = shared_memory
        self._chat = chat
        self._turn = turn
        self._ask = turn.question.message
        self._gate = gate
        self._attachments = attachments
        self._slot = slot

    async def gather(self, also_attach: Sequence[str] = ()) -> Prompt:
        """Build the prompt, and record what is in it. Raises `Outdated` or `Over`."""
        chat, question = self._chat, self._turn.question
        ask, seen = await self._read()
        zone, chat_name = await self._look_up(ask, seen)
        lookback = await self._look_back(ask, seen, zone)
        selection, recalled = await self._store.offload(lambda: self._choose(seen, ask))
        by_id = {message.id: message for message in seen.history}
        again = [await self._store.read(media.by_handle, chat, handle) for handle in also_attach]
        records = list(dict.fromkeys([*seen.media, *filter(None, again)]))
        attached = await self._attachments.attach(records, question.sources, selection.media, also_attach)
        picks = [
            pick for pick in selection.messages if pick.id not in seen.already_said or pick.id == ask.quotes
        ]
        posters = [record.message for record in attached.records if record.message in by_id]
        shown = [by_id[id_] for id_ in dict.fromkeys([*(pick.id for pick in picks), *posters])]
        lines, budget = self._lines(shown, attached)
        recalled = _within(chat, recalled, budget)
        reasons = {pick.id: pick.reason for pick in (*selection.messages, *selection.media)}
        for message, (reason, text) in reversed(list(lookback.lines.items())):
            is_known = message.id in seen.already_said and reason != "recap"
            if not (is_known or message.id in seen.refused):
                by_id.setdefault(message.id, message)
                reasons.setdefault(message.id, reason)
                if message.id not in posters and len(text) > len(lines.get(message.id, "")):
                    lines[message.id] = text
        shown = [by_id[id_] for id_ in lines]
        files = await self._store.read(media.of_messages, chat, by_id)
        picked = [by_id[pick.id] for pick in picks if pick.id in lines]
        linked = await read_links(self._connector, ask, picked, self._slot.give_back)
        unread = self._unread(ask, shown)

        given = turns.Given(
            selection.scope,
            tuple((message.id, reasons.get(message.id, "posted_the_file")) for message in shown),
            tuple((record.handle, reasons.get(record.handle, "own_file")) for record in attached.records),
            tuple(memory.id for memory in recalled),
            len(attached.left_out),
            (*attached.unread, *linked.unread, *unread),
        )
        sections = [
            ("This chat's name", [layout.item(chat_name)] if chat_name else []),
            (
                "From the service",
                [layout.item(shorten(ask.briefing, MAX_SERVICE_NOTE_CHARS))] if ask.briefing else [],
            ),
            (
                "Remembered from this chat",
                [layout.item(remembering.render(memory, chat)) for memory in recalled],
            ),
            ("From shared memory", await self._shared(seen.session, ask, recalled)),
            (
                "Earlier messages, oldest first",
                [lines[message.id] for message in _in_order(by_id.values()) if message.id in lines],
            ),
            ("Text of attached documents", [*attached.documents, *linked.documents]),
            ("Could not be shown", [*attached.left_out, *linked.left_out, *map(layout.item, unread)]),
            ("Other files in this chat, for open_attachment", self._others(files, attached, by_id)),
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
        notes = [
            *bearings.time_zones(chat, ask, zone),
            *bearings.mentions(chat),
            *bearings.history(chat, *seen.extent, seen.archive, len(lines), lookback),
        ]
        return Prompt(
            seen.session,
            layout.question(ask, chat, occasion) + _asked_back(question),
            layout.context(sections, chat.workspace if seen.has_file_tools else None, notes),
            tuple(attached.files),
        )

    async def _read(self) -> tuple[Message, _Snapshot]:
        """The question and the recent history, completed from the service where they need it."""
        chat, ask, fetcher = self._chat, self._ask, self._fetcher
        if ask.thread and ask.thread != ask.id and chat.settings.tier0_context_enabled:
            await fetcher.thread(ask.thread, before=ask.at)
        for anchor in dict.fromkeys(filter(None, (ask.quotes, ask.thread))):
            if anchor != ask.id:
                await fetcher.message(anchor)
        opened = await self._store.insist(self._open_session)
        seen = await self._store.read(self._snapshot, *opened)
        partial = [message.id for message in [*seen.history[-20:], ask] if message.partial]
        if any([await fetcher.message(message_id) for message_id in partial[-3:]]):
            seen = await self._store.read(self._snapshot, *opened)
        whole = await self._store.insist(messages.get, chat, ask.id) if ask.partial else None
        return whole or ask, seen

    async def _look_up(self, ask: Message, seen: _Snapshot) -> tuple[tzinfo, str | None]:
        """Learn the speakers' names. Returns the asker's zone and the chat's name."""
        chat, directory, pause = self._chat, self._directory, self._slot.give_back
        said = [ask, *reversed(seen.history)]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(directory.learn_setting, chat.external_id, chat.direct, ask.author, pause)
            await directory.learn([p for m in said for p in (m.author, *m.mentions)], before_waiting=pause)
        return directory.zone_of(ask.author) or chat.zone, directory.chat_name(chat.external_id)

    async def _look_back(self, ask: Message, seen: _Snapshot, zone: tzinfo) -> Lookback:
        chat = self._chat
        if not chat.settings.tier0_context_enabled:
            return Lookback()
        speakers = (
            await self._store.read(reading.speakers, chat)
            if chat.settings.history_days
            else [m.author for m in seen.history]
        )
        await self._directory.learn(speakers, before_waiting=self._slot.give_back)
        return await self._store.read(look_back, chat, ask, zone, reading.names_of(chat, speakers))

    def _open_session(self, tx: Tx) -> tuple[str, bool]:
        self._gate.require_live(tx)
        return lanes.use(tx, self._chat, self._turn.lane)

    def _snapshot(self, tx: Tx, session: str, fresh: bool) -> _Snapshot:
        """Read the recent history, off the writer. `_commit` checks that what was picked still stands."""
        chat, settings, ask = self._chat, self._chat.settings, self._ask
        since = ask.at - settings.tier0_ttl_seconds if settings.history_days else 0
        history = (
            messages.recent(tx, chat, settings.tier0_max_count, since)
            if settings.tier0_context_enabled
            else []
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
        stored, oldest = messages.extent(tx, chat)
        return _Snapshot(
            session,
            fresh,
            _in_order(history),
            memories.every(tx, chat),
            media.of_messages(tx, chat, [*self._turn.question.sources, *(said.id for said in history)]),
            turns.said_in(tx, chat, session),
            has_file_tools=offered is None or bool(offered - ALWAYS_ON - set(Mandate().tools)),
            extent=(stored - messages.is_known(tx, chat, ask.id), oldest),
            archive=archives.get(tx, chat),
            refused=refused,
            asked={message.quotes for message in history if message.author.kind == "self" and message.quotes},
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
                with_bot=message.mentions_us or message.id in seen.asked or message.author.kind == "self",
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
            overhead = len(layout.line(replace(message, text=""), self._chat, 0, notes)) + 1
            share = budget if index == len(shown) - 1 else max(budget // 2, min(budget, _MIN_LINE_CHARS))
            text = layout.line(message, self._chat, max(share - overhead, 1), notes)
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
            problems.append("A forwarded message could not be read. Say so if it matters.")
        if self._fetcher.thread_is_incomplete:
            problems.append("Some of this thread's messages may be missing: the service did not give them.")
        if ask.quotes in self._fetcher.unreadable:
            problems.append("The message that this one quotes could not be read.")
        return problems

    def _others(
        self, files: Sequence[media.Record], attached: Attached, by_id: dict[str, Message]
    ) -> list[str]:
        others = [r for r in files if r.handle not in {shown.handle for shown in attached.records}]
        others = sorted(others, key=lambda record: by_id[record.message].at)[-_MAX_OTHER_FILES:]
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
            not messages.all_stand(tx, chat, shown)
            or (recalled and not set(recalled) <= set(memories.every(tx, chat)))
            or any(media.outcome_of(tx, record.encrypted.file)[0] != "stored" for record in records)
            or lanes.use(tx, chat, self._turn.lane)[0] != session
        ):
            raise Outdated
        lifecycle.note_given(tx, self._turn.id, session, given)
        sources = [*question.sources, *derivations.sources_in([question.message, *shown])]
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


def _in_order(said: Iterable[Message]) -> list[Message]:
    return sorted(said, key=lambda message: message.at)


def _within(chat: Chat, recalled: Sequence[Memory], chars: int) -> list[Memory]:
    kept = []
    for memory in recalled:
        if (cost := len(remembering.render(memory, chat))) <= chars:
            kept.append(memory)
            chars -= cost
    return kept
