"""Fetching a conversation's attachments, after their messages were acknowledged."""

import logging
from functools import partial

import trio

from ...platforms.port import MAX_FILE_BYTES, Unavailable
from ..model.faults import backoff, report
from ..store import files, media
from ..venue import Room

log = logging.getLogger(__name__)
MAX_CHAT_BYTES = 2 * 2**30
DEADLINE = 600
ATTEMPTS = 3
# So that one chat's pile of files cannot take every download slot.
_AT_ONCE = 2


class Downloads:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._running: dict[str, trio.Event] = {}
        self._slots = trio.Semaphore(_AT_ONCE)

    def start(self, room: Room, record: media.Record) -> trio.Event:
        """The event is set when it has been stored or has failed."""
        file = record.encrypted.file
        if file not in self._running:
            self._running[file] = trio.Event()
            self._nursery.start_soon(self._run, room, record)
        return self._running[file]

    async def _run(self, room: Room, record: media.Record) -> None:
        file = record.encrypted.file
        try:
            async with self._slots, room.services.download_slots:
                state, _ = await room.store.insist(media.outcome_of, file)
                if state in ("wanted", "failed"):
                    await _download(room, record)
        finally:
            self._running.pop(file).set()


async def _download(room: Room, record: media.Record) -> None:
    store, encrypted = room.store, record.encrypted
    try:
        if (encrypted.attachment.size or 0) > MAX_FILE_BYTES:
            raise Unavailable(files.TOO_LARGE)
        if await store.insist(media.bytes_stored, room.conversation) > MAX_CHAT_BYTES:
            raise Unavailable(f"the chat already holds {MAX_CHAT_BYTES // 2**30} GB of files")
        size = await _with_retries(room, encrypted)
    except (Unavailable, OSError) as failure:
        log.warning("%s: no copy of a file in message %s: %s", room.conversation, record.message, failure)
        reason = str(failure) if isinstance(failure, Unavailable) else "it could not be stored"
        await store.insist(media.settle, encrypted.file, "failed", reason)
    except Exception as error:  # noqa: BLE001
        report(f"{room.conversation}: a download crashed", error)
        await store.insist(media.settle, encrypted.file, "failed", "the download failed")
    else:
        if not await store.insist(media.settle, encrypted.file, "stored", size=size):
            (store.folders.media / encrypted.file).unlink(missing_ok=True)  # Deleted while it was on its way.


async def _with_retries(room: Room, encrypted: media.EncryptedFile) -> int:
    stream = partial(room.venue.connector.download, encrypted.attachment)
    with trio.move_on_after(DEADLINE):
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return await files.receive(room.store, encrypted, stream)
            except Unavailable as failure:
                if attempt == ATTEMPTS or str(failure) == files.TOO_LARGE:
                    raise
            await trio.sleep(backoff(attempt - 1))
    raise Unavailable("the download took too long")
