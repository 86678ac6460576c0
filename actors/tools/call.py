"""What a tool's handler is given, and how it answers."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..history.attachments import Attachments
from ..history.names import Directory
from ..memory.shared import SharedMemory
from ..model.chat import Chat
from ..store import derivations, turns
from ..store.database import Store
from ..store.transaction import Tx


class Mistake(Exception):
    """Told to the model. It quotes no chat text, since Hermes logs failed tools."""


def success(**fields: object) -> str:
    return json.dumps({"success": True, **fields}, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One permitted call, and the means to answer it from its own chat."""

    chat: Chat
    turn: turns.Record
    session: str
    store: Store
    directory: Directory
    attachments: Attachments
    shared_memory: SharedMemory | None
    # Raises `Over` once the turn has ended. Call it in each transaction that writes.
    require_live: Callable[[Tx], None]
    # What the agent wants to ask back. If there is any, it is the turn's whole reply.
    queries: list[turns.Query]
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def note_shown(self, tx: Tx, message_ids: list[str], memory_ids: list[str]) -> None:
        """Record what the model is about to see, so that deleting it reaches this turn."""
        self.require_live(tx)
        derivations.note_shown(tx, self.chat, self.turn.id, self.session, message_ids, memory_ids)
