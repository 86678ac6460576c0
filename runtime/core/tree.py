"""The supervision tree of one profile.

    store
    ├─ intakes, timekeeper, shared memory
    ├─ connections, one per platform
    ├─ couriers, one per conversation with something to send
    └─ actors, one per busy conversation, with their turns and downloads

Layers start from the top and stop from the bottom. `root.py` starts the whole, and restarts it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

import trio

from ...actors.chat import actor, lost_keys
from ...actors.model.agent import Agent
from ...actors.model.faults import report
from ...actors.outbox.sender import Sender
from ...actors.store import chats
from ...actors.store.database import Store
from ...actors.store.transaction import Worker
from ...actors.store.wakeups import Registry
from ...actors.venue import Policy, Services, Venue
from ...platforms.port import Connector, Link, NeedsOperator, Setup
from ...platforms.registry import MANIFESTS
from .config import BadConfig, PlatformConfig
from .housekeeping import Housekeeping
from .link import VenueLink
from .supervisor import Health, supervise

# Hermes gives a disconnect 5 s in all.
DRAIN_SECONDS = 2.0
_CLOSE_SECONDS = 1.0
Build = Callable[[Setup, Link], Connector]


@dataclass
class Branch:
    """One platform."""

    health: Health
    config: PlatformConfig | BadConfig
    build: Build | None
    link: VenueLink | None = None
    scope: trio.CancelScope | None = None


class Tree:
    def __init__(self, store: Store, agent: Agent, policies: Mapping[str, Policy] = {}) -> None:
        self.services = Services(store, agent)
        self.branches: dict[str, Branch] = {}
        self.actors = Registry("actor", partial(actor.serve, self.services))
        self.couriers = Registry("sender", Sender(self.services).serve)
        self.timekeeper = Housekeeping(self.services, policies, self._trim)
        store.on_wake = self._wake
        self._core: trio.Nursery
        self._connections: trio.Nursery

    @asynccontextmanager
    async def running(self, send_only: bool = False) -> AsyncIterator[None]:
        """With `send_only`, nothing is received and no turn runs."""
        await self.services.store.remove(self.services.store.folders.scratch)
        async with AsyncExitStack() as layers:
            layers.push_async_callback(self._close_connectors)
            self._core = await layers.enter_async_context(_layer())
            self._connections = await layers.enter_async_context(_layer())
            self._keep(await layers.enter_async_context(_layer()), "couriers", self.couriers.run)
            layers.push_async_callback(self._drain)
            if not send_only:
                self._keep(self._core, "housekeeping", self.timekeeper.run)
                self._keep(await layers.enter_async_context(_layer()), "actors", self.actors.run)
            yield

    async def add(
        self, name: str, config: PlatformConfig | BadConfig, build: Build | None = None, connect: bool = True
    ) -> None:
        """A platform that cannot start is shown as stopped, and disturbs no other."""
        branch = self.branches[name] = Branch(Health(name, self.services.store.now), config, build)
        if isinstance(config, BadConfig):
            branch.health.set("stopped", str(config))
            return
        entry = MANIFESTS[name]
        venue = Venue(name, config.policy, self.services, entry.tool_names)
        link = VenueLink(venue, branch.health)
        try:
            venue.connector = (build or entry.build)(config.setup, link)
        except NeedsOperator as problem:
            branch.health.set("stopped", str(problem))
            return
        except Exception as error:  # noqa: BLE001
            report(f"{name} could not be built", error)
            branch.health.set("stopped", f"a bug ({type(error).__name__}); see the log, then restart")
            return
        for code, note in config.notes.items():
            link.warn(code, note)
        self.services.venues[name], branch.link = venue, link
        self._keep(self._core, f"{name} intake", link.intake.run)
        await self.services.store.insist(lost_keys.announce, venue)
        for waiting in await self.services.store.insist(chats.with_work, name):
            self.actors.wake(waiting)
            self.couriers.wake(waiting)
        self.timekeeper.wakeup.ring()
        if connect:
            self.reconnect(name)

    def reconnect(self, name: str) -> None:
        """Start a connection afresh, also one that had stopped."""
        branch = self.branches[name]
        if branch.scope:
            branch.scope.cancel()
        branch.scope = scope = trio.CancelScope()

        async def connection() -> None:
            with scope:
                await supervise(branch.health, self.services.venues[name].connector.run)

        self._connections.start_soon(connection, name=f"{name} connection")

    def keep_running(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """Supervise a further service for as long as the store is open."""
        self._keep(self._core, name, run)

    def _keep(self, nursery: trio.Nursery, name: str, run: Callable[[], Awaitable[None]]) -> None:
        health = Health(name, self.services.store.now, "up")
        nursery.start_soon(supervise, health, run, None, name=name)

    def _wake(self, worker: Worker, conversation_id: int) -> None:
        match worker:
            case "actor":
                self.actors.wake(conversation_id)
            case "sender":
                self.couriers.wake(conversation_id)
            case "housekeeping":
                self.timekeeper.wakeup.ring()
            case "shared_memory" if self.services.shared_memory:
                self.services.shared_memory.wake()

    async def _trim(self) -> None:
        for branch in list(self.branches.values()):
            if branch.link:
                await branch.link.intake.trim_all()

    async def _drain(self) -> None:
        with trio.move_on_after(DRAIN_SECONDS):
            while len(self.couriers):
                await trio.sleep(0.02)

    async def _close_connectors(self) -> None:
        with trio.move_on_after(_CLOSE_SECONDS, shield=True):
            for venue in self.services.venues.values():
                await venue.connector.aclose()


@asynccontextmanager
async def _layer() -> AsyncIterator[trio.Nursery]:
    async with trio.open_nursery() as nursery:
        yield nursery
        nursery.cancel_scope.cancel()
