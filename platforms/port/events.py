"""What arrives from a service."""

from dataclasses import dataclass
from typing import Literal

MediaKind = Literal["image", "voice", "audio", "video", "file"]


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

    `text` is plain text or Markdown, without the service's escapes and without a leading mention of the bot.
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
    # Each part that people see and that could not be read, such as "a picture inside a card".
    # The model and `troupe why` are told.
    unread: tuple[str, ...] = ()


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
