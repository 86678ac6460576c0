"""The store: one writer on a thread of its own, and readers beside it.

Whatever is waiting commits together, with no timer. Every acknowledgement waits for the writer, so its jobs
must be short: long reads go to `read`, and work on files to `offload`.
"""

import errno
import fcntl
import logging
import operator
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import outcome
import trio

from ...crypto.keys import BadMasterKey, Keyring, private_opener, sync_folder
from ...platforms.port import NotStored
from ..model.faults import report
from . import chats, keys
from .folders import Folders
from .migrations import NewerFormat, migrate
from .readers import Readers
from .removal import Remover, remove_tree
from .transaction import Tx, Worker

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
_RETRY_SECONDS = 2
_SLICE = 100
_READERS = 2
# What a write or an fsync, which name no file, say when the disk or the system fails them.
_DISK_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.ESTALE, errno.ENOMEM}
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "secure_delete = ON",
    # Else each job's savepoint copies the pages that it changes to a temporary file.
    "temp_store = MEMORY",
    # A batch changes two or three pages for each chat in it. Both leave room for a whole one.
    "cache_size = -16000",
    "wal_autocheckpoint = 4000",
)
# The last has it open the log now, while that is sure to be the writer's.
_READER_PRAGMAS = ("query_only = ON", "temp_store = MEMORY", "user_version")


class StoreRefused(Exception):
    """The store cannot be opened. The message says why and what to do."""


class StoreInUse(StoreRefused):
    pass


class _Job:
    __slots__ = ("alone", "done", "result", "work")

    def __init__(self, work: Callable[[Tx], Any], alone: bool = False) -> None:
        self.work = work
        self.alone = alone
        self.done = trio.Event()
        self.result: outcome.Outcome[Any]


