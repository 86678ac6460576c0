"""A member's words and whom they name, in time linear in their length.

The words are the plain `body`, which clients fill with the Markdown that was typed. The HTML beside it is
read only for its pills, the links to people that a client makes of a mention.
"""

import html
import re
from collections.abc import Mapping
from itertools import dropwhile, islice
from urllib.parse import unquote

from ..kit import commands

MAX_MENTIONS = 50

_MAX_TRIES = 20
_ANCHOR = re.compile(r"<a\s([^<>]*+)>([^<]*+)", re.IGNORECASE)
_PERSON = re.compile(
    r"""href=["']?(?:https://matrix\.to/#/(?:@|%40)|matrix:u/)([^\s"'?]{3,765}+)""", re.IGNORECASE
)


def without_fallback(body: str) -> str:
    """Older clients begin a reply with a copy of what it answers, which would outlive that one's deletion."""
    if not body.startswith(("> <", "> * <")):
        return body
    return "\n".join(dropwhile(lambda line: line.startswith(">"), body.split("\n"))).lstrip("\n")


def pills(markup: str) -> dict[str, str]:
    """Each pill's label, by the id of its person. Those in the copy that begins a reply do not count."""
    anchors = _ANCHOR.finditer(markup.rpartition("</mx-reply>")[2])
    found = ((link[1], anchor[2]) for anchor in anchors if (link := _PERSON.search(anchor[1])))
    return {f"@{unquote(id_)}": html.unescape(label[:1000]) for id_, label in islice(found, MAX_MENTIONS)}


def with_ids(body: str, labels: Mapping[str, str], us: str) -> str:
    """Each person's first mention becomes `@<id>`, and a leading one of us is taken out."""
    # Longer names first, so that Ada is not found in Ada Lovelace.
    for person, label in sorted(labels.items(), key=lambda each: -len(each[1])):
        links = (f"[{label}](https://matrix.to/#/{id_})" for id_ in (person, _quoted(person)))
        for form in (*links, person, f"@{label}" if label else "", label):
            if (start := find_word(body, form)) >= 0:
                before, after = body[:start], body[start + len(form) :]
                if person != us:
                    body = f"{before}@{person}{after}"
                elif kept := commands.our_mention(before, label.removeprefix("@")):
                    body = before + kept + after
                elif before.strip():
                    body = before + after.removeprefix(" ") if before.endswith(" ") else before + after
                else:
                    body = after.lstrip(":,：，")
                break
    return body.strip()


def find_word(text: str, word: str) -> int:
    """Where `word` is, other than inside a longer word or id; else -1."""
    start = -1
    for _ in range(_MAX_TRIES if word else 0):
        if (start := text.find(word, start + 1)) < 0:
            break
        before, after = text[start - 1 : start], text[start + len(word) : start + len(word) + 2]
        # A full stop ends a sentence, unless a server's name goes on after it.
        following = after[1:] if after.startswith((".", "-")) else after[:1]
        if not (before == "@" or _is_letter(before) or _is_letter(following)):
            return start
    return -1


def _is_letter(character: str) -> bool:
    """Chinese and Japanese run on without a space."""
    return character.isascii() and character.isalnum()


def _quoted(person: str) -> str:
    return person.replace("@", "%40").replace(":", "%3A")
