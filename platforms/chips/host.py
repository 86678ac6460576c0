"""What the connector needs from the machine that runs it: profiles, their files, and window readings.

A profile is given by name, and None is the gateway's own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol


class Declined(Exception):
    """The message is for the person who asked."""


class Outdated(Declined):
    """The file is no longer the one that was opened."""


@dataclass(frozen=True, slots=True)
class Document:
    name: str
    title: str
    role: str
    text: str
    hash: str
    about: str
    # Tells one file that several profiles read from copies of it. It is never sent.
    place: str = ""


@dataclass(frozen=True, slots=True)
class Compaction:
    at: float
    before: int
    after: int


@dataclass(frozen=True, slots=True)
class LongTurn:
    at: float
    peak: int
    compactions: int


@dataclass(frozen=True, slots=True)
class Window:
    model: str
    at: float
    used: int
    size: int
    # The share of the window at which the agent compacts.
    compacts_at: float | None = None
    last_compaction: Compaction | None = None
    long_turn: LongTurn | None = None


class Host(Protocol):
    @property
    def takes_effect(self) -> str:
        """When an agent reads its files again."""

    async def trouble(self) -> str | None:
        """Why the gateway's own profile can take no turn."""

    async def others(self) -> Mapping[str, str | None]:
        """Each other profile, with why it can take no turn."""

    async def create(self, name: str, like: str | None, with_memory: bool) -> None:
        """Does nothing if it exists. Raises `Declined`."""

    async def documents(self, profile: str | None, chat: str) -> list[Document]:
        """The files that the profile's agent gets in this chat."""

    async def save(self, profile: str | None, chat: str, name: str, text: str, opened_hash: str) -> None:
        """Raises `Declined`."""

    async def window(self, chat: str) -> Window | None:
        """None before the first reading, and where the window's size is not known."""

    def is_admin(self, chat: str, person_id: str) -> bool: ...
