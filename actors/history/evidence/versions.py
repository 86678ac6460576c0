"""Versions of one attachment, told by file names or by the poster's own correction."""

from collections.abc import Sequence

from .batches import Batch, Item
from .cues import Cues
from .keywords import keywords
from .model import BUDGET
from .patterns import Pattern
from .words import fold

_CORRECTED_WITHIN = 3 * 3600
_VERSION = Pattern(
    r"(?<![a-z])(?:v|ver|rev|version)[ ._-]?\d+(?:\.\d+)*|\(\d\)"
    r"|(?<![a-z])(?:final|draft|new|old|updated|revised|fixed|copy|latest)\d?(?![a-z])"
    r"|(?:最[终終新]|修[改正订訂]|更新|[新旧舊终終初定])[版稿]|第.版|副本"
)


def wanted_versions(chosen: dict[Item, str], batches: Sequence[Batch], cues: Cues) -> dict[Item, str]:
    """Each attachment in its newest version, unless the question asks for another or for two."""
    homes = {item: batch for batch in batches for item in batch.items}
    extensions = {item.extension for item in chosen}
    titles = {item: _title(item) for item in homes if item.media.name and item.extension in extensions}
    wanted: dict[Item, str] = {}
    for item, reason in chosen.items():
        others = _namesakes(item, titles, homes) or _corrections(homes[item], batches)
        versions = sorted([item, *others], key=lambda version: version.place)
        if cues.comparing and len(chosen) == 1:
            wanted |= dict.fromkeys(versions[-2:], "compared") | {item: reason}
        elif cues.when or any(word[-1].isdigit() for word in cues.subject & keywords(item.media.name)):
            wanted[item] = reason
        elif cues.wants_older:
            wanted[versions[-2:][0] if item == versions[-1] else item] = reason
        else:
            author = homes[item].first.author
            newest = [one for one in versions if not cues.owners or homes[one].first.author == author][-1]
            wanted.setdefault(newest, reason if newest == item else "newest_version")
    return wanted


def revised(batches: Sequence[Batch]) -> list[Batch]:
    """Those of which another version is among the rest."""
    homes = {item: batch for batch in batches for item in batch.items}
    titles = {item: _title(item) for item in homes}
    return [
        batch
        for batch in batches
        if _corrections(batch, batches)
        or any(_namesakes(item, titles, homes) for item in batch.items[:BUDGET])
    ]


def _title(item: Item) -> str:
    """The name less its marks of version. Pictures get none: a pasted one is always image.png."""
    name = fold(item.media.name)
    if item.sort == "image" and not _VERSION.occurs(name):
        return ""
    return "".join(filter(str.isalnum, _VERSION.regex.sub("", name)))


def _namesakes(item: Item, titles: dict[Item, str], homes: dict[Item, Batch]) -> list[Item]:
    """Two people's files of the very same name, such as cv.pdf, are not versions of each other."""
    title = titles.get(item)
    return [
        other
        for other, its in titles.items()
        if title and its == title and other.place != item.place
        if other.media.name != item.media.name or homes[other].first.author == homes[item].first.author
    ]


def _corrections(home: Batch, batches: Sequence[Batch]) -> list[Item]:
    """The lone attachments that its poster took back for it, or sent in its place."""
    own = [batch for batch in batches if batch.first.author == home.first.author]

    def replaces(n: int) -> bool:
        old, new = own[n - 1], own[n]
        alike = len(old.items) == len(new.items) == 1 and new.items[0].sort == old.items[0].sort
        return new.corrects and alike and new.first.at - old.first.at < _CORRECTED_WITHIN

    first = last = own.index(home)
    while first > 0 and replaces(first):
        first -= 1
    while last + 1 < len(own) and replaces(last + 1):
        last += 1
    return [batch.items[0] for batch in own[first : last + 1] if batch is not home]
