"""Choose attachments as a person would."""

from collections.abc import Sequence
from math import log

from . import phrases
from .batches import Batch, Item, find_batches, versions
from .cues import Cues
from .exchange import LULL, words_of
from .keywords import keywords
from .model import BUDGET, Line
from .search import Matches
from .words import fold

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
_RECENT = 30  # lines; an older attachment has to be named
_WEIGHED = 40  # batches: the newest, besides those that use the question's words
_ON_TOPIC = 0.24  # of the question's subject


class Attachments:
    def __init__(self, history: Sequence[Line], cues: Cues, matches: Matches) -> None:
        self._history, self._cues, self._matches = history, cues, matches
        self._batches = find_batches(history)
        self._nouns = cues.nouns if self._batches and not self._figurative() else frozenset()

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
        return self._current(dict.fromkeys(items, "thread"), inside)

    def named(self) -> Chosen:
        """What the question names by sort, by owner or by subject."""
        pool = self._eligible(self._batches)
        if self._nouns or (self._cues.owners and phrases.POSTED.search(fold(self._cues.ask.text))):
            return self._best(pool)
        if self._cues.about_talk:
            return {}
        in_text = max((self._matches.strength([n]) for n in self._text_matches()), default=0.0)
        least = max(_ON_TOPIC, in_text * 0.75)
        return self._best([batch for batch in pool if self._topic(batch) >= least and self._in_date(batch)])

    def implied(self) -> Chosen:
        """What was posted lately, if the question makes no sense without it."""
        cues = self._cues
        if self._nouns or cues.about_talk or cues.figurative or self._figurative():
            return {}
        recent = [batch for batch in self._eligible(self._batches) if self._in_view(batch)]
        return self._best([batch for batch in recent if self._meant(batch)])

    def continued(self) -> Chosen:
        """The question has attachments of its own, and may be the end of a batch."""
        ask = self._cues.ask
        if self._cues.comparing or self._cues.owners - {ask.author}:
            return self.named() or self.implied()
        own = [batch for batch in self._batches[-1:] if self._just_sent(batch)]
        return {item: "just_posted" for batch in own for item in batch.items}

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

    def _figurative(self) -> bool:
        """Since the last attachment, somebody used the question's noun for something else."""
        since = self._batches[-1].places[-1] + 1 if self._batches else len(self._history)
        for line in self._history[since:][-_RECENT:] if self._cues.nouns else ():
            for phrase in phrases.FIGURATIVE.findall(fold(line.text)):
                if keywords(phrase) & keywords(self._cues.ask.text):
                    return True
        return False

    def _text_matches(self) -> list[int]:
        """Lines that use the question's words and have nothing to do with an attachment."""
        near = {place for batch in self._batches for place in (*batch.places, *self._reactions(batch))}
        return [place for place in self._matches.words if place not in near]

    def _in_date(self, batch: Batch) -> bool:
        """An old batch needs more than one stray word of a general question."""
        return not self._cues.general or self._cues.leaning > 0 or self._topic(batch) >= 0.5

    def _in_view(self, batch: Batch) -> bool:
        since = self._history[batch.items[-1].place :]
        if len(since) > _RECENT or batch.first.thread or self._cues.ask.at - since[0].at > _DAY:
            return False
        return all(new.at - old.at < LULL for old, new in zip(since, since[1:], strict=False))

    def _meant(self, batch: Batch) -> bool:
        cues = self._cues
        if self._moved_on(batch):
            return False
        if batch.first.author == cues.ask.author:
            return not cues.stands_alone(benefit=2 if self._just_sent(batch) else 0)
        if self._asker_reacted(batch) or cues.owners or cues.leaning > 1 or cues.places or not cues.subject:
            return not cues.stands_alone()
        spoke_before = any(self._substantial(line) for line in self._history[-_RECENT:])
        return not spoke_before and not cues.stands_alone()

    def _moved_on(self, batch: Batch) -> bool:
        """The question's words, or the asker's own later lines, belong to another matter."""
        if any(
            place > batch.places[0] - 10
            for place in self._text_matches()
            if self._matches.strength([place]) >= 0.3
        ):
            return True
        topic = frozenset[str]().union(*[words_of(self._history[place]) for place in batch.places])
        later = self._history[max(batch.places[-1], *self._reactions(batch), 0) + 1 :]
        patience = 600 if batch.first.author == self._cues.ask.author else 240
        return any(
            self._substantial(line) and line.at - batch.first.at > patience and not words_of(line) & topic
            for line in later
        )

    def _substantial(self, line: Line) -> bool:
        return line.author == self._cues.ask.author and len(words_of(line)) >= 4

    def _just_sent(self, batch: Batch) -> bool:
        """The asker posted it moments ago, and has said nothing else since."""
        ask, last = self._cues.ask, batch.places[-1]
        if batch.first.author != ask.author or ask.at - self._history[last].at > 150:
            return False
        return all(line.author != ask.author for line in self._history[last + 1 :])

    def _reactions(self, batch: Batch) -> list[int]:
        """The first few lines after it, until somebody posts another attachment or the chat pauses."""
        found = []
        for place in range(batch.places[-1] + 1, min(batch.places[-1] + 3, len(self._history))):
            line = self._history[place]
            if line.media or line.at - self._history[place - 1].at > 180:
                break
            found.append(place)
        return found

    def _asker_reacted(self, batch: Batch) -> bool:
        return any(self._history[place].author == self._cues.ask.author for place in self._reactions(batch))

    # Which of them is meant

    def _topic(self, batch: Batch) -> float:
        own = self._matches.strength(batch.places)
        return own + 0.5 * (self._matches.strength([*batch.places, *self._reactions(batch)]) - own)

    def _salience(self, batch: Batch) -> float:
        cues = self._cues
        age = max(cues.ask.at - self._history[batch.items[-1].place].at, 0)
        topic = self._topic(batch)
        return (
            (2.5 * (topic >= _ON_TOPIC) + 5 * min(topic, 1.5))
            + 2.5 * max(map(self._fit, batch.items))
            + 5 * _timely(batch.first.at, cues)
            + (1.5 if batch.first.author == cues.ask.author else 0.9 * self._asker_reacted(batch))
            + (0.4 + 1.5 * (cues.plural or bool(cues.places) or cues.comparing)) * (len(batch.items) > 1)
            + 0.4 * (batch.items[0].sort != "image")
            - 0.8 * log(2 + age / 60)
        )

    def _best(self, pool: Sequence[Batch]) -> Chosen:
        if not pool:
            return {}
        best, *others = sorted(reversed(pool), key=self._salience, reverse=True)
        fitting = self._fitting(best)
        if counted := self._counted(fitting if len(fitting) > 1 else self._run(best, pool)):
            return dict.fromkeys(counted, "ordinal")
        chosen = self._current(
            dict.fromkeys(self._narrowed(best)[:BUDGET], self._reason(best)), self._batches
        )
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

    def _current(self, chosen: Chosen, batches: Sequence[Batch]) -> Chosen:
        """Each attachment in the version that is wanted: the newest, unless the question says otherwise."""
        cues, current = self._cues, Chosen()
        for item, reason in chosen.items():
            line = versions(item, batches)
            if cues.comparing and len(chosen) == 1:
                current |= dict.fromkeys(line[-2:], "compared") | {item: reason}
            elif cues.wants_older:
                named = cues.subject & {word for word in keywords(item.media.name) if word[-1].isdigit()}
                current[item if named or item != line[-1] else line[-2:][0]] = reason
            elif cues.when or cues.owners or item == line[-1]:
                current[item] = reason
            else:
                current.setdefault(line[-1], "newest_version")
        return current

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