class Store:
    """Open it inside `trio.run`. `inline` does without the thread, which virtual time would outrun."""

    def __init__(
        self,
        folders: Folders,
        master_secret: str | None = None,
        *,
        now: Callable[[], float] = time.time,
        inline: bool = False,
    ) -> None:
        self.folders = folders
        self.now = now
        self.on_wake: Callable[[Worker, int], None] = lambda worker, chat: None
        # Why the latest commit failed, until one succeeds.
        self.trouble: str | None = None
        self._remover = Remover(inline)
        self._tx, connections, self._resources = _open(folders, master_secret, self._remover)
        self._readers = Readers(connections, self._tx, inline)
        # Why it takes no more jobs, once it is closed or its writer has died.
        self._ended: str | None = None
        self._died = trio.Event()
        self._cause_of_death: BaseException
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._workers = trio.CapacityLimiter(8)
        self._token = trio.lowlevel.current_trio_token()
        self._thread = (
            None if inline else threading.Thread(target=self._serve, name="troupe-store", daemon=True)
        )
        if self._thread:
            self._thread.start()

    async def run(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work(tx, ...)` atomically, and return once it is durable. Raises `NotStored`."""
        result: T = await self._submit(_Job(lambda tx: work(tx, *args, **kwargs)))
        return result

    async def read(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `run`, but off the writer: `work` sees what was committed when it began, and cannot write.

        It may be run more than once.
        """
        if self._ended:
            await trio.lowlevel.checkpoint()
            raise NotStored(self._ended)
        try:
            return await self._readers.run(lambda tx: work(tx, *args, **kwargs), self.now())
        except (sqlite3.DatabaseError, OSError) as error:
            is_write = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY
            if is_write or not self._is_disk_trouble(error):
                raise
            raise NotStored(f"cannot read {self.folders.data}: {error}") from error

    async def insist(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `run`, but waits out a full disk: for results that cannot be had again."""
        while True:
            try:
                return await self.run(work, *args, **kwargs)
            except NotStored:
                await trio.sleep(_RETRY_SECONDS)

    async def insist_in_slices(self, work: Callable[[Tx, Sequence[T]], object], items: Sequence[T]) -> None:
        """For a chore over many chats. Messages are stored and acknowledged between the slices."""
        for start in range(0, len(items), _SLICE):
            await self.insist(work, items[start : start + _SLICE])

    async def offload(self, work: Callable[[], T]) -> T:
        """Run slow work that needs no SQL off the thread that acknowledges messages."""
        if self._thread:
            return await trio.to_thread.run_sync(work, limiter=self._workers)
        await trio.lowlevel.checkpoint()
        return work()

    async def remove(self, path: Path) -> bool:
        """Delete a file or folder of any shape, even if cancelled. Says whether it is gone."""
        with trio.CancelScope(shield=True):
            gone = await self.offload(partial(remove_tree, path))
        return gone  # noqa: RET504 - mypy takes any cancel scope to swallow the return.

    async def wait_for_removals(self) -> None:
        """Return once the files that committed jobs discarded have been dealt with."""
        await self.offload(self._remover.wait)

    async def raise_when_dead(self) -> None:
        """For its supervisor: raises what ended the writer. Only a new `Store` can go on from there."""
        await self._died.wait()
        cause = self._cause_of_death
        raise cause if isinstance(cause, Exception) else RuntimeError().with_traceback(cause.__traceback__)

    async def run_between_commits(self, work: Callable[[Tx], T]) -> T:
        """For what SQLite refuses to do inside a transaction, or while anything reads."""
        async with self._readers.paused():
            result: T = await self._submit(_Job(work, alone=True))
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._ended = self._ended or "the store is closed"
        if self._thread:
            self._jobs.put(None)
            self._thread.join()
        self._remover.close()
        self._resources.close()

    async def _submit(self, job: _Job) -> Any:
        await trio.lowlevel.checkpoint_if_cancelled()
        if self._ended:
            await trio.lowlevel.checkpoint()
            raise NotStored(self._ended)
        self._enqueue(job)
        # Shielded, so that a caller always learns whether its work was committed.
        with trio.CancelScope(shield=True):
            await job.done.wait()
        return job.result.unwrap()

    def _enqueue(self, job: _Job) -> None:
        if self._thread:
            self._jobs.put(job)
        else:
            self._write([job], operator.call)

    def _serve(self) -> None:
        while True:
            waiting = [self._jobs.get()]
            while not self._jobs.empty():
                waiting.append(self._jobs.get())
            jobs = [job for job in waiting if job]
            if not self._write(jobs, self._token.run_sync_soon) or None in waiting:
                return

    def _write(self, jobs: list[_Job], on_trio: Callable[..., object]) -> bool:
        """Do one batch, and have its callers told. False if the writer has died of it."""
        try:
            wakes = self._execute(jobs)
        except BaseException as error:  # noqa: BLE001 - no job may be left waiting
            on_trio(self._die, jobs, error)
            return False
        on_trio(self._finish, jobs, wakes)
        return True

    def _die(self, jobs: list[_Job], cause: BaseException) -> None:
        """On the Trio thread, which alone adds jobs, so that none slips in behind."""
        self._ended = self.trouble = f"the store failed ({type(cause).__name__}) and is being restarted"
        while not self._jobs.empty():
            jobs += filter(None, [self._jobs.get()])
        for job in jobs:
            job.result = outcome.Error(NotStored(self._ended))
        self._finish(jobs, ())
        self._cause_of_death = cause
        self._died.set()

    def _execute(self, jobs: list[_Job]) -> list[tuple[Worker, int]]:
        self._tx.now = self.now()
        self._commit([job for job in jobs if not job.alone])
        for job in jobs:
            if job.alone:
                job.result = outcome.capture(job.work, self._tx)
                if isinstance(job.result, outcome.Error) and self._is_disk_trouble(job.result.error):
                    self._fail([job], job.result.error)
        wakes = list(self._tx.wakes)
        self._tx.wakes.clear()
        return wakes

    def _commit(self, jobs: list[_Job]) -> None:
        tx = self._tx
        changes = tx.db.total_changes
        try:
            tx.db.execute("BEGIN")
            for job in jobs:
                job.result = self._attempt(job)
            tx.db.execute("COMMIT")
        except (sqlite3.DatabaseError, OSError) as error:
            self._abandon(jobs, error)
            return
        if tx.db.total_changes != changes:
            self.trouble = None
        while tx.after_commit:
            try:
                tx.after_commit.pop(0)()
            except OSError as error:
                log.error("could not remove a file; the next start will: %s", error)
            except Exception as error:  # noqa: BLE001 - the commit stands
                report("a step after a commit crashed", error)

    def _attempt(self, job: _Job) -> outcome.Outcome[Any]:
        tx = self._tx
        follow_ups, wakes = len(tx.after_commit), len(tx.wakes)
        tx.db.execute("SAVEPOINT job")
        result: outcome.Outcome[Any] = outcome.capture(job.work, tx)
        if isinstance(result, outcome.Error):
            if self._is_disk_trouble(result.error):
                raise result.error
            tx.db.execute("ROLLBACK TO job")
            chats.drop_cache(tx)
            del tx.after_commit[follow_ups:]
            tx.wakes = dict.fromkeys(list(tx.wakes)[:wakes])
        tx.db.execute("RELEASE job")
        return result

    def _abandon(self, jobs: list[_Job], error: Exception) -> None:
        outcome.capture(self._tx.db.rollback)
        chats.drop_cache(self._tx)
        self._tx.after_commit.clear()
        self._tx.wakes.clear()
        self._fail(jobs, error)

    def _fail(self, jobs: list[_Job], error: BaseException) -> None:
        trouble = f"cannot write to {self.folders.data}: {error}"
        if trouble != self.trouble:
            log.error("%s. Nothing is acknowledged until that is fixed.", trouble)
        self.trouble = trouble
        for job in jobs:
            job.result = outcome.Error(NotStored(trouble))

    def _finish(self, jobs: Iterable[_Job], wakes: Iterable[tuple[Worker, int]]) -> None:
        for job in jobs:
            job.done.set()
        for worker, chat in wakes:
            self.on_wake(worker, chat)

    def _is_disk_trouble(self, error: BaseException) -> bool:
        """Whether the store itself cannot be written. Any other error is its job's alone."""
        if isinstance(error, OSError):
            if error.filename is None:
                return error.errno in _DISK_ERRORS
            is_ours = Path(str(error.filename)).is_relative_to(self.folders.data)
            return is_ours and error.errno != errno.ENAMETOOLONG
        if isinstance(error, sqlite3.OperationalError):
            # That code is a mistake in a statement, and an error with none comes from Python's wrapper.
            return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) != sqlite3.SQLITE_ERROR
        # Its subclasses are our mistakes, while the class itself stands for a damaged file.
        return type(error) is sqlite3.DatabaseError


def _open(
    folders: Folders, master_secret: str | None, remover: Remover
) -> tuple[Tx, list[sqlite3.Connection], ExitStack]:
    with ExitStack() as resources:
        try:
            for folder in (folders.data, folders.media):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _lock(folders.lock, resources)
            keys.require_database(folders)
            folders.database.touch(mode=0o600)
            db = _connect(folders.database, _PRAGMAS, resources)
            migrate(db)
            tx = Tx(db, Keyring(folders.keys, master_secret, folders.master_key), folders.media, remover)
            # Until its parent is synced, a power cut can take a new folder away with all that is in it.
            for folder in (folders.data, folders.data.parent, folders.home):
                sync_folder(folder)
            keys.reconcile(tx)
            readers = [_connect(folders.database, _READER_PRAGMAS, resources) for _ in range(_READERS)]
        except (BadMasterKey, keys.Mismatch, NewerFormat, sqlite3.DatabaseError, OSError) as error:
            raise StoreRefused(f"cannot open the store in {folders.data}: {error}") from error
        return tx, readers, resources.pop_all()


def _connect(path: Path, pragmas: Iterable[str], resources: ExitStack) -> sqlite3.Connection:
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    resources.callback(db.close)
    db.row_factory = sqlite3.Row
    for pragma in pragmas:
        db.execute(f"PRAGMA {pragma}").fetchall()
    return db


def _lock(path: Path, resources: ExitStack) -> None:
    file = resources.enter_context(open(path, "ab", opener=private_opener))  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StoreInUse(
            f"another process is using the store in {path.parent}. Stop it, or give this one its own profile"
        ) from None
