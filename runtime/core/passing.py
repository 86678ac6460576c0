"""Completing a message from a chat that is not enabled, for Hermes. We keep nothing of it."""

import mimetypes
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from ...actors.history.attachments import MAX_OWN_FILES
from ...actors.history.documents import retyped
from ...actors.history.downloads import DEADLINE
from ...actors.model import layout
from ...actors.store import files
from ...crypto.keys import private_opener
from ...platforms.port import MAX_FILE_BYTES, Attachment, Fetches, File, Message, Unavailable
from .link import PlatformLink

MAX_INLINED_BYTES = 100 * 1024
# Hermes takes these for text, whatever type they came with.
_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".log", ".json", ".xml", ".yaml", ".yml", ".toml", ".ini", ".cfg")


@dataclass(frozen=True, slots=True)
class Whole:
    text: str
    author: str
    quoted_id: str | None = None
    quoted_text: str | None = None
    files: tuple[File, ...] = ()
    # Of the text files. Hermes tells the model that the adapter has included them.
    contents: tuple[str, ...] = ()


async def complete(link: PlatformLink, message: Message, folder: Path) -> Whole:
    if message.partial:
        message = await _fetch(link, message.chat, message.id) or message
    # A topic's first message is its own thread, and quotes nothing.
    anchor = message.quotes or (message.thread if message.thread != message.id else None)
    quoted = message.quoted or (await _fetch(link, message.chat, anchor) if anchor else None)
    await link.directory.learn([message.author, *message.mentions])
    name_of = link.directory.name_of
    text, copies = layout.spoken(message, name_of), []
    attachments = [*message.attachments, *(quoted.attachments if quoted and message.quotes else ())]
    for attachment in attachments[:MAX_OWN_FILES]:
        try:
            copies += [] if attachment.transcript else [await _download(link, attachment, folder)]
        except Unavailable as failure:
            text += f"\n(An attached {attachment.kind} could not be downloaded: {failure})"
    return Whole(
        text,
        name_of(message.author),
        quoted.id if quoted else None,
        layout.spoken(quoted, name_of) if quoted else None,
        tuple(copies),
        tuple(content_of(file) for file in copies if is_text(file)),
    )


def is_text(file: File) -> bool:
    types = (file.mime, mimetypes.guess_type(file.path)[0] or "")
    return file.path.suffix.lower() in _TEXT_SUFFIXES or any(mime.startswith("text/") for mime in types)


def content_of(file: File) -> str:
    name = file.path.name.split("_", 2)[-1]
    if file.size <= MAX_INLINED_BYTES:
        with suppress(OSError, UnicodeDecodeError):
            return f"[Content of {name}]:\n{file.path.read_bytes().decode()}"
    return f"[The content of {name} is not included after all: it is too long or not UTF-8. Read the file.]"


async def _fetch(link: PlatformLink, chat: str, message_id: str) -> Message | None:
    if isinstance(link.connector, Fetches):
        with suppress(Unavailable):
            return await link.connector.fetch(chat, message_id)
    return None


async def _download(link: PlatformLink, attachment: Attachment, folder: Path) -> File:
    path = folder / f"{attachment.kind}_{secrets.token_hex(6)}_{files.safe_name(attachment)}"
    try:
        with open(path, "wb", opener=private_opener) as out, trio.move_on_after(DEADLINE):

            async def write(data: bytes) -> None:
                if out.tell() + len(data) > MAX_FILE_BYTES:
                    raise Unavailable(files.TOO_LARGE)
                out.write(data)

            await link.connector.download(attachment, write)
            out.flush()
            return retyped(
                File(path, attachment.name, files.mime_of(attachment), attachment.kind, out.tell())
            )
        raise Unavailable("the download took too long")
    except Unavailable:
        path.unlink()
        raise
    except OSError as error:
        path.unlink(missing_ok=True)
        raise Unavailable(f"it cannot be saved: {error.strerror}") from None
