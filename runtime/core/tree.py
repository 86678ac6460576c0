"""The supervision tree of one profile.

    store
    ├─ intakes, archivists, indexers, housekeeping, alerts, shared memory
    ├─ connections, one per platform
    ├─ senders, one per chat with something to send
    └─ actors, one per busy chat, with their turns and downloads

Layers start from the top and stop from the bottom. `root.py` starts the whole, and restarts it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

import trio

from ...actors.chat import cancelling, lost_keys
from ...actors.chat.actor import Actor
from ...actors.chat.commands.erasing import report_clear
from ...actors.chat.dispatch import Dispatcher
from ...actors.chat.intake import Intake
from ...actors.chat.maker import ChatMaker
from ...actors.chat.purging import Purger
from ...actors.history.archivist import Archivist
from ...actors.history.downloads import MAX_DOWNLOADS, Downloads
from ...actors.history.search.indexer import Indexer
from ...actors.memory import remembering
from ...actors.memory.shared import SharedMemory
from ...actors.model.agent import Agent
from ...actors.model.chat import Policy
from ...actors.model.faults import report
from ...actors.model.shell import OpenShell
from ...actors.outbox.sender import Sender
from ...actors.store import chats, ledger
from ...actors.store.database import Store
from ...actors.store.transaction import Worker
from ...actors.store.wakeups import Registry, WakeUp
from ...actors.turns import replies
from ...actors.turns.runner import Turn
from ...actors.turns.slots import Slots
from ...platforms.port import Connector, Event, Link, NeedsOperator, Setup
from ...platforms.registry import MANIFESTS
from . import service_groups
from .config import BadConfig, PlatformConfig, audience_of
from .housekeeping import Housekeeping
from .link import PlatformLink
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
    link: PlatformLink | None = None
    scope: trio.CancelScope | None = None


class Tree:
    def __init__(self, store: Store, agent: Agent, policies: Mapping[str, Policy] = {}) -> None:
        self.store = store
        # Set before any platform is added.
        self.shared_memory: SharedMemory | None = None
        self.open_shell: OpenShell
        # The platforms that could be built.
        self.links: dict[str, PlatformLink] = {}
        self.branches: dict[str, Branch] = {}
        self.actors = Registry("actor", self._serve_actor)
        self.senders = Registry("sender", self._serve_sender)
        self._agent = agent
        self._purger = Purger(store, agent)
        self._turn_slots = Slots()
        self._download_slots = trio.Semaphore(MAX_DOWNLOADS)
        self._new_actor: dict[str, Callable[[int, WakeUp, trio.Nursery], Actor]] = {}
        self._sender: dict[str, Sender] = {}
        self._platforms: dict[int, str] = {}
        self._keepers: dict[Worker, dict[PlatformLink, WakeUp]] = {"archivist": {}, "indexer": {}}
        self._archivists: dict[str, Archivist] = {}
        self._policies = dict(policies)
        self.housekeeping = Housekeeping(store, self._purger.purge, self._policies, self._trim)
        store.on_wake = self._wake
        self._send_only = False
        self._has_ended = False
        self._core: trio.Nursery
        self._connections: trio.Nursery

    @asynccontextmanager
    async def running(self, send_only: bool = False) -> AsyncIterator[None]:
        """With `send_only`, nothing is received and no turn runs."""
        self._send_only = send_only
        await self.store.remove(self.store.folders.scratch)
        async with AsyncExitStack() as layers:
            layers.push_async_callback(self._close_connectors)
            self._core = await layers.enter_async_context(_layer())
            self._connections = await layers.enter_async_context(_layer())
            self._keep(await layers.enter_async_context(_layer()), "senders", self.senders.run)
            layers.push_async_callback(self._drain)
            if not send_only:
                self._keep(self._core, "housekeeping", self.housekeeping.run)
                self._keep(await layers.enter_async_context(_layer()), "actors", self.actors.run)
            try:
                yield
            finally:
                self._has_ended = True

    async def add(
        self, name: str, config: PlatformConfig | BadConfig, build: Build | None = None, connect: bool = True
    ) -> None:
        """A platform that cannot start is shown as stopped, and disturbs no other."""
        branch = self.branches[name] = Branch(Health(name, self.store.now), config, build)
        if isinstance(config, BadConfig):
            branch.health.set("stopped", str(config))
            return
        entry = MANIFESTS[name]
        maker = ChatMaker(name, config.policy, self.store.folders, entry.tool_names)

        def pass_on(event: Event) -> None:
            self._agent.pass_on(name, event)

        link = PlatformLink(self.store, maker, Intake(self.store, maker, pass_on), branch.health, self.links)
        try:
            link.bind((build or entry.build)(config.setup, link))
        except NeedsOperator as problem:
            branch.health.set("stopped", str(problem))
            return
        except Exception as error:  # noqa: BLE001
            report(f"{name} could not be built", error)
            branch.health.set("stopped", f"a bug ({type(error).__name__}); see the log, then restart")
            return
        self._policies[name] = config.policy
        await self._take_up(link, config, {})
        self.links[name] = branch.link = link
        self._wire(link)
        self._keep(self._core, f"{name} intake", link.intake.run)
        await self.store.insist(lost_keys.announce, maker)
        for waiting in await self.store.insist(chats.with_work, name):
            self.actors.wake(waiting)
            self.senders.wake(waiting)
        self.housekeeping.wakeup.ring()
        if not self._send_only:
            await self.store.insist(ledger.record_for_platform, name, "start", config.policy.digest)
            await self._keep_history(link)
            self._keep(self._core, f"{name} groups", partial(self._follow_groups, link))
        if connect:
            self.reconnect(name)

    async def change(self, name: str, config: PlatformConfig) -> None:
        """Go on under `config`, whose policy is the one in use, changed in place."""
        branch = self.branches[name]
        before, branch.config = branch.config, config
        if (link := branch.link) and isinstance(before, PlatformConfig):
            await self._take_up(link, config, before.notes)
            await self.housekeeping.apply_limits()
            await self._withdraw_rights(link)
            if archivist := self._archivists.get(name):
                await archivist.survey()
                for keepers in self._keepers.values():
                    keepers[link].ring()

    async def _take_up(
        self, link: PlatformLink, config: PlatformConfig, old_notes: Mapping[str, str]
    ) -> None:
        for code in {**old_notes, **config.notes}:
            link.warn(code, config.notes.get(code))
        if not self._send_only:
            await service_groups.refresh(link)
        config.setup.audience.become(audience_of(config.policy))

    async def _follow_groups(self, link: PlatformLink) -> None:
        while True:
            await trio.sleep(service_groups.REFRESH_SECONDS)
            if await service_groups.refresh(link):
                await self._withdraw_rights(link)

    async def _withdraw_rights(self, link: PlatformLink) -> None:
        await self.store.insist(cancelling.follow_rights, link.chats)

    def _wire(self, link: PlatformLink) -> None:
        """Give a platform's sender, actors and turns what each of them uses."""
        store, agent, connector = self.store, self._agent, link.connector
        self._sender[link.name] = Sender(store, connector, link.chats.get, replies.note_delivered)
        self._new_actor[link.name] = partial(
            Actor,
            store=store,
            connector=connector,
            maker=link.chats,
            new_dispatcher=partial(Dispatcher, store, agent, link.directory, link.warnings),
            new_downloads=partial(Downloads, store=store, connector=connector, slots=self._download_slots),
            new_turn=partial(
                Turn,
                store=store,
                agent=agent,
                connector=connector,
                directory=link.directory,
                slots=self._turn_slots,
                shared_memory=self.shared_memory,
                service_of=self._service_of,
                open_shell=lambda *arguments: self.open_shell(*arguments),
            ),
            consolidate=partial(remembering.consolidate, store, agent, link.warnings),
            report_clear=partial(report_clear, store, self._purger, self.shared_memory),
        )

    async def _keep_history(self, link: PlatformLink) -> None:
        """Where no chat keeps a long history, this only removes what an earlier config left."""
        archivist = Archivist(self.store, link.connector, link.chats.with_archives_to_be)
        indexer = Indexer(self.store, self._agent, link.chats.behind_in_index)
        await archivist.survey()
        self._archivists[link.name] = archivist
        self._keepers["archivist"][link] = archivist.wakeup
        self._keepers["indexer"][link] = indexer.wakeup
        self._keep(self._core, f"{link.name} archivist", archivist.run)
        self._keep(self._core, f"{link.name} indexer", indexer.run)

    def _service_of(self, tool: str) -> Connector | None:
        return next((link.connector for link in self.links.values() if tool in link.tools), None)

    async def _platform_of(self, chat_id: int) -> str:
        if chat_id not in self._platforms:
            self._platforms[chat_id] = (await self.store.run(chats.get, chat_id)).platform
        return self._platforms[chat_id]

    async def _serve_actor(self, chat_id: int, wakeup: WakeUp) -> None:
        await wakeup.wait(0)
        if new_actor := self._new_actor.get(await self._platform_of(chat_id)):
            async with trio.open_nursery() as nursery:
                await new_actor(chat_id, wakeup, nursery).run()

    async def _serve_sender(self, chat_id: int, wakeup: WakeUp) -> None:
        await wakeup.wait(0)
        if sender := self._sender.get(await self._platform_of(chat_id)):
            await sender.serve(chat_id, wakeup)

    def reconnect(self, name: str) -> None:
        """Start a connection afresh, also one that had stopped."""
        branch = self.branches[name]
        if branch.scope:
            branch.scope.cancel()
        branch.scope = scope = trio.CancelScope()

        async def connection() -> None:
            with scope:
                await supervise(branch.health, self.links[name].connector.run)

        self._start(self._connections, f"{name} connection", connection)

    def keep_running(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """Supervise a further service for as long as the store is open."""
        self._keep(self._core, name, run)

    def _keep(self, nursery: trio.Nursery, name: str, run: Callable[[], Awaitable[None]]) -> None:
        health = Health(name, self.store.now, "up")
        self._start(nursery, name, partial(supervise, health, run, None))

    def _start(self, nursery: trio.Nursery, name: str, run: Callable[[], Awaitable[None]]) -> None:
        # `add` is called from outside the tree, which may have ended meanwhile. Its successor adds it again.
        if not self._has_ended:
            nursery.start_soon(run, name=name)

    def _wake(self, worker: Worker, chat_id: int) -> None:
        match worker:
            case "actor":
                self.actors.wake(chat_id)
            case "sender":
                self.senders.wake(chat_id)
            case "housekeeping":
                self.housekeeping.wakeup.ring()
            case "archivist" | "indexer":
                for link, wakeup in self._keepers[worker].items():
                    if link.policy.keeps_archives:
                        wakeup.ring()
            case "shared_memory" if self.shared_memory:
                self.shared_memory.wake()

    async def _trim(self) -> None:
        for branch in list(self.branches.values()):
            if branch.link:
                await branch.link.intake.trim_all()

    async def _drain(self) -> None:
        with trio.move_on_after(DRAIN_SECONDS):
            while len(self.senders):
                await trio.sleep(0.02)

    async def _close_connectors(self) -> None:
        with trio.move_on_after(_CLOSE_SECONDS, shield=True):
            for link in self.links.values():
                await link.connector.aclose()


@asynccontextmanager
async def _layer() -> AsyncIterator[trio.Nursery]:
    async with trio.open_nursery() as nursery:
        yield nursery
        nursery.cancel_scope.cancel()
