"""Attachments as people see them: in batches, with captions, and in versions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from . import phrases
from .model import Line, Media
from .remarks import MAX_CHARS
from .words import fold

_BREATH = 150  # seconds; what one person posts within this is one act
_EXTENSIONS = {
    "image": "png jpg jpeg gif webp heic svg",
    "audio": "mp3 m4a wav ogg opus amr",
    "video": "mp4 mov webm mkv",
    "pdf": "pdf",
    "sheet": "xlsx xls csv tsv ods numbers",
    "slides": "pptx ppt key odp",
    "log": "log txt",
}
_SORTS = {extension: sort for sort, extensions in _EXTENSIONS.items() for extension in extensions.split()}
_VERSION = re.compile(
    r"(?<![a-z])(?:v|ver|rev|version)[ ._-]?\d+(?:\.\d+)*|\(\d\)"
    r"|(?<![a-z])(?:final|draft|new|old|updated|revised|fixed|copy|latest)\d?(?![a-z])"
    r"|(?:最[终終新]|修[改正订訂]|更新|[新旧舊终終初定])[版稿]|第.版|副本"
)


class Item(NamedTuple):
    place: int  # of its line in the history
    media: Media

    @property
    def sort(self) -> str:
        """Its kind, or for a file what its name says that it is."""
        if self.media.kind != "file":
            return self.media.kind
        return _SORTS.get(self.media.name.rpartition(".")[2].lower(), "file")


@dataclass(slots=True, eq=False)
class Batch:
    """What one person posted in one go."""

    first: Line
    items: list[Item] = field(default_factory=list)
    places: list[int] = field(default_factory=list)  # of its lines, captions included
    corrects: bool = False  # "sorry, use this one instead"


def find_batches(history: Sequence[Line]) -> list[Batch]:
    batches: list[Batch] = []
    latest: dict[tuple[str, str | None], Batch] = {}
    for place, line in enumerate(history):
        if not line.media:
            continue
        key = (line.author, line.thread)
        before = said_with(history, place, -1)
        corrects = any(_corrects(history[n]) for n in (place, *before))
        batch = latest.get(key)
        if batch is None or corrects or line.at - history[batch.items[-1].place].at > _BREATH:
            unclaimed = [n for n in before if batch is None or n > batch.places[-1]]
            batch = latest[key] = Batch(line, places=unclaimed[::-1], corrects=corrects)
            batches.append(batch)
        batch.items += [Item(place, media) for media in line.media]
        batch.places += [place, *said_with(history, place, 1)]
    return batches


def said_with(history: Sequence[Line], place: int, step: int) -> list[int]:
    """The text that a line's author sent in the same breath: after it (1) or before it (-1)."""
    line, found = history[place], []
    interrupted = False
    for n in range(place + step, min(max(place + 4 * step, -1), len(history)), step):
        other = history[n]
        if abs(other.at - line.at) > (30 if interrupted else _BREATH if step > 0 else 60):
            break
        if other.author != line.author or other.thread != line.thread:
            interrupted = True
        elif other.media:
            break
        else:
            found.append(n)
    return found


def _corrects(line: Line) -> bool:
    return bool(line.text and phrases.CORRECTION.search(fold(line.text[:MAX_CHARS])))


def versions(item: Item, batches: Sequence[Batch]) -> list[Item]:
    """Every version of `item`, itself included, oldest first."""
    home = next(batch for batch in batches if item in batch.items)
    title = _title(item)
    named = [
        other
        for batch in batches
        for other in batch.items
        if title and other.place != item.place and _title(other) == title
        if batch.first.author == home.first.author or other.media.name != item.media.name
    ]
    return sorted([item, *(named or _corrections(home, batches))], key=lambda one: one.place)


def _title(item: Item) -> str:
    """The name less its marks of version. Pictures get none: a pasted one is always image.png."""
    name = fold(item.media.name)
    if item.sort == "image" and not _VERSION.search(name):
        return ""
    return "".join(filter(str.isalnum, _VERSION.sub("", name)))


def _corrections(home: Batch, batches: Sequence[Batch]) -> list[Item]:
    """The lone attachments that its poster took back for it, or sent in its place."""
    own = [batch for batch in batches if batch.first.author == home.first.author]

    def replaces(n: int) -> bool:
        old, new = own[n - 1], own[n]
        alike = len(old.items) == len(new.items) == 1 and new.items[0].sort == old.items[0].sort
        return new.corrects and alike and new.first.at - old.first.at < 3 * 3600

    first = last = own.index(home)
    while first > 0 and replaces(first):
        first -= 1
    while last + 1 < len(own) and replaces(last + 1):
        last += 1
    return [batch.items[0] for batch in own[first : last + 1] if batch is not home]
