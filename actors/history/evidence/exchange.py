"""What was said about something, given the lines that brought it up.

The ranker has never seen an attachment or a quote, so the lines around those are found by rule.
"""

from collections.abc import Sequence

from . import phrases
from .batches import LULL, PAUSE, said_with
from .keywords import keywords
from .model import Found, Line, merged
from .remarks import gist

_SPAN = 30  # lines


def exchange(history: Sequence[Line], seeds: Sequence[int], asker: str) -> Found:
    """The seeds' captions and the remarks on them, surest first, each with its reason."""
    captions = [n for seed in seeds for step in (1, -1) for n in said_with(history, seed, step)]
    talk = _Talk(history, [*seeds, *captions], asker)
    for place in range(min(seeds) + 1, min(max(seeds) + _SPAN, len(history))):
        talk.hear(place)
    ids = {history[place].id for place in (*seeds, *captions)}
    replies = [n for n, line in enumerate(history) if line.reply_to in ids or line.thread in ids]
    remarks = dict.fromkeys([*talk.sure, *talk.likely], "discussion")
    found = merged(dict.fromkeys(captions, "caption"), dict.fromkeys(replies, "reply"), remarks)
    return {place: reason for place, reason in found.items() if place not in seeds}


def words_of(line: Line) -> frozenset[str]:
    """Its keywords, less lone characters, which match too easily."""
    text = " ".join([gist(line), *[item.name.rpartition(".")[0] for item in line.media]])
    return frozenset(word for word in keywords(text) if len(word) > 1)


class _Talk:
    """Follows a chat forward from the seeds, keeping track of whether it is still about them."""

    def __init__(self, history: Sequence[Line], seeds: Sequence[int], asker: str) -> None:
        self._history, self._seeds = history, seeds
        self._thread = history[seeds[0]].thread
        self._topic = {word for place in seeds for word in words_of(history[place])}
        self._posters = {history[place].author for place in seeds}
        self._involved = {asker, *self._posters}
        self._aside: set[str] = set()  # the words of whatever else is going on
        self._on_topic = self._alive = True
        self._answered = False
        self.sure: list[int] = []
        self.likely: list[int] = []

    def hear(self, place: int) -> None:
        line = self._history[place]
        if place in self._seeds:
            self._on_topic = self._alive = True
            return
        if line.thread != self._thread:
            return
        words, gap = words_of(line), line.at - self._history[place - 1].at
        self._alive = self._alive and gap < LULL
        by_chance = 0 if self._alive else 1  # shared words that prove nothing
        if not line.media and len(words & self._topic) > max(len(words & self._aside), by_chance):
            self.sure.append(place)
        elif self._alive and not line.media and not words & self._aside and self._joins(place, words, gap):
            if words or not self._answered:
                self.likely.append(place)
        else:
            self._aside |= words - self._topic
            self._on_topic = False
            return
        self._on_topic = self._on_topic or gap > PAUSE
        self._answered = self._answered or line.author not in self._posters
        self._involved.add(line.author)

    def _joins(self, place: int, words: frozenset[str], gap: float) -> bool:
        """Whether a line that shares no word with the topic is about it all the same."""
        line, previous = self._history[place], self._history[place - 1]
        text = gist(line)
        if phrases.OPENER.occurs(text) or (previous.media and place - 1 not in self._seeds):
            return False
        if line.reply_to or line.mentions:
            return not self._posters.isdisjoint(line.mentions) or (self._on_topic and not line.reply_to)
        if self._on_topic:
            soon = gap <= PAUSE
            if soon and (line.author in self._involved or not self._answered):
                return True
            return (soon or len(words) >= 3) and not self._starts_aside(place, text)
        if phrases.ADVICE.occurs(text) or self._answers_a_remark(place, gap):
            return True
        if len(words) < 3:
            return False
        if line.author in self._involved:
            return previous.author not in self._involved
        return phrases.OPINION.occurs(text)

    def _answers_a_remark(self, place: int, gap: float) -> bool:
        """The poster speaks straight after somebody who came back to the topic."""
        returned = place - 1 in (*self.sure[-1:], *self.likely[-1:])
        return returned and gap <= PAUSE and self._history[place].author in self._posters

    def _starts_aside(self, place: int, text: str) -> bool:
        """People who were not involved take it up among themselves."""
        if phrases.OPINION.occurs(text) or phrases.POINTER.occurs(text):
            return False
        if place + 2 >= len(self._history):
            return False
        line, second, third = self._history[place : place + 3]
        brisk = second.at - line.at <= PAUSE and third.at - second.at <= PAUSE
        strangers = self._involved.isdisjoint([second.author, third.author])
        return brisk and strangers and not phrases.OPENER.occurs(gist(second))
