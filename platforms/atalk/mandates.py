"""Finding our mandate in a Task. Only `terms_in_force` turns what the relay sent into `Terms`."""

from ...crypto.signatures import has_digest
from .envelopes import is_signed_by, open_group
from .tasks import MandateRecord, MandateView, RevocationRecord, Task
from .terms import Terms
from .verdicts import Denied
from .wire import Id, Identity, Instant, Wire, require, seconds


class Commitment(Wire):
    mandate_id: Id
    revision: int
    workroom_id: Id
    principal_peer_id: Id
    actor_peer_id: Id
    issued_by_peer_id: Id
    terms_hash: str
    encrypted_terms_hash: str
    committed_at: Instant


class Revocation(Wire):
    revoked_by_peer_id: Id
    revoked_at: Instant


def terms_in_force(task: Task, me: Identity, mandate_id: str | None, now: float) -> Terms | Denied:
    """Raises `Rejected` if a signature or hash fails."""
    if reason := task.why_ended(now):
        return Denied(code="MANDATE_ENDED", detail=reason)
    if task.membership.role == "observer":
        return Denied(code="MANDATE_MISMATCH", detail="observer role is read-only")
    ours = [
        view
        for view in task.latest_mandates
        if view.mandate.actor_peer_id == me.peer.id and mandate_id in (None, view.mandate.mandate_id)
    ]
    if not ours:
        return Denied(code="MANDATE_MISMATCH")
    chosen = max(ours, key=lambda view: _precedence(view, ours, now))
    terms = _verified_terms(chosen.mandate, task, me)
    acting = {peer_id for peer_id, seat in task.seats.items() if seat.acts}
    if not {terms.actor_peer_id, terms.principal_peer_id, terms.issued_by_peer_id} <= acting:
        return Denied(code="MANDATE_MISMATCH", detail="a party to the mandate has left or only observes")
    for view in ours:
        if view.revocation and view.mandate.mandate_id == terms.mandate_id:
            _verify_revocation(view.revocation, task)
            return Denied(code="MANDATE_ENDED", detail="revoked")
    return terms


def _precedence(view: MandateView, ours: list[MandateView], now: float) -> tuple[float, ...]:
    """Revisions compare only within one mandate, so an old one's third must not hide a new one's first."""
    record = view.mandate
    is_latest = all(
        o.mandate.revision <= record.revision for o in ours if o.mandate.mandate_id == record.mandate_id
    )
    is_valid = seconds(record.valid_from) <= now < seconds(record.valid_until)
    return is_latest, not _was_replaced(view, ours), is_valid, record.revision, seconds(record.valid_from)


def _was_replaced(view: MandateView, ours: list[MandateView]) -> bool:
    """Revoked, and followed by a new mandate, whose revisions count from 1 again."""
    if view.revocation is None:
        return False
    revoked_at = seconds(_revocation(view.revocation).revoked_at)
    live = (other.mandate for other in ours if other.revocation is None)
    return any(seconds(_commitment(record).committed_at) >= revoked_at for record in live)


def _verified_terms(record: MandateRecord, task: Task, me: Identity) -> Terms:
    issuer, commitment = task.peer(record.issued_by_peer_id), _commitment(record)
    require(
        issuer.signing_public_key == record.issuer_signing_public_key
        and is_signed_by(record.signed_commitment, "commitment", issuer)
        and has_digest(record.encrypted_terms_envelope, commitment.encrypted_terms_hash),
        "INVALID_MANDATE_COMMITMENT",
    )
    signed = open_group(record.encrypted_terms_envelope, issuer, me)
    terms = Terms.parse(signed.get("mandate"))
    shared = Commitment.model_fields.keys() & Terms.model_fields.keys()
    require(
        is_signed_by(signed, "mandate", issuer)
        and has_digest(signed, commitment.terms_hash)
        and terms.model_dump(include=shared) == commitment.model_dump(include=shared)
        and (terms.mandate_id, terms.revision) == (record.mandate_id, record.revision)
        and (terms.workroom_id, terms.actor_peer_id, terms.issued_by_peer_id)
        == (task.id, me.peer.id, issuer.id),
        "INVALID_MANDATE_TERMS",
    )
    return terms


def _verify_revocation(record: RevocationRecord, task: Task) -> None:
    revoker = task.peer(_revocation(record).revoked_by_peer_id)
    require(
        revoker.signing_public_key == record.revoker_signing_public_key
        and is_signed_by(record.signed_revocation, "revocation", revoker),
        "INVALID_MANDATE_REVOCATION",
    )


def _commitment(record: MandateRecord) -> Commitment:
    return Commitment.parse(record.signed_commitment.get("commitment"))


def _revocation(record: RevocationRecord) -> Revocation:
    return Revocation.parse(record.signed_revocation.get("revocation"))
