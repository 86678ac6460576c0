"""Small pieces of text that notices and prompts share."""

import re
from datetime import UTC, datetime, tzinfo


def moment(at: float, zone: tzinfo = UTC) -> str:
    return f"{datetime.fromtimestamp(at, zone):%a %Y-%m-%d %H:%M} {zone}"


def shorten(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[: max(chars - 1, 0)] + "…"


def inline(text: str, chars: int = 120) -> str:
    """Someone's words as one line of Markdown code, where they cannot become markup."""
    return f"`{shorten(' '.join(text.replace('`', 'ˋ').split()), chars) or ' '}`"


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
