"""One seed's story: people talk while things go wrong, then the faults end and all must come right."""

import logging
import random
import secrets
import tempfile
import traceback
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import trio
from hermes_troupe.runtime.admin.operations import people, queues
from hermes_troupe.runtime.admin.throwaway import merged
from hermes_troupe.runtime.core.config import interpret
from support.world import BEN, CHEN

from .agent import Agent, PlantedBug
from .audit import Audit
from .history import GRACE_SECONDS, Broken, History, words_in
from .machine import DAY, MOMENTS, Machine
from .people import ACTIVE, CONFIG, LIMITS, OBSERVED, OTHER, People
from .promises import Promises
from .service import ReconcilingService, Service
from .threaded import ThreadedMachine, WriterKilled

STEPS = 20
_PAUSES = (0.001, 0.001, 0.001, 0.05, 0.05, 1, 1, 4, 15)
_DEEDS = {"chatter": 8, "ask": 8, "intrude": 1, "edit": 2, "delete": 3, "judge": 5, "choose": 1, "borrow": 3}
_DEEDS |= {"grant": 1, "revoke": 2, "clear": 2, "switch": 1, "stop": 1, "schedule": 1}
_MISHAPS = {"_crash": 5, "_kill": 1, "_drop": 2, "_redeliver": 2, "_fill_disk": 2, "_jump": 2, "_reload": 2}
_REST_SECONDS = 1500
_RAM_DISK = Path("/dev/shm")


def play(seed, crash=None, threads=False):
    """Returns the history, or raises `Broken` with it. `crash` is (commit, moment), for that death alone."""
    history = History()
    with (
        tempfile.TemporaryDirectory(dir=_RAM_DISK if _RAM_DISK.is_dir() else None) as folder,
        _determined_by(seed),
    ):
        home, kind = Path(folder, "home"), ThreadedMachine if threads else Machine
        story = _Story(kind(home, interpret(home, CONFIG), history, random.Random(seed)), crash)
        try:
            with _watching_the_log(story.machine):
                story.machine.play(story.run, story.agent, story.services, story.audit.acknowledged_is_stored)
        except Exception:  # noqa: BLE001
            history.broken = f"Up: the tree fell\n{traceback.format_exc()}"
    history.tally["commits"] = story.machine.commits
    if history.broken:
        error = Broken(f"seed {seed}: {history.broken}")
        error.history = history
        raise error
    return history


