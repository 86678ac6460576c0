"""What each inbox event means. One function decides whether a message starts, joins or stops a turn."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ...platforms.port import Choice, Command, Decision, Deleted, Echo, Edited, Fork, Message, Person
from ..history.names import Directory
from ..history.search import reading
from ..model.agent import Agent
from ..model.chat import MAX_MESSAGE_CHARS, Chat
from ..model.slash import slash_command, tag_words
from ..outbox import posting, sender
from ..permissions import approvals
from ..store import chats, derivations, inbox, lanes, ledger, media, messages, turns
from ..store.database import Store
from ..store.transaction import Tx
from ..store.turns import CHAT_LANE, Question
from ..tasks import alarms
from ..turns import clarifying, lifecycle, replies
from ..turns.lifecycle import State
from ..turns.runner import Turn
from . import addressing, forgetting, forking, lost_keys
from .addressing import BOT_EXCHANGE_SECONDS, MAX_BOT_TURNS, MAX_WAITING_QUESTIONS
from .commands import rights, tag
from .commands.call import Call
from .commands.erasing import Erased

_NAME_SECONDS = 2
_HAN = re.compile("[\u4e00-\u9fff]")
_KANA = re.compile("[\u3040-\u30ff]")


class Dispatcher:
    def __init__(
        self,
        store: Store,
        agent: Agent,
        directory: Directory,
        warnings: Mapping[str, str],
        running: Mapping[str, Turn],
    ) -> None:
        self._store = store
        self._agent = agent
        self._directory = directory
        self._warnings = warnings
        self._running = running
        self._told_busy = False

    async def handle(self, chat: Chat, seq: int) -> Erased | None:
        """Handle one inbox item and mark it done. Returns a clear that is still to be reported."""
        item = await self._store.run(inbox.read, chat, seq)
        event = item.event
        if isinstance(event, Decision | Choice):
            event = replace(event, author=await self._directory.with_aliases(event.author))
            item = replace(item, event=event)
        if isinstance(event, Decision) or (
            isinstance(event, Message | Command) and tag_words(event.text) is not None
        ):
            # Counted from its arrival, so that a row of commands cannot add up their waits before a stop.
            until = await self._store.run(inbox.received_at, seq) + _NAME_SECONDS
            await self._directory.learn([event.author], min(until - self._store.now(), _NAME_SECONDS))
        if isinstance(event, Message | Command) and await self._steers_a_turn(chat, item, event):
            return None
        if item.rule == "reply" and isinstance(event, Message) and await self._is_for_another(chat, event):
            await self._store.run(inbox.finish, seq, "for_another")
            return None
        speakers = await self._speakers_for(chat, event) if isinstance(event, Message | Command) else ()
        running = [turn.record for turn in self._running.values()]
        return await self._store.run(self._apply, chat, item, running, speakers)

    async def _is_for_another(self, chat: Chat, message: Message) -> bool:
        others = [p for p in await self._store.read(reading.speakers, chat) if p.id != message.author.id]
        await self._directory.learn(others, _NAME_SECONDS)
        return addressing.is_for_another(message, reading.names_of(chat, others).values())

    async def _speakers_for(self, chat: Chat, event: Message | Command) -> Collection[str]:
        if tag.needs_speakers(tag_words(event.text) or "") and chat.settings.is_admin(event.author):
            return await self._store.read(messages.speakers, chat, chat.settings.tier0_max_count)
        return ()

    async def _steers_a_turn(self, chat: Chat, item: inbox.Item, event: Message | Command) -> bool:
        name, words = slash_command(event.text)
        if item.rule == "not_addressed" or name != "steer" or not words:
            return False
        for record in _turns_meant(chat, event, [turn.record for turn in self._running.values()]):
            if self._agent.steer(self._running[record.lane], f"{chat.name_of(event.author)} adds: {words}"):
                await self._store.insist(self._note_steered, chat, item, record.id)
                return True
        return False

    def _note_steered(self, tx: Tx, chat: Chat, item: inbox.Item, turn: str) -> None:
        inbox.finish(tx, item.seq, "command")
        if isinstance(item.event, Message) and (session := turns.session_of(tx, turn)):
            derivations.note_shown(tx, chat, turn, session, [item.event.id])

    def _apply(
        self, tx: Tx, chat: Chat, item: inbox.Item, running: list[turns.Record], speakers: Collection[str]
    ) -> Erased | None:
        inbox.finish(tx, item.seq)
        match event := item.event:
            case Edited():
                forgetting.edit_message(tx, chat, event)
            case Deleted():
                forgetting.delete_message(tx, chat, event.message_id)
            case Echo():
                sender.confirm_echo(tx, chat, event, replies.note_delivered)
            case Fork():
                forking.fork(tx, chat, event)
            case Decision():
                reply = rights.judge(tx, chat, event.approval, event.author, event.approved, event.verified)
                if reply and not event.verified:
                    posting.notify(tx, chat, chat.target_of(event), reply)
            case Choice() if alarms.press(tx, chat, event):
                pass
            case Choice() | Message() if isinstance(event, Choice) or item.rule == "not_addressed":
                if clarifying.take_answer(tx, chat, event, None):
                    inbox.finish(tx, item.seq, "clarified")
            case Message() | Command():
                return self._on_addressed(tx, chat, item, event, running, speakers)
        return None

    def _on_addressed(
        self,
        tx: Tx,
        chat: Chat,
        item: inbox.Item,
        event: Message | Command,
        running: list[turns.Record],
        speakers: Collection[str],
    ) -> Erased | None:
        name, words = slash_command(event.text)
        arguments = tag_words(event.text)
        if item.rule == "too_long":
            posting.notify(tx, chat, chat.target_of(event), chat.phrase("too_long", chars=MAX_MESSAGE_CHARS))
        elif event.author.kind == "bot" and not _bot_may_go_on(tx, chat):
            inbox.finish(tx, item.seq, "bot_exchange")
        elif arguments is not None or name == "help":
            inbox.finish(tx, item.seq, "command")
            return tag.run(Call(tx, chat, event, item.seq, arguments or "", tuple(self._warnings), speakers))
        elif name == "steer" and words:
            # Too early or too late to steer, so it is the next question.
            self._queue(tx, chat, item, replace(_as_message(tx, event), text=words))
        elif (
            name in ("stop", "new", "reset", "steer")
            or (name and isinstance(event, Command))
            or self._agent.is_command(name)
        ):
            inbox.finish(tx, item.seq, "command")
            posting.notify(
                tx, chat, chat.target_of(event), _control(tx, chat, event, name, running, self._agent)
            )
        elif addressing.says_stop(event.text) and (theirs := _own_turns(chat, event, running)):
            inbox.finish(tx, item.seq, "command")
            for turn in theirs:
                _stop(tx, chat, turn, event.author)
            posting.notify(tx, chat, chat.target_of(event), chat.phrase("stopped"))
        elif isinstance(event, Message) and clarifying.take_answer(tx, chat, event, _lane_of(event)):
            inbox.finish(tx, item.seq, "clarified")
        else:
            message, stored = _as_message(tx, event), messages.get(tx, chat, event.id)
            self._queue(tx, chat, item, replace(message, text=stored.text) if stored else message)
        return None

    def _queue(self, tx: Tx, chat: Chat, item: inbox.Item, message: Message) -> None:
        waiting = turns.count(tx, chat, State.QUEUED)
        if messages.was_deleted(tx, chat, message.id):
            inbox.finish(tx, item.seq, "withdrawn")
        elif waiting >= MAX_WAITING_QUESTIONS:
            inbox.finish(tx, item.seq, "busy")
            if not self._told_busy:
                posting.notify(
                    tx, chat, chat.target_of(message), chat.phrase("busy", count=MAX_WAITING_QUESTIONS)
                )
            self._told_busy = True
        else:
            self._told_busy &= waiting > MAX_WAITING_QUESTIONS // 2
            if message.text.strip() and (language := _language_of(message.text)) != chat.language:
                chats.update(tx, chat, language=language)
            target = chat.target_of(item.event if isinstance(item.event, Command) else message)
            lost_keys.tell_asker(tx, chat, target)
            lifecycle.add(tx, chat, _lane_of(message), Question(message, replace(target, private=False)))
            if message.hidden != "nothing":
                # With no line in history, its files last as long as its turn.
                media.want(tx, chat, message)


def _lane_of(event: Message | Command) -> str:
    if not isinstance(event, Message):
        return CHAT_LANE
    return turns.aside_lane(event.author.id) if event.hidden == "exchange" else event.thread or CHAT_LANE


def _language_of(text: str) -> str:
    return "zh" if _HAN.search(text) and not _KANA.search(text) else "en"


def _as_message(tx: Tx, event: Message | Command) -> Message:
    if isinstance(event, Message):
        return event
    return Message(
        event.chat,
        event.id,
        event.author,
        event.text,
        event.at or tx.now,
        direct=event.direct,
        route=event.route,
    )


def _bot_may_go_on(tx: Tx, chat: Chat) -> bool:
    so_far = chat.bot_turns if tx.now - chat.bot_turn_at < BOT_EXCHANGE_SECONDS else 0
    chats.update(tx, chat, bot_turns=so_far + 1, bot_turn_at=tx.now)
    return so_far < MAX_BOT_TURNS


def _turns_meant(chat: Chat, event: Message | Command, running: Iterable[turns.Record]) -> list[turns.Record]:
    """Those that this person may stop or steer: in this thread, or outside threads any, this lane's first."""
    lane = _lane_of(event)
    theirs = [
        turn
        for turn in running
        if turn.question.message.author.id == event.author.id or chat.settings.is_admin(event.author)
    ]
    here = [turn for turn in theirs if lane in (turn.lane, turn.question.target.thread)]
    return here or (theirs if lane in (CHAT_LANE, turns.aside_lane(event.author.id)) else [])


