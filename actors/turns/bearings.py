"""Telling the model where it is, and how much of the chat it has not been shown. Pure."""

import json
from datetime import datetime, tzinfo

from ...platforms.port import Message
from ..history.lookback import Lookback
from ..model.chat import Chat
from ..model.wording import moment
from ..store.archives import Archive


def time_zones(chat: Chat, ask: Message, askers_zone: tzinfo) -> list[str]:
    if str(askers_zone) == str(chat.zone):
        return []
    return [f"Times here are in {chat.zone}. For the asker it is {moment(ask.at, askers_zone)}."]


def mentions(chat: Chat) -> list[str]:
    pings = chat.settings.mentions and not chat.direct
    return ["Writing @Name notifies that member, so do it only where they must look."] if pings else []


def history(
    chat: Chat, stored: int, oldest: float | None, archive: Archive | None, shown: int, lookback: Lookback
) -> list[str]:
    """`stored` and `shown` count messages, without the question."""
    if not chat.settings.tier0_context_enabled:
        return ["This chat's history is switched off, so you cannot see or search earlier messages."]
    if not stored or oldest is None:
        return ["No earlier messages of this chat are kept, so there are none to see or search."]
    notes = [f"This chat's history goes back to {chat.moment(oldest)}; nothing older is kept."]
    if archive and archive.state != "complete":
        notes = [
            f"This chat's history goes back to {chat.moment(oldest)}; older messages are not fetched yet."
        ]
    if stored > shown:
        notes.append(
            f"{stored - shown:,} of its {stored:,} messages are not shown. "
            "Before you say that something was not said, call read_history, which searches and pages them."
        )
    if scope := lookback.scope:
        bounds = {"since": scope.since, "until": scope.until}
        arguments = {
            **{key: _iso(chat, at) for key, at in bounds.items() if 0 < at < float("inf")},
            **({"thread": scope.thread} if scope.thread else {}),
            **({"author": scope.speakers[0]} if scope.speakers else {}),
        }
        span = f"the span {json.dumps(arguments)}" if arguments else "the history"
        notes.append(
            f"{lookback.left_out:,} messages of {span} did not fit, mostly early ones. To cover it all, "
            "call read_history with those arguments; else say that your answer covers only a part."
            if lookback.left_out
            else f"All that is kept of {span} is shown."
        )
    return [" ".join(notes)]


def _iso(chat: Chat, at: float) -> str:
    return datetime.fromtimestamp(at, chat.zone).isoformat(timespec="seconds")
