"""Encrypting files as they stream in, and the plaintext copies that exist for one turn or one send."""

import mimetypes
import os
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from ...crypto import streams
from ...crypto.keys import Unreadable, private_opener, sync_folder
from ...platforms.port import MAX_FILE_BYTES, Attachment, File, MediaKind, Unavailable
from .database import Store
from .media import EncryptedFile

Write = Callable[[bytes], Awaitable[None]]
# File systems take 255, and a copy's name has more around it.
_MAX_NAME_BYTES = 180
TOO_LARGE = f"it is larger than {MAX_FILE_BYTES // 2**20} MB"


def mime_of(attachment: Attachment) -> str:
    unnamed = {"image": "image/jpeg", "voice": "audio/ogg", "audio": "audio/mpeg", "video": "video/mp4"}
    guessed = mimetypes.guess_type(attachment.name)[0]
    return attachment.mime or guessed or unnamed.get(attachment.kind, "application/octet-stream")


def safe_name(attachment: Attachment) -> str:
    """A name that is harmless as part of a path, with the suffix that tools go by."""
    tail = re.sub(r"[^\w.-]+", "_", attachment.name)[-60:].encode()[-_MAX_NAME_BYTES:]
    name = tail.decode(errors="ignore").strip("._") or attachment.kind
    # Python's own choice for Ogg is .oga, which transcribers refuse.
    suffix = (mimetypes.guess_extension(mime_of(attachment)) or "").replace(".oga", ".ogg")
    return name if Path(name).suffix else name + suffix


def describe(path: Path) -> Attachment:
    mime = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
    kinds: dict[str, MediaKind] = {"image": "image", "audio": "audio", "video": "video"}
    kind = "voice" if path.suffix in (".ogg", ".opus") else kinds.get(mime.partition("/")[0], "file")
    return Attachment(secrets.token_hex(8), kind, path.name, mime, path.stat().st_size)


async def receive(store: Store, encrypted: EncryptedFile, stream: Callable[[Write], Awaitable[None]]) -> int:
    """Encrypt what `stream` writes, and return its size. Raises `Unavailable` past the size limit."""
    path, size = store.folders.media / encrypted.file, 0

    async def write(data: bytes) -> None:
        nonlocal size
        size += len(data)
        if size > MAX_FILE_BYTES:
            raise Unavailable(TOO_LARGE)
        encryptor.write(data)
        await trio.lowlevel.checkpoint()

    try:
        with open(path, "wb", opener=private_opener) as out:
            encryptor = streams.Encryptor(bytes.fromhex(encrypted.key), out)
            await stream(write)
            encryptor.finish()
            out.flush()
            await store.offload(lambda: os.fsync(out.fileno()))
        await store.offload(lambda: sync_folder(path.parent))
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return size


async def encrypt_local(store: Store, path: Path, attachment: Attachment) -> EncryptedFile:
    """`path` must be resolved already: a symlink in its place is refused."""

    async def stream(write: Write) -> None:
        with open(path, "rb", opener=private_opener) as source:
            while chunk := source.read(streams.CHUNK_BYTES):
                await write(chunk)

    encrypted = EncryptedFile.new(attachment)
    await receive(store, encrypted, stream)
    return encrypted


async def copy_out(store: Store, encrypted: EncryptedFile, folder: Path) -> File:
    """The same file always gets the same name, so a parked call's arguments stay true."""
    attachment = encrypted.attachment
    path = folder / f"{attachment.kind}_{encrypted.file[:8]}_{safe_name(attachment)}"
    store.folders.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    try:
        source = store.folders.media / encrypted.file
        await store.offload(lambda: streams.decrypt_file(bytes.fromhex(encrypted.key), source, path))
    except FileNotFoundError:
        raise Unreadable(f"media file {encrypted.file} is missing") from None
    return File(
        path,
        attachment.name or safe_name(attachment),
        mime_of(attachment),
        attachment.kind,
        path.stat().st_size,
    )


@asynccontextmanager
async def copy_for_send(store: Store, encrypted: EncryptedFile | None) -> AsyncIterator[File | None]:
    if encrypted is None:
        yield None
        return
    folder = store.folders.scratch / encrypted.file
    try:
        yield await copy_out(store, encrypted, folder)
    finally:
        await store.remove(folder)
