"""Deleting files and folders, whatever shape a tool has given them, away from the store's writer."""

import logging
import os
import secrets
import stat
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)
_THREADS = 4


class Remover:
    """Deletes in the background, or at once if `inline`. Any thread may call it."""

    def __init__(self, inline: bool) -> None:
        self._threads = None if inline else ThreadPoolExecutor(_THREADS, "troupe-remover")
        self._pending: set[Future[bool]] = set()

    def discard(self, path: Path) -> None:
        if self._threads is None:
            remove_tree(path)
            return
        removal = self._threads.submit(remove_tree, path)
        self._pending.add(removal)
        removal.add_done_callback(self._pending.discard)

    def wait(self) -> None:
        """Block until all that was discarded so far has been dealt with."""
        wait(self._pending.copy())

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown()


def remove_tree(path: Path) -> bool:
    """Delete a file, or a folder with all in it, and say whether it is gone. No link is followed.

    `shutil.rmtree` recurses, and so fails on a deep folder. Here each subfolder is moved up to the top before
    it is emptied, which takes two descriptors and no long path at any depth.
    """
    try:
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            _empty(path)
            path.rmdir()
        elif stat.S_ISLNK(mode):
            return False  # An operator may have put the folder on another disk.
        else:
            path.unlink()
    except FileNotFoundError:
        pass
    except OSError as error:
        log.error("could not delete all of %s: %s", path, error.strerror)
    return not os.path.lexists(path)


def _empty(path: Path) -> None:
    top = _open_folder(str(path), None)
    try:
        waiting = _unlink_files(top)
        while waiting:
            with suppress(OSError):  # The rest still goes, and the top then says that it is not empty.
                _dissolve(waiting.pop(), top, waiting)
    finally:
        os.close(top)


def _dissolve(name: str, top: int, waiting: list[str]) -> None:
    folder = _open_folder(name, top)
    try:
        for inner in _unlink_files(folder):
            with suppress(OSError):
                _unlock(inner, folder)
                os.rename(inner, moved := secrets.token_urlsafe(12), src_dir_fd=folder, dst_dir_fd=top)
                waiting.append(moved)
    finally:
        os.close(folder)
    os.rmdir(name, dir_fd=top)


def _unlink_files(folder: int) -> list[str]:
    """Returns the names of the subfolders."""
    subfolders = []
    for entry in list(os.scandir(folder)):
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False):
                subfolders.append(entry.name)
            else:
                os.unlink(entry.name, dir_fd=folder)
    return subfolders


def _open_folder(name: str, parent: int | None) -> int:
    _unlock(name, parent)
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def _unlock(name: str, parent: int | None) -> None:
    """Tools leave read-only folders, as Go does with its modules."""
    if ~os.lstat(name, dir_fd=parent).st_mode & stat.S_IRWXU:
        # Python raises one of these for a link, and where the system cannot promise to follow none.
        with suppress(NotImplementedError, ValueError):
            os.chmod(name, stat.S_IRWXU, dir_fd=parent, follow_symlinks=False)
