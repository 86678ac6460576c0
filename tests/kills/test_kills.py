"""`make chaos-kills`: real gateways, each on all six simulators, killed again and again under traffic."""

import os
import pickle
import random
import time
from collections import Counter

import pytest
from kills import promises
from kills.killer import Killer
from kills.traffic import Traffic

KILLS = int(os.environ.get("KILLS", 200))
SEED = int(os.environ.get("SEED", 1))
# They share the kills and run side by side, since Hermes takes seconds to start.
GATEWAYS = 2
# With fewer kills, chance may spare a state.
ENOUGH_KILLS = 100

pytestmark = [pytest.mark.kills, pytest.mark.timeout(0)]


@pytest.mark.parametrize("gateway", range(GATEWAYS))
def test_every_promise_survives_kill_9(gateway, tmp_path):
    kills, began = len(range(gateway, KILLS, GATEWAYS)), time.monotonic()
    with (
        Traffic(random.Random(f"traffic {SEED} {gateway}"), tmp_path / "effects") as traffic,
        Killer(traffic, random.Random(f"kills {SEED} {gateway}"), tmp_path / "disk") as killer,
    ):
        try:
            killer.run(kills)
            outbox = killer.finish()
        finally:
            (tmp_path / "gateway.log").write_text(log := killer.gateway.logs())
        record = promises.Record(
            said=traffic.said,
            owed=traffic.owed(),
            lost=list(killer.lost.values()),
            posts=[post for _, post in traffic.posted()],
            runs=traffic.runs(),
            disk=killer.disk,
            outbox=outbox,
        )
        (tmp_path / "record.pickle").write_bytes(pickle.dumps(record))
        plaintext = [file for file in killer.gateway.home.glob("cache/troupe/**/*") if file.is_file()]
    broken = promises.broken(record)

    print(f"{kills} kills with SEED={SEED} in {time.monotonic() - began:.0f} s. The log is in {tmp_path}")
    for state, count in killer.hits.items():
        print(f"  kills in {state}: {count} ({listed(killer.platforms_hit[state])})")
    print(f"  messages: {len(traffic.said)}, of which acknowledged: {len(traffic.acked())}")
    print(f"  turns: {listed(record.endings)}")
    print(f"  commands run: {listed(Counter(traffic.said[number].kind for number in record.runs))}")
    print(f"  posts: {len(record.posts)}; held: {listed(Counter(post['platform'] for post in outbox))}")

    assert not broken, "\n".join(broken)
    assert [line for line in log.splitlines() if "actors.faults" in line] == []
    assert [run.id for run in traffic.sims["chips"].workspace.runs.values() if run.state == "running"] == []
    assert plaintext == []
    assert KILLS < ENOUGH_KILLS or all(killer.hits.values()), "the kills spared a state"


def listed(counts):
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none"
