"""`troupe doctor`."""

import argparse
from collections import Counter
from dataclasses import asdict

import trio

from ...core.config import default_home
from ..setup.examination import Section, examine
from ..terminal import dialogue
from ..terminal.shared import add_json_flag, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="do not try the credentials")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    sections = trio.run(_examine, args)
    levels = Counter(finding.level for _, findings in sections for finding in findings)
    if args.json:
        print_json([{"section": title, **asdict(each)} for title, findings in sections for each in findings])
    elif levels["error"] or levels["warning"]:
        print(f"\nErrors: {levels['error']}. Warnings: {levels['warning']}.")
    else:
        print("\nNothing is wrong.")
    return 1 if levels["error"] else 0


async def _examine(args: argparse.Namespace) -> list[Section]:
    sections = []
    async for title, findings in examine(default_home(), online=not args.offline):
        sections.append((title, findings))
        if findings and not args.json:
            dialogue.heading(title)
            dialogue.show(findings)
    return sections
