"""The words and addresses in a part of a message whose form we do not know, so that nothing is dropped."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

_WORDY = re.compile(
    r"(text|title|content|label|name|summary|desc|description|caption|topic|subject|body|message|option|choice"
    r"|placeholder|question|answer|address|url|href|link|value|data|alt|status|level)s?$",
    re.IGNORECASE,
)
# Ids, looks, and what a control would send back.
_UNSEEN = re.compile(
    r"(?i:(^|_)(id|key|code|token|type|tag)s?$|icon|avatar|thumb|style|colou?r)|(Id|Key|Code|Type)s?$"
)
_LAYOUT = ("margin", "padding", "config", "behaviors")
_FIRST = ("header", "title", "senderName", "senderNick")


def words(value: Any, skipping: Collection[str] = (), is_wordy: bool = True) -> Iterator[str]:
    """Strings under a key that suggests words, and any that reads as words or an address under another."""
    if isinstance(value, dict):
        for key in sorted(value, key=lambda key: key not in _FIRST):
            if not (key in skipping or key in _LAYOUT or _UNSEEN.search(key)):
                yield from words(value[key], skipping, bool(_WORDY.search(key)))
    elif isinstance(value, list):
        for item in value:
            yield from words(item, skipping, is_wordy)
    elif isinstance(value, str) and isinstance(nested := unwrapped(value), dict | list):
        yield from words(nested, skipping, is_wordy)
    elif isinstance(value, str) and (text := value.strip()):
        if is_wordy or " " in text or not text.isascii() or text.startswith(("http://", "https://")):
            yield text.encode(errors="replace").decode()  # JSON can hold half a surrogate pair.
    elif is_wordy and type(value) in (int, float):
        yield str(value)


def unwrapped(value: Any) -> Any:
    """Services put JSON inside JSON, as a string."""
    if isinstance(value, str) and value.startswith(("{", "[{")):
        with suppress(ValueError):
            return json.loads(value)
    return value
