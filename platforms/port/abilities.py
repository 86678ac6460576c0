"""What a connector may offer besides. Each ability is found by type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from .connector import Origin
from .events import Message, Person
from .posts import Outcome, Post, Refused, Target

MAX_THREAD_REPLIES = 1000


@runtime_checkable
class Reconciles(Protocol):
    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        """Settle an `Unknown` send, some seconds later. `NotSent` means that sending again is safe."""


@runtime_checkable
class Names(Protocol):
    async def name_of(self, person_id: str) -> str:
        """For people whose events carry no name. The runtime caches it. Raise `Unavailable`."""


@runtime_checkable
class KnowsAliases(Protocol):
    async def aliases_of(self, person_id: str) -> tuple[str, ...]:
        """For a click, which may carry fewer of a person's ids than a message. Raise `Unavailable`."""


@runtime_checkable
class Fetches(Protocol):
    async def fetch(self, chat: str, message_id: str) -> Message:
        """A quoted message or thread root that we lack, or a partial one in full. Raise `Unavailable`."""


@dataclass(frozen=True, slots=True)
class Page:
    """A stretch of a chat's past."""

    messages: Sequence[Message]
    # Continues further back. None at the chat's beginning.
    cursor: str | None = None
    # The threads that begin here, where their replies are not among the messages.
    threads: Sequence[str] = ()
    # How many messages could not be read, as for want of a key.
    unreadable: int = 0


@runtime_checkable
class ReadsHistory(Protocol):
    """Both raise `Outage` for what may pass, such as a rate limit, and else `Unavailable`."""

    async def read_back(self, chat: str, cursor: str | None) -> Page:
        """One page, in about one call. With no cursor, the latest."""

    async def read_thread(self, chat: str, thread: str) -> Page:
        """Its replies, in any order, up to `MAX_THREAD_REPLIES`."""


@runtime_checkable
class Links(Protocol):
    def link_to(self, message: Message) -> str | None:
        """An address that opens the message. Called on any thread, so it only computes."""


@runtime_checkable
class KnowsZones(Protocol):
    async def zone_of(self, person_id: str) -> str:
        """The IANA name of a person's time zone. The runtime caches it. Raise `Unavailable`."""


@runtime_checkable
class KnowsGroups(Protocol):
    async def groups(self) -> Mapping[str, Sequence[str]]:
        """The service's groups of people: their members' ids, by each name of each. Raise `Unavailable`."""


@runtime_checkable
class ReadsLinks(Protocol):
    """A service that keeps documents, to which members paste links."""

    def is_document(self, url: str) -> bool: ...

    async def read_document(self, url: str, chat: str, asker: Person) -> str:
        """Its text. Raise `Unavailable`, also unless the service shows that `asker` may see it."""


@runtime_checkable
class KeepsBuiltinRules(Protocol):
    def is_for_hermes(self, message: Message) -> bool:
        """In a chat that is not enabled: would the adapter that we replace have answered this?"""


@dataclass(frozen=True, slots=True)
class Started:
    question: str
    # Set when the turn is there to run a call that was approved.
    approval: str | None = None


@dataclass(frozen=True, slots=True)
class Step:
    id: str
    tool: str
    status: Literal["started", "done", "failed"]
    # Set when the step is a call that was approved.
    approval: str | None = None


@dataclass(frozen=True, slots=True)
class Spent:
    """One model call. `input_tokens` includes the cached ones."""

    model: str
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    window: int | None = None
    # The share of the window at which the agent compacts.
    compacts_at: float | None = None
    usd: float | None = None
    # How many messages the prompt held, and whether the agent has compacted since its last call.
    messages: int = 0
    compacted: bool = False


@dataclass(frozen=True, slots=True)
class Ended:
    """Reported after the turn's posts have been tried."""

    outcome: Literal["done", "failed", "stopped", "interrupted"]


Progress = Started | Step | Spent | Ended


@runtime_checkable
class ShowsProgress(Protocol):
    async def show(self, turn: str, target: Target, progress: Progress) -> None:
        """Called in order for each turn, and best effort: it never delays or fails the turn."""


@runtime_checkable
class MarksSeen(Protocol):
    async def mark_seen(self, turn: str, target: Target) -> None:
        """The question must wait. Best effort. `Started` may follow, and `Ended` does."""


@dataclass(frozen=True, slots=True)
class Visitor:
    """Someone who uses a service's tools from a chat on another platform."""

    name: str
    # Where they asked.
    target: Target
    # The service's ids of the places that their chat may reach. None is all.
    reach: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class Operation:
    """A tool call. `id` stays the same when a parked call is resumed."""

    id: str
    tool: str
    arguments: Mapping[str, Any]
    # None outside enabled chats.
    origin: Origin | None = None
    visitor: Visitor | None = None


@dataclass(frozen=True, slots=True)
class Permitted:
    pass


@dataclass(frozen=True, slots=True)
class NeedsConsent:
    """The connector has asked. It sends a verified `Decision` whose `approval` is the operation's id."""


@runtime_checkable
class Authorises(Protocol):
    """A service with mandates of its own, which must allow as well as ours. Sends are its own affair."""

    async def may_start(self, target: Target) -> Permitted | Refused:
        """On `Outage`, or a refusal `for_now`, the turn stays queued and this is asked again."""

    async def may_run(self, target: Target, operation: Operation) -> Permitted | NeedsConsent | Refused:
        """Asked just before the effect; `Permitted` has charged it."""

    async def ran(self, target: Target, operation: Operation, succeeded: bool) -> None: ...


@runtime_checkable
class HasOwner(Protocol):
    """A service that sets `Person.owner`. What it says now overrides what a stored message says."""

    def is_owner(self, person_id: str) -> bool:
        """Called on any thread, so it only reads. False while the owner is not known."""


@runtime_checkable
class OffersTools(Protocol):
    """Runs the tools that `Manifest.tools` describes. They guard their own effects."""

    async def call_tool(self, operation: Operation, caller: Target | None, workspace: Path) -> str:
        """Return JSON. `caller` is None unless the call comes from one of this service's chats."""


@dataclass(frozen=True, slots=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    what: str
    fix: str = ""


@runtime_checkable
class Checks(Protocol):
    async def check(self) -> list[Finding]:
        """Try the credentials and scopes, without taking events from a running gateway."""


@runtime_checkable
class Lists(Protocol):
    """Both raise `Unavailable`."""

    async def list_chats(self) -> Mapping[str, str]:
        """Names by id, of the chats that the bot is in."""

    async def list_members(self, chat: str) -> list[Person]: ...


@runtime_checkable
class HasDirectory(Protocol):
    async def find_by_email(self, email: str) -> str:
        """A person's id, for `troupe setup --admin`. Raise `Unavailable`."""
