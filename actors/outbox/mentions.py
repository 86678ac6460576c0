"""Whom a post pings: people of this chat whom it names without doubt, outside quotes and code. Pure."""

import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ...platforms.port import Person, Ping

MAX_PEOPLE = 5
_MAX_CANDIDATES = 50
_EVERYONE = {"all", "channel", "everyone", "here", "room", "所有人", "全体成员"}
_AT = re.compile(r"(?<![A-Za-z0-9_/@.\\-])@")
_TAGGED = re.compile(r"<@!?([\w.:=-]{1,255}+)(?:\|[^<>]{0,100}+)?>")
_RUNS_ON = re.compile(r"[A-Za-z0-9_]|[.:-][A-Za-z0-9]")
_QUOTED = re.compile(r'"[^"\n]*+"|“[^“”\n]*+”|「[^「」\n]*+」')


def find(text: str, people: Mapping[Person, str]) -> tuple[Ping, ...]:
    """`people` are the chat's, with their names."""
    handles = _handles(people)
    lengths = sorted(set(map(len, handles)), reverse=True)
    found: dict[str, Ping] = {}
    done = 0
    for at in _AT.finditer(text):
        for end in (at.end() + length for length in lengths if at.start() >= done):
            meant = handles.get(text[at.end() : end].lower())
            if meant is not None and end <= len(text) and not _RUNS_ON.match(text, end):
                if len(meant) == 1 and len(found) < _MAX_CANDIDATES:
                    found[f"p{secrets.token_hex(8)}"] = Ping(meant[0], at.start(), end)
                done = end
                break
    spoken = " ".join(_own_words(text, found)) if found else ""
    first = {ping.person.id: ping for word, ping in reversed(found.items()) if word in spoken}
    return tuple(sorted(first.values(), key=lambda ping: ping.start)[:MAX_PEOPLE])


def with_names(text: str, people: Mapping[Person, str]) -> str:
    """Models write `<@id>` from habit. Outside code, that becomes a name where it is a member's id."""
    counts = Counter(people.values())
    names = {
        p.id.removeprefix("@"): name if counts[name] == 1 else p.id.removeprefix("@")
        for p, name in people.items()
    }
    pieces = re.split(r"(```.*?(?:```|\Z)|`[^`\n]*+`)", text, flags=re.DOTALL) if "<@" in text else [text]
    pieces[::2] = [
        _TAGGED.sub(lambda tag: f"@{names[tag[1]]}" if tag[1] in names else tag[0], each)
        for each in pieces[::2]
    ]
    return "".join(pieces)


def calling(people: Mapping[Person, str]) -> tuple[str, list[Ping]]:
    """A line that pings these people, with where in it each stands."""
    line, pings = "", []
    for person, name in list(people.items())[:MAX_PEOPLE]:
        written = "@" + (" ".join(re.sub(r"[][<>*_`~\\@!#|]", " ", name).split()) or "…")
        start = len(line) + bool(line)
        line = f"{line} {written}".lstrip()
        pings.append(Ping(person, start, len(line)))
    return line, pings


def _handles(people: Mapping[Person, str]) -> dict[str, list[Person]]:
    """By what may follow an "@": an id, else a whole name, else a first name."""
    handles: dict[str, list[Person]] = {}
    for ways in (lambda p: [people[p].partition(" ")[0]], lambda p: [people[p]], lambda p: p.ids):
        alike = defaultdict(list)
        for person in people:
            for way in {each.removeprefix("@").lower() for each in ways(person)} - _EVERYONE - {""}:
                alike[way].append(person)
        handles |= alike
    return handles


def _own_words(text: str, marks: Mapping[str, Ping]) -> Iterator[str]:
    """The text outside quotes, code, tables and links, with each mark in its ping's place."""
    for word, ping in reversed(list(marks.items())):
        text = text[: ping.start] + word + text[ping.end :]
    apart = 0
    for block in _parser().parse(text):
        apart += block.nesting * (block.tag in ("blockquote", "table"))
        if block.children and not apart:
            yield _QUOTED.sub("", "".join(_outside_links(block.children)))


def _outside_links(tokens: Iterable[Token]) -> Iterator[str]:
    depth = 0
    for token in tokens:
        depth += token.nesting * (token.tag == "a")
        yield token.content if token.type == "text" and not depth else " "


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("table")
