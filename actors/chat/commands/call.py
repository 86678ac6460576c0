"""What a command is given."""

from dataclasses import dataclass

from ....platforms.port import Command, Message
from ...store import ledger
from ...store.transaction import Tx
from ...venue import Room


class Usage(Exception):
    """The arguments do not fit the command's form."""


@dataclass(frozen=True, slots=True)
class Call:
    tx: Tx
    room: Room
    event: Message | Command
    seq: int
    # What follows the command's name.
    arguments: str

    def one_argument(self) -> str:
        if len(self.arguments.split()) != 1:
            raise Usage
        return self.arguments.strip("`<>").lower()

    def record(self, event: str, action: str = "", outcome: str = "", **counts: int) -> None:
        ledger.record(
            self.tx,
            self.room.conversation,
            event,
            requester=self.event.author.id,
            action=action,
            outcome=outcome,
            counts=counts,
        )
