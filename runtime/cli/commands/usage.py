"""`troupe usage`."""

import argparse
import csv
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from ...admin.operations import accounts
from ..terminal.shared import add_json_flag, ask, labelled, moment_in, print_json, print_table

_FIGURES = ("turns", "tool_calls", "tokens", "usd", "unpriced_tokens")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Days are UTC's. Someone in two groups counts in both."
    parser.add_argument("--by", choices=("chat", "person", "group", "day"), default="chat")
    parser.add_argument(
        "--since", metavar="DATE", help="such as 2030-01-31; by default, the first of this month"
    )
    form = parser.add_mutually_exclusive_group()
    add_json_flag(form)
    form.add_argument("--csv", action="store_true", help="print CSV")


def run(args: argparse.Namespace) -> int:
    since = args.since or f"{datetime.now(UTC):%Y-%m}-01"
    rows = ask(accounts.report, args.by, moment_in("--since", since, UTC))
    if args.json:
        return print_json(rows)
    if args.csv:
        labels = ("platform", args.by, "name")
        writer = csv.writer(sys.stdout)
        writer.writerow([*labels, *_FIGURES])
        for row in rows:
            texts = (row[key] if key == "day" else _as_text(row[key]) for key in labels)
            writer.writerow([*texts, *("unknown" if row[key] is None else row[key] for key in _FIGURES)])
        return 0
    print_table(
        ("Platform", args.by.capitalize(), "Turns", "Tool calls", "Tokens", "Money"),
        (
            (
                row["platform"],
                labelled(row[args.by] or "(none)", row["name"]),
                *(f"{row[key]:,}" for key in _FIGURES[:3]),
                _money(row),
            )
            for row in rows
        ),
        empty=f"Nothing was used since {since}.",
    )
    return 0


def _money(row: Mapping[str, Any]) -> str:
    if row["usd"] is None:
        return "unknown"
    return f"${row['usd']:,.2f}" + (
        f" + unknown for {row['unpriced_tokens']:,} tokens" if row["unpriced_tokens"] else ""
    )


def _as_text(cell: str) -> str:
    """A spreadsheet would run `=1+1` or `@x`, and make a number of an id such as 0123."""
    return cell if not cell or cell[0].isalpha() else f"'{cell}"
