"""Files to and from the relay, one chunk in memory at a time, with the cryptography on a worker thread."""

import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import TypeVar

import trio

from ...crypto import boxes
from ...crypto.signatures import encode
from ..port import MAX_FILE_BYTES, NeedsOperator, Outage
from .descriptors import CHUNK_BYTES, Box, Descriptor, describe
from .relay import Relay
from .wire import Rejected, Wire, require

T = TypeVar("T")

TRIES = 3
LONGEST_PAUSE = 30.0
CLEAN_UP_DEADLINE = 10.0


class Source(Wire):
    path: Path
    name: str
    mime: str
    size: int
    # Where given, the upload fails unless the file still has this content.
    content_hash: str | None = None


async def hashed(source: Source) -> Source:
    def read() -> str:
        with _open(source) as file:
            return encode(hashlib.file_digest(file, "sha256").digest())

    return source.model_copy(update={"content_hash": await trio.to_thread.run_sync(read)})


class Transfers:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        # A version 1 file is a single box, which must be whole in memory before any of it can be trusted.
        self._whole_files = trio.CapacityLimiter(1)

    async def upload(self, source: Source, scope: dict[str, str]) -> Descriptor:
        """`scope` names who may fetch it. After a failure nothing is left on the relay."""
        with _open(source) as file:
            descriptor = describe(source.name, source.mime, source.size)
            try:
                await self._upload(file, descriptor, scope, source.content_hash)
            except BaseException:
                await self.discard(descriptor)
                raise
        return descriptor

    async def discard(self, descriptor: Descriptor) -> None:
        with trio.move_on_after(CLEAN_UP_DEADLINE, shield=True), suppress(Outage, NeedsOperator):
            for part in descriptor.parts:
                with suppress(Rejected):
                    await self._relay.delete_part(part.id)

    async def download(self, descriptor: Descriptor, write: Callable[[bytes], Awaitable[None]]) -> None:
        for box in descriptor.boxes:
            if box.size <= CHUNK_BYTES:
                await write(await self._fetch(descriptor, box))
                continue
            async with self._whole_files:
                whole = await self._fetch(descriptor, box)
                for offset in range(0, box.size, CHUNK_BYTES):
                    await write(whole[offset : offset + CHUNK_BYTES])

    async def _upload(
        self, file: BufferedReader, descriptor: Descriptor, scope: dict[str, str], expected: str | None
    ) -> None:
        content = hashlib.sha256()

        def seal(box: Box) -> bytes:
            plaintext = file.read(box.size)
            require(len(plaintext) == box.size, "FILE_CHANGED")
            if expected:
                content.update(plaintext)
            return boxes.seal(plaintext, box.nonce, descriptor.key)

        for box in descriptor.boxes:
            await self._put(box.parts[0].id, scope, await trio.to_thread.run_sync(seal, box))
        require(not file.read(1) and expected in (None, encode(content.digest())), "FILE_CHANGED")

    async def _put(self, part_id: str, scope: dict[str, str], data: bytes) -> None:
        tried = False

        async def put() -> None:
            nonlocal tried
            if not (tried and await self._relay.has_part(part_id)):
                tried = True
                await self._relay.put_part(part_id, scope, data)

        await _persisting(put)

    async def _fetch(self, descriptor: Descriptor, box: Box) -> bytes:
        get = self._relay.get_part
        parts = [await _persisting(partial(get, part.id, part.ciphertext_size)) for part in box.parts]
        return await trio.to_thread.run_sync(descriptor.open, box, parts)


def _open(source: Source) -> BufferedReader:
    require(source.size <= MAX_FILE_BYTES, "FILE_OVER_100_MIB")
    try:
        return source.path.open("rb")
    except OSError:
        raise Rejected("FILE_UNREADABLE") from None


async def _persisting(request: Callable[[], Awaitable[T]]) -> T:
    for attempt in range(TRIES - 1):
        try:
            return await request()
        except Outage as outage:
            pause = outage.retry_after or 0.25 * 2**attempt
            if pause > LONGEST_PAUSE:
                raise
        await trio.sleep(pause)
    return await request()
