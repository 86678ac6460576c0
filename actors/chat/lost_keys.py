"""Telling people that a chat's key is lost. The chat itself goes on, under a spare key."""

import logging

from ...platforms.port import Target
from ..model.chat import Chat
from ..outbox import posting
from ..store import chats, usage
from ..store.transaction import Tx
from .maker import ChatMaker

log = logging.getLogger(__name__)


def advice(chat: str, file: str, problem: str) -> tuple[str, str]:
    """For the operator: what is wrong, and what mends it."""
    return (
        f"The key of {chat}, {file}, is {problem}, so what was stored under it cannot be read",
        "Put the file back from a backup and restart the gateway, or say `/tag admin clear` in that chat.",
    )


def tell_asker(tx: Tx, chat: Chat, target: Target) -> None:
    """Say that the key is lost, once a day for each person."""
    person = target.person.id if target.person else ""
    is_lost = chat.key_name in tx.keyring.lost
    if is_lost and usage.first_today(tx, chat, person, "key_lost"):
        posting.notify(tx, chat, target, chat.phrase("key_lost"))


def announce(tx: Tx, maker: ChatMaker) -> None:
    """At the start, tell each chat that had work under a lost key. Who was waiting cannot be read."""
    if tx.keyring.lost:
        waiting = {*chats.with_work(tx, maker.platform), *chats.with_jobs(tx)}
        for known in chats.every(tx):
            if known.platform == maker.platform and known.key_name in tx.keyring.lost:
                _announce(tx, maker(known), known.id in waiting)


def _announce(tx: Tx, chat: Chat, had_work: bool) -> None:
    name = chat.key_name
    log.error("%s. %s", *advice(str(chat), str(tx.keyring.path(name)), tx.keyring.lost[name]))
    if had_work and chat.enabled and usage.first_today(tx, chat, "", "key_lost"):
        text = f"{chat.phrase('key_lost')} {chat.phrase('key_lost_work')}"
        posting.notify(tx, chat, Target(chat.external_id, direct=chat.direct), text)
