"""One command in a sandbox, from its start to the end of all that it started."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import trio

from ...actors.store import quota
from .walls import MAX_PROCESSES, NAMESPACES, CannotStart, Walls

# What the model gets, from the beginning and from the end; and what ends the command.
SHOWN_BYTES = 15_000
MAX_OUTPUT_BYTES = 20 * 2**20
_WATCH_SECONDS = 0.1
# The sandbox says this first, which tells its own failure to start from a command's.
_READY = b"\x01"
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|annot allocate|bad_alloc|ut of memory|emory exhausted|start new thread"
)
_OUT_OF_DISK = re.compile(r"File too large|size limit exceeded|No space left")


class Command:
    """Make it on the Trio thread, which lasts: a sandbox dies with the thread that started it."""

    def __init__(
        self, walls: Walls, program: list[str], workdir: Path, seconds: float, bytes_before: float
    ) -> None:
        self.ended = trio.Event()
        self.exit_code: int | None = None
        # The limit that ended it, in words for the model.
        self.limit: str | None = None
        self._walls = walls
        self._seconds = seconds
        # A folder that is over its quota may stay so, or nothing could be deleted, but takes no more.
        is_full = bytes_before > walls.settings.disk_mb * 2**20
        self._most_bytes = bytes_before if is_full else walls.settings.disk_mb * 2**20
        self._head, self._tail, self._bytes = b"", b"", 0
        self._scope = trio.CancelScope()
        with ExitStack() as theirs:
            shared: list[int] = []

            def share(data: bytes) -> int:
                # Not `os.memfd_create`, which the Pythons of conda and uv lack.
                shared.append(descriptor := theirs.enter_context(tempfile.TemporaryFile()).fileno())
                os.pwrite(descriptor, data, 0)
                return descriptor

            announced = ["sh", "-c", "printf '\\1' && exec \"$@\"", "sh", *program]
            self._process = subprocess.Popen(
                walls.command(announced, workdir, share, is_full),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=walls.environment(),
                cwd="/",
                pass_fds=shared,
                start_new_session=True,
            )
        assert self._process.stdin
        assert self._process.stdout
        with self._process.stdin as writing, self._process.stdout as reading:
            self.input = trio.lowlevel.FdStream(os.dup(writing.fileno()))
            self._output = trio.lowlevel.FdStream(os.dup(reading.fileno()))

    @property
    def output(self) -> str:
        skipped = self._bytes - len(self._head) - len(self._tail)
        gap = (
            f"\n[{skipped:,} bytes are left out here; write to a file for all]\n".encode() if skipped else b""
        )
        return (self._head.removeprefix(_READY) + gap + self._tail).decode(errors="replace")

    @property
    def failure_to_start(self) -> CannotStart | None:
        if self.exit_code is None or self._head.startswith(_READY) or self._scope.cancel_called:
            return None
        return CannotStart(" ".join(self.output.split())[:300] or "it ended at once", NAMESPACES)

    def kill(self) -> None:
        self._scope.cancel()

    async def run(self) -> None:
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._watch)
                    await self._read()
                    while self._process.poll() is None:
                        await trio.sleep(0.002)
                    nursery.cancel_scope.cancel()
        finally:
            with trio.CancelScope(shield=True):
                await self._end()

    async def _read(self) -> None:
        async for chunk in self._output:
            room = SHOWN_BYTES - len(self._head)
            self._head += chunk[:room]
            self._tail = (self._tail + chunk[room:])[-SHOWN_BYTES:]
            self._bytes += len(chunk)
            if self._bytes > MAX_OUTPUT_BYTES:
                self._stop_at(f"the output limit of {MAX_OUTPUT_BYTES >> 20} MB")

    async def _watch(self) -> None:
        with trio.move_on_after(self._seconds):
            while True:
                await trio.sleep(_WATCH_SECONDS)
                if limit := await trio.to_thread.run_sync(self._exceeded, abandon_on_cancel=True):
                    self._stop_at(limit)
        self._stop_at(f"the time limit of {self._seconds:g} s")

    def _exceeded(self) -> str | None:
        """The kernel limits each process and each file. This limits their sums."""
        processes, most_memory = self._descendants(), self._walls.settings.memory_mb * 2**20
        if len(processes) > MAX_PROCESSES:
            return f"the limit of {MAX_PROCESSES} processes"
        if sum(map(_resident, processes)) > most_memory and sum(map(_own_share, processes)) > most_memory:
            return self._memory_limit
        return self._disk_limit if quota.bytes_in(self._walls.folder) > self._most_bytes else None

    def _descendants(self) -> list[psutil.Process]:
        try:
            return list(psutil.Process(self._process.pid).children(recursive=True))
        except psutil.Error:
            return []

    @property
    def _memory_limit(self) -> str:
        return f"the memory limit of {self._walls.settings.memory_mb} MB"

    @property
    def _disk_limit(self) -> str:
        return f"the disk limit of {self._walls.settings.disk_mb} MB and {quota.MAX_ENTRIES:,} files"

    def _stop_at(self, limit: str) -> None:
        self.limit = self.limit or limit
        self.kill()

    async def _end(self) -> None:
        """On Linux the first process's death takes its whole namespace with it."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        with trio.move_on_after(5):
            async for _ in self._output:  # It closes once the last of them is gone.
                pass
        self.exit_code = await trio.to_thread.run_sync(self._process.wait)
        await self._output.aclose()
        await self.input.aclose()
        if self.exit_code and not self.limit and _OUT_OF_MEMORY.search(self.output[-2000:]):
            self.limit = self._memory_limit
        elif not self.limit and (
            self.exit_code == 128 + signal.SIGXFSZ
            or (self.exit_code and _OUT_OF_DISK.search(self.output[-2000:]))
        ):
            self.limit = self._disk_limit
        self.ended.set()


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:
        return 0


def _own_share(process: psutil.Process) -> int:
    """Slower to find, but a page that forked workers share counts once. Only Linux tells."""
    try:
        return int(process.memory_full_info().pss)
    except (psutil.Error, AttributeError):
        return _resident(process)
