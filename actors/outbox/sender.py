"""The way out: a conversation's posts leave one at a time, in order, and never twice on a guess."""

import logging
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import trio

from ...crypto.keys import Unreadable
from ...platforms.port import (
    Capabilities,
    Echo,
    Message,
    NotSent,
    Outcome,
    Person,
    Post,
    Reconciles,
    Refused,
    Sent,
    Unknown,
)
from ..memory import remembering
from ..model.faults import backoff, report
from ..store import chats, derivations, files, messages, outbox, turns
from ..store.outbox import Entry
from ..store.transaction import Tx
from ..store.wakeups import WakeUp
from ..venue import Room, Services

log = logging.getLogger(__name__)
US = Person("assistant", "assistant", "self")
# An accepted post needs a moment to show in the service's history.
SETTLING_SECONDS = 3.0
MAX_RECONCILES = 6
GIVE_UP_SECONDS = {"pending": 86400, "parked": 7 * 86400}
FILE_DEADLINE = 900


class AccountPace:
    """For services that limit the whole account: one send at a time, so many in any window."""

    def __init__(self) -> None:
        self._lock = trio.Lock()
        self._finished: deque[float] = deque()

    @asynccontextmanager
    async def slot(self, capabilities: Capabilities) -> AsyncIterator[None]:
        if capabilities.account_rate is None:
            yield
            return
        posts, seconds = capabilities.account_rate
        async with self._lock:
            if len(self._finished) >= posts:
                await trio.sleep_until(self._finished.popleft() + seconds)
            try:
                yield
            finally:
                self._finished.append(trio.current_time())


class Sender:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._paces: dict[str, AccountPace] = {}

    async def serve(self, conversation: int, wakeup: WakeUp) -> None:
        """Returns once nothing is left to send."""
        store = self._services.store
        while True:
            await wakeup.wait(0)
            room, entry = await store.run(self._next, conversation)
            if room is None or entry is None:
                return
            if entry.not_before > store.now():
                await wakeup.wait(min(entry.not_before - store.now(), 60))
            elif entry.state in ("pending", "parked"):
                await self._send(room, entry)
            else:
                await self._reconcile(room, entry)

    def _next(self, tx: Tx, conversation: int) -> tuple[Room | None, Entry | None]:
        room = self._services.room(tx, conversation)
        return room, outbox.head(tx, room.conversation) if room else None

    async def _send(self, room: Room, entry: Entry) -> None:
        capabilities = room.venue.connector.capabilities
        if room.settings.mode == "observe":
            await room.store.run(outbox.end, entry.id, "refused", "the chat is only observed")
            return
        async with self._paces.setdefault(room.venue.name, AccountPace()).slot(capabilities):
            if not await room.store.run(outbox.begin_attempt, entry.id):
                return
            outcome = await _attempt(room, entry)
        try:
            await room.store.insist(settle, room, entry, outcome)
        except trio.Cancelled:
            # Recorded even during shutdown, or the next start would have to doubt it.
            with trio.move_on_after(1, shield=True):
                await room.store.insist(settle, room, entry, outcome)
            raise
        await trio.sleep(capabilities.send_interval)

    async def _reconcile(self, room: Room, entry: Entry) -> None:
        if entry.state == "sending":
            outcome: Outcome = Unknown("it was being sent when the gateway stopped")
        else:
            outcome = await _attempt(room, entry)
        await room.store.insist(settle, room, entry, outcome)


async def _attempt(room: Room, entry: Entry) -> Outcome:
    draft = entry.draft
    approval = draft.approval and replace(
        draft.approval, expires_at=room.venue.service_time(draft.approval.expires_at)
    )
    card = approval or draft.question
    post = Post(entry.id, draft.target, draft.text, card=card, turn=entry.turn, settled=draft.settled)
    if draft.replaces:
        post = replace(post, replaces=await room.store.insist(outbox.message_id, draft.replaces))
        if not post.replaces:
            return Refused("the post that it replaces was never delivered")
    try:
        async with files.copy_for_send(room.store, draft.file) as file:
            return await _hand_over(room, entry, replace(post, file=file))
    except Unreadable:
        return Refused("its stored file is damaged")
    except OSError as error:
        reason = f"its file could not be copied ({error.strerror})"
        return Unknown(reason) if entry.state == "unsure" else NotSent(reason)


