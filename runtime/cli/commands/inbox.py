"""`troupe inbox`."""

import argparse

from ...admin.operations import queues
from ..terminal.failure import Failure
from ..terminal.shared import add_json_flag, ask, print_json, print_table, when


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "retry", "drop"), default="list")
    parser.add_argument("item", nargs="?", type=int, help="a quarantined item's number")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.action == "list":
        items = ask(queues.events)
        if args.json:
            return print_json(items)
        print_table(
            ("Item", "Chat", "Event", "Kind", "From", "Arrived", "State"),
            (
                (
                    i["seq"],
                    f"{i['platform']}/{i['chat']}",
                    i["event"],
                    i["kind"],
                    i["author"],
                    when(i["at"]),
                    i["state"],
                )
                for i in items
            ),
            empty="Nothing is waiting or in quarantine.",
        )
        return 0
    if args.item is None:
        raise Failure(f"inbox {args.action} needs an item's number; see `troupe inbox list`")
    ask(queues.settle_event, args.item, args.action == "retry")
    if args.json:
        return print_json({"item": args.item, "settled": args.action})
    print(f"Item {args.item} {'will be tried again' if args.action == 'retry' else 'is dropped'}.")
    return 0
