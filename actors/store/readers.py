"""Read-only connections, so that a long read delays no commit, and thus no acknowledgement."""

import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar

import outcome
import trio

from .transaction import Tx

T = TypeVar("T")


class Readers:
    def __init__(self, connections: Sequence[sqlite3.Connection], writer: Tx, inline: bool) -> None:
        self._idle = list(connections)
        self._turns = trio.CapacityLimiter(len(connections))
        self._pausing = trio.Lock()
        self._writer = writer
        self._inline = inline

    async def run(self, work: Callable[[Tx], T], now: float) -> T:
        async with self._borrowed() as db:
            if self._inline:
                return self._read(db, work, now)
            return await trio.to_thread.run_sync(self._read, db, work, now)

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Wait for the reads that are under way, and hold back the others."""
        async with self._pausing, AsyncExitStack() as held:
            for _ in range(int(self._turns.total_tokens)):
                await held.enter_async_context(self._borrowed())
            yield

    @asynccontextmanager
    async def _borrowed(self) -> AsyncIterator[sqlite3.Connection]:
        await self._turns.acquire_on_behalf_of(borrower := object())
        db = self._idle.pop()
        try:
            yield db
        finally:
            self._idle.append(db)
            self._turns.release_on_behalf_of(borrower)

    def _read(self, db: sqlite3.Connection, work: Callable[[Tx], T], now: float) -> T:
        """Starts again if a clear comes in between, since the rows that it saw have then lost their key."""
        keyring = self._writer.keyring
        while True:
            destroyed = keyring.destroyed
            # The first read fixes what all later ones see. Every key of those rows exists by then.
            db.executescript("BEGIN; PRAGMA user_version")
            try:
                result = outcome.capture(work, self._writer.for_reading(db, now))
            finally:
                db.rollback()
            if keyring.destroyed == destroyed:
                return result.unwrap()
