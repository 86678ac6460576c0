"""The provider's way to TAM: one Trio thread and one connection for a home, however many agents there are."""

import atexit
import secrets
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import trio

from ...actors.store.wakeups import WakeUp
from ...platforms.port import Unavailable
from ..core.supervisor import Health, supervise
from .keeper import Keeper, passing_over_refusal
from .server import PAGE, Server
from .settings import Settings, environment
from .spool import Spool
from .wire import Hit, Record

T = TypeVar("T")
SPOOL = "tam-queue"
_ROUND_SECONDS = 60
_STOP_SECONDS = 3
_WARM_SECONDS = 45

_services: dict[Path, "Service"] = {}
_starting = threading.Lock()


def service_for(home: Path) -> "Service":
    with _starting:
        if home not in _services:
            _services[home] = Service(home)
            atexit.register(_services[home].stop)
        return _services[home]


class Service:
    """Its methods block, and may be called from any thread but its own."""

    def __init__(self, home: Path) -> None:
        self._keeper = Keeper(home, environment(home))
        self._spool = Spool(home / SPOOL)
        self._wakeup = WakeUp()
        self._running = trio.CancelScope()
        self._flushed = False
        self._is_warm = False
        started: Future[trio.lowlevel.TrioToken] = Future()
        self._thread = threading.Thread(target=trio.run, args=(self._main, started), name="tam", daemon=True)
        self._thread.start()
        self._token = started.result()

    @property
    def settings(self) -> Settings:
        return self._keeper.settings

    @property
    def problem(self) -> str | None:
        return self._keeper.problem

    def save(self, content: str, context: str, type_: str) -> None:
        """Durable on return. Raises `OSError`."""
        # The project is filled in on sending, when the settings are known to be sound.
        record = Record(secrets.token_hex(16), "", content, context, type_)
        self._spool.add(record, self.settings.pending_limit)
        self._flushed = False
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._wakeup.ring)

    def recall(self, query: str, deadline: float) -> list[Hit]:
        """Raises `Unavailable`."""
        return self._call(self._recall, query, deadline)

    def warm_up(self) -> None:
        """Wait for TAM, once. Hermes gives a recall 8 s, and TAM takes longer to start and load its model."""
        settings = self.settings
        if settings.auto_recall and not self._is_warm:
            with suppress(Unavailable):
                self._call(
                    self._keeper.recall,
                    "ready",
                    settings.project,
                    1,
                    min(settings.startup_timeout, _WARM_SECONDS),
                )
            self._is_warm = True

    def flush(self) -> None:
        """Saves get a last moment, once. What is left goes out the next time that Hermes runs."""
        if not self._flushed:
            self._flushed = True
            with suppress(Unavailable):
                self._call(self._drain)

    def stop(self) -> None:
        self.flush()
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._running.cancel)
        self._thread.join(_STOP_SECONDS)

    def _call(self, function: Callable[..., Awaitable[T]], *args: Any) -> T:
        try:
            return trio.from_thread.run(function, *args, trio_token=self._token)
        except (trio.RunFinishedError, trio.Cancelled):
            raise Unavailable("Hermes is shutting down") from None

    async def _main(self, started: Future[trio.lowlevel.TrioToken]) -> None:
        started.set_result(trio.lowlevel.current_trio_token())
        with self._running:
            await supervise(Health("TAM", time.time), partial(self._keeper.run, self._work), None)

    async def _work(self, server: Server) -> None:
        while True:
            for path in self._spool.waiting():
                with passing_over_refusal():
                    if record := self._spool.read(path):
                        await server.save(replace(record, project=self.settings.project))
                    path.unlink(missing_ok=True)
            await self._wakeup.wait(_ROUND_SECONDS)

    async def _recall(self, query: str, deadline: float) -> list[Hit]:
        """Full pages, since this session's own turns and all enabled chats' are dropped from them."""
        until, anywhere = trio.current_time() + deadline, []
        # Asked for by itself, since the chats' records may fill a page of all projects.
        own = await self._keeper.recall(query, self.settings.project, PAGE, deadline)
        if self.settings.recall_scope == "all":
            with suppress(Unavailable):
                anywhere = await self._keeper.recall(query, None, PAGE, max(until - trio.current_time(), 0))
        return list(dict.fromkeys([*anywhere, *own]))

    async def _drain(self) -> None:
        with trio.move_on_after(self.settings.shutdown_timeout):
            while self._spool.waiting() and not self.problem:
                await trio.sleep(0.05)
