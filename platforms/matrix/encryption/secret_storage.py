"""Matrix's secret storage: secrets in the account's data, encrypted under the recovery key. No I/O."""

import hmac
import os
from functools import reduce
from operator import xor

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ..api import Json
from .encoding import decode, encode

ALGORITHM = "m.secret_storage.v1.aes-hmac-sha2"
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_HEADER = b"\x8b\x01"


def write_recovery_key(key: bytes) -> str:
    number = int.from_bytes(_HEADER + key + bytes([reduce(xor, _HEADER + key)]))
    digits = "".join(_BASE58[number // 58**place % 58] for place in reversed(range(48)))
    return " ".join(digits[start : start + 4] for start in range(0, 48, 4))


def read_recovery_key(text: str) -> bytes:
    """Raises `ValueError`."""
    number = reduce(lambda sum_, digit: sum_ * 58 + _BASE58.index(digit), "".join(text.split()), 0)
    data = number.to_bytes((number.bit_length() + 7) // 8)
    if len(data) != 35 or not data.startswith(_HEADER) or reduce(xor, data):
        raise ValueError("not a recovery key")
    return data[2:-1]


def describe(key: bytes) -> Json:
    """A key's public description, by which clients tell whether they were given the right one."""
    check = encrypt(key, "", bytes(32))
    return {"algorithm": ALGORITHM, "iv": check["iv"], "mac": check["mac"]}


def fits(key: bytes, description: Json) -> bool:
    if "mac" not in description:
        return description.get("algorithm") == ALGORITHM
    return decode(encrypt(key, "", bytes(32), decode(description["iv"]))["mac"]) == decode(description["mac"])


def encrypt(key: bytes, name: str, secret: bytes, iv: bytes | None = None) -> Json:
    # Bit 63 is clear, since implementations differ in how the counter overflows.
    iv = iv or (int.from_bytes(os.urandom(16)) & ~(1 << 63)).to_bytes(16)
    aes_key, mac_key = _derive(key, name)
    ciphertext = Cipher(algorithms.AES256(aes_key), modes.CTR(iv)).encryptor().update(secret)
    mac = hmac.digest(mac_key, ciphertext, "sha256")
    return {"iv": encode(iv), "ciphertext": encode(ciphertext), "mac": encode(mac)}


def decrypt(key: bytes, name: str, stored: Json) -> bytes:
    """Raises `ValueError` for the wrong key."""
    aes_key, mac_key = _derive(key, name)
    ciphertext = decode(stored["ciphertext"])
    if not hmac.compare_digest(hmac.digest(mac_key, ciphertext, "sha256"), decode(stored["mac"])):
        raise ValueError("the wrong key")
    return Cipher(algorithms.AES256(aes_key), modes.CTR(decode(stored["iv"]))).decryptor().update(ciphertext)


def _derive(key: bytes, name: str) -> tuple[bytes, bytes]:
    keys = HKDF(SHA256(), 64, bytes(32), name.encode()).derive(key)
    return keys[:32], keys[32:]
