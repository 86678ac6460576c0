"""The machine under the gateway: a clock that jumps, a disk that fills, and a process that dies."""

import errno
import operator
import os
import shutil
from contextlib import nullcontext, suppress
from functools import partial
from math import inf

import trio
import trio.testing
from hermes_troupe.actors.store.database import Store, _Job
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.crypto.keys import Keyring
from hermes_troupe.runtime.admin.operations.site import Site
from hermes_troupe.runtime.admin.startup import assemble
from hermes_troupe.runtime.core.reload import Reloader
from hermes_troupe.runtime.hermes.installed import HERMES
from support.world import MONDAY_NOON

DAY = 86400
FULL_SECONDS = 10
# Of a commit: before it is durable, before its files are removed, and before anyone hears of it.
MOMENTS = ("before", "during", "after")


class Machine:
    """Everything is on one thread, so that a seed replays exactly."""

    def __init__(self, home, config, history, dice):
        self.folders = Folders(home)
        self.config = config
        self.history = history
        self.dice = dice
        self.clock = trio.testing.MockClock(autojump_threshold=0)
        self.alive = False
        self.disk_full = False
        self.commits = 0
        # The number of a commit, and the moment in it to die at, or "full" for the disk to fill.
        self.doom = None
        self.skew = 0.0
        # Goes up whenever the gateway's date changes, in either direction.
        self.day = 0
        # Hold this to look at `tx`.
        self.between_commits = nullcontext()
        self._date = MONDAY_NOON // DAY
        self._slept = 0.0
        self._remains = home.with_name("remains")
        self._life = trio.CancelScope()

    def play(self, story, agent, services, on_start):
        """Run the gateway for as long as `story` lasts, or until a promise breaks."""

        async def main():
            async with trio.open_nursery() as self._nursery:
                self.history.on_broken = self._nursery.cancel_scope.cancel
                self._nursery.start_soon(self._keep_running, agent, services)
                await story()
                self._nursery.cancel_scope.cancel()

        self._on_start = on_start
        trio.run(main, clock=self.clock)

    def on_trio(self, function):
        function()

    def true_time(self):
        return MONDAY_NOON + self._slept + self.clock.current_time()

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
            with suppress(FileNotFoundError):
                aged = path.stat().st_mtime - seconds
                os.utime(path, (aged, aged))

    def set_clock(self, skew):
        self.history.note("clock set", skew)
        self.skew = skew

    def reload(self, config):
        async def apply():
            self.history.note("reloaded")
            await Reloader(self.config).apply(self.tree, config)

        if self.alive:
            self._root.start_soon(apply)

    def _rotate_key(self):
        """Cut short at its first step, so that the next start must finish it."""
        self.history.note("key rotated")
        secret = self.dice.randbytes(32).hex()

        def switch_and_die():
            self.folders.master_key.write_text(secret)
            raise InterruptedError

        with suppress(InterruptedError):
            Keyring(self.folders.keys, None, self.folders.master_key).rotate(secret, switch_and_die)

    def fill_disk(self):
        async def free():
            await trio.sleep(self.dice.choice((0.1, 3, FULL_SECONDS)))
            self.history.note("disk freed")
            self.disk_full = False
            self.history.set_calm(self.alive)

        def begin():
            self.history.note("disk full")
            self.history.set_calm(False)
            self._nursery.start_soon(free)

        self.disk_full = True
        self.on_trio(begin)

    def kill(self, moment="at rest"):
        """The files are set aside as they are now, so that nothing the dying tasks tidy up counts."""
        if self.alive:
            self.note_death(moment)
            _copy(self.folders.home, self._remains)
            self._life.cancel()

    def note_death(self, moment):
        self.history.note(f"killed {moment}")
        self.history.set_calm(False)
        self.alive = False

    def _note_start(self, store):
        self.store, self.alive = store, True
        self.history.note("started")
        self.history.set_calm(not self.disk_full)
        self._on_start()
        return store

    async def _keep_running(self, agent, services):
        while True:
            self._root = assemble(
                self.config, agent, HERMES, lambda config: self._note_start(_DicedStore(self))
            )
            async with trio.open_nursery() as life:
                self._life = life.cancel_scope
                await life.start(self._root.run)
                # Hermes adds the platforms when it gets round to them.
                for name, service in services.items():
                    await trio.sleep(self.dice.choice((0, 0.0001)))
                    await self.tree.add(name, self.config.platforms[name], service.build)
                await trio.sleep(inf)
            shutil.rmtree(self.folders.home)
            self._remains.rename(self.folders.home)
            if self.dice.random() < 0.2:
                self._rotate_key()
            await trio.sleep(self.dice.choice((0.1, 1, 20)))

    @property
    def tree(self):
        return self._root.tree

    @property
    def site(self):
        return Site(self.store, self.config, self.tree)

    @property
    def tx(self):
        return self.store._tx


def _copy(source, target):
    """Several times faster than `copytree`. SQLite rebuilds its shared memory, as after a real kill."""
    os.mkdir(target)
    for entry in os.scandir(source):
        if entry.is_dir():
            _copy(entry.path, f"{target}/{entry.name}")
        elif entry.is_file() and not entry.name.endswith("-shm"):
            shutil.copyfile(entry.path, f"{target}/{entry.name}")
            os.utime(f"{target}/{entry.name}", (entry.stat().st_mtime,) * 2)


class MortalStore(Store):
    """The production store, whose commits meet the machine's doom."""

    def __init__(self, machine, inline):
        self._machine = machine
        super().__init__(machine.folders, now=machine.now, inline=inline)

    def _strike(self, moment):
        self._machine.kill(moment)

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
            die = partial(self._strike, f"{moment} a commit")
            if moment == "before":
                die()
            elif moment in MOMENTS:
                tx.after_commit.insert(0 if moment == "during" else len(tx.after_commit), die)

        counts = machine.alive
        meddles = machine.disk_full or commit == machine.commits + 1
        try:
            super()._commit([*jobs, _Job(last_in_transaction)] if meddles else jobs)
        finally:
            machine.commits += counts and not machine.disk_full and self._tx.db.total_changes != changes


class _DicedStore(MortalStore):
    """The dice take the place of its thread: jobs wait, and commit in batches."""

    def __init__(self, machine):
        super().__init__(machine, inline=True)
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
            self._write(jobs, operator.call)
            await trio.lowlevel.cancel_shielded_checkpoint()
        else:
            with trio.CancelScope(shield=True):
                await job.done.wait()
        return job.result.unwrap()
