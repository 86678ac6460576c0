"""Keys are files outside SQLite, wrapped by a master key, so that destroying one is final."""

import copy
import hashlib
import hmac
import os
import secrets
import ssl
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MASTER_KEY_VARIABLE = "TROUPE_MASTER_KEY"
MIN_MASTER_KEY_CHARS = 32
STORE_KEY = "store"
_NONCE_BYTES = 12
# Drafts come first, so that a listing misses none that becomes a key meanwhile.
_KINDS = ("draft", "key", "spare")


class Unreadable(Exception):
    """Encrypted bytes were damaged or moved, or their key is gone."""


class BadMasterKey(Exception):
    pass


class Key:
    """AES-256-GCM. `place` says where the bytes belong, so that they open nowhere else."""

    __slots__ = ("_cipher", "_digester", "_spare", "material")

    def __init__(self, material: bytes, spare: "Key | None" = None) -> None:
        """`spare` stood in for this key for a time, and opens what was encrypted then."""
        self._spare = spare
        self.material = material
        self._cipher = AESGCM(material)
        self._digester: hmac.HMAC | None = None

    def encrypt(self, plain: bytes, place: str) -> bytes:
        nonce = _nonce()
        return nonce + self._cipher.encrypt(nonce, plain, place.encode())

    def decrypt(self, encrypted: bytes, place: str) -> bytes:
        try:
            return self._cipher.decrypt(encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:], place.encode())
        except (InvalidTag, ValueError):
            if self._spare:
                return self._spare.decrypt(encrypted, place)
            raise Unreadable(f"{place} is damaged, or was encrypted under another key") from None

    def digest(self, data: bytes) -> str:
        """A fingerprint that nobody without this key can test guesses against."""
        if self._digester is None:
            self._digester = hmac.new(hmac.digest(self.material, b"digest", "sha256"), digestmod="sha256")
        digester = self._digester.copy()
        digester.update(data)
        return digester.hexdigest()[:32]


