"""A Task as the relay describes it. Nothing here is trusted until a signature has been checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from ...crypto.signatures import has_digest
from .envelopes import GroupEnvelope, open_group, seal_group
from .payloads import Addressed, Mention, Payload, Plan, Text
from .wire import Count, Id, Identity, Instant, Json, Peer, Rejected, Wire, require, seconds

TERMINAL = ("completed", "cancelled", "expired")


class Workroom(Wire):
    id: Id
    status: str
    deadline: Instant | None = None
    current_key_epoch: Count
    descriptor_envelope: Json
    descriptor_hash: str


class Membership(Wire):
    peer_id: Id
    role: str
    joined_at: str | None = None
    left_at: str | None = None


class Member(Wire):
    membership: Membership
    peer: Peer | None = None


class Thread(Wire):
    id: Id
    kind: str
    created_at: str | None = None


class MandateRecord(Wire):
    mandate_id: Id
    revision: int
    actor_peer_id: Id
    issued_by_peer_id: Id
    valid_from: Instant
    valid_until: Instant
    encrypted_terms_envelope: Json
    signed_commitment: Json
    issuer_signing_public_key: str


class RevocationRecord(Wire):
    signed_revocation: Json
    revoker_signing_public_key: str


class MandateView(Wire):
    mandate: MandateRecord
    revocation: RevocationRecord | None = None


class DecisionRecord(Wire):
    signed_decision: Json
    signing_public_key: str


class Approval(Wire):
    request_id: Id
    workroom_id: Id
    source_event_id: Id
    requested_by_peer_id: Id
    required_approvals: int
    eligible_peer_ids: tuple[Id, ...]
    request_ciphertext_hash: str
    request_envelope: Json
    expires_at: Instant | None = None
    status: str
    decisions: tuple[DecisionRecord, ...] = ()

    def has_expired(self, at: float) -> bool:
        return self.expires_at is not None and at >= seconds(self.expires_at)


class Purpose(Wire):
    version: Literal[1]
    title: str | None = Field(default=None, max_length=160)
    objective: Text = Field(max_length=4000)
    deadline: Instant | None = None


@dataclass(frozen=True, slots=True)
class Seat:
    """A member at one moment: now, or when an event was accepted."""

    peer: Peer
    role: str

    @property
    def acts(self) -> bool:
        return self.role in ("owner", "supervisor", "contributor")

    def mention(self, intent: str = "direct") -> Mention:
        peer = self.peer
        return Mention.parse(
            {"peerId": peer.id, "handle": peer.handle, "peerType": peer.type, "intent": intent}
        )


class Task(Wire):
    workroom: Workroom
    membership: Membership
    members: tuple[Member, ...]
    threads: tuple[Thread, ...] = ()
    latest_mandates: tuple[MandateView, ...] = ()
    approvals: tuple[Approval, ...] = ()
    latest_receipt_hash: str | None = None
    latest_event_sequence: Count | None = None

    @property
    def id(self) -> str:
        return self.workroom.id

    @property
    def participants(self) -> tuple[str, ...]:
        return tuple(sorted(m.membership.peer_id for m in self.members if not m.membership.left_at))

    @property
    def seats(self) -> dict[str, Seat]:
        """The participants whose identities are in good standing."""
        return {
            member.peer.id: Seat(member.peer, member.membership.role)
            for member in self.members
            if member.peer and member.peer.id == member.membership.peer_id
            if member.peer.status == "ACTIVE" and not member.membership.left_at
        }

    @property
    def main_thread(self) -> str:
        require(self.threads, "TASK_HAS_NO_THREAD")
        return min(self.threads, key=lambda thread: thread.kind != "general").id

    def peer(self, peer_id: str) -> Peer:
        """A present or past member."""
        for member in self.members:
            if member.peer and member.peer.id == peer_id:
                return member.peer
        raise Rejected("MEMBER_KEY_MISSING")

    def approval(self, request_id: str) -> Approval | None:
        return next((approval for approval in self.approvals if approval.request_id == request_id), None)

    def why_ended(self, now: float) -> str | None:
        if self.workroom.status in TERMINAL:
            return self.workroom.status
        return "deadline" if self.workroom.deadline and now >= seconds(self.workroom.deadline) else None

    def purpose(self, me: Identity) -> Purpose:
        raw = self.workroom.descriptor_envelope
        envelope = GroupEnvelope.parse(raw)
        require(has_digest(raw, self.workroom.descriptor_hash), "BAD_DESCRIPTOR_HASH")
        require(envelope.workroom_id == self.id, "DESCRIPTOR_OF_ANOTHER_TASK")
        return Purpose.parse(open_group(raw, self.peer(envelope.sender_peer_id), me))

    def seal(self, me: Identity, thread: str, event_id: str, key: str, payload: Payload, now: float) -> Json:
        """The body of a request that publishes `payload` to the present members."""
        seats = self.seats
        require(set(seats) == set(self.participants), "MEMBER_KEY_MISSING")
        check_targets(payload, seats, me.peer.id, publishing=True)
        header = {"envelopeId": event_id, "workroomId": self.id, "keyEpoch": self.workroom.current_key_epoch}
        envelope = seal_group(me, (seat.peer for seat in seats.values()), header, payload.dump(), now)
        event = {
            "eventId": event_id,
            "workroomId": self.id,
            "threadId": thread,
            "actorPeerId": me.peer.id,
            "kind": payload.kind,
            "envelope": envelope,
            "idempotencyKey": key,
            "createdAt": envelope["createdAt"],
        }
        return {"event": event, **({"projection": payload.projection} if payload.projection else {})}


def check_targets(payload: Payload, seats: Mapping[str, Seat], author: str, *, publishing: bool) -> None:
    """The relay cannot see mentions or assignments, so writers and readers both check them."""
    mentions = payload.mentions if isinstance(payload, Addressed) else ()
    assignments = [step.assigned_peer_ids for step in payload.steps] if isinstance(payload, Plan) else []
    for targets in ([mention.peer_id for mention in mentions], *assignments):
        require(len(set(targets)) == len(targets), "DUPLICATE_TARGET")
        require(set(targets) <= seats.keys(), "TARGET_IS_NOT_A_MEMBER")
    for mention in mentions:
        peer = seats[mention.peer_id].peer
        require((mention.handle, mention.peer_type) == (peer.handle, peer.type), "TARGET_IDENTITY_MISMATCH")
    directed = {mention.peer_id for mention in mentions if mention.intent == "direct"}
    require(author not in directed, "TARGET_IS_THE_AUTHOR")
    if publishing:
        require(all(seats[target].acts for target in directed.union(*assignments)), "TARGET_IS_AN_OBSERVER")
