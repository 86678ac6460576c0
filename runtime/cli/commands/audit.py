"""`troupe audit`."""

import argparse

from ...admin.operations import queues
from ..terminal.failure import Failure
from ..terminal.shared import add_json_flag, ask, print_json, print_table, when

_MAX_LIMIT = 100_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chat", nargs="?", help="a chat id, or platform/id; by default, all chats")
    parser.add_argument("--limit", type=int, default=50, help="how many of the latest entries (default: 50)")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if not 0 < args.limit <= _MAX_LIMIT:
        raise Failure(f"--limit must be from 1 to {_MAX_LIMIT:,}")
    entries = ask(queues.audit, args.chat, args.limit)
    if args.json:
        return print_json(entries)
    fields = ("event", "action", "outcome", "requester", "approver", "digest")
    print_table(
        ("When", "Chat", *map(str.capitalize, fields), "Counts"),
        (
            (
                when(e["at"]),
                f"{e['platform']}/{e['chat']}",
                *(e[field] for field in fields),
                " ".join(f"{k}={v}" for k, v in e["counts"].items()),
            )
            for e in entries
        ),
        empty="The ledger is empty.",
    )
    return 0
