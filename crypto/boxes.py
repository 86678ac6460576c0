"""NaCl's box (between two key pairs) and secretbox (under one key). Keys and nonces are base64 text."""

import os

from nacl import bindings
from nacl.exceptions import CryptoError

from .signatures import decode, encode

TAG_BYTES = 16


class Unopenable(ValueError):
    """The key or nonce is wrong, or the ciphertext was changed."""


def new_box_keys() -> tuple[str, str]:
    """The public key and the secret one."""
    public, secret = bindings.crypto_box_keypair()
    return encode(public), encode(secret)


def new_key() -> str:
    return encode(os.urandom(bindings.crypto_secretbox_KEYBYTES))


def new_nonce() -> str:
    return encode(os.urandom(bindings.crypto_secretbox_NONCEBYTES))


def shared_key(their_public_key: str, our_secret_key: str) -> str:
    """A box is a secretbox under this key, which both parties can work out."""
    try:
        return encode(bindings.crypto_box_beforenm(decode(their_public_key), decode(our_secret_key)))
    except (CryptoError, ValueError) as error:
        raise Unopenable("unusable public key") from error


def seal(plaintext: bytes, nonce: str, key: str) -> bytes:
    return bindings.crypto_secretbox_easy(plaintext, decode(nonce), decode(key))


def unseal(ciphertext: bytes, nonce: str, key: str) -> bytes:
    try:
        return bindings.crypto_secretbox_open_easy(ciphertext, decode(nonce), decode(key))
    except (CryptoError, ValueError) as error:
        raise Unopenable("decryption failed") from error
