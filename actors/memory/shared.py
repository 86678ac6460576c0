"""A memory service outside this process, for chats that say `memory: tam`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ..store.memories import Memory
from ..store.transaction import ChatRow, Tx

SHARED_MEMORY_TOOLS = frozenset({"tam_recall", "tam_save"})


@dataclass(frozen=True, slots=True)
class Recalled:
    text: str
    author: str = ""


@dataclass(frozen=True, slots=True)
class Caller:
    conversation: ChatRow
    session: str
    turn: str
    # A project that the operator lets this chat read as well.
    shared_project: str | None
    # The ids of memories that the turn has been given already.
    known: frozenset[str] = frozenset()


class SharedMemory(Protocol):
    """The methods that take a `Tx` only queue work, and wake "shared_memory". None raises for an outage."""

    def save(self, tx: Tx, chat: ChatRow, memory: Memory) -> None: ...

    def forget(self, tx: Tx, chat: ChatRow, memory_ids: Collection[str]) -> None: ...

    def clear(self, tx: Tx, chat: ChatRow) -> None:
        """Called with the conversation as it was before its epoch rose."""

    async def left_after_clear(self, chat: ChatRow, language: str) -> list[str]:
        """Wait a little for the erasure, and name in the chat's language what remains."""

    async def recall(self, caller: Caller, query: str) -> list[Recalled]: ...

    async def search(self, caller: Caller, arguments: Mapping[str, Any]) -> str:
        """The `tam_recall` tool. Returns JSON."""

    def wake(self) -> None: ...

    async def run(self) -> None: ...
