"""How well a batch of attachments answers to a question: by sort, subject, time and prominence."""

from collections.abc import Sequence
from math import log

from . import phrases
from .batches import LULL, Batch, Item
from .cues import Cues
from .implied import IN_VIEW, involves, is_for_fun
from .model import Line
from .remarks import gist
from .search import Matches

ON_TOPIC = 0.24  # of the question's subject
_HOUR = 3600
_DAY = 24 * _HOUR
_DOCUMENTS = {"file", "pdf", "word", "sheet", "slides", "log"}
# For each noun: the sorts that it names, and the sorts that it may be used of loosely.
_MEANINGS: dict[str, tuple[set[str], set[str]]] = {
    "image": ({"image"}, set()),
    "chart": ({"image"}, {"pdf", "sheet", "slides"}),
    "audio": ({"audio"}, set()),
    "video": ({"video"}, set()),
    "recording": ({"audio", "video"}, set()),
    "pdf": ({"pdf"}, set()),
    "word": ({"word"}, set()),
    "sheet": ({"sheet"}, {"image", "file", "word"}),
    "slides": ({"slides"}, {"pdf", "image"}),
    "log": ({"log"}, {"file", "image"}),
    "file": (_DOCUMENTS, {"image", "audio", "video"}),
    "attachment": ({*_DOCUMENTS, "image", "audio", "video"}, set()),
}


class Salience:
    def __init__(
        self, history: Sequence[Line], batches: Sequence[Batch], cues: Cues, matches: Matches
    ) -> None:
        self._history, self._cues, self._matches = history, cues, matches
        self._previous = dict(zip(batches[1:], batches, strict=False))
        since = history[batches[-1].places[-1] + 1 :] if batches else ()
        self.nouns = (cues.nouns - _used_figuratively(cues.nouns, since[-IN_VIEW:])) | _at_hand(batches, cues)
        near = {place for batch in batches for place in (*batch.places, *batch.reactions)}
        # Lines that use the question's words, and have nothing to do with an attachment.
        self._rivals = {place: matches.strength([place]) for place in matches.words if place not in near}
        fitting = [batch for batch in batches if any(map(self.fit, batch.items))]
        # Already asked about, and something newer that fits has been posted since.
        self._dealt_with = {batch for batch in fitting[:-1] if batch.asked_at is not None}

    def __call__(self, batch: Batch) -> float:
        cues = self._cues
        topic = self.topic(batch)
        wants_several = cues.plural or cues.comparing or bool(cues.places)
        return (
            5 * (min(topic, 1.5) + 0.5) * (topic >= self._least_topic(batch))
            + 5 * _timely(batch.first.at, cues)
            + 2.5 * max(map(self.fit, batch.items))
            + 0.9 * self._involves_asker(batch)
            + 0.6 * (batch.first.author == cues.ask.author)
            + (0.7 + 1.2 * wants_several) * (len(batch.items) > 1)
            + 0.4 * (batch.items[0].sort != "image")
            - 3.0 * (batch in self._dealt_with and not wants_several)
            - 1.0 * is_for_fun(batch, self._history)
            - 0.8 * log(2 + self._age(batch) / 60)
        )

    def fit(self, item: Item) -> int:
        """2 if the question names its sort, 1 if it may mean it, 0 if it cannot."""
        if not self.nouns:
            return 1
        sort = item.sort
        if any(sort in _MEANINGS[noun][0] for noun in self.nouns):
            return 2
        if sort == "file" and not item.media.name:
            return int(not self.nouns.isdisjoint(_DOCUMENTS))
        return int(any(sort in _MEANINGS[noun][1] for noun in self.nouns))

    def is_far_fetched(self, batch: Batch) -> bool:
        """A picture may show "the logs", but not one that was posted for fun."""
        return max(map(self.fit, batch.items)) < 2 and is_for_fun(batch, self._history)

    def topic(self, batch: Batch) -> float:
        """How much of the question's subject it covers. What people said of it counts half."""
        places, reactions = batch.places, batch.reactions
        if batch in self._dealt_with:  # The same question again is about the newer one.
            places, reactions = (
                [n for n in each if not self._history[n].with_bot or self._history[n].media]
                for each in (places, reactions)
            )
        return (self._matches.strength(places) + self._matches.strength([*places, *reactions])) / 2

    def is_the_subject(self, batch: Batch) -> bool:
        """It uses the question's words, and no plain message has a better claim to them."""
        topic = self.topic(batch)
        if topic < self._least_topic(batch):
            return False
        used = self._matches.used_in([*batch.places, *batch.reactions])
        return not any(
            strength * (1.0 if place > batch.places[0] else 0.75) >= topic
            for place, strength in self._rivals.items()
            if self._matches.words[place] - used or self._is_apart(batch, place)
        )

    def has_rival(self, batch: Batch) -> bool:
        """A plain message uses the question's words. It may be older, if the asker ignored the batch."""
        since = batch.first.at - (LULL if self._involves_asker(batch) else 3 * _HOUR)
        return any(strength >= 0.3 and self._history[n].at > since for n, strength in self._rivals.items())

    def claims(self, batch: Batch) -> set[str]:
        """The owners, sorts and (in a comparison) words of the question that it answers to."""
        sorts = {item.sort for item in batch.items}
        nouns = {noun for noun in self.nouns if sorts & _MEANINGS[noun][0]}
        compared = self._cues.comparing and self.topic(batch) >= ON_TOPIC
        words = self._matches.used_in(batch.places) if compared else set()
        return nouns | words | (self._cues.owners & {batch.first.author})

    def _least_topic(self, batch: Batch) -> float:
        """One stray word is not enough for a general question, nor for a batch that is long out of sight."""
        stray = len(self._matches.used_in([*batch.places, *batch.reactions])) < 2
        general = stray and self._cues.general and not self._cues.leaning
        buried = len(self._history) - batch.places[-1] > IN_VIEW and self._age(batch) > 6 * _HOUR
        return ON_TOPIC * (1 + general + buried)

    def _is_apart(self, batch: Batch, place: int) -> bool:
        return self._history[place].at - batch.first.at > 12 * _HOUR

    def _age(self, batch: Batch) -> float:
        return max(self._cues.ask.at - self._history[batch.items[-1].place].at, 0)

    def _involves_asker(self, batch: Batch) -> bool:
        """They posted it or reacted to it, or to its poster's try just before."""
        before = self._previous.get(batch, batch)
        retry = before.first.author == batch.first.author and batch.first.at - before.first.at < LULL
        tries = (before, batch) if retry else (batch,)
        return any(involves(one, self._history, self._cues.ask.author) for one in tries)


