"""How an encrypted file is described, and cut into the parts that the relay stores."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self
from uuid import uuid4

from pydantic import Field, model_validator

from ...crypto import boxes
from ..port import MAX_FILE_BYTES, Attachment, MediaKind
from .wire import Count, Id, Key, Nonce, Rejected, Wire, clip, require

CHUNK_BYTES = 2 * 1024 * 1024

_MEDIA_KINDS: dict[str, MediaKind] = {"image": "image", "video": "video", "audio": "voice"}


class Chunk(Wire):
    id: Id
    plaintext_size: Count | None = Field(default=None, le=CHUNK_BYTES)
    ciphertext_size: Count
    nonce: Nonce | None = None


class Box(NamedTuple):
    """One secretbox. Version 2 has one per chunk; version 1 has a single one, perhaps in several parts."""

    nonce: str
    parts: Sequence[Chunk]

    @property
    def size(self) -> int:
        return sum(part.ciphertext_size for part in self.parts) - boxes.TAG_BYTES


class Descriptor(Wire):
    version: Literal[1, 2]
    id: Id
    kind: Literal["IMAGE", "VIDEO", "FILE"]
    name: str = Field(min_length=1)
    mime_type: str = Field(max_length=160)
    size: Count = Field(le=MAX_FILE_BYTES)
    ciphertext_size: Count
    key: Key = Field(repr=False)
    nonce: Nonce | None = None
    chunks: tuple[Chunk, ...] | None = Field(default=None, min_length=1, max_length=50)

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        ids = [part.id for part in self.parts]
        require(ids[0] == self.id and len(set(ids)) == len(ids), "the parts' ids do not fit")
        require(all(box.nonce and box.size >= 0 for box in self.boxes), "a part is incomplete")
        require(sum(box.size for box in self.boxes) == self.size, "the sizes do not add up")
        require(sum(part.ciphertext_size for part in self.parts) == self.ciphertext_size, "wrong total size")
        if self.version == 2:
            require(all(box.size == box.parts[0].plaintext_size for box in self.boxes), "wrong chunk size")
        return self

    @property
    def parts(self) -> Sequence[Chunk]:
        return self.chunks or [Chunk(id=self.id, ciphertext_size=self.ciphertext_size)]

    @property
    def boxes(self) -> list[Box]:
        if self.version == 1:
            return [Box(self.nonce or "", self.parts)]
        return [Box(part.nonce or "", [part]) for part in self.parts]

    def open(self, box: Box, parts: Sequence[bytes]) -> bytes:
        require([len(part) for part in parts] == [p.ciphertext_size for p in box.parts], "FILE_SIZE_MISMATCH")
        try:
            return boxes.unseal(b"".join(parts), box.nonce, self.key)
        except boxes.Unopenable:
            raise Rejected("FILE_DECRYPTION_FAILED") from None

    def as_attachment(self, handle: str) -> Attachment:
        kind = _MEDIA_KINDS.get(_family(self.mime_type), "file")
        return Attachment(self.id, kind, clip(self.name, 180), self.mime_type, self.size, handle)


def describe(name: str, mime: str, size: int) -> Descriptor:
    """A descriptor with a fresh key and ids. Only version 1 can describe an empty file."""
    sizes = [min(CHUNK_BYTES, size - offset) for offset in range(0, size, CHUNK_BYTES)]
    chunks = [
        Chunk(id=str(uuid4()), plaintext_size=n, ciphertext_size=n + boxes.TAG_BYTES, nonce=boxes.new_nonce())
        for n in sizes
    ]
    layout = (
        {"version": 2, "id": chunks[0].id, "chunks": chunks}
        if chunks
        else {"version": 1, "id": str(uuid4()), "nonce": boxes.new_nonce()}
    )
    return Descriptor.parse(
        {
            **layout,
            "kind": {"image": "IMAGE", "video": "VIDEO"}.get(_family(mime), "FILE"),
            "name": clip(name, 180) or "file",
            "mimeType": mime or "application/octet-stream",
            "size": size,
            "ciphertextSize": size + boxes.TAG_BYTES * max(1, len(chunks)),
            "key": boxes.new_key(),
        }
    )


def _family(mime: str) -> str:
    return mime.partition("/")[0].lower()
