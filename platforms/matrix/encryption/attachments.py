"""Files in encrypted rooms: AES-256-CTR, with the key and the ciphertext's hash inside the event."""

import hashlib
import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ...port import Unavailable
from ..api import Json
from .encoding import decode, encode

Write = Callable[[bytes], Awaitable[None]]


class Upload:
    """One attempt to upload one file, under a key of its own. The ciphertext is as long as the file."""

    def __init__(self) -> None:
        self._key = os.urandom(32)
        # The lower half is the counter.
        self._iv = os.urandom(8) + bytes(8)
        self._encryptor = Cipher(algorithms.AES256(self._key), modes.CTR(self._iv)).encryptor()
        self._hash = hashlib.sha256()

    async def encrypt(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            ciphertext = self._encryptor.update(chunk)
            self._hash.update(ciphertext)
            yield ciphertext

    def describe(self, url: str) -> Json:
        """The event's `file`, once all of it has been uploaded."""
        return {
            "v": "v2",
            "url": url,
            "key": {
                "kty": "oct",
                "alg": "A256CTR",
                "ext": True,
                "key_ops": ["encrypt", "decrypt"],
                "k": encode(self._key).replace("+", "-").replace("/", "_"),
            },
            "iv": encode(self._iv),
            "hashes": {"sha256": encode(self._hash.digest())},
        }


async def download(file: Json, stream: Callable[[Write], Awaitable[None]], write: Write) -> None:
    """Decrypt what `stream` writes, by an event's `file`.

    The hash can be checked only at the end. On `Unavailable` the runtime discards what was written.
    """
    try:
        if file["key"]["alg"] != "A256CTR":
            raise Unavailable("it is encrypted with an unknown algorithm")
        cipher = Cipher(algorithms.AES256(decode(file["key"]["k"])), modes.CTR(decode(file["iv"])))
        expected = decode(file["hashes"]["sha256"])
    except (LookupError, TypeError, ValueError):
        raise Unavailable("its key is malformed") from None
    decryptor, digest = cipher.decryptor(), hashlib.sha256()

    async def decrypt(chunk: bytes) -> None:
        digest.update(chunk)
        await write(decryptor.update(chunk))

    await stream(decrypt)
    if digest.digest() != expected:
        raise Unavailable("it is not the file that was sent: its hash differs")
