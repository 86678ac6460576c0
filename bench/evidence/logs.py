"""Labelled chat logs, and the quieter chats that training derives from them."""

import gzip
import json
import random
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from hermes_troupe.actors.history.evidence.model import Line


@dataclass(frozen=True)
class Log:
    lines: list[Line]
    conversation: dict[str, str]  # of each labelled line
    parents: dict[str, list[str]]
    asks: frozenset[str]


def read_logs(folder: Path) -> list[Log]:
    gold = {row["id"]: row for row in _rows(folder / "gold.jsonl.gz")}
    chats = defaultdict(list)
    for row in _rows(folder / "transcript.jsonl.gz"):
        chats[row["chat"]].append(row)
    return [_log(rows, [gold[row["id"]] for row in rows if row["id"] in gold]) for rows in chats.values()]


def _rows(path: Path) -> list[dict]:
    return [json.loads(row) for row in gzip.decompress(path.read_bytes()).splitlines()]


def _log(rows: list[dict], labels: list[dict]) -> Log:
    return Log(
        [Line(r["id"], r["author"], r["text"], r["ts"], tuple(r.get("mentions", ()))) for r in rows],
        {label["id"]: label["conv"] for label in labels},
        {label["id"]: label["parents"] for label in labels if "parents" in label},
        frozenset(row["id"] for row in rows if row.get("ask")),
    )


def unaddressed(line: Line) -> Line:
    """A real question addresses the bot, so it does not say whom it answers."""
    text = line.text
    for name in sorted(line.mentions, key=len, reverse=True):
        text = text.replace(f"@{name}", " ")
    return replace(line, text=" ".join(text.split()), mentions=())


def quieter(log: Log, dice: random.Random) -> Log:
    """The log as a team might have written it: fewer conversations, slower, and with few mentions."""
    kept = {name for name in sorted(set(log.conversation.values())) if dice.random() < 0.35}
    slowdown = dice.choice([1, 2, 4, 8])
    lines = [
        replace(line if dice.random() < 0.05 else unaddressed(line), at=line.at * slowdown)
        for line in log.lines
        if line.id in log.parents and log.conversation[line.id] in kept
    ]
    return replace(log, lines=lines)


def thinner(log: Log, dice: random.Random) -> Log:
    """The log with some of its conversations left out, which puts the others in new surroundings."""
    kept = {name for name in sorted(set(log.conversation.values())) if dice.random() < 0.65}
    lines = [
        line for line in log.lines if line.id not in log.conversation or log.conversation[line.id] in kept
    ]
    return replace(log, lines=lines)