def _own_turns(chat: Chat, event: Message | Command, running: Iterable[turns.Record]) -> list[turns.Record]:
    """Unlike `/stop`, a bare word reaches nobody else's, and background work only if nothing else runs."""
    own = [turn for turn in running if turn.question.message.author.id == event.author.id]
    return _turns_meant(chat, event, [turn for turn in own if not turn.question.job] or own)


def _stop(tx: Tx, chat: Chat, turn: turns.Record, person: Person) -> bool:
    approvals.cancel(tx, chat, lambda approval: approval.turn == turn.id, person)
    return lifecycle.end(tx, turn.id, State.STOPPED, f"stopped by {person.id}")


def _control(
    tx: Tx, chat: Chat, event: Message | Command, name: str, running: list[turns.Record], agent: Agent
) -> str:
    if name == "steer":
        return chat.phrase("steer_usage")
    if name not in ("stop", "new", "reset"):
        # A native command can bear any name, and the ledger holds no text.
        action = name if agent.is_command(name) else ""
        ledger.record(
            tx,
            chat,
            "command",
            requester=event.author.id,
            action=action,
            outcome="denied:not_allowed",
        )
        return chat.phrase("command_not_here", name=name)
    running = [
        *running,
        *(turn for turn in turns.unfinished(tx, chat) if turn.state == State.ASKING),
    ]
    meant = _turns_meant(chat, event, running)
    if name == "stop":
        stopped = [_stop(tx, chat, turn, event.author) for turn in meant]
        return chat.phrase("stopped" if any(stopped) else "not_yours" if running else "nothing_running")
    lane = _lane_of(event)
    if any(turn.lane == lane and turn not in meant and turn.state != State.ASKING for turn in running):
        return chat.phrase("not_yours")
    for turn in running:
        if turn.lane == lane and turn in meant:
            _stop(tx, chat, turn, event.author)
    if session := lanes.sessions(tx, chat).get(lane):
        lanes.retire(tx, chat.id, [session])
    return chat.phrase("fresh_start")
