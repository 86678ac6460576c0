"""Keys are files outside SQLite, wrapped by a master key, so that destroying one is final."""

import hashlib
import hmac
import os
import secrets
from collections.abc import Collection
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MASTER_KEY_VARIABLE = "TROUPE_MASTER_KEY"
MIN_MASTER_KEY_CHARS = 32
STORE_KEY = "store"
_NONCE_BYTES = 12


class Unreadable(Exception):
    """Sealed bytes were damaged or moved, or their key is gone."""


class BadMasterKey(Exception):
    pass


class Key:
    """AES-256-GCM. `place` says where the bytes belong, so that they open nowhere else."""

    __slots__ = ("_cipher", "_material")

    def __init__(self, material: bytes) -> None:
        self._material = material
        self._cipher = AESGCM(material)

    def seal(self, plain: bytes, place: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place.encode())
        except (InvalidTag, ValueError):
            raise Unreadable(f"{place} is damaged, or was sealed under another key") from None

    def digest(self, data: bytes) -> str:
        """A fingerprint that nobody without this key can test guesses against."""
        return hmac.new(hmac.digest(self._material, b"digest", "sha256"), data, "sha256").hexdigest()[:32]


class Keyring:
    def __init__(self, folder: Path, master_secret: str | None, master_file: Path) -> None:
        self._folder = folder
        self._keys: dict[str, Key] = {}
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        in_use = self._path(STORE_KEY).exists()
        secret = master_secret.strip() if master_secret else _read_master_file(master_file, in_use)
        if len(secret) < MIN_MASTER_KEY_CHARS:
            raise BadMasterKey(
                f"the master key needs at least {MIN_MASTER_KEY_CHARS} random characters; "
                "make one with `openssl rand -hex 32`"
            )
        self._master = Key(hashlib.sha256(secret.encode()).digest())
        try:
            self.ensure(STORE_KEY)
        except Unreadable:
            source = MASTER_KEY_VARIABLE if master_secret else master_file
            raise BadMasterKey(f"the master key in {source} is not the one that sealed this data") from None

    def get(self, name: str) -> Key:
        if name not in self._keys:
            try:
                wrapped = self._path(name).read_bytes()
            except FileNotFoundError:
                raise Unreadable(f"key {name} is gone") from None
            self._keys[name] = Key(self._master.open(wrapped, f"key {name}"))
        return self._keys[name]

    def ensure(self, name: str) -> Key:
        if name not in self._keys and not self._path(name).exists():
            write_private(self._path(name), self._master.seal(os.urandom(32), f"key {name}"))
        return self.get(name)

    def destroy(self, name: str) -> None:
        self._keys.pop(name, None)
        path = self._path(name)
        if path.exists():
            with path.open("r+b") as file:
                file.write(bytes(path.stat().st_size))
                file.flush()
                os.fsync(file.fileno())
            path.unlink()

    def destroy_all_but(self, names: Collection[str]) -> None:
        for path in self._folder.glob("*.key"):
            if path.stem != STORE_KEY and path.stem not in names:
                self.destroy(path.stem)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.key"


def write_private(path: Path, data: bytes) -> None:
    """Replace `path` atomically and durably with a file that only its owner can read."""
    draft = path.with_name(f".{path.name}.new")
    with open(draft, "wb", opener=private_opener) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _read_master_file(path: Path, in_use: bool) -> str:
    if not path.exists():
        if in_use:
            raise BadMasterKey(
                f"the master key is missing: restore {path} or set {MASTER_KEY_VARIABLE}. "
                "The stored data cannot be read without it"
            )
        write_private(path, f"{secrets.token_hex(32)}\n".encode())
    return path.read_text(encoding="utf-8-sig", errors="replace").strip()