class Keyring:
    """A name has up to three files. `.key` is the key; `.draft` is the same, until its row is committed.

    `.spare` seals what is new while the key is lost, so that the chat goes on and the key can be put back.
    """

    def __init__(self, folder: Path, master_secret: str | None, master_file: Path) -> None:
        self._folder = folder
        self._keys: dict[str, Key] = {}
        self._uncommitted: set[str] = set()
        # By name, what is wrong with the key's file.
        self.lost: dict[str, str] = {}
        # How many keys have been destroyed since it was opened.
        self.destroyed = 0
        self._read_only = False
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        names = self.names()
        secret = master_secret.strip() if master_secret else _read_master_file(master_file, bool(names))
        self._master = _master_key(secret)
        self._finish_rotation()
        if STORE_KEY in names:
            self.path(STORE_KEY).read_bytes()  # A file that we may not read is no fault of the master key.
        if names and all(map(self.problem_with, names)):
            source = MASTER_KEY_VARIABLE if master_secret else master_file
            raise BadMasterKey(f"the master key in {source} is not the one that encrypted this data")
        if self.problem_with(STORE_KEY):
            raise BadMasterKey(
                f"{self.path(STORE_KEY)} is damaged. Put it back from a backup. If you delete it instead, "
                "the chats keep their data and the connections lose their cursors and saved state"
            )
        self.ensure(STORE_KEY)

    def rotate(self, secret: str, switch: Callable[[], None]) -> None:
        """Wrap every key under a new master key. `switch` makes that the one that the next start is given.

        The old master key is first left under the new, so whoever has the new one can finish the work.
        """
        write_private(self._bridge, _master_key(secret).encrypt(self._master.material, "rotation"))
        switch()
        self._master = _master_key(secret)
        self._finish_rotation()

    @property
    def _bridge(self) -> Path:
        return self._folder / "rotation"

    def _finish_rotation(self) -> None:
        if not self._bridge.exists():
            return
        try:
            old = Key(self._master.decrypt(self._bridge.read_bytes(), "rotation"))
        except Unreadable:
            # The store's key is the first to change, so it tells whether the old master key will still do.
            if self.problem_with(STORE_KEY):
                raise BadMasterKey("the master key was being rotated: give the new one") from None
        else:
            files = (path for kind in _KINDS for path in self._folder.glob(f"*.{kind}"))
            for path in sorted(files, key=lambda path: path.stem != STORE_KEY):
                with suppress(Unreadable):  # It is done already.
                    material = old.decrypt(path.read_bytes(), _place_of(path))
                    write_private(path, self._master.encrypt(material, _place_of(path)))
        _shred(self._bridge)

    def for_reading(self) -> "Keyring":
        """A copy for another thread. It makes no key, and can bring no destroyed one back into this one."""
        reading = copy.copy(self)
        reading._keys, reading.lost, reading._read_only = self._keys.copy(), self.lost.copy(), True
        return reading

    def path(self, name: str, kind: str = "key") -> Path:
        return self._folder / f"{name}.{kind}"

    def names(self) -> set[str]:
        return key_names(self._folder)

    def drafts(self) -> set[str]:
        return {path.stem for path in self._folder.glob("*.draft")}

    def load(self, name: str) -> bool:
        """Whether there is a key to use under this name. One that does not open is noted in `lost`."""
        if name not in self._keys and name not in self.lost:
            spare = None
            with suppress(OSError, Unreadable):
                spare = Key(self._unwrap(self.path(name, "spare")))
            try:
                self._keys[name] = Key(self._material_of(name), spare)
            except (OSError, Unreadable) as error:
                if spare or not isinstance(error, FileNotFoundError):
                    self.lost[name] = _in_a_word(error)
                if spare:
                    self._keys[name] = spare
        return name in self._keys

    def problem_with(self, name: str) -> str | None:
        """What is wrong with the key on the disk, whatever memory holds. None also for one never made."""
        try:
            self._material_of(name)
        except (OSError, Unreadable) as error:
            if name in self._keys or name in self.lost or not isinstance(error, FileNotFoundError):
                return _in_a_word(error)
        return self.lost.get(name)

    def get(self, name: str) -> Key:
        if not self.load(name):
            raise Unreadable(f"key {name} is {self.lost.get(name, 'gone')}")
        return self._keys[name]

    def ensure(self, name: str) -> Key:
        if not (self._read_only or self.load(name)):
            kind = "spare" if name in self.lost else "draft" if name in self._uncommitted else "key"
            path, material = self.path(name, kind), os.urandom(32)
            write_private(path, self._master.encrypt(material, _place_of(path)))
            self._keys[name] = Key(material)
        return self.get(name)

    def expect(self, name: str) -> None:
        """Its row may yet be rolled back. Until `confirm`, a key for it is no sign of a newer database."""
        self._uncommitted.add(name)

    def confirm(self, name: str) -> None:
        self._uncommitted.discard(name)
        with suppress(FileNotFoundError):
            self.path(name, "draft").replace(self.path(name))

    def destroy(self, name: str) -> None:
        """Raises `OSError` if a file of it stays."""
        self.destroyed += 1
        self._keys.pop(name, None)
        self.lost.pop(name, None)
        with ExitStack() as each_is_tried:
            for kind in _KINDS:
                each_is_tried.callback(_shred, self.path(name, kind))

    def wrapped(self) -> dict[str, bytes]:
        """For a backup: every file that can be read, by its name."""
        files = {}
        for path in chain.from_iterable(self._folder.glob(f"*.{kind}") for kind in _KINDS):
            try:
                files[path.name] = path.read_bytes()
            except OSError:
                if path.stem not in self.lost and os.path.lexists(path):
                    raise
        return files

    def _material_of(self, name: str) -> bytes:
        with suppress(FileNotFoundError):
            return self._unwrap(self.path(name, "draft"))
        return self._unwrap(self.path(name))

    def _unwrap(self, path: Path) -> bytes:
        return self._master.decrypt(path.read_bytes(), _place_of(path))


def _nonce() -> bytes:
    """Not from `os.urandom`, which gives up the GIL, and would cost each message two switches of thread.

    OpenSSL's generator repeats itself in a machine resumed twice from one snapshot. The clock does not.
    """
    return (int.from_bytes(ssl.RAND_bytes(_NONCE_BYTES)) ^ time.time_ns()).to_bytes(_NONCE_BYTES)


def _master_key(secret: str) -> Key:
    if len(secret) < MIN_MASTER_KEY_CHARS:
        raise BadMasterKey(
            f"the master key needs at least {MIN_MASTER_KEY_CHARS} random characters; "
            "make one with `openssl rand -hex 32`"
        )
    return Key(hashlib.sha256(secret.encode()).digest())


def key_names(folder: Path) -> set[str]:
    """Of the keys that committed rows have used."""
    return {path.stem for kind in ("key", "spare") for path in folder.glob(f"*.{kind}")}


def make_drafts(folder: Path) -> None:
    """Leave it to the database which of these chats' keys are kept."""
    for path in folder.glob("*.key"):
        if path.stem != STORE_KEY:
            path.replace(path.with_suffix(".draft"))


def _place_of(path: Path) -> str:
    return f"{'spare key' if path.suffix == '.spare' else 'key'} {path.stem}"


def _in_a_word(error: OSError | Unreadable) -> str:
    if isinstance(error, Unreadable):
        return "damaged"
    return "missing" if isinstance(error, FileNotFoundError) else f"unreadable ({error.strerror})"


def _shred(path: Path) -> None:
    if not os.path.lexists(path):
        return
    # One that cannot be overwritten may still be removed.
    with suppress(OSError), path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
        file.flush()
        os.fsync(file.fileno())
    path.unlink()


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
