"""Fetching a chat's attachments, after their messages were acknowledged."""

import logging
from functools import partial

import trio

from ...platforms.port import MAX_FILE_BYTES, Connector, Unavailable
from ..model.chat import Chat
from ..model.faults import backoff, report
from ..store import files, media
from ..store.database import Store

log = logging.getLogger(__name__)
MAX_CHAT_BYTES = 2 * 2**30
MAX_DOWNLOADS = 16
DEADLINE = 600
ATTEMPTS = 3
# So that one chat's pile of files cannot take every download slot.
_AT_ONCE = 2


class Downloads:
    def __init__(
        self, nursery: trio.Nursery, *, store: Store, connector: Connector, slots: trio.Semaphore
    ) -> None:
        self._store = store
        self._connector = connector
        self._shared_slots = slots
        self._nursery = nursery
        self._running: dict[str, trio.Event] = {}
        self._slots = trio.Semaphore(_AT_ONCE)

    def start(self, chat: Chat, record: media.Record) -> trio.Event:
        """Begin a download, unless it is running. The event is set when it has been stored or has failed."""
        file = record.encrypted.file
        if file not in self._running:
            self._running[file] = trio.Event()
            self._nursery.start_soon(self._run, chat, record)
        return self._running[file]

    async def _run(self, chat: Chat, record: media.Record) -> None:
        file = record.encrypted.file
        try:
            async with self._slots, self._shared_slots:
                state, _ = await self._store.insist(media.outcome_of, file)
                if state in ("wanted", "failed", "remote"):
                    await _download(self._store, self._connector, chat, record)
        finally:
            self._running.pop(file).set()


async def _download(store: Store, connector: Connector, chat: Chat, record: media.Record) -> None:
    encrypted = record.encrypted
    try:
        if (encrypted.attachment.size or 0) > MAX_FILE_BYTES:
            raise Unavailable(files.TOO_LARGE)
        await store.insist(
            media.make_room, chat, MAX_CHAT_BYTES, store.now() - chat.settings.tier0_ttl_seconds
        )
        if await store.insist(media.bytes_stored, chat) > MAX_CHAT_BYTES:
            raise Unavailable(f"the chat already holds {MAX_CHAT_BYTES // 2**30} GB of files")
        size = await _with_retries(store, connector, encrypted)
    except (Unavailable, OSError) as failure:
        log.warning("%s: no copy of a file in message %s: %s", chat, record.message, failure)
        reason = str(failure) if isinstance(failure, Unavailable) else "it could not be stored"
        await store.insist(media.settle, encrypted.file, "failed", reason)
    except Exception as error:  # noqa: BLE001
        report(f"{chat}: a download crashed", error)
        await store.insist(media.settle, encrypted.file, "failed", "the download failed")
    else:
        if not await store.insist(media.settle, encrypted.file, "stored", size=size):
            (store.folders.media / encrypted.file).unlink(missing_ok=True)  # Deleted while it was on its way.


async def _with_retries(store: Store, connector: Connector, encrypted: media.EncryptedFile) -> int:
    stream = partial(connector.download, encrypted.attachment)
    with trio.move_on_after(DEADLINE):
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return await files.receive(store, encrypted, stream)
            except Unavailable as failure:
                if attempt == ATTEMPTS or str(failure) == files.TOO_LARGE:
                    raise
            await trio.sleep(backoff(attempt - 1))
    raise Unavailable("the download took too long")
