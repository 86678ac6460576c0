"""How much a chat's folder holds."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MAX_ENTRIES = 50_000
_BLOCK_BYTES = 4096


def bytes_in(folder: Path) -> float:
    """Infinite for one with too many entries, or with some that cannot be counted."""
    total = 0
    try:
        for count, (_, status) in enumerate(entries(folder)):
            if count >= MAX_ENTRIES:
                return float("inf")
            total += max(status.st_size, status.st_blocks * 512, _BLOCK_BYTES)
    except OSError:
        return float("inf")
    return total


def entries(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """All that lies in it, without following links. It may be changing meanwhile."""
    waiting = [str(folder)]
    while waiting:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(waiting.pop()) as listing:
            for entry in listing:
                with suppress(FileNotFoundError):
                    yield entry.path, (status := entry.stat(follow_symlinks=False))
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append(entry.path)
