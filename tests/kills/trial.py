"""One gateway's run of kills, from its first start to the verdict."""

import os
import pickle
import random
import time
from collections import Counter

from kills import promises
from kills.killer import Killer

SEED = int(os.environ.get("SEED", 1))


def dice(name):
    return random.Random(f"{name} {SEED}")


def survive(traffic, kills, random, folder):
    """Fail if a promise is broken. Returns how many kills hit each state, and the posts that are held."""
    began = time.monotonic()
    with Killer(traffic, random, folder / "disk") as killer:
        try:
            killer.run(kills)
            outbox = killer.finish()
        finally:
            (folder / "gateway.log").write_text(log := killer.gateway.logs())
        turns = killer.disk.tables["turns"]
        turns[:] = [turn for turn in turns if turn["chat"] != traffic.spare_chat]
        record = promises.Record(
            said=traffic.said,
            owed=traffic.owed(),
            lost=list(killer.lost.values()),
            posts=[post for _, post in traffic.posted()],
            runs=traffic.runs(),
            disk=killer.disk,
            outbox=outbox,
            not_erased=[*killer.chores.left_of_the_erased(), *traffic.shown_again],
        )
        (folder / "record.pickle").write_bytes(pickle.dumps(record))
        plaintext = [file for file in killer.gateway.home.glob("cache/troupe/**/*") if file.is_file()]
    broken = promises.broken(record)

    print(f"{kills} kills with SEED={SEED} in {time.monotonic() - began:.0f} s. The log is in {folder}")
    for state, count in killer.hits.items():
        print(f"  kills in {state}: {count} ({_listed(killer.platforms_hit[state])})")
    print(f"  messages: {len(traffic.said)}, of which acknowledged: {len(traffic.acked())}")
    print(f"  turns: {_listed(record.endings)}")
    print(f"  commands run: {_listed(Counter(traffic.said[number].kind for number in record.runs))}")
    print(f"  posts: {len(record.posts)}; held: {_listed(Counter(post['platform'] for post in outbox))}")

    assert not broken, "\n".join(broken)
    assert traffic.model_events["search"]
    faults = [line for line in log.splitlines() if "actors.faults" in line or "damaged row" in line]
    assert not faults, faults
    assert not plaintext, plaintext
    return killer.hits, outbox


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none"
