"""Storing old messages, which answer nothing: those fetched for a question, and those read for an archive."""

from collections.abc import Iterable
from dataclasses import replace

from ...platforms.port import Message
from ..model.chat import MAX_MESSAGE_CHARS, Chat
from ..model.slash import calls_us, tag_words
from ..store import forgotten, media, messages
from ..store.transaction import Tx


def keep_fetched(tx: Tx, chat: Chat, fetched: Iterable[Message]) -> None:
    """However old they are, they are kept for as long as a recent line would be."""
    settings = chat.settings
    least = tx.now + min(settings.keep_seconds, settings.tier0_ttl_seconds)
    for message in _allowed(tx, chat, fetched):
        if not messages.is_known(tx, chat, message.id):
            messages.add(tx, [messages.row(tx, chat, message, max(_expiry(tx, chat, message), least))])
            media.leave_with_service(tx, chat, message, but_documents=False)


def keep_past(tx: Tx, chat: Chat, past: Iterable[Message]) -> int:
    """Returns how many were new."""
    new = new_in(tx, chat, past)
    messages.add(tx, [messages.row(tx, chat, message, _expiry(tx, chat, message)) for message in new])
    for message in new:
        media.leave_with_service(tx, chat, message, but_documents=True)
    return len(new)


def new_in(tx: Tx, chat: Chat, past: Iterable[Message]) -> list[Message]:
    """Our own posts stay out, since nothing says what they were made from."""
    return [
        message
        for message in _allowed(tx, chat, past)
        if _expiry(tx, chat, message) > tx.now
        and message.author.kind != "self"
        and not messages.is_known(tx, chat, message.id)
    ]


def _expiry(tx: Tx, chat: Chat, message: Message) -> float:
    return min(chat.clock.our_time(message.at), tx.now) + chat.settings.keep_seconds


def _allowed(tx: Tx, chat: Chat, old: Iterable[Message]) -> list[Message]:
    """After a clear, the service still has what we were told to forget."""
    erased = forgotten.on(tx, chat.platform)
    return [
        replace(message, text=message.text[:MAX_MESSAGE_CHARS], quoted=None)
        for message in old
        if message.at > chat.cleared_at
        and not erased.covers(message)
        # Until its peer speaks, "*" takes a direct chat for a group.
        and not (message.direct and not chat.direct and chat.policy.everywhere)
        and not (calls_us(message.text) or (message.mentions_us and tag_words(message.text) is not None))
    ]
