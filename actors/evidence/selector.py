"""Pick the earlier messages and attachments that a question is about."""

from collections.abc import Sequence

from .model import Line, Pick, Selection
from .words import terms

BUDGET = 8


def select(history: Sequence[Line], ask: Line) -> Selection:
    """`history` is oldest first and lacks `ask`."""
    wanted = {term for term in terms(ask.text) if len(term) > 3 or not term.isascii()}
    newest = history[::-1]
    found = [(line, "quoted") for line in newest if line.id == ask.reply_to]
    found += [(line, "thread") for line in newest if ask.thread and ask.thread in (line.id, line.thread)]
    found += [(line, "shared_words") for line in newest if wanted.intersection(terms(line.text))]
    found += [(line, "just_posted") for line in newest[:4]]
    reasons: dict[Line, str] = {}
    for line, reason in found:
        reasons.setdefault(line, reason)
    best = list(reasons.items())[:BUDGET]
    media = [Pick(item.id, reason) for line, reason in best for item in line.media]
    return Selection(
        "focused_reply" if ask.reply_to else "thread" if ask.thread else "plain",
        tuple(Pick(line.id, reason) for line, reason in best),
        tuple(media[:BUDGET]),
    )
