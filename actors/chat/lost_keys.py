"""Telling people that a chat's key is lost. The chat itself goes on, under a spare key."""

import logging

from ...platforms.port import Target
from ..store import chats, ledger
from ..store.transaction import Tx
from ..venue import Room, Venue

log = logging.getLogger(__name__)


def advice(chat: str, file: str, problem: str) -> tuple[str, str]:
    """For the operator: what is wrong, and what mends it."""
    return (
        f"The key of {chat}, {file}, is {problem}, so what was stored under it cannot be read",
        "Put the file back from a backup and restart the gateway, or say `/tag admin clear` in that chat.",
    )


def tell_asker(tx: Tx, room: Room, target: Target) -> None:
    """Once a day for each person."""
    person = target.person.id if target.person else ""
    is_lost = room.conversation.key_name in tx.keyring.lost
    if is_lost and ledger.first_today(tx, room.conversation, person, "key_lost"):
        room.notify(tx, target, room.phrase("key_lost"))


def announce(tx: Tx, venue: Venue) -> None:
    """At the start. Who was waiting for an answer cannot be read any more, so their whole chat is told."""
    if tx.keyring.lost:
        waiting = {*chats.with_work(tx, venue.name), *chats.with_jobs(tx)}
        for known in chats.every(tx):
            if known.platform == venue.name and known.key_name in tx.keyring.lost:
                _announce(tx, Room(venue, known), known.id in waiting)


def _announce(tx: Tx, room: Room, had_work: bool) -> None:
    conversation, name = room.conversation, room.conversation.key_name
    log.error("%s. %s", *advice(str(conversation), str(tx.keyring.path(name)), tx.keyring.lost[name]))
    if had_work and room.enabled and ledger.first_today(tx, conversation, "", "key_lost"):
        text = f"{room.phrase('key_lost')} {room.phrase('key_lost_work')}"
        room.notify(tx, Target(conversation.external_id, direct=conversation.direct), text)
