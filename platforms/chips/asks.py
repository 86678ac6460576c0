"""Approval cards that are out in Chips. They outlive their runs, and the gateway's process."""

from dataclasses import asdict, dataclass

from ..port import Link, Person
from . import bodies

# Who answered a card when Chips's own rules did. It approves only where `approvers` lists it.
POLICY = Person("chips-policy", "Chips's policy")
_STATE = "ask:"
_KEEP_SECONDS = 14 * 86400


@dataclass(frozen=True, slots=True)
class Ask:
    # Chips's id for it, and the gate's.
    id: str
    approval: str
    chat: str
    run: str
    # The verdict that was given in Chips, and which its card therefore shows already.
    verdict: str | None = None
    # Whether the mandate lets Chips's own rules approve it.
    by_policy: bool = False


def id_of(chat: str, approval: str) -> str:
    return bodies.mint("apr", f"{chat} {approval}")


async def load(link: Link, ask_id: str) -> Ask | None:
    stored = (await link.load(_STATE + ask_id)).get(_STATE + ask_id)
    return Ask(**stored) if stored else None


async def save(link: Link, ask: Ask) -> None:
    await link.save({_STATE + ask.id: asdict(ask)}, keep_for=_KEEP_SECONDS)
