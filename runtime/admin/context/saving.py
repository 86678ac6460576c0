"""Saving a context file without losing what Hermes, or anyone else, wrote meanwhile. All of it blocks."""

import fcntl
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from .files import Contents, ContextFile, read
from .profiles import Unusable

LOCK_DEADLINE = 10.0
_SEPARATOR = re.compile(r"^[^\S\n]*§[^\S\n]*$", re.M)
# Hermes has a lock only for its memory files.
_saving = threading.Lock()


class Changed(Unusable):
    pass


def save(file: ContextFile, text: str, opened_hash: str) -> Contents:
    """Raises `Changed` unless the file is still the one with that hash."""
    text = as_hermes_writes(text, file.holds_entries)
    if (excess := len(text) - file.limit) > 0:
        raise Unusable(
            f"{file.name} may hold {file.limit:,} characters and this has {len(text):,}: take out {excess:,}"
        )
    try:
        file.path.parent.mkdir(parents=True, exist_ok=True)
        with _hermes_lock(file) if file.holds_entries else nullcontext(), _saving:
            if read(file).hash != opened_hash.strip():
                raise Changed(f"{file.name} has changed since it was opened, so nothing was saved")
            _replace(file.path.resolve(), text.encode())
            return read(file)
    except UnicodeEncodeError:
        raise Unusable("the text is not valid Unicode") from None
    except OSError as error:
        raise Unusable(f"{file.name} cannot be written: {error.strerror}") from None


def as_hermes_writes(text: str, entries: bool) -> str:
    """Hermes takes a memory file in any other form for tampering, and then refuses to rewrite it."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if not entries:
        return text
    return "\n§\n".join(dict.fromkeys(filter(None, map(str.strip, _SEPARATOR.split(text)))))


@contextmanager
def _hermes_lock(file: ContextFile) -> Iterator[None]:
    deadline = time.monotonic() + LOCK_DEADLINE
    with file.path.with_name(f"{file.path.name}.lock").open("a") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise Unusable(f"Hermes is still writing {file.name}; try again") from None
                time.sleep(0.02)
        yield


def _replace(path: Path, data: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".troupe-", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            if path.exists():
                shutil.copymode(path, draft.name)
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
