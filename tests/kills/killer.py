"""Starts one gateway on its traffic's services again and again, and ends each life with `kill -9`.

A gateway spends most of a short life importing Python, so a kill at a uniform time would seldom hit
anything. Each life draws an aim instead, waits for its outward sign, and dies a random moment later.
What the kill really hit is then read from the disk.
"""

import json
import time
from collections import Counter, defaultdict

from hermes_troupe.runtime.admin.throwaway import Gateway
from kills import snapshot
from kills.chores import Chores
from support.stage import HERMES, WITHOUT_FEISHU

AIMS = ("recovery", "answer", "reload", "erasure", *2 * ("start-up", "intake", "effect", "send"))
CONFIG = {
    # Hermes would otherwise sleep, for up to minutes, after five starts in a row.
    "gateway": {"respawn_storm": {"max_starts": 0}},
    # Its default. The OpenAI client can fail one of several first calls that it makes at once.
    "agent": {"api_max_retries": 3},
}
# No more is asked while this many turns wait, so that no chat is ever told that the bot is busy.
MAX_BACKLOG = 8
PATIENCE = 300


class Killer:
    def __init__(self, traffic, random, scratch):
        self.traffic, self.random, self._scratch = traffic, random, scratch
        self.disk = snapshot.Snapshot()
        # By state: how many kills hit it, and on which platforms.
        self.hits = Counter()
        self.platforms_hit = defaultdict(Counter)
        # Acknowledged, yet not on disk right after a kill. Back-fill could hide that by the end.
        self.lost = {}
        self._start_seconds = 0.0

    def __enter__(self):
        traffic = self.traffic
        self.gateway = Gateway(
            traffic.model.base_url,
            traffic.blocks(),
            config=CONFIG | ({} if "feishu" in traffic.sims else WITHOUT_FEISHU),
            credentials=traffic.credentials(),
            hermes=HERMES,
        ).__enter__()
        self.chores = Chores(self.gateway, traffic, self._wait)
        return self

    def __exit__(self, *exc_info):
        self.gateway.__exit__(*exc_info)

    def run(self, kills):
        """A new install reads no history, so the kills begin once it has heard something."""
        self._launch()
        self._wait(self._is_up)
        self.traffic.chatter()
        self._wait(lambda: self._has_all(snapshot.read(self.gateway.data / "troupe.db")), pause=0.2)
        for number in range(kills):
            if number % len(AIMS) == 0:
                aims = self.random.sample(AIMS, len(AIMS))
            if number:
                self._while_down(rotate=len(aims) == len(AIMS) // 2)
                self._launch()
            self._live(aims.pop())
            self.gateway.kill()
            self._inspect()

    def finish(self):
        """One last life, which may finish everything. Returns what `troupe outbox` then lists."""
        self._launch()
        self._wait(self._is_up)
        for platform in self.traffic.sims:
            self.traffic.ask(platform, "plain")
        self.traffic.approve(again=True)
        self._wait_for_quiet()
        self.chores.reload()
        for platform in self.traffic.sims:
            self.traffic.ask(platform, "recall")
        self._wait_for_quiet()
        listed = self.gateway.troupe("outbox", "--json")
        self.gateway.stop()
        self.disk = self._read_disk()
        return json.loads(listed.stdout)

    def _live(self, aim):
        traffic, random = self.traffic, self.random
        if aim == "start-up":
            if random.random() < 0.3:
                time.sleep(random.uniform(0, self._start_seconds))
            else:
                self._wait(traffic.waking(random))
            return
        self._wait(self._is_up)
        platforms = random.sample(list(traffic.sims) * (3 if len(traffic.sims) < 3 else 1), 3)[: self._room]
        traffic.approve(again=True)
        if aim == "intake":
            for _ in range(random.randint(1, 8)):
                traffic.chatter()
            for platform in platforms:
                traffic.ask(platform)
                traffic.chatter()
            time.sleep(random.expovariate(100 / self._start_seconds))
            return
        if aim == "recovery" or (aim == "erasure" and not traffic.spare_chat):
            time.sleep(random.uniform(0, self._start_seconds / 3))
            return
        for platform in platforms:
            traffic.ask(platform)
        if aim == "reload":
            self.chores.begin_reload()
            return
        if aim == "erasure":
            self.chores.begin_erasing()
            time.sleep(random.expovariate(1 / 0.02))
            return
        if random.random() < 0.3:
            self.chores.change_config()
        sign, mean_delay = {
            "answer": (lambda: traffic.model_events["answer"], 0.1),
            "effect": (lambda: traffic.effects.stat().st_size // len("10000\n"), 0.1),
            "send": (lambda: sum(len(sim.posted) for sim in traffic.sims.values()), 0.0005),
        }[aim]
        self._keep_talking(sign, random.randint(1, 2 if aim == "effect" else 6), aim)
        time.sleep(random.expovariate(1 / mean_delay))

    def _keep_talking(self, sign, times, aim):
        """Until `sign()` has risen so many times. Ask again whenever the model has been idle for a while."""
        traffic, target = self.traffic, sign() + times
        requests, active_at, chatted_at = traffic.model_events["request"], None, 0

        def is_due():
            nonlocal requests, active_at, chatted_at
            if sign() >= target:
                return True
            now = time.monotonic()
            if traffic.model_events["request"] != requests:
                requests, active_at = traffic.model_events["request"], now
            if now - (active_at or self._up_at + 2 * self._start_seconds) > self._start_seconds / 4:
                traffic.ask(kind="effect" if aim == "effect" else None)
                active_at = now
            if now - chatted_at > self._start_seconds / 4:
                traffic.chatter()
                traffic.approve()
                chatted_at = now
            return False

        # A send is in doubt for only a few milliseconds.
        self._wait(is_due, pause=0.001 if aim == "send" else 0.02)

    def _while_down(self, rotate):
        if rotate:
            self._count("key rotation", self.chores.kill_a_rotation(self.random.expovariate(1 / 0.005)))
        self.traffic.chatter()
        if self._room:
            self.traffic.ask()

    @property
    def _room(self):
        return max(MAX_BACKLOG - len(self.disk.in_state("turns", "queued", "started")), 0)

    def _launch(self):
        self._launched_at, self._up_at = time.monotonic(), None
        self.gateway.launch()

    def _is_up(self):
        if self._up_at is None and self.traffic.connected() == len(self.traffic.sims):
            self._up_at = time.monotonic()
            self._start_seconds = self._up_at - self._launched_at
        return self._up_at is not None

    def _wait(self, condition, alive=True, pause=0.02):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"Stuck.\n{self.gateway.logs()[-8000:]}"
            assert not alive or self.gateway.process.poll() is None, self.gateway.logs()[-8000:]
            time.sleep(pause)

    def _wait_for_quiet(self):
        """Until all that the services owe has arrived and nothing is left to do. The checks name a miss."""
        traffic, since, last = self.traffic, time.monotonic(), None
        while True:
            time.sleep(1)
            traffic.approve()
            disk = snapshot.read(self.gateway.data / "troupe.db")
            now = len(traffic.said), len(traffic.posted()), *map(len, disk.tables.values())
            if now != last:
                since, last = time.monotonic(), now
            busy = (
                disk.in_state("inbox", "waiting")
                or disk.in_state("turns", "queued", "started")
                or disk.in_state("jobs", "active")
                or disk.in_state("outbox", "pending", "sending", "unsure")
                or disk.rows("unindexed")
                or not self._has_all(disk)
                or self.chores.left_of_the_erased()
            )
            if time.monotonic() - since > (PATIENCE if busy else 5):
                return

    def _has_all(self, disk):
        return {(said.chat, said.id) for said in self.traffic.owed()} <= disk.stored_ids()

    def _read_disk(self):
        return snapshot.take(self.gateway.data, self._scratch)

    def _inspect(self):
        self._wait(lambda: not self.traffic.connected(), alive=False)  # The last acks have been read.
        before, disk = self.disk, self._read_disk()
        self.disk, stored, acked = disk, disk.stored_ids(), self.traffic.acked()
        self.lost |= {said.number: said for said in acked if (said.chat, said.id) not in stored}

        def new(table, column, *values):
            """Left by this life, and not by an earlier one."""
            old = before.rows(table, column, *values)
            return [row for row in disk.rows(table, column, *values) if row not in old]

        calls = new("audit", "outcome", "started")
        arriving = self.traffic.arriving(self._up_at, stored) if self._up_at else []
        hit = {
            "start-up": [] if self._up_at else [{"platform": "all"}],
            "intake": [{"platform": said.platform} for said in arriving] + new("inbox", "state", "waiting"),
            "download": new("media", "state", "wanted"),
            "turn": new("turns", "state", "started"),
            "effect": calls,
            "approved effect": [call for call in calls if call["approver"]],
            "send": new("outbox", "state", "sending"),
        }
        for state, rows in hit.items():
            self.hits[state] += bool(rows)
            self.platforms_hit[state].update({row["platform"] for row in rows})
        self._count("reload", self.chores.was_reloading())
        self._count("erasure", self.chores.finish_erasing())

    def _count(self, state, was_hit):
        self.hits[state] += was_hit
        self.platforms_hit[state]["all"] += was_hit
