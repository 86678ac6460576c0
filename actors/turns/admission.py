"""Waiting until a service that has mandates of its own lets a turn start."""

import logging
from contextlib import suppress
from itertools import count

import trio

from ...platforms.port import Authorises, Outage, Refused, Target
from ..model.chat import Chat
from ..model.faults import backoff
from ..model.wording import inline
from ..outbox import posting
from ..store import turns, usage
from ..store.database import Store
from ..store.ledger import DAY
from ..store.transaction import Tx
from . import lifecycle

log = logging.getLogger(__name__)
PATIENCE_DAYS = 7


async def admits(service: Authorises, store: Store, chat: Chat, turn: turns.Record) -> bool:
    """If not, the turn has ended. A task's run does not wait, since its next run tries again."""
    question, is_told = turn.question, False
    for tries in count():
        with suppress(Outage):
            verdict = await service.may_start(question.target)
            if not isinstance(verdict, Refused):
                break
            is_stale = store.now() - question.message.at > PATIENCE_DAYS * DAY
            if is_stale or question.job or not verdict.for_now:
                log.warning("%s: the service allows no turn: %s", chat, verdict.reason)
                await store.insist(_give_up, chat, turn, verdict.reason)
                return False
            if not is_told:
                await store.insist(_tell, chat, turn, "service_refused_for_now", verdict.reason)
                is_told = True
        await trio.sleep(backoff(tries))
    return True


def _give_up(tx: Tx, chat: Chat, turn: turns.Record, reason: str) -> None:
    if lifecycle.end(tx, turn.id, lifecycle.State.REFUSED, reason):
        _tell(tx, chat, turn, "service_refused", reason)


def _tell(tx: Tx, chat: Chat, turn: turns.Record, phrase: str, reason: str) -> None:
    """Directly, since what forbids the turn forbids a word in the chat too. A bot would only answer it."""
    asker = turn.question.message.author
    if asker.kind != "bot" and usage.first_today(
        tx, chat, asker.id, f"{phrase}:{turn.question.job or turn.id}"
    ):
        text = chat.phrase(phrase, where=inline(chat.external_id), why=inline(reason), days=PATIENCE_DAYS)
        posting.notify(tx, chat, Target("", person=asker, direct=True), text)
