"""Find the lines, however old, that use the question's words."""

from collections.abc import Iterable, Sequence
from math import fsum

from .cues import size
from .keywords import keywords
from .model import Found, Line
from .remarks import opening
from .words import fold

_MAX_WORDS = 10
_MAX_BYTES = 1000
_LONG_STEM = 5  # letters
_MAX_HITS = 20  # lines for each word, the newest


class Matches:
    def __init__(self, history: Sequence[Line], subject: frozenset[str]) -> None:
        words = sorted(subject, key=lambda word: (-len(word), word))[:_MAX_WORDS]
        self.words: dict[int, set[str]] = {}  # by place in the history
        self._size = max(size(words), 1.0)
        self._weights: dict[str, float] = {}
        texts = [_searchable(line) for line in history] if words else []
        for word in words:
            places = [place for place, text in enumerate(texts) if word in text][-_MAX_HITS:]
            places = [place for place in places if _uses(texts[place], word)]
            self._weights[word] = min(1.0, 6 / max(len(places), 1)) * (0.4 if len(word) == 1 else 1.0)
            for place in places:
                self.words.setdefault(place, set()).add(word)

    def used_in(self, places: Iterable[int]) -> set[str]:
        return {word for place in places for word in self.words.get(place, ())}

    def strength(self, places: Iterable[int]) -> float:
        """About what share of the subject these lines cover. A word that many lines use counts for less."""
        return fsum(self._weights[word] for word in self.used_in(places)) / self._size

    def best_first(self) -> list[int]:
        return sorted(self.words, key=lambda place: (self.strength([place]), place), reverse=True)

    def answers(self) -> Found:
        """The few lines that best cover the subject, if any covers enough of it to hold the answer."""
        best = self.best_first()[:4]
        least = max(0.5, 0.45 * self.strength(best[:1]))
        return {place: "shared_words" for place in best if self.strength([place]) >= least}


def _searchable(line: Line) -> str:
    text = opening(line.text, _MAX_BYTES)
    return fold(" ".join([text, *[item.name for item in line.media]]) if line.media else text)


def _uses(text: str, word: str) -> bool:
    """Whether it is there as a word: "demos" uses "demo", and "democracy" does not.

    A long stem is seldom the start of an unrelated word, so "rotation" uses "rotat".
    """
    if word > "\u0e00":
        return True
    starts = (text.find(word), text.rfind(word))
    found = [stem for start in starts for stem in keywords(text[max(start - 1, 0) : start + len(word) + 5])]
    return word in found or (len(word) >= _LONG_STEM and any(stem.startswith(word) for stem in found))
