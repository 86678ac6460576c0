"""Files encrypted in 64 KiB chunks, each file under a key of its own.

A chunk's nonce holds its number and whether it is the last, so reordering, truncation and trailing bytes
all fail to open.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .keys import Unreadable, private_opener

CHUNK_BYTES = 64 * 1024
_SEALED_CHUNK_BYTES = CHUNK_BYTES + 16
_HEADER = b"troupe-file-1\n"


def _nonce(number: int, last: bool) -> bytes:
    return number.to_bytes(11) + bytes([last])


class Encryptor:
    def __init__(self, key: bytes, out: BinaryIO) -> None:
        self._cipher = AESGCM(key)
        self._out = out
        self._buffer = bytearray()
        self._chunks = 0
        out.write(_HEADER)

    def write(self, data: bytes) -> None:
        self._buffer += data
        # A full chunk is held back until more arrives, because it may be the last.
        while len(self._buffer) > CHUNK_BYTES:
            self._emit(last=False)

    def finish(self) -> None:
        self._emit(last=True)

    def _emit(self, last: bool) -> None:
        self._out.write(self._cipher.encrypt(_nonce(self._chunks, last), self._buffer[:CHUNK_BYTES], _HEADER))
        del self._buffer[:CHUNK_BYTES]
        self._chunks += 1


def decrypt_chunks(key: bytes, encrypted: BinaryIO) -> Iterator[bytes]:
    if encrypted.read(len(_HEADER)) != _HEADER:
        raise Unreadable("not a encrypted file")
    cipher = AESGCM(key)
    chunk, number, last = encrypted.read(_SEALED_CHUNK_BYTES), 0, False
    while not last:
        following = encrypted.read(_SEALED_CHUNK_BYTES)
        last = not following
        try:
            yield cipher.decrypt(_nonce(number, last), chunk, _HEADER)
        except InvalidTag:
            raise Unreadable(f"the encrypted file is truncated or damaged at chunk {number}") from None
        chunk, number = following, number + 1


def decrypt_file(key: bytes, encrypted: Path, plain: Path) -> None:
    """`plain` appears only once the last chunk has verified."""
    draft = plain.with_name(f".{plain.name}.part")
    try:
        with encrypted.open("rb") as source, open(draft, "wb", opener=private_opener) as out:
            out.writelines(decrypt_chunks(key, source))
        draft.replace(plain)
    finally:
        draft.unlink(missing_ok=True)
