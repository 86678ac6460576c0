"""Verifying one event of a Task, and deciding whether it is an instruction to us."""

from dataclasses import dataclass
from typing import Literal

from .envelopes import GroupEnvelope, key_hash, open_group
from .payloads import Addressed, InThread, Mention, Payload, Plan, Step, parse_payload
from .tasks import Seat, Task, check_targets
from .wire import Handle, Id, Identity, Instant, Json, Key, Ordinal, Peer, Wire, require


class Event(Wire):
    event_id: Id
    workroom_id: Id
    thread_id: Id
    actor_peer_id: Id
    kind: str
    envelope: Json
    created_at: Instant


class SnapshotMember(Wire):
    peer_id: Id
    peer_type: Literal["HUMAN", "AGENT"]
    role: Literal["owner", "supervisor", "contributor", "observer"]
    handle: Handle
    signing_public_key: Key
    encryption_public_key: Key

    @property
    def seat(self) -> Seat:
        return Seat(Peer.parse({**self.dump(), "id": self.peer_id, "type": self.peer_type}), self.role)


class Record(Wire):
    sequence: Ordinal
    event: Event
    projection: Json | None = None
    membership_snapshot: tuple[SnapshotMember, ...] | None = None


@dataclass(frozen=True, slots=True)
class Verified:
    event: Event
    # Signed, unlike the event's own id, so this is what tells a replay.
    envelope_id: str
    author: Peer
    content: Json
    payload: Payload
    # Both are empty unless the event is an instruction to us.
    mentions: tuple[Mention, ...] = ()
    steps: tuple[Step, ...] = ()

    @property
    def is_for_us(self) -> bool:
        return bool(self.mentions or self.steps)


def verify_record(raw: Json, task: Task, me: Identity) -> Verified:
    record = Record.parse(raw)
    event, envelope = record.event, GroupEnvelope.parse(record.event.envelope)
    require(event.workroom_id == envelope.workroom_id == task.id, "EVENT_OF_ANOTHER_TASK")
    require(event.created_at == envelope.created_at, "EVENT_TIME_MISMATCH")

    seats = _seats_then(record, envelope)
    author = seats[event.actor_peer_id].peer if seats else task.peer(event.actor_peer_id)
    content = open_group(event.envelope, author, me)
    payload = parse_payload(content)
    _check_metadata(record, payload)
    if seats:
        check_targets(payload, seats, author.id, publishing=False)

    # An event from before the relay bound keys to members can be read, but proves too little to act on.
    is_bound = bool(seats) and envelope.wrapped_keys[0].recipient_encryption_key_hash is not None
    we_act = is_bound and seats[me.peer.id].acts and task.membership.role != "observer"
    routing = _routing(payload, me.peer.id) if we_act and author.id != me.peer.id else ((), ())
    return Verified(event, envelope.envelope_id, author, content, payload, *routing)


def _seats_then(record: Record, envelope: GroupEnvelope) -> dict[str, Seat]:
    """The members when the relay accepted the event, checked against the recipients its author signed."""
    if record.membership_snapshot is None:
        return {}
    seats = {member.peer_id: member.seat for member in record.membership_snapshot}
    wraps = envelope.wrapped_keys
    require(len(seats) == len(record.membership_snapshot), "DUPLICATE_MEMBER")
    require(record.event.actor_peer_id in seats, "AUTHOR_IS_NOT_A_MEMBER")
    require(sorted(wrap.recipient_peer_id for wrap in wraps) == sorted(seats), "RECIPIENTS_MISMATCH")
    hashes = [wrap.recipient_encryption_key_hash for wrap in wraps]
    if any(found is not None for found in hashes):
        require(hashes == [key_hash(seats[wrap.recipient_peer_id].peer) for wrap in wraps], "KEY_MISMATCH")
    return seats


def _check_metadata(record: Record, payload: Payload) -> None:
    require(payload.kind == record.event.kind, "EVENT_KIND_MISMATCH")
    if isinstance(payload, InThread):
        require(payload.thread_id == record.event.thread_id, "THREAD_MISMATCH")
    shown, expected = record.projection or {}, payload.projection or {}
    require(bool(shown) == bool(expected), "PROJECTION_MISMATCH")
    for name, value in expected.items():
        found = shown.get(name, [])
        if name == "eligiblePeerIds" and isinstance(found, list):
            found, value = sorted(map(str, found)), sorted(value)
        require(found == value, "PROJECTION_MISMATCH")


def _routing(payload: Payload, us: str) -> tuple[tuple[Mention, ...], tuple[Step, ...]]:
    mentions = payload.mentions if isinstance(payload, Addressed) else ()
    steps = payload.steps if isinstance(payload, Plan) else ()
    return (
        tuple(mention for mention in mentions if mention.peer_id == us and mention.intent == "direct"),
        tuple(step for step in steps if step.status == "executing" and us in step.assigned_peer_ids),
    )
