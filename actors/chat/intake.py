"""The way in: events are sorted, encrypted and committed in batches, before anything is acknowledged.

Chatter goes straight to history and wakes nobody. Only what needs an actor enters the inbox.
"""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import trio

from ...platforms.port import (
    Choice,
    Command,
    Decision,
    Deleted,
    Echo,
    Edited,
    Event,
    Fork,
    Message,
    NotStored,
)
from ..model.chat import MAX_MESSAGE_CHARS, ChatRow
from ..model.faults import report
from ..model.slash import is_tag_command, tag_words
from ..outbox import posting
from ..store import chats, forgotten, inbox, media, messages, outbox, state, turns
from ..store.database import Store
from ..store.transaction import Tx
from ..store.wakeups import WakeUp
from ..turns.lifecycle import State
from . import addressing
from .addressing import RULES, TRIGGERS
from .maker import ChatMaker

log = logging.getLogger(__name__)
# How far a flooded chat's history may overshoot before it is cut back. Reads never see the excess.
_TRIM_EVERY = 64
# In one commit, which acknowledgements wait for.
_ROWS_PER_TRIM = 400


class Batch:
    """The receipt for everything submitted while the previous commit was under way."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.state: dict[str, Any] = {}
        self.failure: str | None = None
        self.settled = trio.Event()

    async def wait(self) -> None:
        if not self.settled.is_set():
            await self.settled.wait()
        if self.failure:
            raise NotStored(self.failure)


class Intake:
    def __init__(self, store: Store, maker: ChatMaker, pass_on: Callable[[Event], None]) -> None:
        """`pass_on` takes the events of chats that are not enabled."""
        self._store = store
        self._pass_on = pass_on
        self._maker = maker
        self._open = Batch()
        self._wakeup = WakeUp()
        # Messages added per chat since its last trim. Touched only on the store's thread.
        self._untrimmed: Counter[int] = Counter()
        # The latest message's date less the time of its arrival: the least that the clocks differ by.
        self._lead = 0.0
        self.last_event_at: float | None = None
        self.messages_heard = 0

    def submit(self, events: Sequence[Event], state: Mapping[str, Any] | None = None) -> Batch:
        self._open.events += events
        if state:
            self._open.state.update(state)
        self._wakeup.ring()
        return self._open

    async def run(self) -> None:
        while True:
            await self._wakeup.wait()
            batch, self._open = self._open, Batch()
            if batch.events:
                self.last_event_at = self._store.now()
            try:
                for_hermes = await self._commit(batch)
            except NotStored as failure:
                self._fail(batch, str(failure))
                continue
            except BaseException as error:
                self._fail(batch, f"storing was cut short ({type(error).__name__}); see the log")
                raise
            batch.settled.set()
            self.messages_heard += sum(isinstance(event, Message) for event in batch.events)
            for event in for_hermes:
                self._pass_on(event)

    def _fail(self, batch: Batch, failure: str) -> None:
        # What is waiting fails too: its cursor would otherwise skip the events that were lost.
        waiting, self._open = self._open, Batch()
        for each in (batch, waiting):
            each.failure = failure
            each.settled.set()

    async def _commit(self, batch: Batch) -> list[Event]:
        store = self._store
        try:
            return await store.run(self._admit, batch.events, batch.state)
        except NotStored:
            raise
        except Exception as error:  # noqa: BLE001
            if len(batch.events) <= 1:
                report(f"{self._maker.platform}: skipped an event that cannot be stored", error)
                return await store.run(self._admit, [], batch.state)
        # One bad event must not cost the others.
        for_hermes = []
        for event in batch.events:
            single = Batch()
            single.events.append(event)
            for_hermes += await self._commit(single)
        return for_hermes + await store.run(self._admit, [], batch.state)

    def _admit(self, tx: Tx, events: Sequence[Event], new_state: Mapping[str, Any]) -> list[Event]:
        dates = [event.at for event in events if isinstance(event, Message) and event.author.kind != "self"]
        if dates:
            self._lead = max(dates) - tx.now
        skew = self._maker.clock.skew
        sorter = _Sorter(tx, self._maker, arrival=tx.now + (self._lead if skew is None else skew))
        for event in events:
            sorter.sort(event)
        messages.add(tx, sorter.rows)
        state.save(tx, self._maker.platform, new_state)
        added = Counter(row[0] for row in sorter.rows)
        flooded = [id_ for id_ in added if self._untrimmed[id_] + added[id_] >= _TRIM_EVERY]
        self._trim(tx, flooded)
        for chat in flooded:
            del added[chat]
        # Not sooner, since a failed commit takes a new chat with it.
        tx.after_commit.append(partial(self._untrimmed.update, added))
        return sorter.for_hermes

    async def trim_all(self) -> None:
        due = await self._store.insist(lambda tx: sorted(self._untrimmed.items()))
        some, rows = [], 0
        for chat, added in due:
            some.append(chat)
            rows += added + 2  # Finding a chat's oldest rows costs about as much as deleting two.
            if rows >= _ROWS_PER_TRIM or chat == due[-1][0]:
                await self._store.insist(self._trim, some)
                some, rows = [], 0

    def _trim(self, tx: Tx, overfull: Sequence[int]) -> None:
        for chat in overfull:
            del self._untrimmed[chat]
            policy, name = self._maker.policy, chats.get(tx, chat).external_id
            if not (policy.of(name).history_days or name in policy.broken):
                messages.trim(tx, chat, policy.of(name).tier0_max_count)


class _Sorter:
    """Decides where each event of one batch goes."""

    def __init__(self, tx: Tx, maker: ChatMaker, arrival: float) -> None:
        """`arrival` is the present by the service's clock, as near as we know it."""
        self._arrival = arrival
        self._tx = tx
        self._maker = maker
        self._forgotten = forgotten.on(tx, maker.platform)
        self.rows: list[messages.Row] = []
        self.for_hermes: list[Event] = []

    def sort(self, event: Event) -> None:
        tx, policy = self._tx, self._maker.policy
        known = chats.find(tx, self._maker.platform, event.chat)
        if not (known and known.peer) and (peer := _peer_of(event)):
            known = chats.update(tx, self._row_of(event), peer=peer)
        if isinstance(event, Command) and not event.at:
            event = replace(event, at=self._date_of_command(known))
        if isinstance(event, Echo):
            if known and outbox.in_doubt(tx, known):
                inbox.add(tx, known, event, "")
        elif policy.is_enabled(event.chat, known):
            self._sort_enabled(known or self._row_of(event), event)
        elif isinstance(event, Message | Command | Decision | Choice):
            self._sort_other(known, event)
        elif known and isinstance(event, Deleted) and messages.get(tx, known, event.message_id):
            inbox.add(tx, known, event, "")  # Stored while the chat was still enabled.

    def _date_of_command(self, known: ChatRow | None) -> float:
        """It came after all that we have heard, whatever any clock says."""
        if known is None:
            return self._arrival
        unwritten = (at for chat, _, at, *_ in self.rows if chat == known.id)
        return max(self._arrival, known.cleared_at, messages.last_heard_at(self._tx, known), *unwritten)

    def _row_of(self, event: Event) -> ChatRow:
        return chats.ensure(self._tx, self._maker.platform, event.chat)

    def _sort_enabled(self, chat: ChatRow, event: Event) -> None:
        settings = self._maker.policy.of(event.chat)
        match event:
            case Message():
                self._sort_message(chat, event)
            case Edited() if event.message.author.kind != "self":
                inbox.add(self._tx, chat, replace(event, message=_bounded(event.message)), "")
            case Deleted() | Fork() | Decision(verified=True):
                inbox.add(self._tx, chat, event, "")
            case Command() | Decision() | Choice():
                text = event.text if isinstance(event, Command) else ""
                if objection := addressing.objection_to(event.author, text, settings):
                    self._decline(chat, event, objection)
                else:
                    inbox.add(self._tx, chat, event, "command")

    def _sort_message(self, chat: ChatRow, message: Message) -> None:
        tx = self._tx
        settings = self._maker.policy.of(message.chat)
        if message.at <= chat.cleared_at or self._forgotten.covers(message):
            if message.author.kind != "self" and addressing.trigger_of(message, settings):
                self._decline(chat, message, "before_clear")
            return
        if message.profile != chat.profile:
            chat = chats.update(tx, chat, profile=message.profile)
        if chat.bot_turns and message.author.kind in ("member", "guest"):
            chat = chats.update(tx, chat, bot_turns=0)
        if settings.triggers.reply and self._follows_us(chat, message):
            message = replace(message, replies_to_us=True)
        rule = addressing.rule_for(message, settings, self._maker.clock.service_time(tx.now))
        if rule != "not_addressed":
            message = addressing.without_prefix(message, settings)
            if rule in TRIGGERS and len(message.text) > MAX_MESSAGE_CHARS:
                rule = "too_long"
        if message.quoted:
            self._keep(chat, message.quoted, tx.now)
        message = _bounded(message)
        if rule == "not_addressed" or tag_words(message.text) is None:
            said_at = min(self._maker.clock.our_time(message.at), tx.now)
            self._keep(chat, message, said_at, asks=rule in TRIGGERS)
        if rule in TRIGGERS or rule == "too_long":
            inbox.add(tx, chat, message, rule)
        elif rule != "not_addressed":
            self._decline(chat, message, rule)
        elif message.thread and turns.count(tx, chat, State.ASKING):
            inbox.add(tx, chat, message, rule)

    def _follows_us(self, chat: ChatRow, message: Message) -> bool:
        if message.quotes:
            return outbox.is_known(self._tx, chat, message.quotes)
        if message.thread and not message.mentions:
            return messages.we_spoke_in(self._tx, chat, message.thread)
        return False

    def _keep(self, chat: ChatRow, message: Message, since: float, asks: bool = False) -> None:
        """Our own posts are kept as they are delivered, with what they were made from, and never here."""
        ttl = self._maker.policy.of(chat.external_id).keep_seconds
        expires_at = (self._tx.now if asks else since) + ttl
        if (
            message.author.kind != "self"
            and message.hidden == "nothing"
            and message.at > chat.cleared_at
            and not self._forgotten.covers(message)
            and expires_at > self._tx.now
        ):
            self.rows.append(messages.row(self._tx, chat, _bounded(message), expires_at))
            if message.attachments:
                media.want(self._tx, chat, message)

    def _sort_other(self, known: ChatRow | None, event: Message | Command | Decision | Choice) -> None:
        """Of a chat that is not enabled, only the ids of what addresses us are kept."""
        for_hermes = not isinstance(event, Message) or self._is_for_hermes(event)
        addressed = isinstance(event, Message) and (event.direct or event.mentions_us)
        if event.author.kind == "self" or not (for_hermes or addressed):
            return
        tx, policy = self._tx, self._maker.policy
        chat = self._maker(known or self._row_of(event))
        if (
            isinstance(event, Message | Command)
            and is_tag_command(event.text, "admin enable")
            and chat.settings.is_admin(event.author)
        ):
            if chat.settings.mode == "active":
                inbox.add(tx, chat, event, "command")
            return
        too_old = chat.settings.max_answer_age_seconds or float("inf")
        if chat.switch == "off":
            rule = "disabled"
        elif policy.settings.other_chats == "ignore" or not for_hermes:
            rule = "not_enabled"
        elif chat.settings.mode == "observe":
            rule = "observe"
        elif isinstance(event, Message) and tx.now - self._maker.clock.our_time(event.at) > too_old:
            rule = "too_old"
        else:
            rule = "to_hermes"
        is_tag = isinstance(event, Message | Command) and tag_words(event.text) is not None
        if not self._decline(chat, event, rule):
            return
        if isinstance(event, Command) and is_tag:
            posting.notify(tx, chat, chat.target_of(event), chat.phrase("not_enabled"))
        elif rule == "to_hermes":
            self.for_hermes.append(event)

    def _is_for_hermes(self, message: Message) -> bool:
        rules = self._maker.builtin_rules
        return rules.is_for_hermes(message) if rules else message.direct or message.mentions_us

    def _decline(self, chat: ChatRow, event: Message | Command | Decision | Choice, rule: str) -> bool:
        if not inbox.add(self._tx, chat, event, rule, waiting=False):
            return False
        meaning, setting = RULES[rule]
        level = logging.INFO if rule in ("to_hermes", "observe", "bot") else logging.WARNING
        advice = f" (setting: {setting})" if setting else ""
        log.log(
            level,
            "%s: no turn for %s from %s: %s%s",
            chat,
            event.id,
            event.author.id,
            meaning,
            advice,
        )
        return True


def _peer_of(event: Event) -> str:
    event = event.message if isinstance(event, Edited) else event
    if isinstance(event, Message | Command) and event.direct and event.author.kind != "self":
        return "\n".join(event.author.ids)
    return ""


def _bounded(message: Message) -> Message:
    """A quoted message is kept as a row of its own, so that deleting it leaves no copy in this one."""
    if message.quoted is None and len(message.text) <= MAX_MESSAGE_CHARS:
        return message
    quotes = message.quotes or (message.quoted and message.quoted.id) or None
    return replace(message, text=message.text[:MAX_MESSAGE_CHARS], quotes=quotes, quoted=None)
