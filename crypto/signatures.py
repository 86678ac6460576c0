"""Ed25519 signatures and SHA-512 hashes over canonical JSON. Binary values are unpadded URL-safe base64."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

MAX_SAFE_INTEGER = 2**53 - 1

# JavaScript's `localeCompare` on ASCII, which is all that the protocol's keys may hold.
_ALPHABET = r""" _-,;:!?.'"()[]{}@*/\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"""
_COLLATION = {character: rank for rank, character in enumerate(_ALPHABET)}
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def decode(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


def canonical(value: Any) -> bytes:
    """Raises ValueError for floats, huge integers and lone surrogates, which languages print differently."""
    return _serialise(value, _javascript_order)


def digest(value: Any) -> str:
    return digest_bytes(canonical(value))


def digest_bytes(data: bytes) -> str:
    return encode(hashlib.sha512(data).digest())


def has_digest(value: Any, expected: str) -> bool:
    return any(digest_bytes(form) == expected for form in _forms(value))


def new_signing_keys() -> tuple[str, str]:
    """The public key and the secret one."""
    key = SigningKey.generate()
    return encode(bytes(key.verify_key)), encode(bytes(key))


def sign(value: Any, secret_key: str) -> str:
    # Some writers store the public key after the 32-byte seed.
    return encode(SigningKey(decode(secret_key)[:32]).sign(canonical(value)).signature)


def verify(value: Any, signature: str, public_key: str) -> bool:
    return any(_verify_bytes(form, signature, public_key) for form in _forms(value))


def _verify_bytes(data: bytes, signature: str, public_key: str) -> bool:
    try:
        VerifyKey(decode(public_key)).verify(data, decode(signature))
    except (CryptoError, ValueError):
        return False
    return True


def _forms(value: Any) -> Iterator[bytes]:
    """What a signer may have meant: JavaScript sorts keys by locale, Python by code point."""
    try:
        yield canonical(value)
        yield _serialise(value, str)
    except (ValueError, RecursionError):
        return


def _javascript_order(key: str) -> tuple[Any, ...]:
    if _ARRAY_INDEX.fullmatch(key) and int(key) < 2**32 - 1:
        return 0, int(key)
    return (
        1,
        [_COLLATION.get(letter, len(_COLLATION) + ord(letter)) for letter in key.lower()],
        key.swapcase(),
    )


def _serialise(value: Any, order: Callable[[str], Any]) -> bytes:
    return json.dumps(_sorted(value, order), ensure_ascii=False, separators=(",", ":")).encode()


def _sorted(value: Any, order: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key], order) for key in sorted(value, key=order)}
    if isinstance(value, list | tuple):
        return [_sorted(item, order) for item in value]
    if isinstance(value, float) or (isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER):
        raise ValueError("signed JSON may hold only integers up to 2^53 - 1")
    return value
