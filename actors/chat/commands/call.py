"""What a command is given."""

from collections.abc import Collection
from dataclasses import dataclass

from ....platforms.port import Command, Message
from ...model.chat import Chat
from ...store import ledger
from ...store.transaction import Tx


class Usage(Exception):
    """The arguments do not fit the command's form."""


@dataclass(frozen=True, slots=True)
class Call:
    tx: Tx
    chat: Chat
    event: Message | Command
    seq: int
    # What follows the command's name.
    arguments: str
    # The codes of the platform's warnings.
    warnings: Collection[str]
    # The ids of all who have spoken, for a command that `tag.needs_speakers`.
    speakers: Collection[str] = ()

    def one_argument(self) -> str:
        if len(self.arguments.split()) != 1:
            raise Usage
        return self.arguments.strip("`<>").lower()

    def record(self, event: str, action: str = "", outcome: str = "", **counts: int) -> None:
        ledger.record(
            self.tx,
            self.chat,
            event,
            requester=self.event.author.id,
            action=action,
            outcome=outcome,
            counts=counts,
        )
