"""Ranking a chat's lines for a question: BM25, a share of the neighbours' scores, and who is named.

An answer seldom repeats the question's words. It stands near a line that does.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ...store.index import Index, Scope
from ..evidence.keywords import COMMON
from ..evidence.words import fold
from . import terms

MAX_HITS = 1000
_SEEDS = 100
_MAX_QUESTION_CHARS = 2000
_MAX_TERMS = 40
# The rarest terms are read first. Past this many postings, the rest say too little to be worth the time.
_MAX_POSTINGS = 20_000
_WIDTH = 30
_REPLY_SHARE = 0.5
_NEAR_ENOUGH = 1.5
_NAMED_SPEAKER = 1.5
# Words about the asking, which the lines that hold the answer do not use.
_ASKING = frozenset(terms.of("summarize summarise summary discuss discussion mention talk opinion regarding"))


@dataclass(frozen=True, slots=True)
class Ranking:
    # Best first.
    lines: list[int]
    # By line, the share of the question's terms that it holds itself, weighed by their rarity.
    matches: dict[int, float]


def rank(
    index: Index, question: str, scope: Scope, names: Mapping[str, str], bystanders: int = MAX_HITS
) -> Ranking:
    """`names` are the chat's speakers, by id. `bystanders` is how many lines may rank by nearness alone."""
    question = question[:_MAX_QUESTION_CHARS]
    named = named_in(question, names)
    asked = [term for term in dict.fromkeys(terms.of(question)) if term not in _ASKING]
    their_names = {term for person in named for term in terms.of(names[person])}
    worth, whole = _worth(index, ([term for term in asked if term not in their_names] or asked)[:_MAX_TERMS])
    own = index.best(worth, scope, MAX_HITS)
    scores = defaultdict(float, own)
    around = index.around(list(own)[:_SEEDS], _WIDTH)
    for line, (before, after) in around.items():
        for side, share in ((before, _REPLY_SHARE / 2), (after, _REPLY_SHARE)):
            for distance, neighbour in enumerate(side[:3]):
                scores[neighbour] += own[line] * share / 2**distance
    for term, rarity in worth.items():
        # Each term counts for less the more often it is near, so a stretch that has them all comes first.
        for line, near in _nearness(index.holding(term, around), around).items():
            scores[line] += terms.FULL_WEIGHT * rarity * near / (near + _NEAR_ENOUGH)
    if named:
        for line in index.among(scores, replace(scope, speakers=tuple(named))):
            scores[line] *= _NAMED_SPEAKER
    best_first = sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)
    beside = index.among([line for line in best_first if line not in own][:bystanders], scope)
    best_first = [line for line in best_first if line in own or line in beside]
    # A term that is said once in a line of usual length gets about half of the full weight.
    return Ranking(best_first, {line: score / (whole * terms.FULL_WEIGHT / 2) for line, score in own.items()})


def _nearness(holders: list[int], around: Mapping[int, tuple[list[int], list[int]]]) -> dict[int, float]:
    near = defaultdict[int, float](float)
    for line in holders:
        near[line] += 1
        for side in around[line]:
            for distance, neighbour in enumerate(side, 1):
                near[neighbour] += 1 - distance / (_WIDTH + 1)
    return near


def _worth(index: Index, asked: Collection[str]) -> tuple[dict[str, float], float]:
    """The terms to look up with their inverse frequencies, and the sum of those over all that were asked."""
    size, holders = index.size(), index.holders(asked)
    rarity = {term: math.log(1 + (max(size - n, 0) + 0.5) / (max(n, 1) + 0.5)) for term, n in holders.items()}
    worth, postings = dict[str, float](), 0
    for term in sorted(filter(holders.get, holders), key=holders.__getitem__):
        if worth and (postings + holders[term]) > _MAX_POSTINGS:
            break
        worth[term], postings = rarity[term], postings + holders[term]
    return worth, sum(rarity.values())


def named_in(text: str, names: Mapping[str, str]) -> list[str]:
    """The ids of those whose whole name is in the text, and those whose first name is in the rest."""
    text = fold(text)

    def is_there(name: str) -> bool:
        pattern = rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])"
        return len(name) > 1 and name in text and name not in COMMON and bool(re.search(pattern, text))

    folded = {person: fold(name) for person, name in names.items()}
    whole = [person for person, name in folded.items() if is_there(name)]
    for person in whole:
        text = text.replace(folded[person], " ")
    return whole + [
        person for person, name in folded.items() if person not in whole and is_there(name.partition(" ")[0])
    ]
