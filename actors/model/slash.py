"""Telling commands from chat text. Pure."""

import re

# Phones and Chinese keyboards give the wide slash; `!tag` is how hermes-tag's users type it in threads.
_TAG = re.compile(
    r"\s*(?:[/／!]tag|[/／](?=(?:admin|standing)(?:\s|$)))(?:\s+|$|(?<=[/／]))(.*)", re.I | re.S
)
_SLASH = re.compile(r"\s*[/／]([a-z][\w-]{0,31})(?:\s+(.*)|$)", re.I | re.S | re.A)


def tag_words(text: str) -> str | None:
    """What follows `/tag`, or None if this is not that command."""
    match = _TAG.fullmatch(text)
    return match[1].strip() if match else None


def calls_us(text: str) -> bool:
    """`/tag` needs no mention. Its old aliases do, since another bot may have an /admin."""
    return bool(re.match(r"\s*[/／!]tag(\s|$)", text, re.I))


def slash_command(text: str) -> tuple[str, str]:
    """The name and the rest, or two empty strings."""
    match = _SLASH.fullmatch(text.replace("\u00a0", " ").replace("\u3000", " "))
    return (match[1].lower(), (match[2] or "").strip()) if match else ("", "")


def is_tag_command(text: str, name: str) -> bool:
    return (tag_words(text) or "").lower().split() == name.split()
