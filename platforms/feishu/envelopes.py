"""Opening a webhook request: its cipher, signature, age and token. Pure."""

import base64
import hashlib
import hmac
import json
from collections.abc import Mapping

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

from .content import Json
from .settings import WebhookSettings
from .wire import MALFORMED

REPLAY_SECONDS = 600


class Untrusted(Exception):
    """The reason is for the operator. Told to the sender, it would help to break the cipher."""


def open_request(body: bytes, headers: Mapping[str, str], keys: WebhookSettings, now: float) -> Json:
    """Header names are in lower case."""
    try:
        envelope: Json = _plaintext(json.loads(body), keys.encrypt_key)
        is_challenge = envelope.get("type") == "url_verification"
        token = (envelope.get("header") or envelope).get("token") or ""
        if keys.verification_token and not _equal(token, keys.verification_token):
            raise Untrusted("its token is not FEISHU_VERIFICATION_TOKEN")
        # Feishu does not sign the challenge with which it tries a new address.
        if keys.encrypt_key and not is_challenge:
            _check_signature(body, headers, keys.encrypt_key, now)
    except MALFORMED:
        raise Untrusted("it is malformed, or was not encrypted with FEISHU_ENCRYPT_KEY") from None
    return envelope


def decrypt(encrypted: str, key: str) -> bytes:
    data = base64.b64decode(encrypted)
    cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(data[:16])).decryptor()
    padding = PKCS7(128).unpadder()
    return padding.update(cipher.update(data[16:]) + cipher.finalize()) + padding.finalize()


def _plaintext(outer: Json, key: str) -> Json:
    if not key and "encrypt" in outer:
        raise Untrusted("it is encrypted, and FEISHU_ENCRYPT_KEY is not set")
    return json.loads(decrypt(outer["encrypt"], key)) if key else outer


def _check_signature(body: bytes, headers: Mapping[str, str], key: str, now: float) -> None:
    timestamp, nonce = headers.get("x-lark-request-timestamp", ""), headers.get("x-lark-request-nonce", "")
    expected = hashlib.sha256(f"{timestamp}{nonce}{key}".encode() + body).hexdigest()
    if not _equal(headers.get("x-lark-signature", ""), expected):
        raise Untrusted("its signature is wrong")
    if not timestamp.isdecimal() or abs(now - int(timestamp)) > REPLAY_SECONDS:
        raise Untrusted(f"it was not signed in the last {REPLAY_SECONDS} s; check this machine's clock")


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
