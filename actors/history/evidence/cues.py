"""What a question's own words say about what it needs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from . import phrases
from .keywords import keywords
from .model import Line
from .remarks import gist, opening, remark
from .words import fold

SUBSTANTIAL = 3  # words; a line this long can be a subject of its own
_POINTING = 6  # the leaning of "this"; "it" has 2 and "the" 1
_NUMBERS = {name: count for count, names in enumerate(phrases.CARDINALS, 1) for name in names.split()}
_SAYS_NO_SUBJECT = (
    phrases.SEVERAL,
    phrases.POSTED,
    *phrases.WHEN.values(),
    phrases.PENULTIMATE,
    *phrases.ORDINALS.values(),
    *phrases.NOUNS.values(),
    phrases.TASK,
    phrases.SOFTENER,
    phrases.TALK,
    phrases.POINTER,
)


@dataclass(frozen=True, slots=True)
class Cues:
    ask: Line
    subject: frozenset[str]  # keywords, less those that only point or instruct
    nouns: frozenset[str]  # keys of `phrases.NOUNS`
    generic: frozenset[str]  # nouns of a how-to question, which may mean no attachment in particular
    people: frozenset[str]
    owners: frozenset[str]  # people named as having posted something
    when: frozenset[str]  # keys of `phrases.WHEN`
    places: tuple[int, ...]  # 1 is the first, -1 the last, 0 the middle
    detail: float  # how much it says by itself, in words
    leaning: int  # how much of its meaning it leaves to what came before, in words
    posted: bool  # "what Ben sent"
    requests: bool
    general: bool  # "how do I ...", "write a ..."
    figurative: bool  # "docker image"
    about_talk: bool
    plural: bool
    comparing: bool
    wants_older: bool

    @property
    def points(self) -> bool:
        return self.leaning >= _POINTING

    def stands_alone(self, benefit: int = 0) -> bool:
        """Whether it names enough to be understood with no context, given some benefit of the doubt."""
        if self.general and not self.leaning:
            return True
        return self.detail >= 2 + self.leaning + benefit


def size(words: Iterable[str]) -> float:
    """About how many words these are. Character pairs overlap, so each is half of one."""
    return sum(0.25 * len(word) if word > "\u0e00" else 1.0 for word in words)


def read_cues(ask: Line, authors: Iterable[str]) -> Cues:
    said = gist(ask).replace("’", "'").strip()
    people, possessors, text = _without_names(said, set(authors) - {ask.author})
    literal = phrases.FIGURATIVE.erase(text)
    nouns = _nouns(literal, how_to=not people and _is_how_to(literal))
    posted = phrases.POSTED.occurs(text)
    owners = people if nouns or posted else possessors
    if (nouns or posted) and phrases.MINE.occurs(text) and (not owners or phrases.COMPARING.occurs(text)):
        owners = owners | {ask.author}
    greeting = phrases.GREETING.occurs(text)
    subject = frozenset[str]() if greeting else _subject(phrases.SAID.erase(text) if people else text)
    manner = remark(ask).manner
    return Cues(
        ask=ask,
        subject=subject,
        detail=_detail(subject, ask),
        nouns=nouns,
        generic=_nouns(literal, how_to=False) - nouns,
        people=people,
        owners=owners,
        when=frozenset(name for name, pattern in phrases.WHEN.items() if pattern.occurs(text)),
        places=_places(phrases.NOT_COUNTED.erase(text)),
        leaning=_leaning(text),
        posted=posted,
        requests=manner.asks or manner.opens_as_question or phrases.REQUEST.occurs(text),
        general=greeting or phrases.GENERAL.occurs(text),
        figurative=literal != text,
        about_talk=phrases.THANKS.occurs(text) or (_about_talk(text, people) and not nouns),
        plural=phrases.PLURAL.occurs(text),
        comparing=phrases.COMPARING.occurs(text),
        wants_older=phrases.OLDER.occurs(text),
    )


def _without_names(text: str, authors: set[str]) -> tuple[frozenset[str], frozenset[str], str]:
    """Who is named, who of them in the possessive, and the text with their names taken out."""
    people, possessors, found = set(), set(), set()
    for author in authors:
        for name in _names(fold(author)):
            for start in _occurrences(name, text):
                people.add(author)
                found.add((start, start + len(name)))
                if text.startswith(("'s", "的", "の", "さんの"), start + len(name)):
                    possessors.add(author)
            if author in people:
                break
    for start, end in found:
        text = text[:start] + " " * (end - start) + text[end:]
    return frozenset(people), frozenset(possessors), text


def _names(author: str) -> list[str]:
    """The whole name, then what colleagues may shorten it to."""
    if author > "\u3400" and len(author) in (3, 4):
        return [author, author[-2:], author[:2]]
    return [author, *author.replace(".", " ").split()[:1]]


def _occurrences(name: str, text: str) -> list[int]:
    """Where `name` stands as a word. One that is also a common word, like Will, needs `@` or `'s`."""
    starts = []
    start = text.find(name) if len(name) > 1 else -1
    while start >= 0:
        before, after = text[start - 1 : start], text[start + len(name) :]
        whole = name > "\u0e00" or not any(char.isalnum() and char < "\u0e00" for char in before + after[:1])
        if whole and (keywords(name) or before == "@" or after.startswith(("'s", " sent", " said"))):
            starts.append(start)
        start = text.find(name, start + 1)
    return starts


def _about_talk(text: str, people: frozenset[str]) -> bool:
    return phrases.TALK.occurs(text) or (bool(people) and phrases.SAID.occurs(text))


def _subject(text: str) -> frozenset[str]:
    for pattern in _SAYS_NO_SUBJECT:
        text = pattern.erase(text)
    return keywords(text)


def _detail(subject: frozenset[str], ask: Line) -> float:
    """A name or a number says more than a plain word, and so does a word of Chinese or Japanese."""
    specific = subject & keywords(" ".join(phrases.NAME_OR_NUMBER.regex.findall(opening(ask.text))))
    return size(subject) + bool(specific) + size(word for word in subject if word > "\u0e00") / 2


def _is_how_to(text: str) -> bool:
    return phrases.HOW_TO.occurs(text) and not (phrases.TASK.occurs(text) or phrases.POINTER.occurs(text))


def _nouns(text: str, *, how_to: bool) -> frozenset[str]:
    """The sorts of attachment that are spoken of as existing: "the photo", but not "take a photo"."""
    general = phrases.GENERAL.regex.search(text)

    def exists(noun: re.Match[str]) -> bool:
        before = text[: noun.start()]
        # "图里的…" is in one picture, but "Excel里…" is in the program.
        inside = not noun[0].isascii() and phrases.INSIDE.regex.match(text, noun.end())
        if (general and general.start() < noun.start()) or (how_to and not inside):
            return phrases.DETERMINED.occurs(before)
        return not phrases.INDEFINITE.occurs(before)

    return frozenset(
        name for name, pattern in phrases.NOUNS.items() if any(map(exists, pattern.regex.finditer(text)))
    )


def _places(text: str) -> tuple[int, ...]:
    if several := phrases.SEVERAL.regex.search(text):
        count = _NUMBERS[several[2]]
        return tuple(range(1, count + 1) if several[1] in ("first", "前") else range(-count, 0))
    text, penultimate = phrases.PENULTIMATE.regex.subn(" ", text)
    places = tuple(place for place, pattern in phrases.ORDINALS.items() if pattern.occurs(text))
    return (*places, -2) if penultimate else places


def _leaning(text: str) -> int:
    if phrases.POINTER.occurs(text):
        return _POINTING
    return 2 if phrases.PRONOUN.occurs(text) else 1 if phrases.DEFINITE.occurs(text) else 0
