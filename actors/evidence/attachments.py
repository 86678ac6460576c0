"""Choose attachments as a person would."""

from collections.abc import Sequence
from math import inf, log

from . import phrases
from .batches import LULL, Batch, Item, find_batches
from .cues import Cues
from .implied import IN_VIEW, involves, is_for_fun, is_implied, just_sent
from .keywords import keywords
from .model import BUDGET, Line
from .remarks import gist
from .search import Matches
from .versions import wanted_versions

Chosen = dict[Item, str]
"""Attachments, best first, each with its reason."""

_DOCUMENTS = {"file", "pdf", "sheet", "slides", "log"}
# For each noun: the sorts that it names, and the sorts that it may be used of loosely.
_MEANINGS: dict[str, tuple[set[str], set[str]]] = {
    "image": ({"image"}, set()),
    "chart": ({"image"}, {"pdf", "sheet", "slides"}),
    "audio": ({"audio"}, set()),
    "video": ({"video"}, set()),
    "recording": ({"audio", "video"}, set()),
    "pdf": ({"pdf"}, set()),
    "sheet": ({"sheet"}, {"image", "file"}),
    "slides": ({"slides"}, {"pdf", "image"}),
    "log": ({"log"}, {"file", "image"}),
    "file": (_DOCUMENTS, {"image", "audio", "video"}),
    "attachment": ({*_DOCUMENTS, "image", "audio", "video"}, set()),
}
_HOUR = 3600
_DAY = 24 * _HOUR
_WEIGHED = 40  # batches: the newest, besides those that use the question's words
_ON_TOPIC = 0.24  # of the question's subject


