"""Choose attachments as a person would."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from . import phrases
from .batches import LULL, Batch, Item, find_batches
from .cues import Cues
from .implied import IN_VIEW, is_implied, just_sent
from .keywords import keywords
from .model import BUDGET, Line
from .remarks import gist
from .salience import ON_TOPIC, Salience
from .search import Matches
from .versions import revised, wanted_versions

Chosen = dict[Item, str]
"""Attachments, best first, each with its reason."""

_WEIGHED = 40  # batches: the newest, besides those that use the question's words


class Attachments:
    def __init__(self, history: Sequence[Line], cues: Cues, matches: Matches) -> None:
        self._history, self._cues, self._matches = history, cues, matches
        self._batches = find_batches(history)
        self._salience = Salience(history, self._batches, cues, matches)

    def of_quote(self, chain: Sequence[int]) -> Chosen:
        """`chain` is the quoted line, then the line that it quotes, and so on."""
        for place in chain:
            for batch in reversed(self._batches):
                if place in batch.places:
                    own = [item for item in batch.items if item.place == place]
                    items = own if own and not self._cues.plural else batch.items
                    fitting = [item for item in items if self._salience.fit(item)]
                    chosen = dict.fromkeys(self._counted(fitting) or fitting, "quoted")
                    return chosen | self._named() if self._cues.comparing or not chosen else chosen
        return self._named()

    def of_thread(self, places: Sequence[int]) -> Chosen:
        cues, thread = self._cues, set(places)
        inside = [batch for batch in self._batches if not thread.isdisjoint(batch.places)]
        if not inside:
            return self._named()
        if self._salience.nouns or cues.owners or cues.places or any(map(self._salience.topic, inside)):
            return self._best(self._eligible(inside)) or self._named()
        if cues.figurative or (cues.stands_alone(benefit=1) and not self._matches.used_in(places)):
            return {}
        items = [item for batch in inside for item in batch.items]
        items = items[:BUDGET] if len(inside) == 1 else items[-BUDGET:]
        return wanted_versions(dict.fromkeys(items, "thread"), inside, cues)

    def of_question(self) -> Chosen:
        """With no quote or thread to go by."""
        cues, ask = self._cues, self._cues.ask
        if ask.media and not cues.comparing and cues.owners <= {ask.author}:
            # Its own attachments are what it means, and may be the end of a batch.
            own = [batch for batch in self._batches[-1:] if just_sent(batch, self._history, ask)]
            return {item: "just_posted" for batch in own for item in batch.items}
        # A quote that we do not hold is what it means, whatever else is in view.
        return self._named() or ({} if ask.reply_to else self._implied())

    def introductions(self, chosen: Chosen) -> list[int]:
        """The places of the text that introduces a batch, when only some of it is chosen by position."""
        counted = {item for item, reason in chosen.items() if reason == "ordinal"}
        batches = [batch for batch in self._batches if not counted.isdisjoint(batch.items)]
        return [place for batch in batches for place in batch.places if self._history[place].text.strip()]

    # Which batches could be meant

    def _named(self) -> Chosen:
        """By sort, by owner or by subject."""
        cues, pool = self._cues, self._eligible(self._batches)
        if self._salience.nouns:
            return self._best([batch for batch in pool if not self._salience.is_far_fetched(batch)])
        if cues.owners and cues.posted:
            return self._best(pool)
        if cues.about_talk:
            return self._best(self._spoken(pool))
        if not cues.subject and phrases.VERSIONS.occurs(gist(cues.ask)):
            return self._best(revised(pool[-BUDGET:]))
        return self._best(list(filter(self._salience.is_the_subject, pool)))

    def _spoken(self, pool: Sequence[Batch]) -> list[Batch]:
        """For "what did Ben say?": a voice message, if that is how he last spoke."""
        cues, history = self._cues, self._history
        if cues.subject or not phrases.SAID.occurs(gist(cues.ask)):
            return []
        speakers = cues.people or {line.author for line in history} - {cues.ask.author}
        last = [n for n in range(len(history))[-IN_VIEW:] if history[n].author in speakers][-1:]
        return [batch for batch in pool if batch.items[-1].sort == "audio" and set(last) & set(batch.places)]

    def _implied(self) -> Chosen:
        cues = self._cues
        if cues.nouns or cues.about_talk or cues.figurative:
            return {}
        recent = [
            batch for batch in self._eligible(self._batches[-BUDGET:]) if not self._salience.has_rival(batch)
        ]
        return self._best([batch for batch in recent if is_implied(batch, self._history, cues)])

    def _eligible(self, batches: Sequence[Batch]) -> list[Batch]:
        owners = self._cues.owners
        if owners == {self._cues.ask.author} and all(batch.first.author not in owners for batch in batches):
            owners = frozenset()  # "My" was said of something else.
        owned = [batch for batch in batches if not owners or batch.first.author in owners]
        fitting = [batch for batch in owned if any(map(self._salience.fit, batch.items))]
        older = [
            batch for batch in fitting[:-_WEIGHED] if self._cues.when or self._matches.used_in(batch.places)
        ]
        return older + fitting[-_WEIGHED:]

    # Which of them, and how much of it

    def _best(self, pool: Sequence[Batch]) -> Chosen:
        if not pool:
            return {}
        best, *others = sorted(pool, key=lambda batch: (self._salience(batch), batch.places), reverse=True)
        fitting = self._fitting(best)
        if counted := self._counted(fitting if len(fitting) > 1 else _run(best, pool)):
            return dict.fromkeys(counted, "ordinal")
        chosen = dict.fromkeys(self._narrowed(best)[:BUDGET], self._reason(best))
        chosen = wanted_versions(chosen, self._batches, self._cues)
        companions = self._companions(best, others, alone=len(chosen) == 1)
        chosen |= dict.fromkeys(companions, "compared")
        return (
            {item: chosen[item] for item in self._by_turns(chosen)} if len(self._cues.owners) > 1 else chosen
        )

    def _by_turns(self, items: Iterable[Item]) -> list[Item]:
        """One of each poster's first, so that a cut at the end leaves nobody out."""
        by_author: dict[str, list[Item]] = {}
        for item in items:
            by_author.setdefault(self._history[item.place].author, []).append(item)
        return [item for turn in zip_longest(*by_author.values()) for item in turn if item]

    def _fitting(self, batch: Batch) -> list[Item]:
        best = max(map(self._salience.fit, batch.items))
        return [item for item in batch.items if self._salience.fit(item) == best]

    def _counted(self, items: Sequence[Item]) -> list[Item]:
        count = len(items)
        indexes = {n - 1 if n > 0 else count + n if n else count // 2 for n in self._cues.places}
        return [item for index, item in enumerate(items) if index in indexes] if count > 1 else []

    def _narrowed(self, batch: Batch) -> list[Item]:
        """The items whose own caption or name fits best. One with no caption shares the previous one."""
        if not self._matches.used_in(batch.places):
            return self._fitting(batch)
        scores, caption = {}, frozenset[str]()
        for item in self._fitting(batch):
            caption = keywords(gist(self._history[item.place])) or caption
            scores[item] = len(self._cues.subject & (caption | keywords(item.media.name)))
        top = max(scores.values())
        best = [item for item, score in scores.items() if score == top]
        return list(scores) if len(best) == 1 and (self._cues.comparing or self._cues.plural) else best

    def _reason(self, batch: Batch) -> str:
        if self._cues.owners:
            return "named_person"
        if self._salience.topic(batch) >= ON_TOPIC:
            return "shared_words"
        return "pointed_at" if self._salience.nouns or self._cues.points else "just_posted"

    def _companions(self, best: Batch, others: Sequence[Batch], *, alone: bool) -> list[Item]:
        """Other attachments that the question also names, or that it needs for a comparison."""
        cues = self._cues
        wants_several = cues.comparing or cues.plural
        if not (wants_several or len(cues.owners) > 1 or len(self._salience.nouns) > 1):
            return []
        met, extra = self._salience.claims(best), []
        for batch in others:
            if claims := self._salience.claims(batch) - met:
                met |= claims
                extra += self._narrowed(batch)
        if alone and wants_several and not extra:
            return _run(best, others)[-BUDGET:] or self._earlier_try(best)
        return extra

    def _earlier_try(self, best: Batch) -> list[Item]:
        """For "compare both versions", when nothing marks the two as versions."""
        if not (self._cues.wants_older or phrases.VERSIONS.occurs(gist(self._cues.ask))):
            return []
        own = [batch for batch in self._batches if batch.first.author == best.first.author]
        before = [item for batch in own[: own.index(best)][-1:] for item in batch.items]
        return before if [item.sort for item in before] == [best.items[0].sort] else []


def _run(best: Batch, pool: Sequence[Batch]) -> list[Item]:
    """Attachments of one sort that were posted one by one, around the same time."""
    near = [batch for batch in pool if abs(batch.first.at - best.first.at) < LULL]
    return sorted(
        (item for batch in near for item in batch.items if item.sort == best.items[0].sort),
        key=lambda item: item.place,
    )
