"""Asking a mandate's approvers about one exact operation, and verifying what they signed."""

from ...crypto.signatures import digest
from .envelopes import GroupEnvelope, is_signed_by, open_group
from .tasks import Approval, DecisionRecord, Task
from .terms import Request, Terms, Threshold
from .wire import Identity, Instant, Json, Rejected, Wire, seconds, stable_id


class SignedDecision(Wire):
    request_id: str
    workroom_id: str
    decided_by_peer_id: str
    decision: str
    request_ciphertext_hash: str
    decided_at: Instant


def consent_id(request: Request, mandate_id: str, revision: int, threshold_id: str) -> str:
    """Changes with anything that an approver was shown or relied on."""
    operation = {
        "operationId": request.operation_id,
        "mandateId": mandate_id,
        "revision": revision,
        "thresholdId": threshold_id,
        **_proposal(request),
        "participantPeerIds": sorted(request.participant_peer_ids),
        "tool": request.tool and request.tool.dump(),
        "dataAccesses": [access.dump() for access in request.data_accesses],
        "spend": request.spend and request.spend.dump(),
        "delegationDepth": request.delegation_depth,
        "principalApprovedDelegation": request.principal_approved_delegation,
    }
    return stable_id(f"approval:{digest(operation)}")


def consent_request(request: Request, terms: Terms, threshold: Threshold) -> Json:
    return {
        "version": 1,
        "kind": "approval_request",
        "requestId": consent_id(request, terms.mandate_id, terms.revision, threshold.id),
        "thresholdId": threshold.id,
        "mandateId": terms.mandate_id,
        **{name: value for name, value in _proposal(request).items() if value is not None},
        "relatedEventIds": [],
        "requestedApproverPeerIds": list(threshold.approver_peer_ids),
        "requiredApprovals": threshold.required_approvals,
    }


def approvers(task: Task, me: Identity, terms: Terms, request: Request, now: float) -> dict[str, set[str]]:
    """By threshold id, who has signed an approval of this very request. The relay's status proves nothing."""
    found = {}
    for threshold in terms.approval_thresholds:
        asked = consent_request(request, terms, threshold)
        approval = task.approval(asked["requestId"])
        if approval and approval.status == "approved" and not approval.has_expired(now):
            signers = (_approver(task, approval, record) for record in approval.decisions)
            found[threshold.id] = set(filter(None, signers)) if _asks(approval, asked, task, me) else set()
    return found


def _proposal(request: Request) -> Json:
    target = request.target and {name: text.strip() for name, text in request.target.dump().items()}
    return {
        "action": request.action,
        "rationale": (request.rationale or f"Approve {request.action}").strip(),
        "summary": request.summary.strip(),
        "effect": request.effect.strip(),
        "target": target and {name: text for name, text in target.items() if text or name != "reference"},
        "financialImpact": request.financial_impact,
        "dataCategories": [category.strip() for category in request.data_categories],
    }


def _asks(approval: Approval, asked: Json, task: Task, me: Identity) -> bool:
    """Whether the envelope that the approvers read is ours, and says what we would ask now."""
    try:
        envelope = GroupEnvelope.parse(approval.request_envelope)
        shown = open_group(approval.request_envelope, me.peer, me)
    except Rejected:
        return False
    expected = {"target": None, "financialImpact": None, "expiresAt": approval.expires_at, **asked}
    eligible = set(expected.pop("requestedApproverPeerIds"))
    return (
        approval.requested_by_peer_id == me.peer.id
        and envelope.envelope_id == approval.source_event_id
        and envelope.workroom_id == approval.workroom_id == task.id
        and envelope.ciphertext_hash == approval.request_ciphertext_hash
        and eligible == set(approval.eligible_peer_ids) == set(shown.get("requestedApproverPeerIds", ()))
        and all(shown.get(name) == value for name, value in expected.items())
    )


def _approver(task: Task, approval: Approval, record: DecisionRecord) -> str | None:
    try:
        decision = SignedDecision.parse(record.signed_decision.get("decision"))
    except Rejected:
        return None
    seat = task.seats.get(decision.decided_by_peer_id)
    counts = (
        seat is not None
        and seat.acts
        and seat.peer.id in approval.eligible_peer_ids
        and seat.peer.signing_public_key == record.signing_public_key
        and decision.decision == "approve"
        and (decision.request_id, decision.workroom_id) == (approval.request_id, task.id)
        and decision.request_ciphertext_hash == approval.request_ciphertext_hash
        and not approval.has_expired(seconds(decision.decided_at))
        and is_signed_by(record.signed_decision, "decision", seat.peer)
    )
    return decision.decided_by_peer_id if counts else None
