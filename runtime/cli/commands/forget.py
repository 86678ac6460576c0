"""`troupe forget`."""

import argparse
from collections.abc import Mapping
from typing import Any

from ...admin.operations import people
from ..terminal import dialogue
from ..terminal.shared import ask, printable

_LEFT = """
What troupe cannot erase:
  - their messages and the bot's answers in the service itself, and what the model's provider keeps
  - other members' own words about them
  - files that the agent made in a chat's folder, what it repeated to others of messages that have since
    expired, and what an earlier release drew from those; `/tag admin clear` in that chat takes all three
  - their id in the ledger and in usage figures, until those expire, and in the list of erased people
  - backups made before now, though a restore in this home erases them again
  - Hermes's logs, and its sessions in chats that are not enabled
Hermes's transcripts and TAM's records are erased by the gateway, within minutes once it runs."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--person", required=True, metavar="ID", help="an id, or platform/id")
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def run(args: argparse.Namespace) -> int:
    found = ask(people.traces, args.person)
    print(f"Stored of {printable(args.person)} on {found['platform']}: {_counted(found)}.")
    print(_LEFT)
    dialogue.confirm("Erase that for good?", args.yes)
    print(
        f"\nErased: {_counted(ask(people.erase, args.person))}. Nothing "
        "that they said until now is stored again."
    )
    return 0


def _counted(found: Mapping[str, Any]) -> str:
    kinds = {"dms": "direct chats", "chats": "chats affected"}
    keys = ("messages", "files", "memories", "tasks", "dms", "chats")
    return ", ".join(f"{kinds.get(key, key)} {found[key]:,}" for key in keys)
