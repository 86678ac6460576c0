"""The boundary between conversations and the services that carry them.

A connector turns a service's traffic into events, hands them to its `Link`, and acknowledges them only
once they are stored. In the other direction it sends one `Post` at a time and says what became of it.
`Connector` is all that it must offer; the protocols after it are optional abilities, found by type.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

MAX_FILE_BYTES = 100 * 1024 * 1024
NETWORK_DEADLINE = 30.0

MediaKind = Literal["image", "voice", "audio", "video", "file"]

# What arrives


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    name: str = ""
    # A guest belongs to another organisation. "self" is this bot.
    kind: Literal["member", "guest", "bot", "self"] = "member"
    # Other ids that an operator may have written for this person. Never a display name.
    aliases: tuple[str, ...] = ()
    # The service vouches that this person owns the bot: an admin, with the profile's tools.
    owner: bool = False
    # The service vouches that this person manages the bot: an admin, with no further tools.
    admin: bool = False

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id, *self.aliases)


@dataclass(frozen=True, slots=True)
class Attachment:
    id: str
    kind: MediaKind
    name: str = ""
    mime: str = ""
    size: int | None = None
    # What the connector needs to download it. Stored sealed.
    handle: str = ""
    transcript: str = ""


@dataclass(frozen=True, slots=True)
class Message:
    """Something said in a chat.

    `text` is plain text or Markdown, without the service's escapes and without the mention of the bot.
    Anyone else who is mentioned appears as `@<person id>` and is listed in `mentions`.
    """

    chat: str
    id: str
    author: Person
    text: str
    at: float
    direct: bool = False
    mentions_us: bool = False
    mentions_everyone: bool = False
    replies_to_us: bool = False
    mentions: tuple[Person, ...] = ()
    # The thread or topic that it was posted in; where a thread has a first message, that message's id.
    thread: str | None = None
    quotes: str | None = None
    # The quoted message itself, where the service sends it along.
    quoted: "Message | None" = None
    attachments: tuple[Attachment, ...] = ()
    # How to answer this very message. Opaque, stored sealed, and handed back in `Target.route`.
    route: str = ""
    # What the service tells an agent beside the message, such as a task's objective. Untrusted.
    briefing: str = ""
    # Its content must still be fetched, as with a merged forward: see `Fetches`.
    partial: bool = False
    # The Hermes profile that the service addressed, where it knows of profiles.
    profile: str | None = None
    # What the others in the chat do not see: this message, or its answer too. It stays out of history.
    hidden: Literal["nothing", "question", "exchange"] = "nothing"


@dataclass(frozen=True, slots=True)
class Edited:
    """`message` is the new state under the old id; `at` is the time of the change."""

    chat: str
    message: Message
    at: float


@dataclass(frozen=True, slots=True)
class Deleted:
    chat: str
    message_id: str


@dataclass(frozen=True, slots=True)
class Command:
    """A native slash command, such as `/tag status`. Nobody else saw it, so it is answered privately."""

    chat: str
    id: str
    author: Person
    text: str
    direct: bool = False
    route: str = ""
    # By the service's clock. Left at 0, it is dated on arrival.
    at: float = 0.0


@dataclass(frozen=True, slots=True)
class Decision:
    """A verdict on an `ApprovalCard`, or on a `NeedsConsent`."""

    chat: str
    id: str
    author: Person
    approval: str
    approved: bool
    # The connector checked signatures from the service's own approvers. Settles only `NeedsConsent`.
    verified: bool = False
    direct: bool = False
    route: str = ""


@dataclass(frozen=True, slots=True)
class Choice:
    """The answer to a `QuestionCard`: the chosen option's text, or free text."""

    chat: str
    id: str
    author: Person
    question: str
    answer: str


@dataclass(frozen=True, slots=True)
class Echo:
    """One of our own posts came back. It confirms a send, by `post` id if known, else by its text."""

    chat: str
    message_id: str
    post: str | None = None
    text: str = ""


@dataclass(frozen=True, slots=True)
class Fork:
    """Start `chat` as a copy of the history and memory of `source`."""

    chat: str
    id: str
    author: Person
    source: str


# To stop or steer a turn, send a `Message` whose text is `/stop` or `/steer <text>`.
Event = Message | Edited | Deleted | Command | Decision | Choice | Echo | Fork

# What leaves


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
class Post:
    """One message to send: a file, or one part from `Connector.split`, perhaps with a card.

    `id` is 32 hex digits, stored before the first attempt and the same on every later one.
    `text` is untrusted Markdown: the connector renders it so that it can ping nobody.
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


@dataclass(frozen=True, slots=True)
class Unknown:
    """It may have arrived."""

    reason: str


# Reasons, here and in errors, are logged and shown to operators: codes and fixed words, never chat text.
Outcome = Sent | NotSent | Refused | Unknown

# How things fail


class Outage(Exception):
    """The service cannot be reached just now. The connection is retried for ever."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class NeedsOperator(Exception):
    """Retrying cannot help, as with bad credentials. The connection stops; say what to change."""


class Unavailable(Exception):
    """A file, message or name cannot be fetched."""


class NotStored(Exception):
    """The store could not commit, as on a full disk. Do not acknowledge."""


