"""Measure the message path in real gateways, and print the table of docs/performance.md. Linux only."""

import argparse
import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
from speed import answers, history, latency, startup, table, throughput
from speed.rig import QUICK, Sizes, Stores
from speed.services import SERVICES

ROWS = {
    row.__name__: row
    for row in (
        throughput.burst,
        throughput.indexed,
        throughput.scale,
        latency.ack,
        startup.stall,
        latency.handover,
        latency.flood,
        answers.tokens,
        answers.busy,
        latency.gate,
        latency.sandbox,
        history.long_history,
        startup.loading,
        throughput.soak,
    )
}


def stores_for(rows, sizes):
    wanted = {(platform, sizes.chats) for platform in SERVICES}
    if "scale" in rows:
        wanted |= {(name, chats) for name in SERVICES for chats in (1, sizes.many_chats, sizes.most_chats)}
    if "soak" in rows:
        wanted.add(("slack", sizes.most_chats))
    return wanted


def measure(rows, sizes, folder):
    start = time.monotonic()

    def announce(step):
        print(f"{time.monotonic() - start:4.0f} s  {step}", file=sys.stderr)

    announce("filling the buffers")
    stores = Stores(folder)
    stores.fill(stores_for(rows, sizes))
    after = throughput.floor(sizes)
    for row in rows:
        announce(row)
        results = list(ROWS[row](stores, sizes))
        before, after = after, throughput.floor(sizes)
        for result in (replace(each, floor=(before + after) / 2) for each in results):
            announce(f"  {' | '.join(result.cells())}")
            yield row, result
    announce("done")


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Exits with 1 if a target is missed.")
    parser.add_argument("--only", action="append", choices=ROWS, metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--json", action="store_true", help="print every run's figure, with times in seconds")
    parser.add_argument(
        "--quick", action="store_true", help="one tiny run, to see that it works; judges nothing"
    )
    parser.add_argument(
        "--disk", type=Path, default=Path("/var/tmp"), help="where the stores go (%(default)s)"
    )
    args = parser.parse_args()
    disk = args.disk.resolve()
    if not disk.is_dir():
        parser.error(f"--disk: {disk} is not a folder")
    if table.file_system(disk) in ("tmpfs", "ramfs"):
        parser.error(f"{disk} is in memory, where an fsync costs nothing. Name a real disk with --disk")
    rows = [row for row in ROWS if row in (args.only or ROWS)]
    with tempfile.TemporaryDirectory(prefix="troupe-bench-", dir=disk) as folder:
        machine = table.machine(Path(folder))
        before = psutil.cpu_times()
        results = list(measure(rows, QUICK if args.quick else Sizes(), Path(folder)))
        machine += f" {table.stolen_since(before)}"
    if args.json:
        figures = [{"row": row, **result.as_json()} for row, result in results]
        print(json.dumps({"machine": machine, "quick": args.quick, "results": figures}, indent=2))
    else:
        print(machine, table.markdown(result for _, result in results), sep="\n\n")
    return int(not args.quick and any(result.holds is False for _, result in results))


if __name__ == "__main__":
    sys.exit(main())
