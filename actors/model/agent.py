"""What conversations need from the agent. The runtime supplies it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from ...platforms.port import Event, File
from ..store.lanes import Purge

if TYPE_CHECKING:
    from ..turns.runner import Turn


@dataclass(frozen=True, slots=True)
class Prompt:
    session: str
    # Goes into the session's transcript.
    text: str
    # Evidence and memory: shown with each of this turn's model calls, and saved nowhere.
    context: str
    files: tuple[File, ...]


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


class Agent(Protocol):
    async def ready(self) -> None:
        """Wait until it can take a turn."""

    async def run(self, turn: "Turn", prompt: Prompt) -> Reply | Failed:
        """Calls back into `turn` before each model call and each tool call. Cancelling stops it."""

    def steer(self, turn: "Turn", text: str) -> bool:
        """False if the turn is not at a point where it can be steered."""

    def is_command(self, name: str) -> bool: ...

    def pass_on(self, platform: str, event: Event) -> None:
        """Take an event from a chat that is not enabled, without waiting."""

    async def document_text(self, path: Path) -> str | None:
        """The text of an office document, where the agent can read that kind."""

    async def summarise(self, instructions: str, text: str, profile: str | None) -> str | None:
        """None where no model is at hand."""

    async def delete_sessions(self, purges: Sequence[Purge]) -> int:
        """How many transcripts were found and deleted. Raises `NotErased`."""

    async def scrub(self) -> None:
        """Remove what deleted transcripts left in the agent's files. Raises `NotErased`."""


class NotErased(Exception):
    """Not now; try again later."""
