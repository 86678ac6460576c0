"""`troupe restore`."""

import argparse
from pathlib import Path

import trio

from ....platforms.port import NotStored
from ...admin.operations import backups
from ...admin.operations.site import Refusal
from ...core.config import BadConfig, default_home, read
from ..terminal.failure import Failure
from ..terminal.shared import when


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a file made by `troupe backup`")
    parser.add_argument("--replace", action="store_true", help="delete the data that this profile has now")
    parser.add_argument("--old-key", type=Path, metavar="FILE", help="the master key from before a rotation")


def run(args: argparse.Namespace) -> int:
    try:
        old_key = args.old_key and (
            args.old_key.expanduser().read_text("utf-8-sig", "replace").strip() or " "
        )
        restored = trio.run(
            backups.restore, read(default_home()), args.path.expanduser(), args.replace, old_key
        )
    except (BadConfig, Refusal, NotStored, OSError) as problem:
        raise Failure(str(problem)) from None
    print(f"Restored the backup of {when(restored.made_at)}. What was said since then will not be answered.")
    if restored.erased_again:
        print("What was cleared, deleted or forgotten since then stays so.")
    else:
        print("What was cleared, deleted or forgotten since then is back: this profile had no record of it.")
        print("Only the people in troupe-forgotten.json, if this home has that file, stay erased.")
    if counts := [f"{what}: {count}" for what, count in restored.stood_down.items() if count]:
        print("Work that was under way may have finished since, so it waits for you.", *counts, sep="\n  ")
        print("See `troupe outbox list`, `troupe inbox list`, and `/tag standing list` in a chat.")
    return 0
