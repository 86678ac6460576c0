"""`troupe audit`."""

import argparse

from ....actors.store.ledger import DAY
from ....platforms.registry import MANIFESTS
from ...admin.operations import queues
from ..terminal.failure import Failure
from ..terminal.shared import add_json_flag, ask, moment_in, print_json, print_table, printable, when

_MAX_LIMIT = 100_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chat", nargs="?", help="a chat id, or platform/id; by default, all chats")
    parser.add_argument("--limit", type=int, default=50, help="how many of the latest entries (default: 50)")
    parser.add_argument("--since", metavar="DATE", help="a date, or a date and time")
    parser.add_argument("--until", metavar="DATE", help="likewise; a date counts whole")
    parser.add_argument("--person", metavar="ID", help="who asked or approved")
    parser.add_argument("--action", help="a tool, or a kind of event such as turn, approval or config")
    parser.add_argument("--calls", action="store_true", help="also decrypt what each approved call was")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if not 0 < args.limit <= _MAX_LIMIT:
        raise Failure(f"--limit must be from 1 to {_MAX_LIMIT:,}")
    only = {key: value.strip() for key in ("person", "action") if (value := vars(args)[key])}
    if (person := only.get("person", "")).partition("/")[0] in MANIFESTS:
        only["person"] = person.partition("/")[2]
    if args.since:
        only["since"] = moment_in("--since", args.since)
    if args.until:
        only["until"] = moment_in("--until", args.until) + (0 if ":" in args.until else DAY)
    entries = ask(queues.audit, args.chat, args.limit, args.calls, **only)
    if args.json:
        return print_json(entries)
    fields = ("event", "action", "outcome", "requester", "approver", "digest")
    print_table(
        ("When", "Chat", *map(str.capitalize, fields), "Counts", *["Call"] * args.calls),
        (
            (
                when(e["at"]),
                f"{e['platform']}/{e['chat']}".removesuffix("/"),
                *(e[field] for field in fields),
                " ".join(f"{k}={v}" for k, v in e["counts"].items()),
                *[printable(" ".join((e.get("call") or "").split()))] * args.calls,
            )
            for e in entries
        ),
        empty="No entry matches." if only else "The ledger is empty.",
    )
    return 0
