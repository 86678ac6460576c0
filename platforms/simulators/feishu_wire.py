"""Feishu's side of its two transports: the socket's protobuf frames, and the webhook's cipher."""

import base64
import hashlib
import json
import os
from collections.abc import Iterator, Mapping

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

SERVICE = 7


def frame(method: int, headers: Mapping[str, str], payload: bytes, sequence: int = 0) -> bytes:
    """Method 0 is control, and 1 is data."""
    pairs = [(5, _pack([(1, key.encode()), (2, value.encode())])) for key, value in headers.items()]
    return _pack([(1, sequence), (2, sequence << 32), (3, SERVICE), (4, method), *pairs, (8, payload)])


def read_frame(data: bytes) -> tuple[dict[str, str], bytes]:
    """Its headers and payload."""
    fields = list(_unpack(data))
    pairs = (dict(_unpack(value)) for number, value in fields if number == 5)
    return {pair[1].decode(): pair[2].decode() for pair in pairs}, dict(fields).get(8, b"")


def webhook_request(plain: bytes, key: str, at: float) -> tuple[bytes, dict[str, str]]:
    """The body and headers. Without a key, they are neither encrypted nor signed."""
    if not key:
        return plain, {}
    vector, padding = os.urandom(16), 16 - len(plain) % 16
    cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(vector)).encryptor()
    sealed = vector + cipher.update(plain + bytes([padding]) * padding) + cipher.finalize()
    body = json.dumps({"encrypt": base64.b64encode(sealed).decode()}).encode()
    timestamp, nonce = str(int(at)), os.urandom(8).hex()
    return body, {
        "X-Lark-Request-Timestamp": timestamp,
        "X-Lark-Request-Nonce": nonce,
        "X-Lark-Signature": hashlib.sha256((timestamp + nonce + key).encode() + body).hexdigest(),
    }


def _pack(fields: list[tuple[int, int | bytes]]) -> bytes:
    packed = bytearray()
    for number, value in fields:
        head, tail = (value, b"") if isinstance(value, int) else (len(value), value)
        packed.append(number * 8 + (0 if isinstance(value, int) else 2))
        while head > 127:
            head, low = divmod(head, 128)
            packed.append(128 + low)
        packed += bytes([head]) + tail
    return bytes(packed)


def _unpack(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The fields that hold bytes."""
    while data:
        number, wire_type = divmod(data[0], 8)
        end = next(index for index in range(1, 12) if data[index] < 128) + 1
        size = sum(byte % 128 * 128**power for power, byte in enumerate(data[1:end])) if wire_type else 0
        if wire_type:
            yield number, data[end : end + size]
        data = data[end + size :]