def _at_hand(batches: Sequence[Batch], cues: Cues) -> set[str]:
    """A how-to question about photos is about the photo that the asker has just posted."""
    own = [batch for batch in batches[-1:] if batch.first.author == cues.ask.author]
    sorts = {item.sort for batch in own if cues.ask.at - batch.first.at < LULL for item in batch.items}
    return {noun for noun in cues.generic if sorts & _MEANINGS[noun][0]}


def _used_figuratively(nouns: frozenset[str], lines: Sequence[Line]) -> set[str]:
    """After "our docker image is huge", "that image" is no picture."""
    patterns = {noun: pattern for noun, pattern in phrases.OTHER_SENSES.items() if noun in nouns}
    return {noun for noun in patterns for line in lines if patterns[noun].occurs(gist(line))}


def _timely(at: float, cues: Cues) -> float:
    """How well a time fits the one named. The chat's zone is unknown, so age counts as well as the clock."""
    age, days = cues.ask.at - at, cues.ask.at // _DAY - at // _DAY
    if "last_week" in cues.when:
        return float(2 * _DAY < age < 14 * _DAY)
    half = "morning" if at % _DAY < 12 * _HOUR else "afternoon"
    if "yesterday" in cues.when:
        return 0.5 * (days == 1) + 0.5 * (9 * _HOUR < age < 40 * _HOUR) + 0.3 * (half in cues.when)
    if cues.when:
        return 0.6 * (days == 0 and half in cues.when) + 0.4 * (1.5 * _HOUR < age < 14 * _HOUR)
    return 0.0
