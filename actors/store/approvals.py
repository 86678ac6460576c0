"""Calls that are parked until someone approves them."""

from dataclasses import dataclass
from typing import Any

from ..model.chat import ChatRow
from .transaction import Tx
from .turns import Question


@dataclass(frozen=True, slots=True)
class Parked:
    """Everything that an approval is bound to, beside its chat."""

    question: Question
    lane: str
    tool: str
    arguments: dict[str, Any]
    revision: str
    file_digests: dict[str, str]
    # The turn's folder of plaintext copies, and the attachments in it, which the arguments may name.
    folder: str
    attachments: tuple[str, ...]
    # The service's own approvers decide, not ours.
    by_service: bool = False


@dataclass(frozen=True, slots=True)
class Approval:
    id: str
    turn: str
    state: str
    expires_at: float
    digest: str
    approver: str
    card: str | None
    call: Parked


def add(tx: Tx, chat: ChatRow, approval: Approval) -> None:
    tx.run(
        "INSERT OR REPLACE INTO approvals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        approval.id,
        chat.id,
        approval.turn,
        approval.state,
        approval.expires_at,
        approval.digest,
        approval.approver,
        approval.card,
        tx.encrypt(chat, "approvals", approval.id, approval.call),
    )
    tx.wake("housekeeping")


def unsettled(tx: Tx, chat: ChatRow) -> dict[str, Approval]:
    """Those that are pending, or approved and not yet used. One that cannot be read is cancelled."""
    rows = tx.all(
        "SELECT * FROM approvals WHERE conversation = ? AND body IS NOT NULL ORDER BY rowid", chat.id
    )
    found = {
        row["id"]: Approval(
            row["id"],
            row["turn"],
            row["state"],
            row["expires_at"],
            row["digest"],
            row["approver"],
            row["card"],
            call,
        )
        for row, call in tx.decrypt_all(chat, "approvals", rows, Parked)
    }
    for damaged in {row["id"] for row in rows} - found.keys():
        end(tx, damaged, "cancelled")
    return found


def state_of(tx: Tx, chat: ChatRow, approval: str) -> str | None:
    state: str | None = tx.value(
        "SELECT state FROM approvals WHERE conversation = ? AND id = ?", chat.id, approval
    )
    return state


def approve(tx: Tx, approval: str, approver: str, use_by: float) -> None:
    query = "UPDATE approvals SET state = 'approved', approver = ?, expires_at = ? WHERE id = ?"
    tx.run(query, approver, use_by, approval)


def end(tx: Tx, approval: str, state: str) -> None:
    tx.run("UPDATE approvals SET state = ?, body = NULL WHERE id = ?", state, approval)
