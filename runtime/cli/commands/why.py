"""`troupe why`."""

import argparse

from ...admin.operations import why
from ..terminal.shared import add_json_flag, ask, labelled, print_json, when


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chat", help="a chat's id, platform/id, or name")
    parser.add_argument("message", nargs="?", help="a message id; by default, the latest few")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    report = ask(why.explain, args.chat, args.message)
    if args.json:
        return print_json(report)
    print(labelled(report["chat"], report["name"]))
    for note in report["notes"]:
        print(f"  {note}")
    for item in report["messages"]:
        setting = f". Setting: {item['setting']}" if item["setting"] else ""
        print(f"  {when(item['at'])}  {item['message']} from {item['author']}: {item['outcome']}")
        print(f"      rule {item['rule']}: {item['because']}{setting}")
        for part in item.get("unread", ()):
            print(f"      not read: {part}")
    if not (report["messages"] or report["notes"]):
        print("  Nothing there has addressed the bot lately.")
    return 0
