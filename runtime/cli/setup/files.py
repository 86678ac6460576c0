"""Who can read the keys and the data, and whether there is room for more."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from ....actors.store.folders import Folders
from ....platforms.port import MAX_FILE_BYTES, Finding
from ...core.config import Config


def examine(config: Config) -> Iterator[Finding]:
    folders = Folders(config.home)
    private = {
        config.home / ".env": "the credentials",
        folders.master_key: "the master key",
        folders.data: "the data folder",
    }
    problems = [problem for path, what in private.items() if (problem := _exposure(path, what))]
    yield from problems or [
        Finding("ok", "Only their owner can read the credentials, the master key and the data")
    ]
    free = shutil.disk_usage(folders.data if os.path.exists(folders.data) else config.home).free
    if free < 2 * MAX_FILE_BYTES:
        yield Finding(
            "warning",
            f"The disk has {free // 2**20} MiB left. Once it is full, no message is acknowledged",
            "Free some space.",
        )


def _exposure(path: Path, what: str) -> Finding | None:
    if not os.path.exists(path):
        return None
    quoted = shlex.quote(str(path))
    if not os.access(path, os.R_OK | os.W_OK if path.is_dir() else os.R_OK):
        return Finding(
            "error", f"You cannot use {what}, {path}", f"Run this as its owner, or: chown -R $USER {quoted}"
        )
    if path.stat().st_mode & 0o077:
        mode = 700 if path.is_dir() else 600
        return Finding("error", f"Other users of this machine can open {what}", f"chmod {mode} {quoted}")
    return None
