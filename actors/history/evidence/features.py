"""How each recent line stands to the question, in numbers that mean the same in any chat."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .network import Features, Options
from .remarks import Remark
from .strands import REACH, Membership, Strands, together

_NEVER = REACH + 1
_ALWAYS_WEIGHED = 20  # lines; an older one needs some tie to the asker or to the question's words


@dataclass(slots=True)
class _Person:
    """Distances back from the question, nearest first."""

    spoke: list[int] = field(default_factory=list)
    called: list[int] = field(default_factory=list)
    to_asker: list[int] = field(default_factory=list)
    from_asker: list[int] = field(default_factory=list)
    shared: set[str] = field(default_factory=set)


@dataclass(slots=True)
class _Strand:
    size: float = 0.0
    by_asker: float = 0.0
    latest: int = _NEVER
    speakers: set[str] = field(default_factory=set)
    shared: set[str] = field(default_factory=set)


class Survey:
    """The recent lines as seen from one question. A line is known by its distance: 1 is the latest."""

    def __init__(self, strands: Strands, ask: Remark) -> None:
        self._ask = ask
        self.remarks = dict(enumerate(reversed(strands.remarks[-REACH:]), 1))
        self.members = dict(enumerate(reversed(strands.members[-REACH:]), 1))
        self._answers = dict(enumerate(reversed(strands.answers[-REACH:]), 1))
        self._count = len(strands.remarks)
        self._shared = {back: ask.words & old.words for back, old in self.remarks.items()}
        self._uses = Counter(word for shared in self._shared.values() for word in shared)
        self._overlap = {
            back: self._rarity(shared) if shared else 0.0 for back, shared in self._shared.items()
        }
        self._people: dict[str, _Person] = defaultdict(_Person)
        self._strands: dict[int, _Strand] = defaultdict(_Strand)
        self._later: dict[int, float] = {}  # how many newer lines are in the same strand
        for back, old in self.remarks.items():
            self._note_people(back, old)
            self._note_strands(back, old)
        self._asker = self._people[ask.line.author]
        self._asker_words = frozenset[str]().union(*[self.remarks[b].words for b in self._asker.spoke[:3]])
        self._landmarks = self._find_landmarks()

    def candidates(self) -> Options:
        found: dict[int, Features] = {}
        for back in self.remarks:
            ties = [together(self.members[back], landmark) for landmark in self._landmarks]
            if back <= _ALWAYS_WEIGHED or self._overlap[back] >= 0.5 or max(ties) > 0.1:
                found[back] = (
                    *self._about_line(back),
                    *self._about_author(back),
                    *self._about_strand(back),
                    *ties,
                )
        return Options(self._about_ask(), found)

    def _rarity(self, words: Iterable[str]) -> float:
        # Whole numbers, because the order of a set must not show in the sum.
        return sum([60 * min(len(word.encode()), 5) // self._uses[word] for word in words]) / 300

    def _note_people(self, back: int, old: Remark) -> None:
        asker, person = self._ask.line.author, self._people[old.line.author]
        person.spoke.append(back)
        person.shared |= self._shared[back]
        for name in old.to:
            self._people[name].called.append(back)
            if name == asker:
                person.to_asker.append(back)
            if old.line.author == asker:
                self._people[name].from_asker.append(back)

    def _note_strands(self, back: int, old: Remark) -> None:
        later = 0.0
        for key, share in self.members[back].items():
            strand = self._strands[key]
            later += share * strand.size
            strand.size += share
            if old.line.author == self._ask.line.author:
                strand.by_asker += share
            if share > 0.3:
                strand.latest = min(strand.latest, back)
                strand.speakers.add(old.line.author)
                strand.shared |= self._shared[back]
        self._later[back] = later

    def _find_landmarks(self) -> list[Membership]:
        """The strands of the asker's last lines, of the last calls to them, and of the closest wording."""
        closest = max(self._overlap, key=self._overlap.__getitem__, default=_NEVER)
        places = (
            *_nearest(self._asker.spoke, 3),
            *_nearest(self._asker.called, 2),
            closest if self._uses else _NEVER,
            1,
        )
        return [self.members.get(back, {}) for back in places]

    def _age(self, back: int) -> float:
        return self._ask.line.at - self.remarks[back].line.at if back in self.remarks else 1e9

    def _about_ask(self) -> Features:
        spoke, called = _first(self._asker.spoke), _first(self._asker.called)
        last = self.remarks.get(spoke)
        count = len(self.remarks) or 1
        return (
            *self._ask.manner,
            spoke,
            self._age(spoke),
            called,
            self._age(called),
            spoke - called,
            len(self._asker.spoke),
            sum(bool(self.remarks[back].to) for back in self._asker.spoke) / (len(self._asker.spoke) or 1),
            sum(self._answers[back] for back in self._asker.spoke[:1]),
            bool(last and last.to),
            bool(last and last.manner.asks),
            bool(last and (last.manner.thanks or last.manner.welcomes)),
            sum(bool(person.from_asker) for person in self._people.values()),
            max(self._overlap.values(), default=0.0),
            len(self._uses) / (len(self._ask.words) or 1),
            self._rarity(self._asker.shared),
            sum(bool(old.to) for old in self.remarks.values()) / count,
            self._age(min(count, 10)) / min(count, 10),
        )

    def _about_line(self, back: int) -> Features:
        old = self.remarks[back]
        return (
            *old.manner,
            back,
            self._age(back),
            bool(old.to),
            self._ask.line.author in old.to,
            any(self._people[name].from_asker or self._people[name].to_asker for name in old.to),
            self._answers[back],
            self.members[back].get(self._count - back, 0.0),
            self._overlap[back],
            len(self._shared[back]),
            len(old.words & self._asker_words),
            bisect_left(self._asker.spoke, back),
            bisect_left(self._asker.called, back),
        )

    def _about_author(self, back: int) -> Features:
        person = self._people[self.remarks[back].line.author]
        return (
            person is self._asker,
            person.spoke.index(back),
            person.spoke[0],
            len(person.spoke),
            bisect_left(person.called, back),
            _first(person.to_asker),
            _first(person.from_asker),
            len(person.to_asker) + len(person.from_asker),
            bisect_left(self._asker.spoke, _first(person.from_asker)) if person.from_asker else -1,
            bisect_left(self._asker.called, _first(person.to_asker)) if person.to_asker else -1,
            self._rarity(person.shared),
            bool(person.from_asker) and person.spoke[0] < person.from_asker[0],
            _first(person.called),
        )

    def _about_strand(self, back: int) -> Features:
        member = self.members[back]
        likeliest = max(member, key=member.__getitem__)
        strand = self._strands[likeliest]
        return (
            member[likeliest],
            self._later[back],
            strand.size,
            strand.by_asker,
            strand.latest,
            len(strand.speakers),
            self._rarity(strand.shared),
        )


def _first(distances: Sequence[int]) -> int:
    return distances[0] if distances else _NEVER


def _nearest(distances: Sequence[int], count: int) -> list[int]:
    return [*distances, *[_NEVER] * count][:count]
