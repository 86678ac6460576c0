"""The least that a disk may hold after a power cut: each file and folder as it was when last synced."""

import ctypes
import os
from pathlib import Path


class Disk:
    def __init__(self, root):
        self._root = root
        # By inode: a file's bytes, or a folder's entries.
        self._synced = {}

    def watch(self, before_each):
        """Needs on_sync.c preloaded."""

        def on_sync(descriptor):
            path = Path(f"/proc/self/fd/{descriptor}")
            before_each()
            is_folder = path.is_dir()
            self._synced[_inode(path)] = _entries(path) if is_folder else path.read_bytes()

        self._hook = ctypes.CFUNCTYPE(None, ctypes.c_int)(on_sync)
        slot = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "on_sync")
        slot.value = ctypes.cast(self._hook, ctypes.c_void_p).value

    def write_remains(self, to, inode=None):
        to.mkdir(mode=0o700)
        for name, (entry, is_folder) in self._synced.get(inode or _inode(self._root), {}).items():
            if is_folder:
                self.write_remains(to / name, entry)
            else:
                (to / name).touch(mode=0o600)
                (to / name).write_bytes(self._synced.get(entry, b""))


def _entries(folder):
    return {entry.name: (_inode(entry), entry.is_dir()) for entry in folder.iterdir()}


_held = {}


def _inode(path):
    """It is held open, so that no later file gets its number."""
    if (inode := path.stat().st_ino) not in _held:
        _held[inode] = os.open(path, os.O_PATH)
    return inode
