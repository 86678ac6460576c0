"""`python -m chaos.simulation`, from the tests folder: play many seeds, or show one seed's trace."""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .history import Broken
from .story import play


def _outcome(seed, threads):
    try:
        return play(seed, threads=threads).tally, None
    except Broken as broken:
        return broken.history.tally, str(broken)


def _replay(seed, threads):
    try:
        history = play(seed, threads=threads)
    except Broken as broken:
        history = broken.history
    print(*history.lines(), history.broken or "Every promise held.", sep="\n")
    return bool(history.broken)


def main():
    parser = argparse.ArgumentParser(prog="python -m chaos.simulation", description=__doc__)
    parser.add_argument("--seed", type=int, help="replay this seed and print its trace")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--threads", action="store_true", help="use the real threads, which do not replay")
    options = parser.parse_args()
    if min(options.seeds, options.processes) < 1:
        parser.error("--seeds and --processes must be at least 1")
    if options.seed is not None:
        return _replay(options.seed, options.threads)
    began, total, failures = time.monotonic(), Counter(), 0
    with ProcessPoolExecutor(options.processes) as pool:
        seeds = range(options.first, options.first + options.seeds)
        for tally, broken in pool.map(partial(_outcome, threads=options.threads), seeds, chunksize=10):
            total += tally
            if broken:
                failures += 1
                print(broken.partition("\n")[0], flush=True)
    print(*(f"{count:>10,} {what}" for what, count in sorted(total.items())), sep="\n")
    spent = os.times().children_user + os.times().children_system
    took = time.monotonic() - began
    print(f"{failures} of {len(seeds):,} seeds failed, in {took:.0f} s ({spent:.0f} s of CPU)")
    if failures:
        print("Replay one with: make chaos-seeds SEED=<seed>")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