async def _hand_over(room: Room, entry: Entry, post: Post) -> Outcome:
    connector = room.venue.connector
    try:
        with trio.move_on_after(FILE_DEADLINE if post.file else connector.capabilities.send_deadline + 5):
            if entry.state != "unsure":
                return await connector.send(post)
            if isinstance(connector, Reconciles):
                return await connector.reconcile(
                    post, room.venue.service_time(entry.first_tried_at or entry.at)
                )
    except Exception as error:  # noqa: BLE001
        report(f"{room.conversation}: sending {entry.id} crashed", error)
        return Unknown("the connector crashed while sending")
    return Unknown("the service did not answer in time")


def settle(tx: Tx, room: Room, entry: Entry, outcome: Outcome) -> None:
    match outcome:
        case Sent(message_id):
            confirm(tx, room, entry.id, message_id)
        case Refused(reason):
            _refuse(tx, room, entry, reason)
        case NotSent(reason, retry_after, parked):
            state = "parked" if parked else "pending"
            if tx.now - entry.at > GIVE_UP_SECONDS[state]:
                _refuse(tx, room, entry, f"gave up retrying: {reason}")
            else:
                outbox.defer(
                    tx, entry.id, state, reason, retry_after or backoff(entry.tries), entry.tries + 1
                )
        case Unknown(reason):
            tries = entry.tries + 1 if entry.state == "unsure" else 0
            if isinstance(room.venue.connector, Reconciles) and tries < MAX_RECONCILES:
                outbox.defer(tx, entry.id, "unsure", reason, SETTLING_SECONDS * 2**tries, tries)
            else:
                outbox.defer(tx, entry.id, "held", reason, 0, tries)
                log.warning(
                    "%s: holding post %s (%s); see `troupe outbox`", room.conversation, entry.id, reason
                )


def _refuse(tx: Tx, room: Room, entry: Entry, reason: str) -> None:
    outbox.end(tx, entry.id, "refused", reason)
    log.warning("%s: post %s was not delivered: %s", room.conversation, entry.id, reason)


def confirm(tx: Tx, room: Room, post: str, message_id: str) -> None:
    """Only now does an answer become something that the conversation has heard, and remembers."""
    conversation = chats.get(tx, room.conversation.id)
    # Read again: a clear or a deletion may have changed it while it was on its way.
    entry = outbox.get(tx, conversation, post)
    message_id = message_id or post
    outbox.end(tx, post, "sent", message_id=message_id)
    tx.wake("sender", conversation.id)
    if entry is None or not entry.turn or not entry.draft.line:
        return
    draft = entry.draft
    target, at = draft.target, chats.time_in(tx, conversation, room.venue.skew)
    line = Message(conversation.external_id, message_id, US, entry.draft.line, at, thread=target.thread)
    if target.reply_to != target.thread:
        line = replace(line, quotes=target.reply_to)
    messages.add(
        tx, [messages.row(tx, conversation, line, tx.now + room.settings.tier0_ttl_seconds, entry.turn)]
    )
    if session := turns.session_of(tx, entry.turn):
        derivations.add(tx, conversation, "session", session, [message_id])
    if draft.memory:
        sources = derivations.sources_of(tx, conversation, "turn", entry.turn)
        remembering.remember(tx, room, draft.memory, [message_id, *sources])


def confirm_echo(tx: Tx, room: Room, echo: Echo) -> None:
    if outbox.is_known(tx, room.conversation, echo.message_id):
        return
    for entry in outbox.in_doubt(tx, room.conversation):
        same_text = bool(echo.text) and entry.draft.text.strip() == echo.text.strip()
        if entry.id == echo.post if echo.post else same_text:
            confirm(tx, room, entry.id, echo.message_id)
            return
