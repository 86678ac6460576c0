"""`troupe reload`."""

import argparse

from ...admin.operations import settings
from ..terminal.shared import ask, printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The gateway also does this by itself, a few seconds after config.yaml is saved."


def run(args: argparse.Namespace) -> int:
    result = ask(settings.reload)
    changed, restart = (printable(", ".join(result[key])) for key in ("changed", "restart"))
    print(f"Applied: {changed}" if changed else "The gateway has troupe's settings from config.yaml.")
    if restart:
        print(f"These take `hermes gateway restart`: {restart}")
    return 0
