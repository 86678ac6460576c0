"""Untangle a chat into strands: the conversations that run through it side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from .model import Line
from .network import Features, Options
from .remarks import Remark, remark

REACH = 60  # lines; the ranker looks no further back
_NEIGHBOURS = 2
_NEGLIGIBLE = 0.04

Membership = dict[int, float]
"""The chance that a line is in each strand. A strand is known by the place of its first line."""


def together(one: Membership, other: Membership) -> float:
    """The chance that two lines are in the same strand."""
    total = 0.0
    for strand, share in one.items():
        if strand in other:
            total += share * other[strand]
    return total


class Strands:
    """Lines are added oldest first. Each joins the strands of the lines that it may be answering."""

    def __init__(self, shares: Callable[[Options], list[float]]) -> None:
        self._shares = shares
        self.remarks: list[Remark] = []
        self.members: list[Membership] = []
        self.answers: list[float] = []  # how many lines by other people answer each line
        self._place: dict[str, int] = {}
        self._last_by: dict[str, int] = {}
        self._last_to: dict[str, int] = {}
        self._last_to_all: dict[str, int] = {}
        self._last_between: dict[tuple[str, str], int] = {}
        self._last_use: dict[str, int] = {}
        self._partner: dict[str, str] = {}  # whom each person last addressed

    def add(self, line: Line) -> None:
        linked = self._place.get(line.reply_to or line.thread or "")
        new = remark(line, None if linked is None else self.remarks[linked].line)
        if linked is None:
            options = self.options(new)
            self._join(new, options.each, self._shares(options))
        else:
            self._join(new, [linked], [1.0, 0.0])
        self._index(new)

    def options(self, new: Remark) -> Options:
        """The few lines that `new` may be answering, by place."""
        here, author = len(self.remarks), new.line.author
        never = here - REACH - 1
        own = max(self._last_by.get(author, never), never)
        called = max(self._last_to.get(author, never), never)
        places = {own, called}
        for other in new.to:
            places.add(self._last_by.get(other, never))
            places.add(self._last_to_all.get(other, never))
            places.add(self._last_between.get((other, author), never))
            places.add(self._last_between.get((author, other), never))
        if not new.to:
            places.update(range(max(here - _NEIGHBOURS, 0), here))
            places.add(self._last_by.get(self._partner.get(author, author), never))
            places.add(max([self._last_use.get(word, never) for word in new.words], default=never))
        parents = sorted([place for place in places if place > never])
        about_new = (
            *new.manner,
            len(new.to),
            here - own,
            here - called,
            own > never and bool(self.remarks[own].to),
            any(self._last_between.get((author, other), never) > never for other in new.to),
        )
        mine = self.members[own] if own > never else {}
        return Options(about_new, {place: self._pair(new, place, mine, never) for place in parents})

    def _pair(self, new: Remark, place: int, mine: Membership, never: int) -> Features:
        old, here = self.remarks[place], len(self.remarks)
        author, other = new.line.author, old.line.author
        return (
            here - place,
            new.line.at - old.line.at,
            author == other,
            other in new.to,
            author in old.to,
            bool(old.to),
            not new.to.isdisjoint(old.to),
            self._last_by[other] == place,
            (self._partner.get(author) == other) + 2 * (self._partner.get(other) == author),
            self.answers[place],
            max(
                self._last_between.get((author, other), never), self._last_between.get((other, author), never)
            )
            > never,
            len(new.words & old.words),
            together(self.members[place], mine),
            self.members[place].get(place, 0.0),
            old.manner.length,
            old.manner.asks,
            old.manner.commands,
            old.manner.greets or old.manner.thanks,
        )

    def _join(self, new: Remark, parents: Iterable[int], shares: Sequence[float]) -> None:
        member: Membership = defaultdict(float, {len(self.remarks): shares[-1]})
        for place, share in zip(parents, shares, strict=False):
            for strand, inherited in self.members[place].items():
                member[strand] += share * inherited
            if self.remarks[place].line.author != new.line.author:
                self.answers[place] += share
        kept = {strand: share for strand, share in member.items() if share > _NEGLIGIBLE}
        total = sum(kept.values())
        self.members.append({strand: share / total for strand, share in kept.items()})
        self.answers.append(0.0)

    def _index(self, new: Remark) -> None:
        here, author = len(self.remarks), new.line.author
        self.remarks.append(new)
        self._place[new.line.id] = self._last_by[author] = here
        self._last_use.update(dict.fromkeys(new.words, here))
        for other in sorted(new.to):
            self._partner[author] = other
            self._last_to[other] = self._last_between[author, other] = here
        if not new.to:
            self._last_to_all[author] = here
