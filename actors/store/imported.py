"""What was brought over from another program. The marks outlast a clear, so nothing comes a second time."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..model.chat import ChatRow
from . import state
from .transaction import Tx

_OWNER = "imported"


@dataclass(frozen=True, slots=True)
class AuditRow:
    at: float
    event: str
    requester: str
    action: str
    counts: Mapping[str, int]


def marks(tx: Tx, chat: ChatRow) -> set[str]:
    return set(state.load(tx, _OWNER, str(chat)).get(str(chat), ()))


def add_marks(tx: Tx, chat: ChatRow, new: Collection[str]) -> None:
    state.save(tx, _OWNER, {str(chat): sorted(marks(tx, chat).union(new))})


def add_audit(tx: Tx, chat: ChatRow, rows: Sequence[AuditRow]) -> None:
    """They are numbered below all of ours, so that the ledger's latest entries stay its last."""
    first = min(tx.value("SELECT min(seq) FROM audit") or 0, 0) - len(rows)
    tx.insert_many(
        """INSERT INTO audit
           (seq, conversation, at, event, requester, action, counts, approver, digest, outcome)""",
        [
            (seq, chat.id, r.at, r.event, r.requester, r.action, json.dumps(r.counts), "", "", "")
            for seq, r in enumerate(sorted(rows, key=lambda row: row.at), first)
        ],
    )
