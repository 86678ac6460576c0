"""A memory service outside this process, for chats that say `memory: tam`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ..model.chat import ChatRow


@dataclass(frozen=True, slots=True)
class Recalled:
    text: str
    author: str = ""


@dataclass(frozen=True, slots=True)
class Caller:
    chat: ChatRow
    session: str
    turn: str
    # A project that the operator lets this chat read as well.
    shared_project: str | None
    # The ids of memories that the turn has been given already.
    known: frozenset[str] = frozenset()


class SharedMemory(Protocol):
    """Works off the queue in `store/shared_records.py`, and recalls. No method raises for an outage."""

    async def left_after_clear(self, chat: ChatRow, language: str) -> list[str]:
        """Wait a little for the erasure, and name in the chat's language what remains."""

    async def recall(self, caller: Caller, query: str) -> list[Recalled]: ...

    async def search(self, caller: Caller, arguments: Mapping[str, Any]) -> str:
        """The `tam_recall` tool. Returns JSON."""

    def wake(self) -> None: ...

    async def run(self) -> None: ...
