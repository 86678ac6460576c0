"""How full each conversation's context window was at its latest model call."""

from dataclasses import dataclass

from .transaction import Conversation, Tx, codec, encode


@dataclass(frozen=True, slots=True)
class Gauge:
    model: str
    session: str
    at: float
    used: int
    # None where Hermes does not know it. It is never guessed.
    window: int | None
    compactions: int = 0
    # The fullest moment of the latest turn that passed half the window.
    peak: int | None = None
    turn: str = ""
    # The share of the window at which Hermes compacts.
    compacts_at: float | None = None


def get(tx: Tx, conversation: Conversation) -> Gauge | None:
    reading = tx.value("SELECT reading FROM gauges WHERE conversation = ?", conversation.id)
    return codec(Gauge).validate_json(reading) if reading else None


def put(tx: Tx, conversation: Conversation, gauge: Gauge) -> None:
    tx.require_current(conversation)
    tx.run("INSERT OR REPLACE INTO gauges VALUES (?, ?)", conversation.id, encode(gauge).decode())
