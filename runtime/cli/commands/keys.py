"""`troupe keys`."""

import argparse

import trio

from ....crypto.keys import MASTER_KEY_VARIABLE
from ....platforms.port import NotStored
from ...admin.operations import rotation
from ...admin.operations.site import Refusal
from ...core.config import BadConfig, default_home, read
from ..terminal import dialogue
from ..terminal.failure import Failure


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"Stop the gateway first. A key is made for you, unless {rotation.NEW_KEY_VARIABLE} holds one."
    )
    parser.add_argument("action", choices=["rotate"])
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def run(args: argparse.Namespace) -> int:
    try:
        config = read(default_home())
        print(f"This replaces the master key in {rotation.place_of_key(config) or MASTER_KEY_VARIABLE}.")
        print("Backups made until now stay under the old key: `troupe restore --old-key FILE` loads one.")
        dialogue.confirm("Go on?", args.yes)
        rotated = trio.run(rotation.rotate, config)
    except (BadConfig, Refusal, NotStored, OSError) as problem:
        raise Failure(str(problem)) from None
    if rotated.place:
        print(f"The new key is in {rotated.place}. Copy it to where you keep it, and make a new backup.")
        print(f"The old one is in {rotated.old_key}. Move it away, or delete it with the old backups.")
    else:
        print(f"Only the new key opens the data now. Set {MASTER_KEY_VARIABLE} to it, and make a new backup.")
    return 0
