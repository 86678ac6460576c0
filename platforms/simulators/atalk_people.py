"""The cryptography of aTalk's apps, written apart from the connector's so that each checks the other."""

import base64
import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from nacl.exceptions import BadSignatureError
from nacl.public import Box, PrivateKey, PublicKey
from nacl.secret import SecretBox
from nacl.signing import SigningKey, VerifyKey

from .base import Upload

Json = dict[str, Any]

CHUNK = 2 * 1024 * 1024


class Refusal(Exception):
    def __init__(self, code: str, status: int = 409) -> None:
        self.code = code
        self.status = status


def insist(condition: object, code: str, status: int = 409) -> None:
    if not condition:
        raise Refusal(code, status)


def new_id() -> str:
    return str(uuid4())


def when(seconds_from_now: float = 0) -> str:
    return f"{datetime.fromtimestamp(time.time() + seconds_from_now, UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"


def b64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().strip("=")


def unb64(text: str) -> bytes:
    return base64.urlsafe_b64decode(f"{text}==")


def sha512(value: Any) -> str:
    return b64(hashlib.sha512(value if isinstance(value, bytes) else _signable(value)).digest())


def is_signed(value: Json, signature: str, peer: Json) -> bool:
    try:
        return bool(VerifyKey(unb64(peer["signingPublicKey"])).verify(_signable(value), unb64(signature)))
    except BadSignatureError:
        return False


def _signable(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


class Actor:
    """A person or an agent, with their secret keys."""

    def __init__(self, name: str, kind: str = "HUMAN") -> None:
        self._signing, self._secret = SigningKey.generate(), PrivateKey.generate()
        self.id = new_id()
        self.peer = {
            "id": self.id,
            "type": kind,
            "status": "ACTIVE",
            "handle": f"@{name.lower()}",
            "displayName": name,
            "signingPublicKey": b64(bytes(self._signing.verify_key)),
            "encryptionPublicKey": b64(bytes(self._secret.public_key)),
        }
        self.keys = {
            "signing_public_key": self.peer["signingPublicKey"],
            "signing_secret_key": b64(bytes(self._signing)),
            "encryption_public_key": self.peer["encryptionPublicKey"],
            "encryption_secret_key": b64(bytes(self._secret)),
        }

    def sign(self, value: Json) -> str:
        return b64(self._signing.sign(_signable(value)).signature)

    def signed(self, name: str, value: Json) -> Json:
        return {name: value, "signature": self.sign(value)}

    def box(self, data: bytes, peer: Json) -> Json:
        sealed = Box(self._secret, PublicKey(unb64(peer["encryptionPublicKey"]))).encrypt(data)
        return {"nonce": b64(sealed.nonce), "ciphertext": b64(sealed.ciphertext)}

    def unbox(self, sealed: Json, peer: Json) -> bytes:
        box = Box(self._secret, PublicKey(unb64(peer["encryptionPublicKey"])))
        return box.decrypt(unb64(sealed["ciphertext"]), unb64(sealed["nonce"]))

    def seal_direct(self, text: str, to: Json, conversation: str) -> Json:
        envelope = {
            "version": 1,
            "type": "TEXT",
            "message_id": new_id(),
            "conversation_id": conversation,
            "sender_peer_id": self.id,
            "recipient_peer_id": to["id"],
            "timestamp": when(),
            **self.box(text.encode(), to),
        }
        return envelope | {"signature": self.sign(envelope)}

    def seal_group(self, payload: Json, peers: Iterable[Json], **header: Any) -> Json:
        key = os.urandom(SecretBox.KEY_SIZE)
        sealed = SecretBox(key).encrypt(json.dumps(payload).encode())
        wraps = [
            {"recipientPeerId": peer["id"], **self.box(key, peer)}
            | (
                {"recipientEncryptionKeyHash": sha512(unb64(peer["encryptionPublicKey"]))}
                if "keyEpoch" in header
                else {}
            )
            for peer in peers
        ]
        envelope = header | {
            "version": 1,
            "cipherSuite": "ATALK_GROUP_BOX_V1",
            "envelopeId": new_id(),
            "senderPeerId": self.id,
            "nonce": b64(sealed.nonce),
            "ciphertext": b64(sealed.ciphertext),
            "ciphertextHash": sha512(sealed.ciphertext),
            "wrappedKeys": wraps,
            "createdAt": when(),
        }
        return envelope | {"senderSignature": self.sign(envelope)}

    def open_group(self, envelope: Json, sender: Json) -> Json:
        [wrap] = [wrap for wrap in envelope["wrappedKeys"] if wrap["recipientPeerId"] == self.id]
        box = SecretBox(self.unbox(wrap, sender))
        payload: Json = json.loads(box.decrypt(unb64(envelope["ciphertext"]), unb64(envelope["nonce"])))
        return payload


def seal_file(file: Upload, blobs: dict[str, bytes]) -> Json:
    """Puts the parts in `blobs`, and returns their descriptor."""
    key, chunks = os.urandom(SecretBox.KEY_SIZE), list[Json]()
    for start in range(0, len(file.data), CHUNK):
        sealed = SecretBox(key).encrypt(piece := file.data[start : start + CHUNK])
        blobs[part := new_id()] = sealed.ciphertext
        chunks.append(
            {
                "id": part,
                "plaintextSize": len(piece),
                "ciphertextSize": len(piece) + 16,
                "nonce": b64(sealed.nonce),
            }
        )
    family = file.mime.split("/")[0].upper()
    return {
        "version": 2,
        "id": chunks[0]["id"],
        "kind": family if family in ("IMAGE", "VIDEO") else "FILE",
        "name": file.name,
        "mimeType": file.mime,
        "size": len(file.data),
        "ciphertextSize": len(file.data) + 16 * len(chunks),
        "key": b64(key),
        "chunks": chunks,
    }


def open_file(descriptor: Json, blobs: Mapping[str, bytes]) -> Upload:
    box = SecretBox(unb64(descriptor["key"]))
    pieces = (
        box.decrypt(blobs[part["id"]], unb64(part["nonce"]))
        for part in descriptor.get("chunks", [descriptor])
    )
    return Upload(descriptor["name"], descriptor["mimeType"], b"".join(pieces))
