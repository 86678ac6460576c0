"""Pick the earlier messages and attachments that a question is about."""

from collections.abc import Sequence

from .attachments import Attachments, Chosen
from .batches import LULL
from .cues import Cues, read_cues
from .exchange import exchange, words_of
from .model import BUDGET, WINDOW, Line, Pick, Scope, Selection
from .network import networks
from .ranker import rank
from .search import Matches
from .strands import REACH

Found = dict[int, str]
"""Places in the history, best first, each with its reason."""

_ANSWERS = 0.5  # a line that covers this much of the question's subject may hold the answer


def select(history: Sequence[Line], ask: Line) -> Selection:
    """`history` is oldest first and lacks `ask`. The same input always gives the same picks."""
    history = history[-WINDOW:]
    if not history:
        return Selection("plain", (), ())
    cues = read_cues(ask, {line.author for line in history})
    scope, messages, media = _choose(history, cues, Matches(history, cues.subject))
    # A file that is shared again keeps its id.
    own = {item.id for item in ask.media}
    files = {item.media.id: reason for item, reason in media.items() if item.media.id not in own}
    return Selection(
        scope,
        tuple(Pick(history[place].id, reason) for place, reason in messages.items())[:BUDGET],
        tuple(Pick(*pick) for pick in files.items())[:BUDGET],
    )


def _choose(history: Sequence[Line], cues: Cues, matches: Matches) -> tuple[Scope, Found, Chosen]:
    ask = cues.ask
    attachments = Attachments(history, cues, matches)
    thread = (
        [n for n, line in enumerate(history) if ask.thread in (line.id, line.thread)] if ask.thread else []
    )
    chain = _quote_chain(history, ask)
    if chain and chain != thread[:1]:
        media = attachments.of_quote(chain)
        around = _in_thread(history, thread, matches) if thread else exchange(history, chain[:1], ask.author)
        found = _merged(dict.fromkeys(chain, "quoted"), _carriers(media), around, _answers(matches))
        return "focused_reply", found, media
    if thread:
        media = attachments.of_thread(thread)
        found = _merged(_in_thread(history, thread, matches), _carriers(media), _beside(history, thread[0]))
        return "thread", _merged(found, _answers(matches)), media
    if ask.media:
        media = attachments.continued()
    else:
        media = attachments.named() or ({} if ask.reply_to else attachments.implied())
    if media:
        return "deictic_recent", _about(history, media, attachments.captions(media), ask), media
    return "plain", _unanchored(history, cues, matches), {}


def _merged(*founds: Found) -> Found:
    merged: Found = {}
    for found in founds:
        merged |= {place: reason for place, reason in found.items() if place not in merged}
    return merged


def _quote_chain(history: Sequence[Line], ask: Line) -> list[int]:
    """The quoted line, the line that it quotes, and one more."""
    chain, wanted = [], ask.reply_to
    for place in reversed(range(len(history) if wanted else 0)):
        if history[place].id == wanted:
            chain.append(place)
            wanted = history[place].reply_to
    return chain[:3]


def _in_thread(history: Sequence[Line], thread: Sequence[int], matches: Matches) -> Found:
    """Its first line, its last few, those that use the question's words, then the rest from the end."""
    matching = [place for place in matches.best_first() if place in thread][:3]
    first = {
        thread[0]: "thread"
        if history[thread[0]].thread not in (None, history[thread[0]].id)
        else "thread_start"
    }
    return _merged(first, dict.fromkeys([*thread[:-4:-1], *matching, *reversed(thread)], "thread"))


def _beside(history: Sequence[Line], root: int) -> Found:
    """Lines from just before a thread began that are plainly about the same thing."""
    topic = words_of(history[root])
    before = range(root - 1, max(root - 20, -1), -1)
    alike = [n for n in before if len(topic & words_of(history[n])) >= max(2, len(topic) / 3)]
    return dict.fromkeys(alike[:2], "before_thread")


def _carriers(media: Chosen) -> Found:
    return {item.place: "carries" for item in media}


def _about(history: Sequence[Line], media: Chosen, captions: Sequence[int], ask: Line) -> Found:
    """Words are worth more than a line that holds nothing but an attachment, so those come last."""
    carriers = _carriers(media)
    captioned = {place: reason for place, reason in carriers.items() if history[place].text.strip()}
    around = exchange(history, [*carriers, *captions], ask.author)
    return _merged(captioned, dict.fromkeys(captions, "caption"), around, carriers)


def _answers(matches: Matches) -> Found:
    """The lines that best cover the question's subject, if any covers enough of it."""
    best = matches.best_first()[:4]
    least = max(_ANSWERS, 0.45 * matches.strength(best[:1]))
    return {place: "shared_words" for place in best if matches.strength([place]) >= least}


def _unanchored(history: Sequence[Line], cues: Cues, matches: Matches) -> Found:
    """No quote, thread or attachment says what the question is about."""
    if cues.requests and cues.about_talk and (recap := _recap(history, cues, matches)):
        return recap
    answers = _answers(matches) if cues.requests else {}
    if _mid_exchange(history, cues.ask):
        ranked = _ranked(history, cues.ask)
        missed = [
            place for place in answers if matches.strength([place]) > 0.6 and not matches.used_in(ranked)
        ]
        return _merged(dict.fromkeys(missed[:1], "shared_words"), ranked)
    if answers and (cues.leaning < 2 or (max(answers) >= len(history) - REACH and not cues.points)):
        return _answered(history, answers, cues.ask)
    if (
        (cues.requests or cues.general)
        and cues.stands_alone()
        and not matches.used_in(range(len(history))[-REACH:])
    ):
        return {}
    return _merged(answers, _ranked(history, cues.ask))


def _answered(history: Sequence[Line], answers: Found, ask: Line) -> Found:
    """The lines that name the subject, and the talk around the best. The rest of the chat stays out."""
    best = next(iter(answers))
    found = _merged(answers, exchange(history, [best], ask.author))
    if history[best].author != ask.author:
        return found
    # The asker is returning to a matter of their own, so what else they and their helpers said counts.
    voices = {history[place].author for place in found}
    ranked = _ranked(history, ask)
    return _merged(found, {place: why for place, why in ranked.items() if history[place].author in voices})


def _recap(history: Sequence[Line], cues: Cues, matches: Matches) -> Found:
    """For "what did Ben say?" and "catch me up"."""
    newest = range(len(history) - 1, -1, -1)
    theirs = [n for n in (*matches.best_first(), *newest) if history[n].author in cues.people]
    if theirs:
        return _merged({theirs[0]: "named_person"}, exchange(history, theirs[:1], cues.ask.author))
    if cues.subject:
        return {}
    return dict.fromkeys([n for n in newest[:REACH] if words_of(history[n])], "latest")


def _mid_exchange(history: Sequence[Line], ask: Line) -> bool:
    """The asker has lately addressed somebody, or been addressed."""
    recent = [line for line in history[-REACH:] if ask.at - line.at < LULL]
    return any(
        line.mentions and (line.author == ask.author or ask.author in line.mentions) for line in recent
    )


def _ranked(history: Sequence[Line], ask: Line) -> Found:
    places = [len(history) - back for back in rank(history, ask, networks())]
    return {place: _relation(history[place], ask) for place in places}


def _relation(line: Line, ask: Line) -> str:
    if line.author == ask.author:
        return "own"
    return "addressed" if ask.author in line.mentions else "conversation"
