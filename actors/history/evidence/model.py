"""What the selector reads and what it returns."""

from dataclasses import dataclass
from typing import Literal

Scope = Literal["focused_reply", "thread", "deictic_recent", "plain"]

BUDGET = 8  # the most messages, and the most attachments, in one selection
WINDOW = 500  # messages; nothing older is picked


@dataclass(frozen=True, slots=True)
class Media:
    id: str
    kind: str
    name: str = ""


@dataclass(frozen=True, slots=True)
class Line:
    """`author` is both identity and display name; each of `mentions` shows in `text` as `@name`."""

    id: str
    author: str
    text: str
    at: float
    mentions: tuple[str, ...] = ()
    reply_to: str | None = None
    thread: str | None = None
    media: tuple[Media, ...] = ()
    with_bot: bool = False  # a question to the bot, or its answer


@dataclass(frozen=True, slots=True)
class Pick:
    """`reason` is a fixed code, never chat text."""

    id: str
    reason: str


@dataclass(frozen=True, slots=True)
class Selection:
    """Picks are best first, so a caller with a smaller budget cuts from the end."""

    scope: Scope
    messages: tuple[Pick, ...]
    media: tuple[Pick, ...]


Found = dict[int, str]
"""Places in the history, best first, each with its reason."""


def merged(*founds: Found) -> Found:
    """In the order given. A place keeps the first of its reasons."""
    result: Found = {}
    for found in founds:
        result |= {place: reason for place, reason in found.items() if place not in result}
    return result
