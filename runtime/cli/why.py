"""`troupe why`."""

import argparse

from ..operations import why
from .shared import add_json_flag, ask, print_json, when


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chat", help="a chat id, or platform/id")
    parser.add_argument(
        "message", nargs="?", help="a message id; by default, the latest that addressed the bot"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    report = ask(why.explain, args.chat, args.message)
    if args.json:
        return print_json(report)
    print(report["chat"])
    for note in report["notes"]:
        print(f"  {note}")
    for item in report["messages"]:
        setting = f" (setting: {item['setting']})" if item["setting"] else ""
        print(f"  {when(item['at'])}  {item['message']} from {item['author']}: {item['outcome']}")
        print(f"      rule {item['rule']}: {item['because']}{setting}")
    if not report["messages"] and not args.message:
        print("  Nothing there has addressed the bot lately.")
    return 0