@contextmanager
def _determined_by(seed):
    """Trio's order of tasks, the jitter of back-offs and every random id. Keys stay random."""
    ids, state = random.Random(f"ids {seed}"), random.getstate()
    random.seed(f"jitter {seed}")
    with (
        mock.patch.object(trio._core._run, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
        mock.patch.object(trio._core._run, "_r", random.Random(f"tasks {seed}")),
        mock.patch.object(secrets, "token_hex", lambda size: ids.randbytes(size).hex()),
    ):
        yield
    random.setstate(state)


@contextmanager
def _watching_the_log(machine):
    def check(source, text):
        require = machine.history.require
        require(not words_in(text), "Forgetful", "chat text is in the log:", text)
        if source.endswith(".faults"):
            require(PlantedBug.__name__ in text or f"raise {WriterKilled.__name__}" in text, "Up", text)

    class Watcher(logging.Handler):
        def emit(self, record):
            machine.on_trio(partial(check, record.name, record.getMessage()))

    logger = logging.getLogger("hermes_troupe")
    with mock.patch.multiple(logger, handlers=[Watcher()], propagate=False):
        yield


class _Story:
    def __init__(self, machine, crash):
        self.history = machine.history
        self.dice = machine.dice
        self.machine = machine
        machine.doom = self.crash = crash
        self.promises = Promises(machine)
        self.agent = Agent(machine, self.promises)
        self.services = {
            "slack": ReconcilingService("slack", machine, self.promises),
            "feishu": Service("feishu", machine, self.promises),
        }
        self.people = People(machine, self.services, self.agent)
        self.audit = Audit(machine, self.promises, self.agent)

    async def run(self):
        await trio.sleep(0.001)
        await self._storm()
        await self._calm()

    async def _storm(self):
        """Each seed leaves out some kinds of step, so that the rest meet each other more often."""
        dice = self.dice
        steps = {name: weight for name, weight in (_DEEDS | _MISHAPS).items() if dice.random() < 0.7}
        steps |= {"chatter": _DEEDS["chatter"], "ask": _DEEDS["ask"]}
        chats = [*ACTIVE, OBSERVED, OTHER, *[dice.choice(ACTIVE)] * 15]
        for service in self.services.values():
            service.risk = dice.choice((0.05, 0.2, 0.4))
        for step in dice.choices(list(steps), list(steps.values()), k=STEPS):
            getattr(self if step in _MISHAPS else self.people, step)(dice.choice(chats))
            await trio.sleep(dice.choice(_PAUSES))

    def _crash(self, chat):
        if not self.crash:
            self.machine.doom = (self.machine.commits + self.dice.randint(1, 12), self.dice.choice(MOMENTS))

    def _kill(self, chat):
        if not self.crash:
            self.machine.kill()

    def _drop(self, chat):
        self.services[chat[0]].drop_socket(self.dice.choice((0.1, 5, 40)))

    def _redeliver(self, chat):
        kinds = ("chatter", "question", "edit", "approve", "grant", "clear")
        for said in self.history.offered(chat, *kinds):
            if self.dice.random() < 0.5:
                self.services[chat[0]].redeliver(said)

    def _reload(self, chat):
        """No right changes, so nothing may be lost, repeated or cancelled."""
        blocks = {
            name: {"extra": {"troupe": {"instructions": f"v{self.history.number()}"}}}
            for name in self.services
        }
        self.machine.reload(interpret(self.machine.folders.home, merged(CONFIG, {"platforms": blocks})))

    def _fill_disk(self, chat):
        if not self.crash:
            self.machine.doom = (self.machine.commits + self.dice.randint(1, 12), "full")

    def _jump(self, chat):
        if self.dice.random() < 0.5:
            self.machine.set_clock(self.dice.choice((-120, -5, 0, 5, 120)))
        else:
            self.machine.suspend(self.dice.choice((700, 4000, DAY + 1000)))

    async def _calm(self):
        machine, audit = self.machine, self.audit
        for service in self.services.values():
            service.risk = 0
        await self._come_to_rest()
        with machine.between_commits:
            audit.acknowledged_is_stored()
            audit.each_question_got_one_answer()
            audit.withdrawn_words_are_gone()
            audit.nothing_is_readable()
        if not self.crash and self.dice.random() < 0.5:
            await self._erase_someone()

        since, jobs_before = machine.now(), self.history.tally["job ran"]
        machine.suspend(DAY + 3600)
        await trio.sleep(65)
        await self._outlast_a_restart()
        with machine.between_commits:
            audit.tier0_has_expired(since)
        await self._answer_while_the_other_platform_is_down(self.history.tally["job ran"] - jobs_before)

    async def _erase_someone(self):
        """From whatever the faults have left: summaries, transcripts, tasks and half-done approvals."""
        platform, person = self.dice.choice(list(self.services)), self.dice.choice((BEN, CHEN))
        self.history.note("erased", platform, person.id)
        await people.erase(self.machine.site, f"{platform}/{person.id}")
        await self._come_to_rest()
        with self.machine.between_commits:
            self.audit.nothing_is_left_of(platform, person)

    async def _come_to_rest(self):
        for _ in range(_REST_SECONDS // 30):
            await trio.sleep(30)
            self.machine.doom = self.crash
            is_up = self.machine.alive and not self.machine.disk_full
            with self.machine.between_commits:
                undone = self.audit.what_is_left_undone() if is_up else "the gateway"
            if not all(service.idle for service in self.services.values()):
                undone = "the service"
            if not undone:
                await trio.sleep(GRACE_SECONDS)
                await self._outlast_a_restart()
                return
            if undone == "outbox":
                await self._settle_held_posts()
        self.history.require(False, "Up", "work is stuck in", undone)

    async def _outlast_a_restart(self):
        """A chosen crash may come after the faults have ended, even in the middle of a send."""
        if self.crash:
            await trio.sleep(30)
            while not self.machine.alive:
                await trio.sleep(30)
            await self._settle_held_posts()
            await trio.sleep(GRACE_SECONDS)

    async def _settle_held_posts(self):
        """As an operator does, after looking into the chat."""
        for post in await queues.posts(self.machine.site):
            if post["state"] == "held":
                how = "sent" if post["id"] in self.services[post["platform"]].arrived else "retry"
                self.history.note("held", post["id"][:8], how)
                await queues.settle_post(self.machine.site, post["id"], how)

    async def _answer_while_the_other_platform_is_down(self, jobs_today):
        chat = self.dice.choice(ACTIVE)
        self.services["feishu" if chat[0] == "slack" else "slack"].drop_socket(DAY)
        if self.history.said(chat, "disable"):
            self.people.enable(chat)
            await trio.sleep(1)
        asked = self.people.ask(chat, plan=())
        await trio.sleep(GRACE_SECONDS)
        await self._outlast_a_restart()
        with self.machine.between_commits:
            jobs_took_the_budget = jobs_today >= LIMITS["turns_per_day"] and self.audit.was_over_budget(asked)
        is_answered = self.promises.outcomes(asked) == ["answer"]
        self.history.require(is_answered or jobs_took_the_budget, "Up", asked, "got no answer")
