"""The way out: a chat's posts leave one at a time, in order, and never twice on a guess."""

import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

import trio

from ...crypto.keys import Unreadable
from ...platforms.port import (
    Capabilities,
    Connector,
    Echo,
    NotSent,
    Outcome,
    Post,
    Reconciles,
    Refused,
    Sent,
    Unknown,
)
from ..model.chat import Chat
from ..model.faults import backoff, report
from ..store import chats, files, outbox
from ..store.database import Store
from ..store.outbox import Entry
from ..store.transaction import Tx
from ..store.wakeups import WakeUp
from . import posting

log = logging.getLogger(__name__)
# Called in the transaction that marks a post as sent, with the id that the service gave it.
OnDelivered = Callable[[Tx, Chat, Entry, str], None]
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
    """Sends for all the chats of one platform."""

    def __init__(
        self,
        store: Store,
        connector: Connector,
        chat_of: Callable[[Tx, int], Chat],
        on_delivered: OnDelivered,
    ) -> None:
        self._store = store
        self._connector = connector
        self._chat_of = chat_of
        self._on_delivered = on_delivered
        self._pace = AccountPace()

    async def serve(self, chat_id: int, wakeup: WakeUp) -> None:
        """Returns once nothing is left to send."""
        store = self._store
        while True:
            await wakeup.wait(0)
            chat, entry = await store.run(self._next, chat_id)
            if entry is None:
                return
            if entry.not_before > store.now():
                await wakeup.wait(min(entry.not_before - store.now(), 60))
            elif entry.state in ("pending", "parked"):
                await self._send(chat, entry)
            else:
                await self._reconcile(chat, entry)

    def _next(self, tx: Tx, chat_id: int) -> tuple[Chat, Entry | None]:
        chat = self._chat_of(tx, chat_id)
        return chat, outbox.head(tx, chat)

    async def _settle(self, chat: Chat, entry: Entry, outcome: Outcome) -> None:
        can_look_up = isinstance(self._connector, Reconciles)
        await self._store.insist(settle, chat, entry, outcome, can_look_up, self._on_delivered)

    async def _send(self, chat: Chat, entry: Entry) -> None:
        capabilities = chat.capabilities
        if chat.settings.mode == "observe":
            await self._store.run(outbox.end, entry.id, "refused", "the chat is only observed")
            return
        async with self._pace.slot(capabilities):
            if not await self._store.run(outbox.begin_attempt, entry.id):
                return
            outcome = await _attempt(self._store, self._connector, chat, entry)
        try:
            await self._settle(chat, entry, outcome)
        except trio.Cancelled:
            # Recorded even during shutdown, or the next start would have to doubt it.
            with trio.move_on_after(1, shield=True):
                await self._settle(chat, entry, outcome)
            raise
        await trio.sleep(capabilities.send_interval)

    async def _reconcile(self, chat: Chat, entry: Entry) -> None:
        if entry.state == "sending":
            outcome: Outcome = Unknown("it was being sent when the gateway stopped")
        else:
            outcome = await _attempt(self._store, self._connector, chat, entry)
        await self._settle(chat, entry, outcome)


async def _attempt(store: Store, connector: Connector, chat: Chat, entry: Entry) -> Outcome:
    draft = entry.draft
    approval = draft.approval and replace(
        draft.approval, expires_at=chat.clock.service_time(draft.approval.expires_at)
    )
    card = approval or draft.question
    post = Post(
        entry.id,
        draft.target,
        draft.text,
        card=card,
        turn=entry.turn,
        settled=draft.settled,
        pings=draft.pings,
        live=draft.live,
    )
    if draft.replaces:
        post = replace(post, replaces=await store.insist(outbox.message_id, draft.replaces))
        if not post.replaces:
            return Refused("the post that it replaces was never delivered")
    try:
        async with files.copy_for_send(store, draft.file) as file:
            return await _hand_over(connector, chat, entry, replace(post, file=file))
    except Unreadable:
        return Refused("its stored file is damaged")
    except OSError as error:
        reason = f"its file could not be copied ({error.strerror})"
        return Unknown(reason) if entry.state == "unsure" else NotSent(reason)


