"""What chats need from the agent, which the runtime supplies, and all that the agent sees of a turn."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from ...platforms.port import Event, File, Operation, Person, Spent
from .chat import ChatRow
from .settings import Sandbox


@dataclass(frozen=True, slots=True)
class Prompt:
    session: str
    # Goes into the session's transcript.
    text: str
    # Evidence and memory: shown with each of this turn's model calls, and saved nowhere.
    context: str
    files: tuple[File, ...]


@dataclass(frozen=True, slots=True)
class Reading:
    """What a model can take of a file."""

    text: str = ""
    # The offset at which the text goes on, if it does.
    next: int | None = None
    # The picture itself, or the pages of `text` that are scans.
    pictures: tuple[File, ...] = ()
    # Why nothing could be read. It never quotes the file.
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Reply:
    """Empty when the agent chose silence."""

    text: str
    files: tuple[Path, ...] = ()
    # Files that the text only speaks of. Those that may not be sent are passed over without a remark.
    mentioned: tuple[Path, ...] = ()
    # A steer came after this answer, and got none of its own.
    steer_failed: bool = False
    # As in `Failed`, for that steer.
    spoils_session: bool = False


@dataclass(frozen=True, slots=True)
class Failed:
    """`reason` is for the operator, and holds no chat text."""

    reason: str
    # The phrase that the asker gets.
    notice: Literal["failed", "window_full"] = "failed"
    # The provider objected to what it was sent, so the question is not shown to later turns.
    refused: bool = False
    # The question could not be taken out of the session, which would send it again with each later one.
    spoils_session: bool = False


@dataclass(frozen=True, slots=True)
class TurnFacts:
    """What holds for the whole of a turn."""

    id: str
    platform: str
    # The service's own id for the chat.
    chat: str
    direct: bool
    asker: Person
    profile: str | None
    profile_memory: bool
    workspace: Path
    sandbox: Sandbox | None = None
    instructions: str | None = None
    model: str | None = None


@dataclass(frozen=True, slots=True)
class Permit:
    """Leave to run exactly `operation`. It goes back through `TurnPort.finish`."""

    operation: Operation
    # The approval that it rests on, if any.
    approval: str | None


class Over(Exception):
    """The turn has ended, and nothing more may happen in its name."""


def failure(reason: str) -> str:
    """A tool's result when it fails."""
    return json.dumps({"success": False, "error": reason})


class TurnPort(Protocol):
    """All that an agent may call. Once the turn has ended, each call denies or raises `Over` or `Cleared`."""

    @property
    def facts(self) -> TurnFacts: ...

    @property
    def asker_is_owner(self) -> bool:
        """As it stands now. Any thread may ask."""

    @property
    def streams(self) -> bool:
        """Whether it wants to `hear` the answer as it is written."""

    def hear(self, words: str) -> None:
        """What the model has said so far in its latest response. Members may be shown it."""

    def as_stored(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
        """The arguments as a parked call would hold them; None if they would be refused."""

    async def before_model_call(self) -> frozenset[str] | None:
        """Check that the turn may go on, and name the tools to offer; None for all."""

    async def spend(self, spent: Spent, by_subagent: bool = False) -> None:
        """Count the tokens of a model call."""

    async def request(self, tool: str, arguments: Mapping[str, Any]) -> Permit | str:
        """Either a permit for the agent to run the tool, or the tool's result as JSON."""

    async def resume_approved(self) -> tuple[str, Mapping[str, Any], Permit | str] | None:
        """In a continuation, once: the stored call, and what `request` would give for it."""

    async def finish(self, permit: Permit, succeeded: bool, made: Iterable[Path] = ()) -> None:
        """Report how a permitted call went, and which files it made."""

    async def ask_after_all(self, permit: Permit) -> str:
        """Park a permitted call that the agent's own safety check stopped. Returns its result."""


@dataclass(frozen=True, slots=True)
class Purge:
    """A retired session, whose transcript is to be erased."""

    chat: ChatRow
    session: str
    scrubbed: bool


class Agent(Protocol):
    async def ready(self) -> None:
        """Wait until it can take a turn."""

    async def run(self, turn: TurnPort, prompt: Prompt) -> Reply | Failed:
        """Calls back into `turn` before each model call and each tool call. Cancelling stops it."""

    def steer(self, turn: TurnPort, text: str) -> bool:
        """False if the turn is not at a point where it can be steered."""

    def is_command(self, name: str) -> bool: ...

    def pass_on(self, platform: str, event: Event) -> None:
        """Take an event from a chat that is not enabled, without waiting."""

    async def read_file(self, file: File, offset: int, chars: int, scans: bool = True) -> Reading:
        """Up to `chars` of a document's text, or a picture in a form that the model takes."""

    async def summarise(self, instructions: str, text: str, profile: str | None) -> str | None:
        """None where no model is at hand."""

    async def delete_sessions(self, purges: Sequence[Purge]) -> int:
        """How many transcripts were found and deleted. Raises `NotErased`."""

    async def scrub(self) -> None:
        """Remove what deleted transcripts left in the agent's files. Raises `NotErased`."""


class NotErased(Exception):
    """Not now; try again later."""
