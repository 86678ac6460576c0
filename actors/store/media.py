"""The attachments of stored messages. The bytes are encrypted files; a row holds its file's key."""

import json
import os
import secrets
from collections.abc import Collection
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


def leave_with_service(tx: Tx, chat: ChatRow, message: Message, but_documents: bool) -> None:
    """Note an old message's files, to be downloaded only if a turn asks for one."""
    for attachment in message.attachments:
        encrypted = EncryptedFile.new(attachment)
        if add(tx, chat, message.id, encrypted) and not (but_documents and attachment.kind == "file"):
            settle(tx, encrypted.file, "remote")


def make_room(tx: Tx, chat: ChatRow, most_bytes: int, before: float) -> None:
    """Give up the copies of the oldest files from before that date, until the rest fit."""
    surplus = bytes_stored(tx, chat) - most_bytes
    query = """SELECT file, size FROM media
               JOIN messages m ON (m.conversation, m.id) = (media.conversation, message)
               WHERE media.conversation = ? AND state = 'stored' AND at < ? ORDER BY at"""
    for file, size in tx.all(query, chat.id, before) if surplus > 0 else ():
        settle(tx, file, "remote")
        tx.remove_media_file(file)
        if (surplus := surplus - size) <= 0:
            return


def every(tx: Tx, chat: ChatRow) -> list[Record]:
    return _select(tx, chat, "1")


def wanted(tx: Tx, chat: ChatRow) -> list[Record]:
    return _select(tx, chat, "state = 'wanted'")


def of_messages(tx: Tx, chat: ChatRow, message_ids: Collection[str]) -> list[Record]:
    return _select(tx, chat, "message IN (SELECT value FROM json_each(?))", json.dumps(list(message_ids)))


def by_handle(tx: Tx, chat: ChatRow, handle: str) -> Record | None:
    found = _select(tx, chat, "file >= ?2 AND file < ?2 || 'g'", handle)
    return next((record for record in found if record.handle == handle), None)


def _select(tx: Tx, chat: ChatRow, where: str, *params: object) -> list[Record]:
    query = f"SELECT file AS id, * FROM media WHERE conversation = ? AND {where} ORDER BY rowid"
    rows = tx.all(query, chat.id, *params)
    return [
        Record(row["message"], row["state"], row["reason"], row["size"], encrypted)
        for row, encrypted in tx.decrypt_all(chat, "media", rows, EncryptedFile)
    ]


def outcome_of(tx: Tx, file: str) -> tuple[str, str]:
    row = tx.one("SELECT state, reason FROM media WHERE file = ?", file)
    return (row["state"], row["reason"]) if row else ("gone", "it was deleted")


def settle(tx: Tx, file: str, state: str, reason: str = "", size: int = 0) -> bool:
    tx.wake("indexer")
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
