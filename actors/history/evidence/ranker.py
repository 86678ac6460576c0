"""The learned ranker: which recent lines are in the question's conversation?

Three networks run in turn. `link` untangles the history, `parent` guesses which line the question
answers, and `member` weighs that guess against everything else to give each line its chance.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

from .features import Survey
from .model import BUDGET, Line
from .network import Features, Network, Options
from .remarks import remark
from .strands import REACH, Membership, Strands, together

_FINALISTS = 18
_PARENT_BONUS = 2.0  # missing the very line that is answered costs more than missing another
_GREED = 2.0  # above 1, a doubtful line is taken rather than left


def rank(history: Sequence[Line], ask: Line, networks: Mapping[str, Network]) -> list[int]:
    """How far back each line worth returning is, best first: 1 is the latest."""
    strands = Strands(networks["link"].shares)
    for line in history[-REACH:]:
        strands.add(line)
    survey = Survey(strands, remark(ask))
    candidates = survey.candidates()
    parents = networks["parent"].shares(candidates)
    answered = _given_a_parent(candidates, parents)
    final = finalists(survey, candidates, parents)
    chances = dict(zip(final.each, networks["member"].chances(final), strict=True))
    worth = {back: chance + _PARENT_BONUS * answered[back] for back, chance in chances.items()}
    best = sorted(worth, key=worth.__getitem__, reverse=True)[:BUDGET]
    count = _best_count([worth[back] for back in best], min(sum(chances.values()), BUDGET))
    return best[:count]


def _best_count(worths: Sequence[float], needed: float) -> int:
    """How many of the best to take for the highest expected F1."""
    return max(range(1, len(worths) + 1), key=lambda count: sum(worths[:count]) / (count + _GREED * needed))


def _given_a_parent(candidates: Options, parents: Sequence[float]) -> dict[int, float]:
    total = sum(parents[:-1])
    return {back: share / total for back, share in zip(candidates.each, parents, strict=False)}


def finalists(survey: Survey, candidates: Options, parents: Sequence[float]) -> Options:
    """The likeliest candidates, with what the guess at the parent says of each added to its features."""
    answered = _given_a_parent(candidates, parents)
    strands: Membership = defaultdict(float)
    authors: dict[str, float] = defaultdict(float)
    for back, share in answered.items():
        authors[survey.remarks[back].line.author] += share
        for strand, inside in survey.members[back].items():
            strands[strand] += share * inside
    joined = {back: together(survey.members[back], strands) for back in answered}
    newer = dict(zip(joined, accumulate(joined.values(), initial=0.0), strict=False))

    def promise(back: int) -> float:
        author = authors[survey.remarks[back].line.author]
        return (answered[back] + joined[back] + 0.3 * author + 0.02) / (back + 5)

    def extended(back: int) -> Features:
        old = survey.remarks[back]
        addressee = max([authors.get(name, 0.0) for name in old.to], default=-1.0)
        guess = (answered[back], joined[back], newer[back], authors[old.line.author], addressee)
        return (*candidates.each[back], *guess)

    return Options(
        (*candidates.common, parents[-1], max(answered.values()), max(strands.values())),
        {back: extended(back) for back in sorted(answered, key=promise)[-_FINALISTS:]},
    )
