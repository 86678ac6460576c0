"""`troupe`, which is also `hermes troupe`."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from .terminal.failure import Failure

COMMANDS = {
    "demo": "answer a late @ in a real gateway, against a simulator",
    "setup": "check credentials, pick chats and admins, and write the config",
    "doctor": "find what is wrong, and say how to fix it",
    "status": "show connections, queues, held sends, approvals and budgets",
    "reload": "apply config.yaml to the running gateway",
    "metrics": "print counters and gauges for Prometheus",
    "usage": "add up turns, tokens and money",
    "why": "say why a message was or was not answered",
    "evidence": "show what the selector would pick from a transcript or a Slack export",
    "inbox": "list waiting and quarantined events, or retry one",
    "outbox": "list unsent posts, and settle the held ones",
    "cursor": "show or reset a connection's place in its event stream",
    "audit": "show the ledger of turns, effects, denials and changes",
    "tasks": "list to-dos, reminders and background work",
    "import": "bring over a hermes-tag database or a Slack export",
    "context": "list, show and edit the files that the agent is built from",
    "console": "serve the local operator page",
    "service": "print a launchd or systemd unit",
    "backup": "write a consistent copy of the data",
    "restore": "load a copy made by backup",
    "forget": "erase one person in every chat",
    "keys": "replace the master key",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="troupe", description="Hermes Agent in shared chats and tasks.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if argv and argv[0] == name:  # Only the chosen command pays for its imports.
            command = import_module(f".commands.{'importer' if name == 'import' else name}", __package__)
            command.configure(subparser)
            subparser.set_defaults(run=command.run)
    args = parser.parse_args(argv or ["--help"])
    try:
        status: int = args.run(args)
    except Failure as failure:
        print(f"troupe: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader left, as `head` does. Keep the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
