"""`troupe outbox`."""

import argparse

from ...admin.operations import queues
from ..terminal.failure import Failure
from ..terminal.shared import add_json_flag, ask, print_json, print_table, when


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A held post may or may not have arrived. Look in the chat, then resolve it or retry it."
    parser.add_argument("action", nargs="?", choices=("list", "resolve", "retry"), default="list")
    parser.add_argument("id", nargs="?", help="a post's id, or its first characters")
    parser.add_argument(
        "--drop", action="store_true", help="with resolve: give it up, rather than count it as sent"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.action == "list":
        posts = ask(queues.posts)
        if args.json:
            return print_json(posts)
        print_table(
            ("Id", "Chat", "Queued", "State", "Why"),
            (
                (p["id"], f"{p['platform']}/{p['chat']}", when(p["at"]), p["state"], p["reason"])
                for p in posts
            ),
            empty="Everything has been delivered.",
        )
        return 0
    if not args.id:
        raise Failure(f"outbox {args.action} needs a post's id; see `troupe outbox list`")
    how = "retry" if args.action == "retry" else "drop" if args.drop else "sent"
    post = ask(queues.settle_post, args.id, how)
    if args.json:
        return print_json({"id": post, "settled": how})
    print(
        f"Post {post} "
        + {"retry": "will be sent again.", "drop": "is given up.", "sent": "counts as sent."}[how]
    )
    return 0
