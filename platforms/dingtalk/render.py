"""The model's Markdown, made fit for DingTalk's renderer. Pure."""

import json
import math
import re
import textwrap

from ..kit import markdown

MAX_CHARS = 3800
# DingTalk takes 15,000 bytes of JSON, which also holds the title and a greeting.
MAX_BYTES = 14_000
_TITLE_CHARS = 30

_GAP = "\u200b"
_CODE_SPAN = r"(?<![`\\])(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)"
_WEB = r"(?i:https?://|mailto:)"
# The first character of what would do more than show text: a tag; an image, which every reader's client
# would fetch; or a link into the app, where dtmd:// sends a message in the name of whoever taps it.
_ACTIVE = re.compile(rf"{_CODE_SPAN}|(?P<mark><(?=[A-Za-z/!])(?!{_WEB})|!(?=\[)|\](?=[(:](?! *{_WEB})))")


def split(text: str) -> list[str]:
    return markdown.split(markdown.align_tables(text), MAX_CHARS, _size)


def render(text: str) -> str:
    lines = re.split(r"\r\n?|\n", text)
    code: set[int] = set()
    for token in markdown.BLOCKS.parse(text):
        first, last = token.map or (0, 0)
        if token.type == "fence":
            code.update(range(first, last))
            lines[first:last] = textwrap.dedent("\n".join(lines[first:last])).split("\n")
        elif token.type == "ordered_list_open" and not token.level and first and lines[first - 1].strip():
            lines[first - 1] += "\n"
    for number, line in enumerate(lines):
        if number not in code:
            # DingTalk joins lines unless they end in two spaces.
            runs_on = line.strip() and not line.endswith("\n") and "".join(lines[number + 1 : number + 2])
            lines[number] = _ACTIVE.sub(_defused, line) + ("  " if runs_on else "")
    return "\n".join(lines)


def title(text: str) -> str:
    """What the notification and the chat list show."""
    return plain(text)[:_TITLE_CHARS].strip() or "…"


def plain(text: str) -> str:
    """One line, with nothing that could be read as markup."""
    return " ".join(re.sub(r"[][<>*_`#|~\\@]", " ", text).split())


def _defused(found: re.Match[str]) -> str:
    return found[0] + _GAP if found["mark"] else found[0]


def _size(text: str) -> int:
    """At least its rendered size, with bytes scaled to characters. It is asked too often to render."""
    breaks, gaps = 2 * text.count("\n"), sum(map(text.count, "<!]"))
    in_bytes = len(json.dumps(text, ensure_ascii=False).encode(errors="replace")) + breaks + 3 * gaps
    return max(len(text) + breaks + gaps, math.ceil(in_bytes * MAX_CHARS / MAX_BYTES))
