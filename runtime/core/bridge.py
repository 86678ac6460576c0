"""A profile's tree on a Trio thread of its own, so that a blocked host delays no acknowledgement."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import trio

from ...actors.model.faults import report
from ...actors.store.database import StoreRefused
from .root import Root
from .supervisor import leaves
from .tree import Tree

T = TypeVar("T")


class NotStarted(Exception):
    """The tree could not start. The message says why and what to do."""


class Stopped(Exception):
    def __init__(self) -> None:
        super().__init__("hermes-troupe is stopping or restarting")


class Bridge:
    """Every future that it hands out is settled, however the thread ends."""

    def __init__(self, root: Root, clock: trio.abc.Clock | None = None) -> None:
        self.config = root.config
        # Holds `NotStarted` if the tree cannot start.
        self.started: Future[None] = _running_future()
        self.finished: Future[None] = _running_future()
        self._root = root
        self._token: Future[trio.lowlevel.TrioToken] = Future()
        threading.Thread(target=self._run_thread, args=(clock,), name="troupe", daemon=True).start()

    @property
    def tree(self) -> Tree:
        """The present one, so do not keep it. Waits for the start."""
        self.started.result()
        return self._root.tree

    def submit(self, function: Callable[..., Awaitable[T]], *args: Any) -> Future[T]:
        """From any thread, once started. The task inherits none of the caller's context variables."""
        future: Future[T] = _running_future()

        async def run() -> None:
            try:
                future.set_result(await function(*args))
            except Exception as error:  # noqa: BLE001 - it is the caller's
                future.set_exception(error)
            finally:
                if not future.done():
                    future.set_exception(Stopped())

        def start() -> None:
            if not self._root.start_soon(run):
                future.set_exception(Stopped())

        if not self._hand_over(start):
            future.set_exception(Stopped())
        return future

    def soon(self, function: Callable[[], object]) -> None:
        """From any thread. `function` must not raise."""
        self._hand_over(function)

    def _hand_over(self, function: Callable[[], object]) -> bool:
        """False if the Trio thread has ended."""
        try:
            self._token.result().run_sync_soon(function)
        except trio.RunFinishedError:
            return False
        return True

    def stop(self) -> Future[None]:
        self.soon(self._root.stop)
        return self.finished

    def _run_thread(self, clock: trio.abc.Clock | None) -> None:
        try:
            trio.run(self._main, clock=clock)
        except BaseException as error:  # noqa: BLE001
            cause = leaves(error)[0]
            reason = str(cause)
            if not isinstance(cause, StoreRefused):
                report("the supervision tree crashed", error)
                reason = f"a bug ({type(cause).__name__}) stopped its start; see the log"
            if not self.started.done():
                self.started.set_exception(NotStarted(reason))
        finally:
            if not self._token.done():
                self._token.set_exception(trio.RunFinishedError())
            self.finished.set_result(None)

    async def _main(self) -> None:
        self._token.set_result(trio.lowlevel.current_trio_token())
        async with trio.open_nursery() as nursery:
            await nursery.start(self._root.run)
            self.started.set_result(None)


def _running_future() -> Future[Any]:
    """No waiter can cancel it for the others."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future
