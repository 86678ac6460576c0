"""Parking a call, and what people's verdicts do to it."""

import json
import secrets
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ...platforms.port import ApprovalCard, Person, Settled
from ..model.chat import Chat
from ..model.mandate import Rights, approvers_left, may_approve
from ..model.wording import fenced, inline
from ..outbox import posting
from ..store import approvals, ledger, outbox
from ..store.approvals import Approval, Parked
from ..store.transaction import Tx
from .rights import current_rights

MAX_PENDING = 20
# An approver must be able to read all that they approve.
MAX_SHOWN_CHARS = 6000
SERVICE_TTL_SECONDS = 7 * 86400


def show(arguments: Mapping[str, Any]) -> str:
    """One argument a line, further lines indented, and nothing invisible."""
    lines = [
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}".replace(
            "\n", "\n    "
        )
        for key, value in arguments.items()
    ]
    return "".join(
        character.encode("unicode_escape").decode()
        if character != "\n" and unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else character
        for character in "\n".join(lines)
    )


def obstacle(tx: Tx, chat: Chat, rights: Rights, call: Parked) -> str | None:
    """Why this call cannot be put to anyone."""
    if len(show(call.arguments)) > MAX_SHOWN_CHARS:
        return "too_large_to_show"
    if len(approvals.unsettled(tx, chat)) >= MAX_PENDING:
        return "too_many_pending"
    if chat.policy.owns_membership:
        return None
    requester = call.question.message.author
    if not (approvers := approvers_left(rights, requester)):
        return "no_approver"
    # A request is shown only in its own chat.
    return "no_approver_here" if chat.direct and set(approvers).isdisjoint(requester.ids) else None


def ask(tx: Tx, chat: Chat, rights: Rights, turn: str, call: Parked, digest: str) -> str:
    requester = call.question.message.author
    approval_id, expires_at = secrets.token_hex(4), tx.now + rights.mandate.approval_ttl_seconds
    shown, approvers = show(call.arguments), approvers_left(rights, requester)
    text = chat.phrase(
        "approval_request",
        who=inline(chat.name_of(requester)),
        tool=inline(call.tool),
        arguments=fenced(shown or "-"),
        approvers=", ".join(inline(chat.name_of(Person(id_))) for id_ in approvers)
        or chat.phrase("the_owner"),
        expires=chat.moment(expires_at),
        id=approval_id,
    )
    labels = chat.phrase("approve"), chat.phrase("deny")
    command = str(call.arguments.get("command") or "") if call.tool == "terminal" else ""
    card = ApprovalCard(approval_id, call.tool, shown, approvers, expires_at, *labels, command)
    target, calling = replace(call.question.target, notice=True), map(Person, approvers)
    post = posting.post(tx, chat, target, text, turn=turn, approval=card, calling=calling)
    approvals.add(tx, chat, Approval(approval_id, turn, "pending", expires_at, digest, "", post, call))
    return approval_id


def judge(
    tx: Tx, chat: Chat, approval_id: str, person: Person, approved: bool, verified: bool = False
) -> Approval | str | None:
    """Apply a verdict. Returns the approval if its call may now run, or what to tell this person alone."""
    expire(tx, chat)
    approval = approvals.unsettled(tx, chat).get(approval_id)
    if approval is None or approval.state != "pending":
        state = approvals.state_of(tx, chat, approval_id)
        return chat.phrase(
            f"approval_is_{state}" if state else "approval_unknown", id=inline(approval_id, 40)
        )
    requester = approval.call.question.message.author
    rights = current_rights(chat, requester)
    if approval.call.by_service or verified:
        standing = "yes" if approval.call.by_service and verified else "not_approver"
    elif not approved and person.id == requester.id:
        standing = "yes"  # Anyone may take back their own request.
    else:
        standing = may_approve(rights, requester, person)
    if standing != "yes":
        _record(tx, chat, approval, "verdict_refused", person.id, standing)
        return chat.phrase(standing, id=approval_id)
    settle(tx, chat, approval, person, approved)
    return approval if approved else None


def settle(tx: Tx, chat: Chat, approval: Approval, person: Person, approved: bool) -> None:
    if not approved:
        close(tx, chat, approval, "denied", person)
        return
    approvals.approve(tx, approval.id, person.id, tx.now + chat.settings.mandate.approval_ttl_seconds)
    _record(tx, chat, approval, "approval", person.id, "approved")
    _announce(tx, chat, approval, "approved", person)


def close(tx: Tx, chat: Chat, approval: Approval, state: str, person: Person | None = None) -> None:
    approvals.end(tx, approval.id, state)
    _record(tx, chat, approval, "approval", person.id if person else "", state)
    _announce(tx, chat, approval, state, person)


def cancel(tx: Tx, chat: Chat, which: Callable[[Approval], bool], person: Person | None = None) -> int:
    doomed = list(filter(which, approvals.unsettled(tx, chat).values()))
    for approval in doomed:
        close(tx, chat, approval, "cancelled", person)
    return len(doomed)


def close_cards(tx: Tx, chat: Chat, cleared: Iterable[Approval]) -> None:
    """For those that a clear has taken, whose buttons would otherwise stay."""
    for approval in cleared:
        if approval.state == "pending" and approval.card and outbox.message_id(tx, approval.card):
            _announce(tx, chat, approval, "cancelled", None)


def expire(tx: Tx, chat: Chat) -> None:
    for approval in approvals.unsettled(tx, chat).values():
        if approval.expires_at <= tx.now:
            close(tx, chat, approval, "expired")


def _record(tx: Tx, chat: Chat, approval: Approval, event: str, approver: str, outcome: str) -> None:
    call = approval.call
    requester = call.question.message.author.id
    ledger.record(
        tx,
        chat,
        event,
        requester=requester,
        approver=approver,
        action=call.tool,
        digest=approval.digest,
        outcome=outcome,
    )


def _announce(tx: Tx, chat: Chat, approval: Approval, state: str, person: Person | None) -> None:
    """In place of the request where the service can edit, so that its buttons go for everyone."""
    call = approval.call
    if call.by_service and state == "approved":
        return
    who = inline(chat.name_of(person)) if person else ""
    text = chat.phrase(f"approval_was_{state}", id=approval.id, tool=inline(call.tool), who=who)
    target = replace(call.question.target, notice=True)
    if approval.card and chat.capabilities.edits:
        # A cancelled request's arguments may quote the message that was withdrawn.
        with_call = text if state == "cancelled" else f"{text}\n{fenced(show(call.arguments) or '-')}"
        parts = chat.split(with_call)
        draft = outbox.Draft(target, with_call if len(parts) == 1 else text, replaces=approval.card)
        outbox.add(tx, chat, draft)
    else:
        outbox.add(tx, chat, outbox.Draft(target, text, settled=Settled(approval.id, state)))
