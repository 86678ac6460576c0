"""`troupe cursor`."""

import argparse

from ....platforms.registry import MANIFESTS
from ...admin.operations import queues
from ..terminal.shared import add_json_flag, ask, print_json, print_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "After a reset the connection starts again from the present. What it had not read is skipped."
    )
    parser.add_argument("action", nargs="?", choices=("show", "reset"), default="show")
    parser.add_argument("platform", nargs="?", choices=list(MANIFESTS))
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.action == "reset":
        platform = ask(queues.reset_cursors, args.platform)
        if args.json:
            return print_json({"reset": platform})
        print(f"The cursor of {platform} is reset.")
        return 0
    cursors = {name: found for name, found in ask(queues.cursors).items() if args.platform in (None, name)}
    if args.json:
        return print_json(cursors)
    rows = ((name, key, value) for name, found in cursors.items() for key, value in found.items())
    print_table(("Platform", "Cursor", "Position"), rows, empty="No connection has a cursor.")
    return 0
