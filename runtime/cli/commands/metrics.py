"""`troupe metrics`."""

import argparse

from ...admin.operations import metrics
from ..terminal.shared import ask


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"With {metrics.PORT_VARIABLE} set, the gateway serves the same on 127.0.0.1."


def run(args: argparse.Namespace) -> int:
    print(ask(metrics.text), end="")
    return 0
