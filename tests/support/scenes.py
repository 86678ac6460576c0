"""Short labelled chats for the evidence selector, read from a compact notation.

== implicit en 11:00            the case, the language, and the time of the question (UTC)
+ 14m Ada: a note [*image]      `+` is needed, `~` is harmless; `*` marks a wanted attachment
  9m Ben: [file menu.pdf] >1    `>1` quotes the scene's first line, and `#1` is in its thread
. 5m coffee Ada Ben             small talk from chatter.txt, by these speakers or by bystanders
? Ada: thoughts?                the question
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from hermes_troupe.actors.history.evidence.model import Line, Media

FOLDER = Path(__file__).parents[1] / "evidence" / "scenes"
_MIDNIGHT = 1_780_272_000
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MEDIA = re.compile(r"\[(\*?)(image|file|audio|video) ?([^\]]*)\]")
_LINK = re.compile(r" ([>#])(\d+)$")


@dataclass(frozen=True)
class Scene:
    case: str
    language: str
    history: list[Line]
    ask: Line
    needed: set[str]
    harmless: set[str]
    media: set[str]


def read_scenes(name):
    return [scene("\n".join(rows), header) for header, *rows in _blocks(name)]


def scene(text, header="example en 12:00"):
    case, language, clock = header.split()
    now = _MIDNIGHT + int(clock[:2]) * 3600 + int(clock[3:]) * 60
    *rows, question = [row.strip() for row in text.strip().splitlines()]
    history, wanted, marked, count = [], set(), {"+": set(), "~": set(), "": set()}, 0
    for row in rows:
        mark, amount, unit, rest = re.fullmatch(r"([+~.]?) ?(\d+)([smhd]) (.*)", row).groups()
        at = max([now - int(amount) * _SECONDS[unit], *[line.at + 5 for line in history[-1:]]])
        if mark == ".":
            history += _chatter(rest, at, len(history))
        else:
            count += 1
            history.append(_line(str(count), rest, at, wanted))
            marked[mark].add(str(count))
    ask = _line("ask", question.removeprefix("? "), now, set())
    return Scene(case, language, history, ask, marked["+"], marked["~"], wanted)


def behind_a_backlog(scenes):
    """Each scene with the others of its language before it, as the older part of a full buffer."""
    return [
        replace(
            one,
            history=[
                *_backlog([s for s in scenes if s is not one and s.language == one.language]),
                *one.history,
            ],
        )
        for one in scenes
    ]


def _backlog(scenes):
    lines = []
    for n, one in enumerate(scenes):
        shift = (len(scenes) - n + 1) * 3 * 86400
        for line in one.history:
            ids = {
                key: value and f"old{n}.{value}"
                for key, value in (("id", line.id), ("reply_to", line.reply_to), ("thread", line.thread))
            }
            media = tuple(replace(item, id=f"old{n}.{item.id}") for item in line.media)
            lines.append(replace(line, at=line.at - shift, media=media, **ids))
    return lines


def f1(picks, needed, harmless):
    precision = len(picks & (needed | harmless)) / len(picks) if picks else float(not needed)
    recall = len(picks & needed) / len(needed) if needed else 1.0
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _blocks(name):
    blocks = (FOLDER / f"{name}.txt").read_text(encoding="utf-8").split("\n== ")[1:]
    return [block.strip().splitlines() for block in blocks]


def _line(line_id, row, at, wanted):
    links = dict(_LINK.findall(row))
    author, _, text = _LINK.sub("", row).partition(":")
    media = []
    for star, kind, name in _MEDIA.findall(text):
        media.append(Media(f"{line_id}.{len(media) + 1}", kind, name))
        if star:
            wanted.add(media[-1].id)
    text = _MEDIA.sub("", text).strip()
    mentions = tuple(re.findall(r"@(\w+)", text))
    return Line(line_id, author, text, at, mentions, links.get(">"), links.get("#"), tuple(media))


def _chatter(row, at, place):
    topic, *speakers = row.split()
    cast = dict(zip("ABC", [*speakers, "Wren", "Yusuf", "Zola"], strict=False))
    (rows,) = [rows for name, *rows in _blocks("chatter") if name == topic]
    return [Line(f"chat{place + n}", cast[row[0]], row[3:], at + 35 * n) for n, row in enumerate(rows)]
