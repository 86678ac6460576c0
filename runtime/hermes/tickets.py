"""How the adapter tells the events of our turns from Hermes's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .guard import Guard

TICKET = "troupe"


@dataclass
class Ticket:
    """Travels with a turn's event, and brings back the gateway's response."""

    guard: "Guard"
    on_over: Callable[[], None]
    response: str = ""
    # The task that runs the turn has been found. A later event with this ticket is its `/stop`.
    is_taken: bool = False


def ticket_of(event: Any) -> Ticket | None:
    ticket = (event.metadata or {}).get(TICKET)
    return ticket if isinstance(ticket, Ticket) else None
