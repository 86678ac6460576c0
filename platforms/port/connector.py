"""What a connector must offer, what it is given, and how it fails."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from .events import Attachment, Event, Message
from .posts import Outcome, Post, Target

MAX_FILE_BYTES = 100 * 1024 * 1024
NETWORK_DEADLINE = 30.0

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

    async def tell_visitor(
        self, origin: Origin, target: Target, what: str, refusal: str | None, state: Mapping[str, Any]
    ) -> None:
        """Say in another platform's chat how its request ended, and save `state`. Raises `Outage`."""

    async def unforgotten(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Without those from before their chat's clear, or from someone who was erased."""


@dataclass(slots=True)
class Audience:
    """Whom the config serves, for a service where the bot must accept an invitation to hear a chat.

    A reload changes it in place.
    """

    chats: frozenset[str] = frozenset()
    # Whose direct chats are enabled. None is everyone's.
    dms: frozenset[str] | None = frozenset()
    admins: frozenset[str] = frozenset()
    # Chats that are not enabled go to Hermes.
    passes_on: bool = False

    def become(self, other: "Audience") -> None:
        self.chats, self.dms, self.admins, self.passes_on = (
            other.chats,
            other.dms,
            other.admins,
            other.passes_on,
        )


@dataclass(frozen=True, slots=True)
class Setup:
    """What a connector is built from. A manifest names the function `build(setup, link) -> Connector`,
    which does no network I/O and raises `NeedsOperator` for a missing or malformed credential."""

    env: Mapping[str, str]
    base_url: str | None = None
    # The platform's own keys in the troupe block, as its manifest lists them.
    options: Mapping[str, str] = field(default_factory=dict)
    # The rest of `platforms.<name>.extra`: settings of the adapter that we replace.
    extra: Mapping[str, Any] = field(default_factory=dict)
    hermes_home: Path = Path()
    # The Hermes plugins that are enabled.
    plugins: frozenset[str] = frozenset()
    # Some chat uses what was said before a mention.
    uses_context: bool = True
    audience: Audience = field(default_factory=Audience)
    # Some chat lets other bots start a turn.
    hears_bots: bool = False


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
    # A post that is `live` with text takes any number of edits.
    streams: bool = False
    # People can press the options of a `QuestionCard`, also with no turn running.
    buttons: bool = False
    # A turn's progress is the service's to show, so no message about it is posted.
    shows_steps: bool = False
    # What goes before "tag" in our notices. Some apps keep a leading slash for themselves.
    command_prefix: str = "/"
    # In a group, nothing arrives without a mention, not even a command.
    needs_mention: bool = False
    # The guarantees that it lacks, of which the recording notice warns.
    lacks: tuple[str, ...] = ()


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
