"""Sealing and opening: the envelope of a direct message, and the one that a whole Task can read."""

from collections.abc import Iterable
from typing import Literal

from ...crypto import boxes
from ...crypto.signatures import decode, digest_bytes, encode, sign, verify
from .wire import (
    Id,
    Identity,
    Instant,
    Json,
    Nonce,
    Peer,
    Rejected,
    Wire,
    compact,
    instant,
    parse_object,
    require,
    without,
)

# 200,000 base64 characters of ciphertext.
MAX_DIRECT_BYTES = 150_000 - boxes.TAG_BYTES


class DirectEnvelope(Wire):
    version: Literal[1]
    message_id: Id
    conversation_id: Id
    sender_peer_id: Id
    recipient_peer_id: Id
    timestamp: Instant
    nonce: Nonce
    ciphertext: str
    signature: str


class Wrap(Wire):
    recipient_peer_id: Id
    nonce: Nonce
    ciphertext: str
    recipient_encryption_key_hash: str | None = None


class GroupEnvelope(Wire):
    version: Literal[1]
    cipher_suite: Literal["ATALK_GROUP_BOX_V1"]
    envelope_id: Id
    # Absent from the envelope of a mandate's terms.
    workroom_id: Id | None = None
    sender_peer_id: Id
    nonce: Nonce
    ciphertext: str
    ciphertext_hash: str
    wrapped_keys: tuple[Wrap, ...]
    created_at: Instant
    sender_signature: str


def seal_direct(me: Identity, to: Peer, conversation: str, message_id: str, text: str, now: float) -> Json:
    nonce = boxes.new_nonce()
    unsigned = {
        "version": 1,
        "message_id": message_id,
        "conversation_id": conversation,
        "sender_peer_id": me.peer.id,
        "recipient_peer_id": to.id,
        "timestamp": instant(now),
        "type": "TEXT",
        "nonce": nonce,
        "ciphertext": _box(text.encode(errors="replace"), nonce, me, to),
    }
    return {**unsigned, "signature": sign(unsigned, me.keys.signing_secret_key)}


def open_direct(raw: Json, sender: Peer, me: Identity) -> str:
    envelope = DirectEnvelope.parse(raw)
    require(envelope.sender_peer_id == sender.id, "WRONG_SENDER")
    require(envelope.recipient_peer_id == me.peer.id, "WRONG_RECIPIENT")
    require(verify(without(raw, "signature"), envelope.signature, sender.signing_public_key), "BAD_SIGNATURE")
    try:
        return _unbox(envelope.ciphertext, envelope.nonce, me, sender).decode()
    except ValueError:
        raise Rejected("DECRYPTION_FAILED") from None


def seal_group(me: Identity, members: Iterable[Peer], header: Json, payload: Json, now: float) -> Json:
    """`header` names the envelope, its Task and the key epoch."""
    key, nonce = boxes.new_key(), boxes.new_nonce()
    ciphertext = boxes.seal(compact(payload).encode(), nonce, key)
    unsigned = {
        "version": 1,
        "cipherSuite": "ATALK_GROUP_BOX_V1",
        **header,
        "senderPeerId": me.peer.id,
        "nonce": nonce,
        "ciphertext": encode(ciphertext),
        "ciphertextHash": digest_bytes(ciphertext),
        "wrappedKeys": [
            _wrap(key, me, member).dump() for member in sorted(members, key=lambda peer: peer.id)
        ],
        "createdAt": instant(now),
    }
    return {**unsigned, "senderSignature": sign(unsigned, me.keys.signing_secret_key)}


def open_group(raw: Json, sender: Peer, me: Identity) -> Json:
    envelope = GroupEnvelope.parse(raw)
    signed = without(raw, "senderSignature")
    require(envelope.sender_peer_id == sender.id, "WRONG_SENDER")
    require(verify(signed, envelope.sender_signature, sender.signing_public_key), "BAD_SIGNATURE")
    try:
        ours = next(wrap for wrap in envelope.wrapped_keys if wrap.recipient_peer_id == me.peer.id)
        key = encode(_unbox(ours.ciphertext, ours.nonce, me, sender))
        ciphertext = decode(envelope.ciphertext)
        plaintext = boxes.unseal(ciphertext, envelope.nonce, key)
    except StopIteration:
        raise Rejected("NOT_A_RECIPIENT") from None
    except ValueError:
        raise Rejected("DECRYPTION_FAILED") from None
    require(digest_bytes(ciphertext) == envelope.ciphertext_hash, "BAD_CIPHERTEXT_HASH")
    return parse_object(plaintext)


def is_signed_by(wrapper: Json, field: str, peer: Peer) -> bool:
    """For `{field: ..., signature}`. aTalk's apps sign the inner object; its Python SDK expects the outer."""
    signature = wrapper.get("signature")
    forms = (wrapper.get(field), without(wrapper, "signature"))
    return isinstance(signature, str) and any(
        verify(form, signature, peer.signing_public_key) for form in forms
    )


def key_hash(peer: Peer) -> str:
    return digest_bytes(decode(peer.encryption_public_key))


def _wrap(key: str, me: Identity, member: Peer) -> Wrap:
    nonce = boxes.new_nonce()
    return Wrap(
        recipient_peer_id=member.id,
        nonce=nonce,
        ciphertext=_box(decode(key), nonce, me, member),
        recipient_encryption_key_hash=key_hash(member),
    )


def _box(plaintext: bytes, nonce: str, me: Identity, other: Peer) -> str:
    return encode(boxes.seal(plaintext, nonce, _shared_key(me, other)))


def _unbox(ciphertext: str, nonce: str, me: Identity, other: Peer) -> bytes:
    return boxes.unseal(decode(ciphertext), nonce, _shared_key(me, other))


def _shared_key(me: Identity, other: Peer) -> str:
    try:
        return boxes.shared_key(other.encryption_public_key, me.keys.encryption_secret_key)
    except boxes.Unopenable:
        raise Rejected("UNUSABLE_PEER_KEY") from None
