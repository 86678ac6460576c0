"""The machine with the threads that ship: the bridge's, the store's and those that work on files.

Threads cannot be replayed, and one process cannot kill itself. So here it is the store's writer that dies,
and the product that has to bring the tree back.
"""

import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from math import inf

import trio
from hermes_troupe.actors.store.database import _Job
from hermes_troupe.platforms.port import NotStored
from hermes_troupe.runtime.admin.startup import assemble
from hermes_troupe.runtime.core.bridge import Bridge
from hermes_troupe.runtime.hermes.installed import HERMES

from .machine import Machine, MortalStore

_PATIENCE = 120


class WriterKilled(BaseException):
    pass


class ThreadedMachine(Machine):
    def __init__(self, *args):
        super().__init__(*args)
        self.between_commits = threading.RLock()
        # Time stands still until the story begins, and then whenever a thread has work.
        self.clock.autojump_threshold = inf
        self._busy = 1

    def play(self, story, agent, services, on_start):
        self._on_start, ended = on_start, Future()

        async def main():
            try:
                async with trio.open_nursery() as self._nursery:
                    self.history.on_broken = self._nursery.cancel_scope.cancel
                    self._count_busy(-1)
                    await story()
                    self._nursery.cancel_scope.cancel()
            except Exception as error:  # noqa: BLE001
                ended.set_exception(error)
            else:
                ended.set_result(None)
            finally:
                self.history.on_broken = lambda: None
                bridge.stop()

        def open_store(config):
            return self._note_start(_ThreadedStore(self))

        self._root = assemble(self.config, agent, HERMES, open_store)
        self._bridge = bridge = Bridge(self._root, self.clock)
        for name, service in services.items():
            bridge.submit(bridge.tree.add, name, self.config.platforms[name], service.build).result(_PATIENCE)
        bridge.soon(lambda: trio.lowlevel.spawn_system_task(main))
        ended.result(_PATIENCE)
        bridge.finished.result(_PATIENCE)

    def on_trio(self, function):
        self._bridge.soon(function)

    def kill(self, moment="at rest"):
        if self.alive:
            self.store.kill(moment)

    @contextmanager
    def thread_at_work(self):
        self._count_busy(1)
        try:
            yield
        finally:
            self._count_busy(-1)

    def _count_busy(self, change):
        self._busy += change
        self.clock.autojump_threshold = inf if self._busy else 0

    @property
    def tree(self):
        return self._bridge.tree


class _ThreadedStore(MortalStore):
    def __init__(self, machine):
        self._doomed = None
        super().__init__(machine, inline=False)

    def kill(self, moment):
        self._doomed = moment
        trio.lowlevel.spawn_system_task(self._prod)

    async def _prod(self):
        with suppress(NotStored):
            await self._submit(_Job(lambda tx: None))

    def _strike(self, moment):
        self._doomed, self._machine.doom = moment, None
        if moment != "before a commit":  # Inside a job, an error would be only that job's.
            raise WriterKilled

    def _attempt(self, job):
        result = super()._attempt(job)
        if self._doomed:
            raise WriterKilled
        return result

    def _execute(self, jobs):
        with self._machine.between_commits:
            wakes = super()._execute(jobs)
            self._remover.wait()  # Else time would run on while files are being deleted.
            return wakes

    def _die(self, jobs, cause):
        self._machine.note_death(self._doomed)
        super()._die(jobs, cause)

    async def _submit(self, job):
        with self._machine.thread_at_work():
            return await super()._submit(job)

    async def read(self, *args, **kwargs):
        with self._machine.thread_at_work():
            return await super().read(*args, **kwargs)

    async def offload(self, work):
        with self._machine.thread_at_work():
            return await super().offload(work)