async def _hand_over(connector: Connector, chat: Chat, entry: Entry, post: Post) -> Outcome:
    try:
        with trio.move_on_after(FILE_DEADLINE if post.file else connector.capabilities.send_deadline + 5):
            if entry.state != "unsure":
                return await connector.send(post)
            if isinstance(connector, Reconciles):
                return await connector.reconcile(
                    post, chat.clock.service_time(entry.first_tried_at or entry.at)
                )
    except Exception as error:  # noqa: BLE001
        report(f"{chat}: sending {entry.id} crashed", error)
        return Unknown("the connector crashed while sending")
    return Unknown("the service did not answer in time")


def settle(
    tx: Tx, chat: Chat, entry: Entry, outcome: Outcome, can_look_up: bool, on_delivered: OnDelivered
) -> None:
    """Record what came of an attempt."""
    chat = chat.with_row(chats.get(tx, chat.id))
    match outcome:
        case Sent(message_id):
            confirm(tx, chat, entry.id, message_id, on_delivered)
        case Refused(reason) if entry.draft.or_post and (current := outbox.get(tx, chat, entry.id)):
            outbox.rewrite(tx, chat, entry.id, replace(current.draft, replaces=None, or_post=False))
            outbox.defer(tx, entry.id, "pending", reason, 0, 0)
        case Refused(reason) if entry.draft.live:
            outbox.end(tx, entry.id, "dropped", reason)
        case Refused(reason):
            _tell_asker(tx, chat, entry)
            _refuse(tx, chat, entry, reason)
        case NotSent(reason, retry_after, parked):
            if entry.state == "unsure" and (current := outbox.get(tx, chat, entry.id)):
                outbox.rewrite(tx, chat, entry.id, replace(current.draft, doubted=True))
            state = "parked" if parked else "pending"
            if tx.now - entry.at > GIVE_UP_SECONDS[state]:
                _refuse(tx, chat, entry, f"gave up retrying: {reason}")
            else:
                outbox.defer(
                    tx, entry.id, state, reason, retry_after or backoff(entry.tries), entry.tries + 1
                )
        case Unknown(reason):
            tries = entry.tries + 1 if entry.state == "unsure" else 0
            if can_look_up and tries < MAX_RECONCILES:
                outbox.defer(tx, entry.id, "unsure", reason, SETTLING_SECONDS * 2**tries, tries)
            elif entry.draft.live:  # Not worth an operator's time.
                outbox.end(tx, entry.id, "dropped", reason)
            else:
                outbox.defer(tx, entry.id, "held", reason, 0, tries)
                log.warning("%s: holding post %s (%s); see `troupe outbox`", chat, entry.id, reason)


def _tell_asker(tx: Tx, chat: Chat, entry: Entry) -> None:
    """Once for an answer. Not where a person refused their consent, who would only be asked again."""
    target, turn = entry.draft.target, entry.turn
    is_answer = turn and not target.notice and entry.state != "parked" and outbox.get(tx, chat, entry.id)
    if turn and is_answer and all(post["state"] != "refused" for post in outbox.of_turn(tx, turn)):
        posting.notify(tx, chat, target, chat.phrase("answer_refused"), turn)


def _refuse(tx: Tx, chat: Chat, entry: Entry, reason: str) -> None:
    outbox.end(tx, entry.id, "refused", reason)
    log.warning("%s: post %s was not delivered: %s", chat, entry.id, reason)


def confirm(tx: Tx, chat: Chat, post: str, message_id: str, on_delivered: OnDelivered) -> None:
    """Mark a post as sent."""
    # Read again: a clear or a deletion may have changed both while it was on its way.
    chat = chat.with_row(chats.get(tx, chat.id))
    entry = outbox.get(tx, chat, post)
    outbox.end(tx, post, "sent", message_id=message_id or post)
    tx.wake("sender", chat.id)
    if entry:
        on_delivered(tx, chat, entry, message_id or post)


def confirm_echo(tx: Tx, chat: Chat, echo: Echo, on_delivered: OnDelivered) -> None:
    """Settle a post in doubt that the service has shown us again."""
    if outbox.is_known(tx, chat, echo.message_id):
        return
    for entry in outbox.in_doubt(tx, chat):
        same_text = bool(echo.text) and entry.draft.text.strip() == echo.text.strip()
        if entry.id == echo.post if echo.post else same_text:
            confirm(tx, chat, entry.id, echo.message_id, on_delivered)
            return
