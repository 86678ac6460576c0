"""The machine under the gateway: a clock that jumps, a disk that fills, and a process that dies."""

import errno
import os
import shutil
from functools import partial
from math import inf

import trio
from hermes_troupe.actors.store.database import Store, _Job
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.runtime.operations.site import Site
from hermes_troupe.runtime.tree import Tree
from support.world import MONDAY_NOON

DAY = 86400
FULL_SECONDS = 10
# Of a commit: before it is durable, before its files are removed, and before anyone hears of it.
MOMENTS = ("before", "during", "after")


class Machine:
    def __init__(self, home, config, history, dice):
        self.folders = Folders(home)
        self.config = config
        self.history = history
        self.dice = dice
        self.tree = None
        self.alive = False
        self.disk_full = False
        self.commits = 0
        # The number of a commit, and the moment in it to die at, or "full" for the disk to fill.
        self.doom = None
        self.skew = 0.0
        # Goes up whenever the gateway's date changes, in either direction.
        self.day = 0
        self._date = MONDAY_NOON // DAY
        self._slept = 0.0
        self._remains = home.with_name("remains")
        self._life = trio.CancelScope()

    def true_time(self):
        return MONDAY_NOON + self._slept + trio.current_time()

    def now(self):
        now = self.true_time() + self.skew
        self.history.furthest = max(self.history.furthest, now)
        if now // DAY != self._date:
            self._date, self.day = now // DAY, self.day + 1
        return now

    def suspend(self, seconds):
        """The world moves on while no timer runs, as when a laptop's lid is shut."""
        self.history.note("suspended", seconds)
        self._slept += seconds
        for path in self.folders.media.glob("*"):
            aged = path.stat().st_mtime - seconds
            os.utime(path, (aged, aged))

    def set_clock(self, skew):
        self.history.note("clock set", skew)
        self.skew = skew

    def fill_disk(self):
        async def free():
            await trio.sleep(self.dice.choice((0.1, 3, FULL_SECONDS)))
            self.history.note("disk freed")
            self.disk_full = False
            self.history.set_calm(self.alive)

        self.history.note("disk full")
        self.disk_full = True
        self.history.set_calm(False)
        self._nursery.start_soon(free)

    def kill(self, moment="at rest"):
        """The files are set aside as they are now, so that nothing the dying tasks tidy up counts."""
        if self.alive:
            self.history.note(f"killed {moment}")
            self.history.set_calm(False)
            self.alive = False
            _copy(self.folders.home, self._remains)
            self._life.cancel()

    async def run(self, agent, services, on_start, nursery):
        self._nursery = nursery
        while True:
            with _MortalStore(self) as store, trio.CancelScope() as self._life:
                self.tree, self.alive = Tree(store, agent), True
                self.history.note("started")
                self.history.set_calm(not self.disk_full)
                on_start()
                async with self.tree.running():
                    for name, service in services.items():
                        await self.tree.add(name, self.config.platforms[name], service.build)
                    await trio.sleep(inf)
            shutil.rmtree(self.folders.home)
            self._remains.rename(self.folders.home)
            await trio.sleep(self.dice.choice((0.1, 1, 20)))

    @property
    def site(self):
        return Site(self.tree.services.store, self.config, self.tree)

    @property
    def tx(self):
        """For looking in between two commits."""
        return self.tree.services.store._tx


def _copy(source, target):
    """Several times faster than `copytree`. SQLite rebuilds its shared memory, as after a real kill."""
    os.mkdir(target)
    for entry in os.scandir(source):
        if entry.is_dir():
            _copy(entry.path, f"{target}/{entry.name}")
        elif not entry.name.endswith("-shm"):
            shutil.copyfile(entry.path, f"{target}/{entry.name}")
            os.utime(f"{target}/{entry.name}", (entry.stat().st_mtime,) * 2)


class _MortalStore(Store):
    """The production store, with the dice in place of its thread: jobs wait, and commit in batches."""

    def __init__(self, machine):
        super().__init__(machine.folders, now=machine.now, inline=True)
        self._machine = machine
        self._waiting = []

    async def _submit(self, job):
        await trio.lowlevel.checkpoint_if_cancelled()
        self._waiting.append(job)
        if len(self._waiting) == 1:
            if (luck := self._machine.dice.random()) < 0.02:
                with trio.CancelScope(shield=True):
                    await trio.sleep(luck * 5)
            elif luck < 0.3:
                await trio.lowlevel.cancel_shielded_checkpoint()
            jobs, self._waiting = self._waiting, []
            self._finish(jobs, self._execute(jobs))
            await trio.lowlevel.cancel_shielded_checkpoint()
        else:
            with trio.CancelScope(shield=True):
                await job.done.wait()
        return job.result.unwrap()

    def _commit(self, jobs):
        machine, changes = self._machine, self._tx.db.total_changes
        commit, moment = machine.doom or (None, None)

        def last_in_transaction(tx):
            if tx.db.total_changes == changes:
                return
            if moment == "full" and not machine.disk_full:
                machine.doom = None
                machine.fill_disk()
            if machine.disk_full:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            die = partial(machine.kill, f"{moment} a commit")
            if moment == "before":
                die()
            else:
                tx.after_commit.insert(0 if moment == "during" else len(tx.after_commit), die)

        counts = machine.alive
        meddles = machine.disk_full or commit == machine.commits + 1
        super()._commit([*jobs, _Job(last_in_transaction)] if meddles else jobs)
        machine.commits += counts and not machine.disk_full and self._tx.db.total_changes != changes
