"""A profile's tree on a Trio thread of its own, so that a blocked host delays no acknowledgement."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import trio

from ..actors.agent import Agent
from ..actors.faults import report
from ..actors.store.database import Store, StoreInUse
from . import control, shared_memory
from .config import Config
from .operations.site import Site
from .tree import Tree

T = TypeVar("T")
# An operator's command may hold the store for a moment.
_LOCK_WAIT_SECONDS = 5


class Stopped(Exception):
    pass


class Bridge:
    def __init__(self, config: Config, agent: Agent) -> None:
        self.config = config
        # Holds `StoreRefused` if the store cannot be opened.
        self.started: Future[Tree] = Future()
        self.finished: Future[None] = Future()
        self._agent = agent
        self._stopping = trio.Event()
        self._calls: trio.Nursery | None = None
        self._token: trio.lowlevel.TrioToken
        threading.Thread(target=self._run_thread, name="troupe", daemon=True).start()

    def submit(self, function: Callable[..., Awaitable[T]], *args: Any) -> Future[T]:
        """From any thread, once started. The task inherits none of the caller's context variables."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        async def run() -> None:
            try:
                future.set_result(await function(*args))
            except Exception as error:  # noqa: BLE001 - it is the caller's
                future.set_exception(error)
            finally:
                if not future.done():
                    future.set_exception(Stopped())

        try:
            self._token.run_sync_soon(
                lambda: self._calls.start_soon(run) if self._calls else future.set_exception(Stopped())
            )
        except trio.RunFinishedError:
            future.set_exception(Stopped())
        return future

    def soon(self, function: Callable[[], object]) -> None:
        """From any thread. `function` must not raise."""
        try:
            self._token.run_sync_soon(function)
        except trio.RunFinishedError:
            return

    def stop(self) -> Future[None]:
        self.soon(self._stopping.set)
        return self.finished

    def _run_thread(self) -> None:
        try:
            trio.run(self._main)
        except Exception as error:  # noqa: BLE001
            if self.started.done():
                report("the supervision tree crashed", error)
            else:
                self.started.set_exception(error)
        if not self.finished.cancelled():
            self.finished.set_result(None)

    async def _main(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        with await self._open_store() as store:
            tree = Tree(store, self._agent)
            async with tree.running(), trio.open_nursery() as self._calls:
                tree.keep_running("control socket", partial(control.serve, Site(store, self.config, tree)))
                shared_memory.attach(tree, self.config)
                self.started.set_result(tree)
                await self._stopping.wait()
                self._calls.cancel_scope.cancel()
                self._calls = None

    async def _open_store(self) -> Store:
        with trio.move_on_after(_LOCK_WAIT_SECONDS):
            while True:
                try:
                    return control.open_store(self.config)
                except StoreInUse:
                    await trio.sleep(0.1)
        return control.open_store(self.config)
