"""How full each conversation's context window was at its latest model call."""

from dataclasses import dataclass

from .transaction import Conversation, Tx, codec, encode


@dataclass(frozen=True, slots=True)
class Compaction:
    at: float
    # Tokens in the model calls on either side of it.
    before: int
    after: int


@dataclass(frozen=True, slots=True)
class Gauge:
    model: str
    session: str
    at: float
    used: int
    # None where Hermes does not know it. It is never guessed.
    window: int | None
    # The share of the window at which Hermes compacts.
    compacts_at: float | None = None
    messages: int = 0
    compactions: int = 0
    last_compaction: Compaction | None = None
    # The latest turn, and how often it has compacted.
    turn: str = ""
    turn_compactions: int = 0
    # The latest turn that passed half the window: its fullest moment, its last call and its compactions.
    peak: int | None = None
    peak_turn: str = ""
    peak_at: float = 0
    peak_compactions: int = 0


def get(tx: Tx, conversation: Conversation) -> Gauge | None:
    reading = tx.value("SELECT reading FROM gauges WHERE conversation = ?", conversation.id)
    return codec(Gauge).validate_json(reading) if reading else None


def put(tx: Tx, conversation: Conversation, gauge: Gauge) -> None:
    tx.require_current(conversation)
    tx.run("INSERT OR REPLACE INTO gauges VALUES (?, ?)", conversation.id, encode(gauge).decode())
