"""`troupe console`."""

import argparse
import os

import trio

from ...admin.console import server
from ...core.config import BadConfig, default_home, read
from ...hermes.installed import HERMES
from ..terminal.failure import Failure


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.port <= 65535:
        raise Failure("--port must be between 1 and 65535")
    try:
        trio.run(server.serve, server.routes(read(default_home()).home, HERMES), args.port, _announce)
    except BadConfig as problem:
        raise Failure(str(problem)) from None
    except OSError as error:
        raise Failure(f"cannot listen on port {args.port}: {os.strerror(error.errno or 0)}") from None
    return 0


def _announce(address: str, token: str) -> None:
    # No browser is started: its command line would show the token to every process.
    print(f"{address}/#token={token}")
    print(
        "Whoever has this link can read every enabled chat. Ctrl-C ends the console, and the link.",
        flush=True,
    )
