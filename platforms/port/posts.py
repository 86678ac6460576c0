"""What leaves for a service, and what became of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from .events import MediaKind, Person


@dataclass(frozen=True, slots=True)
class Target:
    """Where a post goes. With an empty `chat`, it is a direct message to `person`."""

    chat: str
    thread: str | None = None
    reply_to: str | None = None
    route: str = ""
    # Whom it answers. Mention them only where the service has no other way to attach an answer.
    person: Person | None = None
    direct: bool = False
    # Show it to `person` alone, where the service can.
    private: bool = False
    # Our own words, such as an error or a card, rather than the agent's answer.
    notice: bool = False


@dataclass(frozen=True, slots=True)
class File:
    """A private plaintext copy that exists for as long as the call that it is passed to."""

    path: Path
    name: str
    mime: str
    kind: MediaKind
    size: int


@dataclass(frozen=True, slots=True)
class ApprovalCard:
    """Buttons for an approval. The post's text says everything, for services without buttons."""

    id: str
    tool: str
    arguments: str
    approvers: tuple[str, ...]
    expires_at: float
    approve_label: str = "Approve"
    deny_label: str = "Deny"
    # A shell call's command exactly as it would run, for services whose own rules read it.
    command: str = ""


@dataclass(frozen=True, slots=True)
class QuestionCard:
    """Buttons for a clarify question. The post's text lists the options too."""

    id: str
    question: str
    options: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Settled:
    """What became of an `ApprovalCard`: approved, denied, expired or cancelled."""

    approval: str
    state: str


@dataclass(frozen=True, slots=True)
class Ping:
    """Someone to notify. The post's text from `start` to `end` is "@" and their name."""

    person: Person
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Post:
    """One message to send: a file, or one part from `Connector.split`, perhaps with a card.

    `id` is 32 hex digits, stored before the first attempt and the same on every later one.
    `text` is untrusted Markdown: the connector renders it so that it can ping nobody but `pings`.
    """

    id: str
    target: Target
    text: str = ""
    file: File | None = None
    card: ApprovalCard | QuestionCard | None = None
    # The service's id of an earlier post of ours that this one overwrites, buttons included.
    replaces: str | None = None
    turn: str | None = None
    # What its text announces, for services that keep a card's state themselves.
    settled: Settled | None = None
    pings: tuple[Ping, ...] = ()
    # Set while a later post is to overwrite it: it shows a turn's steps, or its answer so far.
    live: Literal["steps", "text"] | None = None


@dataclass(frozen=True, slots=True)
class Sent:
    message_id: str


@dataclass(frozen=True, slots=True)
class NotSent:
    """It certainly did not arrive, and trying again may work."""

    reason: str
    retry_after: float | None = None
    # It waits for someone's consent, so later posts may pass it.
    parked: bool = False


@dataclass(frozen=True, slots=True)
class Refused:
    """It did not arrive, and never will."""

    reason: str
    # Of a turn: the service may allow it later.
    for_now: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Unknown:
    """It may have arrived."""

    reason: str


# Reasons, here and in errors, are logged and shown to operators: codes and fixed words, never chat text.
Outcome = Sent | NotSent | Refused | Unknown
