"""Is a question that names no attachment about one all the same?"""

from collections.abc import Sequence
from itertools import pairwise

from . import phrases
from .batches import LULL, Batch
from .cues import SUBSTANTIAL, Cues, size
from .exchange import words_of
from .model import Line
from .remarks import gist

IN_VIEW = 30  # lines; an older attachment has to be named


def is_implied(batch: Batch, history: Sequence[Line], cues: Cues) -> bool:
    """It is still in view, nothing has taken its place, and the question needs something to be about."""
    if not _in_view(batch, history, cues) or _moved_on(batch, history, cues):
        return False
    return not (
        _is_on_another_subject(batch, history, cues) or cues.stands_alone(_benefit(batch, history, cues))
    )


def _is_on_another_subject(batch: Batch, history: Sequence[Line], cues: Cues) -> bool:
    """The question has a subject of its own, and what was said of the pictures is about something else."""
    if (
        cues.leaning > 1
        or size(cues.subject) < 2
        or batch.items[0].sort != "image"
        or just_sent(batch, history, cues.ask)
    ):
        return False
    said = {word for line in history[batch.places[0] :] for word in words_of(line)}
    captions = {word for place in batch.places for word in words_of(history[place])}
    return said.isdisjoint(cues.subject) and (batch.asked_at is not None or size(captions) >= SUBSTANTIAL)


def just_sent(batch: Batch, history: Sequence[Line], ask: Line) -> bool:
    """The asker posted it moments ago, and has said nothing else since."""
    last = batch.places[-1]
    if batch.first.author != ask.author or ask.at - history[last].at > 150:
        return False
    return all(line.author != ask.author for line in history[last + 1 :])


def involves(batch: Batch, history: Sequence[Line], person: str) -> bool:
    return any(history[place].author == person for place in (batch.places[0], *batch.reactions))


def is_for_fun(batch: Batch, history: Sequence[Line]) -> bool:
    """People laughed or admired, so it was not posted to be worked on."""
    lines = [history[place] for place in (*batch.places, *batch.reactions)]
    return any(phrases.DELIGHT.occurs(gist(line)) for line in lines)


def _in_view(batch: Batch, history: Sequence[Line], cues: Cues) -> bool:
    ask, since = cues.ask, history[batch.items[-1].place :]
    age = ask.at - since[0].at
    if len(since) > IN_VIEW or batch.first.thread or age > 24 * 3600:
        return False
    lulls = [n for n, (old, new) in enumerate(pairwise(since), 1) if new.at - old.at >= LULL]
    if not lulls:
        return True
    if batch.items[0].sort != "image" and age < 3600 and len(since) - lulls[0] <= 2:
        return True  # A stray line or two do not bury a document.
    # Talk that began after a lull takes its place, except for a poster who had no part in that talk.
    waiting = batch.first.author == ask.author and all(
        line.author != ask.author for line in since[lulls[0] :]
    )
    counted = bool(cues.places) and len(batch.items) > 1
    return age < 3 * 3600 and not cues.subject and (waiting or cues.plural or counted)


def _moved_on(batch: Batch, history: Sequence[Line], cues: Cues) -> bool:
    """Something else has come up that the asker is more likely to mean."""
    asker = cues.ask.author
    involved = involves(batch, history, asker)
    lone_picture = len(batch.items) == 1 and batch.items[0].sort == "image"
    topic = {word for place in batch.places for word in words_of(history[place])}
    patience = 600 if batch.first.author == asker else 240
    for line in history[max(*batch.places, *batch.reactions, 0) + 1 :]:
        words = words_of(line)
        if not words & topic and line.at - batch.first.at >= patience:
            if line.author == asker and size(words) >= SUBSTANTIAL:
                return True
            if lone_picture and not involved and size(words) >= 2 * SUBSTANTIAL + 1:
                return True
    if involved or cues.owners or cues.places or cues.leaning > 1 or not cues.subject:
        return False
    own = [line for line in history[-IN_VIEW:] if line.author == asker and line.at > batch.first.at - LULL]
    return any(size(words_of(line)) >= SUBSTANTIAL for line in own)


def _benefit(batch: Batch, history: Sequence[Line], cues: Cues) -> int:
    """How many more words of its own the question may have, and still be about this batch."""
    if just_sent(batch, history, cues.ask):
        return 3
    if is_for_fun(batch, history):
        return -1
    involved = involves(batch, history, cues.ask.author)
    if len(batch.items) > 1 or batch.items[0].sort != "image":
        return int(involved or batch.places[-1] == len(history) - 1)
    return 1 if involved and batch.reactions else 0 if involved else -1
