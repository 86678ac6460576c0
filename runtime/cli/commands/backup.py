"""`troupe backup`."""

import argparse
from datetime import datetime
from pathlib import Path

from ....actors.store import keys
from ....actors.store.folders import Folders
from ....crypto.keys import MASTER_KEY_VARIABLE
from ...admin.operations import backups
from ...core.config import default_home
from ..terminal.failure import Failure
from ..terminal.shared import ask


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        nargs="?",
        type=Path,
        default=Path(),
        help="a new file with a suffix, or a folder to make one in (default: here)",
    )


def run(args: argparse.Namespace) -> int:
    folders, path = Folders(default_home()), args.path.expanduser().absolute()
    if not keys.has_data(folders):
        raise Failure(f"there is nothing to back up in {folders.data}")
    if path.is_dir() or not path.suffix:
        try:
            path.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise Failure(f"cannot make the folder {path}: {error.strerror}") from None
        path /= f"troupe-{datetime.now():%Y%m%d-%H%M%S}.tar.gz"
    size = ask(backups.create, str(path))
    key = folders.master_key if folders.master_key.exists() else MASTER_KEY_VARIABLE
    print(f"Wrote {path} ({size:,} bytes).")
    print(f"It is unreadable without the master key ({key}). Keep a copy of that somewhere else.")
    return 0
