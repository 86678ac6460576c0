"""Pick the earlier messages and attachments that a question is about.

A quote anchors it first, then a thread, then the attachments that it means. Failing all three, the learned
ranker looks for its conversation.
"""

from collections.abc import Sequence

from .attachments import Attachments, Chosen
from .cues import Cues, read_cues
from .exchange import exchange, words_of
from .model import BUDGET, WINDOW, Found, Line, Pick, Scope, Selection, merged
from .search import Matches
from .unanchored import unanchored


def select(history: Sequence[Line], ask: Line) -> Selection:
    """`history` is oldest first and lacks `ask`. The same input always gives the same picks."""
    history = history[-WINDOW:]
    if not history:
        return Selection("plain", (), ())
    scope, messages, media = _choose(history, read_cues(ask, {line.author for line in history}))
    # A file that is shared again keeps its id.
    own = {item.id for item in ask.media}
    files = {item.media.id: reason for item, reason in media.items() if item.media.id not in own}
    return Selection(
        scope,
        tuple(Pick(history[place].id, reason) for place, reason in messages.items())[:BUDGET],
        tuple(Pick(*pick) for pick in files.items())[:BUDGET],
    )


def _choose(history: Sequence[Line], cues: Cues) -> tuple[Scope, Found, Chosen]:
    ask, matches = cues.ask, Matches(history, cues.subject)
    attachments = Attachments(history, cues, matches)
    thread, chain = _thread(history, ask), _quote_chain(history, ask)
    if chain and chain != thread[:1]:
        media = attachments.of_quote(chain)
        around = _in_thread(history, thread, matches) if thread else exchange(history, chain[:1], ask.author)
        found = merged(dict.fromkeys(chain, "quoted"), around, _carriers(media), matches.answers())
        return "focused_reply", found, media
    if thread:
        media = attachments.of_thread(thread)
        inside, before = _in_thread(history, thread, matches), _before_thread(history, thread[0])
        return "thread", merged(inside, _carriers(media), before, matches.answers()), media
    if media := attachments.of_question():
        return "deictic_recent", _about(history, media, attachments.introductions(media), ask), media
    return "plain", unanchored(history, cues, matches), {}


def _thread(history: Sequence[Line], ask: Line) -> list[int]:
    return [n for n, line in enumerate(history) if ask.thread and ask.thread in (line.id, line.thread)]


def _quote_chain(history: Sequence[Line], ask: Line) -> list[int]:
    """The quoted line, the line that it quotes, and one more."""
    chain, wanted = [], ask.reply_to
    for place in reversed(range(len(history))):
        if history[place].id == wanted:
            chain.append(place)
            wanted = history[place].reply_to
    return chain[:3]


def _in_thread(history: Sequence[Line], thread: Sequence[int], matches: Matches) -> Found:
    """Its first line, its last three, those that use the question's words, then the rest from the end."""
    first = history[thread[0]]
    start = {thread[0]: "thread_start" if first.thread in (None, first.id) else "thread"}
    matching = [place for place in matches.best_first() if place in thread][:3]
    return merged(start, dict.fromkeys([*thread[:-4:-1], *matching, *reversed(thread)], "thread"))


def _before_thread(history: Sequence[Line], root: int) -> Found:
    """Lines from just before a thread began that are plainly about the same thing."""
    topic = words_of(history[root])
    before = range(root)[:-20:-1]
    alike = [place for place in before if len(topic & words_of(history[place])) >= max(2, len(topic) / 3)]
    return dict.fromkeys(alike[:2], "before_thread")


def _carriers(media: Chosen) -> Found:
    return {item.place: "carries" for item in media}


def _about(history: Sequence[Line], media: Chosen, introductions: Sequence[int], ask: Line) -> Found:
    """Words are worth more than a line that holds nothing but an attachment, so those come last."""
    carriers = _carriers(media)
    captioned = {place: reason for place, reason in carriers.items() if history[place].text.strip()}
    around = exchange(history, [*carriers, *introductions], ask.author)
    return merged(captioned, dict.fromkeys(introductions, "caption"), around, carriers)
