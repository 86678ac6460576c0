"""`troupe import`."""

import argparse
from pathlib import Path
from typing import Any

from ....platforms.registry import MANIFESTS
from ...admin.operations import exports, importing
from ..terminal.failure import Failure
from ..terminal.shared import add_json_flag, ask, print_json, print_table, when

_KINDS = ("messages", "media", "memories", "jobs", "audit")
_IDS_SHOWN = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The files are never changed, and importing them again adds nothing twice."
    parser.add_argument("source", choices=("hermes-tag", "slack"))
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="a database, such as feishu-tag.sqlite3, or a Slack export"
    )
    parser.add_argument(
        "--platform",
        choices=[name for name, entry in MANIFESTS.items() if entry.replaces_builtin],
        help="for hermes-tag: whose chats the files hold",
    )
    parser.add_argument("--dry-run", action="store_true", help="report, and import nothing")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    paths = [str(Path(file).expanduser().absolute()) for file in args.files]
    if args.source == "slack":
        return _import_exports(paths, args)
    if not args.platform:
        raise Failure("say whose chats the files hold, with --platform")
    report = ask(importing.hermes_tag, paths, args.platform, args.dry_run)
    if args.json:
        return print_json(report)
    print("A dry run. This would be imported:" if args.dry_run else "Imported:")
    print_table(
        ("Chat", *map(str.capitalize, _KINDS)),
        ((chat or "-", *(counts[kind] for kind in _KINDS)) for chat, counts in report["imported"].items()),
        empty="Nothing: the files are empty.",
    )
    if report["jobs"]:
        print("\nStanding jobs:")
        print_table(
            ("Chat", "Job", "State", "Next run", "Note"),
            (
                (job["chat"], job["id"], job["state"], when(job["next_run"]), job["note"])
                for job in report["jobs"]
            ),
        )
    if report["skipped"]:
        print("\nSkipped (--json lists every id):")
        print_table(("Chat", "What", "Count", "Why", "Which"), map(_skipped, report["skipped"]))
    for row in report["damaged"]:
        print(f"Skipped, since it is damaged: {row}")
    for entry in report["left_in_hermes_cron"]:
        print(f"Hermes itself still runs a job of hermes-tag's. To stop it: hermes cron pause {entry}")
    return 0


def _import_exports(paths: list[str], args: argparse.Namespace) -> int:
    reports = {path: ask(exports.slack, path, args.dry_run)["chats"] for path in paths}
    if args.json:
        return print_json({"dry_run": args.dry_run, "files": reports})
    print("A dry run. This would be imported:" if args.dry_run else "Imported:")
    rows = (
        (chat, counts.pop("imported", 0), "; ".join(f"{n:,}: {why}" for why, n in counts.items()))
        for report in reports.values()
        for chat, counts in report.items()
    )
    print_table(("Chat", "Messages", "Skipped"), rows, empty="Nothing: the export holds no messages.")
    return 0


def _skipped(group: dict[str, Any]) -> tuple[object, ...]:
    ids = group["ids"]
    which = ", ".join(ids[:_IDS_SHOWN]) + (", ..." if ids[_IDS_SHOWN:] else "")
    return group["chat"] or "-", group["kind"], len(ids), group["reason"], which