# What the runtime offers a connector


class Receipt(Protocol):
    async def wait(self) -> None:
        """Return once the events are durable, or raise `NotStored`."""


@dataclass(frozen=True, slots=True)
class Origin:
    """A chat of the connector's own, or, with an epoch, any platform's as it was between two clears."""

    chat: str
    platform: str | None = None
    epoch: int | None = None


@dataclass(frozen=True, slots=True)
class ChatContent:
    """State that holds a chat's words, and so goes when that chat is cleared. It loads as `value`."""

    value: Any
    origin: Origin


class Link(Protocol):
    """State is the connector's own: JSON values, sealed, under keys that hold only ids. None deletes."""

    def submit(self, events: Sequence[Event], state: Mapping[str, Any] | None = None) -> Receipt:
        """Queue events and state for one transaction, in call order. Never waits; duplicates are fine."""

    async def load(self, prefix: str) -> dict[str, Any]:
        """All state whose key starts with `prefix`."""

    async def save(self, state: Mapping[str, Any], keep_for: float | None = None) -> None: ...

    async def enabled_chats(self) -> Collection[str]: ...

    async def threads(self, chat: str) -> Sequence[str]:
        """Those lately active, the latest first, for back-fill."""

    async def speaks_in(self, chat: str) -> bool:
        """Whether the chat is enabled, and not only observed."""

    def now(self) -> float:
        """Unix time: by the service's clock once `set_clock` has been called, else by ours."""

    def set_clock(self, earliest: float, latest: float) -> None:
        """The service's clock shows a time in this range just now. `clock.follow` calls it."""

    def up(self) -> None:
        """The connection is established. It is down again when `run` ends."""

    def warn(self, code: str, text: str | None) -> None:
        """Show a standing warning in status, or withdraw it with None."""

    async def tell_admins(self, text: str) -> None: ...


@dataclass(frozen=True, slots=True)
class Audience:
    """Whom the config serves, for a service where the bot must accept an invitation to hear a chat."""

    chats: frozenset[str] = frozenset()
    # Whose direct chats are enabled. None is everyone's.
    dms: frozenset[str] | None = frozenset()
    admins: frozenset[str] = frozenset()
    # Chats that are not enabled go to Hermes.
    passes_on: bool = False


@dataclass(frozen=True, slots=True)
class Setup:
    """What a connector is built from. Each package has `connector.build(setup, link) -> Connector`,
    which does no network I/O and raises `NeedsOperator` for a missing or malformed credential."""

    env: Mapping[str, str]
    base_url: str | None = None
    # The platform's own keys in the troupe block, as its catalogue entry lists them.
    options: Mapping[str, str] = field(default_factory=dict)
    # The rest of `platforms.<name>.extra`: settings of the adapter that we replace.
    extra: Mapping[str, Any] = field(default_factory=dict)
    hermes_home: Path = Path()
    # The Hermes plugins that are enabled.
    plugins: frozenset[str] = frozenset()
    # Some chat uses what was said before a mention.
    uses_context: bool = True
    audience: Audience = Audience()


# What a connector offers


@dataclass(frozen=True, slots=True)
class Capabilities:
    # An answer to a group message opens a thread under it.
    opens_threads: bool = False
    # `Post.replaces` works, this many times per message.
    edits: int = 0
    # The largest file that it can send; 0 for none.
    max_file_bytes: int = 0
    # Seconds between posts in one chat.
    send_interval: float = 0.0
    # At most (posts, in seconds) for the whole account, one at a time.
    account_rate: tuple[int, float] | None = None
    send_deadline: float = NETWORK_DEADLINE
    # Turns at once in one group chat.
    lanes: int = 2


class Connector(Protocol):
    """Every method but `run` also works while `run` is not running."""

    capabilities: Capabilities

    async def run(self) -> None:
        """Stay connected until cancelled. Raise `Outage` or `NeedsOperator`; anything else is a bug."""

    def split(self, markdown: str) -> list[str]:
        """Cut a reply into parts that each fit one post."""

    async def send(self, post: Post) -> Outcome:
        """Try once. Network trouble is an outcome, not an exception."""

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        """Stream the bytes to `write`, which enforces the size limit. Raise `Unavailable`."""

    async def aclose(self) -> None: ...


@runtime_checkable
class Reconciles(Protocol):
    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        """Settle an `Unknown` send, some seconds later. `NotSent` means that sending again is safe."""


@runtime_checkable
class Names(Protocol):
    async def name_of(self, person_id: str) -> str:
        """For people whose events carry no name. The runtime caches it. Raise `Unavailable`."""


@runtime_checkable
class Fetches(Protocol):
    async def fetch(self, chat: str, message_id: str) -> Message:
        """A quoted message or thread root that we lack, or a partial one in full. Raise `Unavailable`."""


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


@dataclass(frozen=True, slots=True)
class Operation:
    """A tool call. `id` stays the same when a parked call is resumed."""

    id: str
    tool: str
    arguments: Mapping[str, Any]
    # None outside enabled chats.
    origin: Origin | None = None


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
        """On `Outage`, the turn stays queued and this is asked again."""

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
    """Runs the tools that the package's `schemas.TOOLS` describes. They guard their own effects."""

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