class Attachments:
    def __init__(self, history: Sequence[Line], cues: Cues, matches: Matches) -> None:
        self._history, self._cues, self._matches = history, cues, matches
        self._batches = find_batches(history)
        since = history[self._batches[-1].places[-1] + 1 :] if self._batches else ()
        self._nouns = cues.nouns - _used_figuratively(cues.nouns, since[-IN_VIEW:])
        near = {place for batch in self._batches for place in (*batch.places, *batch.reactions)}
        # Lines that use the question's words, and have nothing to do with an attachment.
        self._rivals = {place: matches.strength([place]) for place in matches.words if place not in near}

    def of_quote(self, chain: Sequence[int]) -> Chosen:
        """`chain` is the quoted line, then the line that it quotes, and so on."""
        for place in chain:
            for batch in reversed(self._batches):
                if place in batch.places:
                    own = [item for item in batch.items if item.place == place]
                    items = own if own and not self._cues.plural else batch.items
                    fitting = [item for item in items if self._fit(item)]
                    chosen = dict.fromkeys(self._counted(fitting) or fitting, "quoted")
                    return chosen | self.named() if self._cues.comparing or not chosen else chosen
        return self.named()

    def of_thread(self, places: Sequence[int]) -> Chosen:
        inside = [batch for batch in self._batches if not set(places).isdisjoint(batch.places)]
        if not inside:
            return self.named()
        cues = self._cues
        if self._nouns or cues.owners or cues.places or any(map(self._topic, inside)):
            return self._best(self._eligible(inside)) or self.named()
        if cues.figurative or (cues.stands_alone(benefit=1) and not self._matches.used_in(places)):
            return {}
        items = [item for batch in inside for item in batch.items]
        items = items[:BUDGET] if len(inside) == 1 else items[-BUDGET:]
        return wanted_versions(dict.fromkeys(items, "thread"), inside, cues)

    def named(self) -> Chosen:
        """What the question names by sort, by owner or by subject."""
        pool = self._eligible(self._batches)
        if self._nouns or (self._cues.owners and phrases.POSTED.occurs(gist(self._cues.ask))):
            return self._best(pool)
        if self._cues.about_talk:
            return {}
        return self._best([batch for batch in pool if self._on_topic(batch)])

    def implied(self) -> Chosen:
        """What was posted lately, if the question makes no sense without it."""
        cues = self._cues
        if cues.nouns or cues.about_talk or cues.figurative:
            return {}
        rival = max((place for place, strength in self._rivals.items() if strength >= 0.3), default=-inf)
        recent = [batch for batch in self._eligible(self._batches)[-BUDGET:] if batch.places[0] > rival + 10]
        return self._best([batch for batch in recent if is_implied(batch, self._history, cues)])

    def continued(self) -> Chosen:
        """The question has attachments of its own, and may be the end of a batch."""
        ask = self._cues.ask
        if self._cues.comparing or self._cues.owners - {ask.author}:
            return self.named() or self.implied()
        own = [batch for batch in self._batches[-1:] if just_sent(batch, self._history, ask)]
        return {item: "just_posted" for batch in own for item in batch.items}

    def captions(self, chosen: Chosen) -> list[int]:
        """The places of the text that introduces a batch, when only some of it is chosen by position."""
        counted = {item for item, reason in chosen.items() if reason == "ordinal"}
        places = [
            place for batch in self._batches if counted.intersection(batch.items) for place in batch.places
        ]
        return [place for place in places if self._history[place].text.strip()]

    # Which batches could be meant

    def _eligible(self, batches: Sequence[Batch]) -> list[Batch]:
        owners = self._cues.owners
        if owners == {self._cues.ask.author} and all(batch.first.author not in owners for batch in batches):
            owners = frozenset()  # "my" was said of something else
        found = [
            b for b in batches if (not owners or b.first.author in owners) and any(map(self._fit, b.items))
        ]
        if self._cues.when:
            return found
        return [batch for batch in found[:-_WEIGHED] if self._matches.used_in(batch.places)] + found[
            -_WEIGHED:
        ]

    def _fit(self, item: Item) -> int:
        """2 if the question names its sort, 1 if it may mean it, 0 if it cannot."""
        if not self._nouns:
            return 1
        sort = item.sort
        if any(sort in _MEANINGS[noun][0] for noun in self._nouns):
            return 2
        if sort == "file" and not item.media.name:
            return int(not self._nouns.isdisjoint(_DOCUMENTS))
        return int(any(sort in _MEANINGS[noun][1] for noun in self._nouns))

    def _on_topic(self, batch: Batch) -> bool:
        """It uses the question's words, and no plain message has a better claim to them."""
        topic, cues = self._topic(batch), self._cues
        if topic < (2 * _ON_TOPIC if cues.general and not cues.leaning else _ON_TOPIC):
            return False
        used = self._matches.used_in([*batch.places, *batch.reactions])
        return not any(
            strength * (1.0 if place > batch.places[0] else 0.75) >= topic
            for place, strength in self._rivals.items()
            if self._matches.words[place] - used
        )

    # Which of them is meant

    def _topic(self, batch: Batch) -> float:
        own = self._matches.strength(batch.places)
        return own + 0.5 * (self._matches.strength([*batch.places, *batch.reactions]) - own)

    def _series(self, batch: Batch) -> list[Batch]:
        """It and the batch just before, if that is its poster's earlier try."""
        n = self._batches.index(batch)
        before = self._batches[max(n - 1, 0)]
        retry = before.first.author == batch.first.author and batch.first.at - before.first.at < LULL
        return [before, batch] if retry else [batch]

    def _salience(self, batch: Batch) -> float:
        cues = self._cues
        age = max(cues.ask.at - self._history[batch.items[-1].place].at, 0)
        topic = self._topic(batch)
        return (
            (2.5 * (topic >= _ON_TOPIC) + 5 * min(topic, 1.5))
            + 2.5 * max(map(self._fit, batch.items))
            + 5 * _timely(batch.first.at, cues)
            + 0.9 * any(involves(one, self._history, cues.ask.author) for one in self._series(batch))
            + 0.6 * (batch.first.author == cues.ask.author)
            - 1.0 * is_for_fun(batch, self._history)
            + (0.7 + 1.2 * (cues.plural or bool(cues.places) or cues.comparing)) * (len(batch.items) > 1)
            + 0.4 * (batch.items[0].sort != "image")
            - 0.8 * log(2 + age / 60)
        )

    def _best(self, pool: Sequence[Batch]) -> Chosen:
        if not pool:
            return {}
        best, *others = sorted(pool, key=lambda batch: (self._salience(batch), batch.places), reverse=True)
        fitting = self._fitting(best)
        if counted := self._counted(fitting if len(fitting) > 1 else self._run(best, pool)):
            return dict.fromkeys(counted, "ordinal")
        chosen = dict.fromkeys(self._narrowed(best)[:BUDGET], self._reason(best))
        chosen = wanted_versions(chosen, self._batches, self._cues)
        return chosen | self._companions(best, others, alone=len(chosen) == 1)

    def _fitting(self, batch: Batch) -> list[Item]:
        best = max(map(self._fit, batch.items))
        return [item for item in batch.items if self._fit(item) == best]

    def _run(self, best: Batch, pool: Sequence[Batch]) -> list[Item]:
        """Attachments of one sort that were posted one by one, around the same time."""
        near = [batch for batch in pool if abs(batch.first.at - best.first.at) < LULL]
        return [item for batch in near for item in batch.items if item.sort == best.items[0].sort]

    def _counted(self, items: Sequence[Item]) -> list[Item]:
        count = len(items)
        indexes = {n - 1 if n > 0 else count + n if n else count // 2 for n in self._cues.places}
        return [item for index, item in enumerate(items) if index in indexes] if count > 1 else []

    def _narrowed(self, batch: Batch) -> list[Item]:
        """The items whose own caption or name fits best. One with no caption shares the previous one."""
        scores, caption = {}, frozenset[str]()
        for item in self._fitting(batch):
            caption = keywords(self._history[item.place].text) or caption
            scores[item] = len(self._cues.subject & (caption | keywords(item.media.name)))
        best = [item for item, score in scores.items() if score == max(scores.values())]
        return list(scores) if len(best) == 1 and (self._cues.comparing or self._cues.plural) else best

    def _reason(self, batch: Batch) -> str:
        if self._cues.owners:
            return "named_person"
        if self._topic(batch) >= _ON_TOPIC:
            return "shared_words"
        return "pointed_at" if self._nouns or self._cues.points else "just_posted"

    def _companions(self, best: Batch, others: Sequence[Batch], *, alone: bool) -> Chosen:
        """Other batches that the question also names, or that it needs for a comparison."""
        cues = self._cues
        if not (cues.comparing or cues.plural or len(cues.owners) > 1 or len(self._nouns) > 1):
            return {}
        met, extra = self._claims(best), []
        for batch in others:
            if self._claims(batch) - met:
                met |= self._claims(batch)
                extra += self._narrowed(batch)
        if alone and not extra and (cues.comparing or cues.plural):
            extra = [item for item in self._run(best, others) if self._fit(item)][-BUDGET:]
        return dict.fromkeys(extra, "compared")

    def _claims(self, batch: Batch) -> set[str]:
        """The owners, sorts and (in a comparison) words of the question that this batch answers to."""
        sorts = {item.sort for item in batch.items}
        nouns = {noun for noun in self._nouns if sorts & _MEANINGS[noun][0]}
        words = self._matches.used_in(batch.places) if self._cues.comparing else set()
        return nouns | words | (self._cues.owners & {batch.first.author})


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
