"""Small pieces of text that notices and prompts share."""

import re
from datetime import UTC, datetime, tzinfo
from typing import Any

_SURROGATE = re.compile("[\\ud800-\\udfff]")


def storable(text: str) -> str:
    """Without what UTF-8, a path or a service cannot hold: half an emoji becomes U+FFFD, and NULs go."""
    return _SURROGATE.sub("\ufffd", text).replace("\0", "")


def well_formed(value: Any) -> Any:
    """JSON data with U+FFFD for each half of an emoji. NULs stay, since a file may be meant to hold them."""
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [well_formed(item) for item in value]
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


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
