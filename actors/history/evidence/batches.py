"""Attachments as people see them: in batches, with captions and reactions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from . import phrases
from .model import Line, Media
from .remarks import gist

LULL = 20 * 60  # seconds of silence after which a chat has moved on
PAUSE = 180  # seconds after which a line no longer reads as a reaction to the one before
_BREATH = 150  # seconds; what one person posts within this is one act
_EXTENSIONS = {
    "image": "png jpg jpeg gif webp heic svg",
    "audio": "mp3 m4a wav ogg opus amr",
    "video": "mp4 mov webm mkv",
    "pdf": "pdf",
    "word": "docx doc odt rtf pages",
    "sheet": "xlsx xls csv tsv ods numbers",
    "slides": "pptx ppt key odp",
    "log": "log txt",
}
_SORTS = {extension: sort for sort, extensions in _EXTENSIONS.items() for extension in extensions.split()}


class Item(NamedTuple):
    place: int  # of its line in the history
    media: Media

    @property
    def extension(self) -> str:
        return self.media.name.rpartition(".")[2].lower()

    @property
    def sort(self) -> str:
        """Its kind, or for a file what its name says that it is."""
        if self.media.kind != "file":
            return self.media.kind
        return _SORTS.get(self.extension, "file")


@dataclass(slots=True, eq=False)
class Batch:
    """What one person posted in one go."""

    first: Line
    items: list[Item] = field(default_factory=list)
    places: list[int] = field(default_factory=list)  # of its lines, captions included
    reactions: list[int] = field(default_factory=list)  # the places of the next lines, if they came soon
    asked_at: int | None = None  # the place of the first exchange with the bot while it was the newest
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
        if batch is None or corrects or not _continues(batch, history, place):
            unclaimed = [n for n in before if batch is None or n > batch.places[-1]]
            batch = latest[key] = Batch(line, places=unclaimed[::-1], corrects=corrects)
            batches.append(batch)
        batch.items += [Item(place, media) for media in line.media]
        batch.places += [place, *said_with(history, place, 1)]
    for batch, following in zip_longest(batches, batches[1:]):
        batch.reactions = _reactions(history, batch.places[-1])
        while_newest = range(batch.items[-1].place, following.items[0].place if following else len(history))
        batch.asked_at = next((place for place in while_newest if history[place].with_bot), None)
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
        elif other.media or (other.with_bot and step < 0):
            break
        else:
            found.append(n)
    return found


def _corrects(line: Line) -> bool:
    return phrases.CORRECTION.occurs(gist(line))


def _continues(batch: Batch, history: Sequence[Line], place: int) -> bool:
    """Once somebody has reacted, a further attachment has to follow at once to be part of the same act."""
    last = batch.items[-1].place
    if any(line.with_bot for line in history[last:place]):
        return False
    interrupted = any(line.author != batch.first.author for line in history[last : min(place, last + 5)])
    return history[place].at - history[last].at <= (_BREATH / 3 if interrupted else _BREATH)


def _reactions(history: Sequence[Line], last: int) -> list[int]:
    found = []
    for place in range(last + 1, min(last + 3, len(history))):
        if history[place].media or history[place].at - history[place - 1].at > PAUSE:
            break
        found.append(place)
    return found
