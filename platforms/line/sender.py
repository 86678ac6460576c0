"""Sending, and knowing our own sends again when they come back.

chatmux takes no idempotency key, so each attempt is noted first. If its outcome is unknown the note stays,
and an echo with the same chat and text settles it.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from ..kit.mcp.wire import NotDelivered
from ..port import Link, NeedsOperator, NotSent, NotStored, Outage, Outcome, Post, Refused, Unknown
from . import render, wire
from .daemon import Daemon

# The daemon may hold a send for 60 s in its queue, 30 s on its adapter and 10 s after a failure.
ANSWER_DEADLINE = 110.0
ATTEMPT = "attempt:"
# As long as the outbox keeps a held post.
_NOTE_SECONDS = 7 * 86400
# How far LINE's clock may be behind ours.
_SKEW_SECONDS = 120
_RECHECK_SECONDS = 10


async def send(daemon: Daemon, link: Link, post: Post) -> Outcome:
    target, text = post.target, render.text_of(post)
    chat = target.chat or (target.person.id if target.person else "")
    if post.file or not text:
        return Refused("chatmux sends only text")
    if not chat.startswith(wire.PREFIX):
        return Refused(f"a LINE chat's id begins with {wire.PREFIX}")
    if not target.chat and not await link.speaks_in(chat):
        return Refused("the direct chat with that person is not enabled")
    note = ATTEMPT + post.id
    try:
        if obstacle := _obstacle(await daemon.status()):
            return NotSent(obstacle, _RECHECK_SECONDS)
        await link.save({note: {"digest": _digest(chat, text), "at": link.now()}}, _NOTE_SECONDS)
    except (Outage, NeedsOperator, NotStored) as error:
        return NotSent(str(error))
    outcome = await _attempt(daemon, chat, text)
    if not isinstance(outcome, Unknown):
        link.submit([], {note: None})
    return outcome


def echoed(notes: Mapping[str, Any], entry: wire.Entry) -> str | None:
    """The key of the latest attempt that this message of ours could be."""
    digest = _digest(entry.chat, entry.text)
    matches = [
        key
        for key, note in notes.items()
        if note["digest"] == digest and note["at"] - _SKEW_SECONDS < entry.at
    ]
    return max(matches, key=lambda key: notes[key]["at"], default=None)


def _obstacle(status: wire.Status) -> str | None:
    if status.blocked:
        return "chatmux blocks all sends until it is restarted"
    if not status.connected:
        return "chatmux is not connected to LINE"
    # Past the limit, chatmux would queue the send where nothing can cancel it or tell its fate.
    return "chatmux's rate limit is used up" if status.sends_left < 1 else None


async def _attempt(daemon: Daemon, chat: str, text: str) -> Outcome:
    try:
        answer = await daemon.client.call("send_message", {"chat_id": chat, "text": text}, ANSWER_DEADLINE)
    except (NotDelivered, NeedsOperator) as error:
        return NotSent(str(error))
    except Outage as error:
        return Unknown(str(error))
    return wire.outcome(answer)


def _digest(chat: str, text: str) -> str:
    return hashlib.sha256(f"{chat}\n{text.strip()}".encode(errors="replace")).hexdigest()
