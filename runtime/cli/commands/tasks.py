"""`troupe tasks`."""

import argparse

from ...admin.operations import tasks
from ..terminal.shared import add_json_flag, ask, print_json, print_table

_COLUMNS = ("id", "kind", "status", "due", "repeat", "requester", "assignee", "title")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chat", nargs="?", help="a chat id, or platform/id; by default, all chats")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    found = ask(tasks.listing, args.chat)
    if args.json:
        return print_json(found)
    shown = (task | {"status": "paused"} if "paused" in task else task for task in found)
    print_table(
        ("Chat", *map(str.capitalize, _COLUMNS)),
        ((f"{task['platform']}/{task['chat']}", *(task.get(key, "") for key in _COLUMNS)) for task in shown),
        empty="There are no tasks.",
    )
    return 0
