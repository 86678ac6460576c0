"""A text that Hermes rewrites as it goes, such as a streamed answer, shown in as many posts as it needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...platforms.port import Target
from ..model.chat import Chat
from ..store import outbox
from ..store.transaction import Tx
from .posting import continuing

# For a post that a shorter text has no use for. Not every service can delete one.
_EMPTIED = "…"


@dataclass
class _Part:
    post: str
    # Its words are not kept.
    digest: int
    edits: int = 0
    latest_edit: str | None = None


class Revisable:
    """Use it on the store's thread."""

    def __init__(self, target: Target) -> None:
        self.target = target
        # The latest text, while a post's last edit is being saved for its final words.
        self.withheld: str | None = None
        self._parts: list[_Part] = []

    @property
    def posts(self) -> list[str]:
        return [part.post for part in self._parts]

    def show(self, tx: Tx, chat: Chat, text: str, pieces: Sequence[str], final: bool = True) -> None:
        """`pieces` is `text` as `split` cuts it, which is too slow to do in a transaction."""
        pieces = [*pieces, *[_EMPTIED] * (len(self._parts) - len(pieces))]
        self.withheld = None
        for index, piece in enumerate(pieces):
            target = continuing(self.target) if index else self.target
            if index == len(self._parts):
                post = outbox.add(tx, chat, outbox.Draft(target, piece, line=piece if chat.enabled else None))
                self._parts.append(_Part(post, hash(piece)))
            if (part := self._parts[index]).digest == hash(piece):
                continue
            earlier = outbox.get(tx, chat, part.latest_edit) if part.latest_edit else None
            if earlier and earlier.state == "pending":
                outbox.end(tx, earlier.id, "dropped", "a later edit took its place")
            elif not final and index == len(pieces) - 1 and part.edits >= chat.capabilities.edits - 1:
                self.withheld = text
                continue
            else:
                part.edits += 1
            part.digest = hash(piece)
            part.latest_edit = outbox.add(tx, chat, outbox.Draft(target, piece, replaces=part.post))
