"""The attachments of stored messages. The bytes are encrypted files; a row holds its file's key."""

import os
import secrets
from dataclasses import dataclass, field

from ...platforms.port import Attachment, Message
from ..model.chat import ChatRow
from .transaction import Tx


@dataclass(frozen=True, slots=True)
class EncryptedFile:
    """A file in the media folder."""

    attachment: Attachment
    file: str
    key: str = field(repr=False)

    @classmethod
    def new(cls, attachment: Attachment) -> "EncryptedFile":
        return cls(attachment, secrets.token_hex(16), os.urandom(32).hex())


@dataclass(frozen=True, slots=True)
class Record:
    message: str
    state: str
    reason: str
    size: int
    encrypted: EncryptedFile

    @property
    def handle(self) -> str:
        """What the model calls it."""
        return self.encrypted.file[:8]


def want(tx: Tx, chat: ChatRow, message: Message) -> None:
    for attachment in message.attachments:
        add(tx, chat, message.id, EncryptedFile.new(attachment))


def add(tx: Tx, chat: ChatRow, message_id: str, encrypted: EncryptedFile, size: int | None = None) -> bool:
    """With a `size`, the file is already there. A deleted message gets no media."""
    added = tx.run(
        """INSERT OR IGNORE INTO media (file, conversation, message, attachment, state, size, body)
           SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7
           WHERE NOT EXISTS (SELECT 1 FROM messages WHERE conversation = ?2 AND id = ?3 AND body IS NULL)""",
        encrypted.file,
        chat.id,
        message_id,
        # Some services' ids are download codes or file names.
        tx.digest(chat, encrypted.attachment.id.encode(errors="replace")),
        "wanted" if size is None else "stored",
        size or 0,
        tx.encrypt(chat, "media", encrypted.file, encrypted),
    )
    if added and size is None:
        tx.wake("actor", chat.id)
    return bool(added)


def every(tx: Tx, chat: ChatRow, state: str | None = None) -> list[Record]:
    rows = tx.all(
        """SELECT file AS id, * FROM media
           WHERE conversation = ? AND state = coalesce(?, state) ORDER BY rowid""",
        chat.id,
        state,
    )
    return [
        Record(row["message"], row["state"], row["reason"], row["size"], encrypted)
        for row, encrypted in tx.decrypt_all(chat, "media", rows, EncryptedFile)
    ]


def outcome_of(tx: Tx, file: str) -> tuple[str, str]:
    row = tx.one("SELECT state, reason FROM media WHERE file = ?", file)
    return (row["state"], row["reason"]) if row else ("gone", "it was deleted")


def settle(tx: Tx, file: str, state: str, reason: str = "", size: int = 0) -> bool:
    return bool(
        tx.run("UPDATE media SET state = ?, reason = ?, size = ? WHERE file = ?", state, reason, size, file)
    )


def bytes_stored(tx: Tx, chat: ChatRow) -> int:
    return int(tx.value("SELECT total(size) FROM media WHERE conversation = ?", chat.id))


def delete(tx: Tx, file: str) -> None:
    tx.run("DELETE FROM media WHERE file = ?", file)
    tx.remove_media_file(file)


def files_of(tx: Tx, chat: ChatRow) -> list[str]:
    query = """SELECT file FROM media WHERE conversation = ?1
               UNION SELECT file FROM outbox
               WHERE conversation = ?1 AND body IS NOT NULL AND file IS NOT NULL"""
    return tx.column(query, chat.id)


def files_in_use(tx: Tx) -> set[str]:
    files = tx.column("SELECT file FROM media UNION SELECT file FROM outbox WHERE body IS NOT NULL")
    return set(files) - {None}
