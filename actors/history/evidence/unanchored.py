"""The messages for a question that no quote, thread or attachment ties to anything."""

from collections.abc import Sequence

from .batches import LULL, PAUSE
from .cues import SUBSTANTIAL, Cues, size
from .exchange import exchange, words_of
from .model import Found, Line, merged
from .network import networks
from .ranker import rank
from .search import Matches
from .strands import REACH

_SESSION = (
    18 * 3600
)  # The ranker learned from a chat that never sleeps, so it cannot tell last week from now.


def unanchored(history: Sequence[Line], cues: Cues, matches: Matches) -> Found:
    """The ranker decides, unless the question says what it is about, or needs no context at all."""
    if cues.requests and cues.about_talk and (recap := _recap(history, cues, matches)):
        return recap
    answers = matches.answers() if cues.requests else {}
    if _mid_exchange(history, cues.ask):
        return _with_missed_answer(_ranked(history, cues.ask), answers, matches)
    recent = _session(history)
    convincing = cues.leaning < 2 and matches.strength(answers) > 0.6
    if answers and not cues.points and (convincing or max(answers) in recent):
        return _answered(history, answers, cues.ask)
    if matches.strength(recent) < 0.2 and _is_fresh(history, cues):
        return {}
    return merged(answers, _ranked(history, cues.ask))


def _is_fresh(history: Sequence[Line], cues: Cues) -> bool:
    """It can be understood alone, and the asker was not in the middle of explaining something."""
    ask = cues.ask
    patience = LULL / 2 if cues.leaning else PAUSE
    own = [line for line in history[-REACH:] if line.author == ask.author and ask.at - line.at < patience]
    explaining = any(size(words_of(line)) >= SUBSTANTIAL for line in own)
    return (cues.requests or cues.general) and cues.stands_alone() and not explaining


def _session(history: Sequence[Line]) -> range:
    """The places of the latest lines, back to about the start of their day."""
    recent = range(len(history))[-REACH:]
    return range(next(n for n in recent if history[-1].at - history[n].at < _SESSION), len(history))


def _with_missed_answer(ranked: Found, answers: Found, matches: Matches) -> Found:
    """The asker is busy with one matter, and may be asking about another."""
    best = list(answers)[:1]
    if matches.used_in(ranked) or matches.strength(best) <= 0.6:
        return ranked
    return merged(dict.fromkeys(best, "shared_words"), ranked)


def _answered(history: Sequence[Line], answers: Found, ask: Line) -> Found:
    """The lines that name the subject, and the talk around the best. The rest of the chat stays out."""
    best = next(iter(answers))
    found = merged(answers, exchange(history, [best], ask.author))
    if history[best].author != ask.author:
        return found
    # The asker is returning to a matter of their own. The ranker knows that case, but not who is a bystander.
    voices = {history[place].author for place in found}
    ranked = {place: why for place, why in _ranked(history, ask).items() if history[place].author in voices}
    return merged({best: answers[best]}, ranked) if best in ranked else merged(found, ranked)


def _recap(history: Sequence[Line], cues: Cues, matches: Matches) -> Found:
    """For "what did Ben say?" and "catch me up"."""
    newest = range(len(history) - 1, -1, -1)
    theirs = [n for n in (*matches.best_first(), *newest) if history[n].author in cues.people]
    if theirs:
        return merged({theirs[0]: "named_person"}, exchange(history, theirs[:1], cues.ask.author))
    if cues.subject:
        return {}
    return dict.fromkeys([n for n in reversed(_session(history)) if words_of(history[n])], "latest")


def _mid_exchange(history: Sequence[Line], ask: Line) -> bool:
    """The asker has lately addressed somebody, or been addressed."""
    recent = [line for line in history[-REACH:] if ask.at - line.at < LULL]
    return any(
        line.mentions and (line.author == ask.author or ask.author in line.mentions) for line in recent
    )


def _ranked(history: Sequence[Line], ask: Line) -> Found:
    places = [len(history) - back for back in rank(history[_session(history).start :], ask, networks())]
    return {place: _relation(history[place], ask) for place in places}


def _relation(line: Line, ask: Line) -> str:
    if line.author == ask.author:
        return "own"
    return "addressed" if ask.author in line.mentions else "conversation"
