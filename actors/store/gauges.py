"""How full each session's context window was at its latest model call. It goes with the session."""

from dataclasses import dataclass

from ..model.chat import ChatRow
from .records import decode, encode
from .transaction import Tx


@dataclass(frozen=True, slots=True)
class Compaction:
    at: float
    # Tokens in the model calls on either side of it.
    before: int
    after: int


@dataclass(frozen=True, slots=True)
class Gauge:
    model: str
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


def get(tx: Tx, chat: ChatRow) -> Gauge | None:
    """The latest reading, whichever lane it is of."""
    return max(by_lane(tx, chat).values(), key=lambda gauge: gauge.at, default=None)


def by_lane(tx: Tx, chat: ChatRow) -> dict[str, Gauge]:
    rows = tx.all("SELECT lane, gauge FROM lanes WHERE conversation = ? AND gauge NOT NULL", chat.id)
    return {row["lane"]: decode(Gauge, row["gauge"]) for row in rows}


def of_session(tx: Tx, session: str) -> Gauge | None:
    reading = tx.value("SELECT gauge FROM lanes WHERE session = ?", session)
    return decode(Gauge, reading) if reading else None


def put(tx: Tx, session: str, gauge: Gauge) -> None:
    tx.run("UPDATE lanes SET gauge = ? WHERE session = ?", encode(gauge).decode(), session)
