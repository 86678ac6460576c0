"""Matrix's unpadded base64, canonical JSON and signed objects."""

import base64
import json
from collections.abc import Callable
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ..api import Json

OLM = "m.olm.v1.curve25519-aes-sha2"
MEGOLM = "m.megolm.v1.aes-sha2"
ENCRYPTED = "m.room.encrypted"
# What reading someone else's JSON, keys or ciphertext can raise. vodozemac's errors are ValueErrors.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode().rstrip("=")


def decode(text: str) -> bytes:
    """Takes either alphabet, padded or not."""
    return base64.urlsafe_b64decode(text + "==")


def canonical(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()


def signed(value: Json, user: str, key_id: str, sign: Callable[[bytes], bytes]) -> Json:
    """`value` with this one signature."""
    return _bare(value) | {"signatures": {user: {f"ed25519:{key_id}": encode(sign(canonical(_bare(value))))}}}


def is_signed(value: Any, user: str, key_id: str, key: str) -> bool:
    try:
        signature = decode(value["signatures"][user][f"ed25519:{key_id}"])
        Ed25519PublicKey.from_public_bytes(decode(key)).verify(signature, canonical(_bare(value)))
    except (InvalidSignature, *MALFORMED):
        return False
    return True


def _bare(value: Json) -> Json:
    return {name: value[name] for name in value if name not in ("signatures", "unsigned")}
