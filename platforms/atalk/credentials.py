"""The agent's keys and tokens on disk, in the file and format that atalk-hermes uses."""

import fcntl
import json
import os
import tempfile
from pathlib import Path
from typing import IO, TypeVar

from pydantic import ConfigDict, Field

from ...crypto.boxes import new_box_keys
from ...crypto.signatures import new_signing_keys
from ..port import NeedsOperator
from .wire import Identity, Instant, Json, Keys, Peer, Rejected, Wire, parse_object

W = TypeVar("W", bound=Wire)


class Credentials(Wire):
    model_config = ConfigDict(alias_generator=None)

    session_token: str = Field(repr=False)
    # Kept as the relay gave it, for whichever program reads the file next.
    peer: Json
    keys: Keys
    access_token: str | None = Field(default=None, repr=False)
    refresh_token: str | None = Field(default=None, repr=False)
    access_token_expires_at: Instant | None = None
    # Set while a rotation is under way, so that it can be repeated after a crash.
    refresh_request_id: str | None = None

    @property
    def token(self) -> str:
        return self.access_token or self.session_token

    @property
    def identity(self) -> Identity:
        return Identity(peer=Peer.parse(self.peer), keys=self.keys)


class Pairing(Wire):
    """What must survive until the first activation is answered. Only atalk-hermes stores a request id."""

    keys: Keys
    request_id: str | None = None


class _UnfinishedSidecar(Wire):
    pending_activation: Pairing | None = None


class CredentialFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.sidecar = Path(f"{path}.runtime.json")
        self._pairing = Path(f"{path}.pairing.json")
        self._lock: IO[bytes] | None = None

    def lock(self) -> None:
        """Two processes would each count the mandate's limits, and spend each other's refresh tokens."""
        if self._lock:
            return
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = os.fdopen(os.open(f"{self.path}.lock", os.O_WRONLY | os.O_CREAT, 0o600), "wb")
        except OSError as error:
            raise NeedsOperator(f"cannot write beside {self.path}: {error.strerror}") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise NeedsOperator(
                f"another process is using {self.path}; stop it, or set another ATALK_CREDENTIAL_PATH"
            ) from None
        self._lock = lock

    def unlock(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None

    def load(self) -> Credentials | None:
        if credentials := read_file(self.path, Credentials):
            read_file(self.path, Identity)
        return credentials

    def save(self, credentials: Credentials) -> None:
        _replace(self.path, credentials)
        self._pairing.unlink(missing_ok=True)

    def begin_pairing(self) -> Pairing:
        """The keys of an interrupted activation, or new ones, on disk before the relay learns of them."""
        sidecar = read_file(self.sidecar, _UnfinishedSidecar)
        if pairing := read_file(self._pairing, Pairing) or (sidecar and sidecar.pending_activation):
            return pairing
        keys = Keys.parse(dict(zip(Keys.model_fields, (*new_signing_keys(), *new_box_keys()), strict=True)))
        _replace(self._pairing, pairing := Pairing(keys=keys))
        return pairing


def read_file(path: Path, model: type[W]) -> W | None:
    try:
        return model.parse(parse_object(path.read_bytes()))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise NeedsOperator(f"cannot read {path}: {error.strerror}") from None
    except Rejected as error:
        raise NeedsOperator(f"{path} is damaged ({error}); restore it from a backup") from None


def _replace(path: Path, content: Wire) -> None:
    """After a crash the file is whole: either the old one or the new."""
    try:
        with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
            file.write(json.dumps(content.dump(), indent=2) + "\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise NeedsOperator(f"cannot write {path}: {error.strerror}") from None
