"""The one way to start a profile: open the store, run the tree on it, and begin again if either falls."""

from collections.abc import Awaitable, Callable

import trio

from ...actors.model.agent import Agent
from ...actors.model.faults import backoff, report
from ...actors.store.database import Store, StoreInUse, StoreRefused
from ...actors.store.folders import Folders
from .config import Config, PlatformConfig
from .supervisor import STABLE_SECONDS, Health, leaves
from .tree import Tree

OpenStore = Callable[[Config], Store]
# An operator's command may hold the store for a moment.
_LOCK_WAIT_SECONDS = 5


def open_store(config: Config) -> Store:
    return Store(Folders(config.home), config.master_secret)


class Root:
    def __init__(
        self, config: Config, agent: Agent, open_store: OpenStore, attach: Callable[[Store, Tree], None]
    ) -> None:
        """`attach` adds the higher layers' services to each new tree."""
        # Replaced at each restart. Until then, the fallen one refuses all work.
        self.tree: Tree
        self.config = config
        self._agent = agent
        self._open_store = open_store
        self._attach = attach
        self._stopping = trio.Event()
        self._calls: trio.Nursery | None = None
        self._on_started: Callable[[], None]
        self._has_started = False
        self._last_fall = ""

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Until `stop`. It starts with no platform; add them to `tree`. Raises what the first start does."""
        self._on_started = task_status.started
        store: Store | None = await self._open()
        falls = 0
        while store:
            began = trio.current_time()
            try:
                with store:
                    await self._live(store)
            except* Exception as error:
                if not self._has_started:
                    raise
                report("the supervision tree fell, and will be restarted", error)
                self._last_fall = type(leaves(error)[0]).__name__
            falls = 0 if trio.current_time() - began > STABLE_SECONDS else falls + 1
            store = await self._reopen(falls)

    def stop(self) -> None:
        self._stopping.set()

    def start_soon(self, call: Callable[[], Awaitable[None]]) -> bool:
        """Run `call` for no longer than this tree lasts. False if none is running."""
        if self._calls:
            self._calls.start_soon(call)
        return self._calls is not None

    async def _live(self, store: Store) -> None:
        config = self.config
        policies = {
            name: each.policy for name, each in config.platforms.items() if isinstance(each, PlatformConfig)
        }
        tree = Tree(store, self._agent, policies)
        async with trio.open_nursery() as watch:
            watch.start_soon(store.raise_when_dead)
            async with tree.running(), trio.open_nursery() as calls:
                self._calls = calls
                try:
                    self._attach(store, tree)
                    await self._put_in_place(tree)
                    await self._stopping.wait()
                finally:
                    self._calls = None
                calls.cancel_scope.cancel()
            watch.cancel_scope.cancel()

    async def _put_in_place(self, tree: Tree) -> None:
        if not self._has_started:
            self.tree, self._has_started = tree, True
            self._on_started()
            return
        # Its platforms come first: in a tree without them, no chat would count as enabled.
        for name, fallen in list(self.tree.branches.items()):
            await tree.add(name, fallen.config, fallen.build, connect=False)
            tree.branches[name].health.restarts = fallen.health.restarts + 1
        self.tree = tree
        for name, branch in tree.branches.items():
            if branch.link:
                branch.link.warn("restarted", f"a bug ({self._last_fall}) restarted everything; see the log")
                tree.reconnect(name)

    async def _open(self) -> Store:
        with trio.move_on_after(_LOCK_WAIT_SECONDS):
            while True:
                try:
                    return self._open_store(self.config)
                except StoreInUse:
                    await trio.sleep(0.1)
        return self._open_store(self.config)

    async def _reopen(self, failures: int) -> Store | None:
        """Tries for ever. None once told to stop."""
        health = Health("the store", self.tree.store.now, "up")
        while True:
            with trio.move_on_after(backoff(failures, first=0.25)):
                await self._stopping.wait()
            if self._stopping.is_set():
                return None
            try:
                return self._open_store(self.config)
            except StoreRefused as refusal:
                health.set("down", str(refusal))
            except Exception as error:  # noqa: BLE001
                report("opening the store crashed", error)
            failures += 1
