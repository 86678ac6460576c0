"""Ranking by relevance to a question. Pure."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..history.evidence.keywords import keywords
from ..store.memories import Memory

T = TypeVar("T")
MAX_EXCHANGES = 4
# With nothing relevant, a fresh session still hears what was last talked about.
_LATEST_WHEN_FRESH = 2
# After this, the agent may have compacted or reset the transcript that held an exchange.
_IN_MIND_SECONDS = 3600
# Matches this much weaker than the best one are noise.
_FLOOR = 0.3


def rank(items: Sequence[T], text_of: Callable[[T], str], query: str) -> list[T]:
    """Those that share terms with the query, by BM25; of equals, the later first."""
    wanted = set(keywords(query))
    documents = [Counter(keywords(text_of(item))) for item in items]
    holders = Counter(term for document in documents for term in wanted & document.keys())
    mean_length = sum(document.total() for document in documents) / max(len(documents), 1) or 1

    def score(document: Counter[str]) -> float:
        damping = 1.2 * (0.25 + 0.75 * document.total() / mean_length)
        return sum(
            math.log(1 + (len(documents) - holders[term] + 0.5) / (holders[term] + 0.5))
            * document[term]
            / (document[term] + damping)
            for term in sorted(wanted & document.keys())
        )

    scored = sorted(((score(document), index) for index, document in enumerate(documents)), reverse=True)
    return [items[index] for value, index in scored if value > _FLOOR * scored[0][0]]


def searchable(memory: Memory) -> str:
    return f"{memory.text}\n{memory.answer}"


def recall(memories: Sequence[Memory], question: str, session: str, fresh: bool, now: float) -> list[Memory]:
    """Best first. Notes were saved on purpose, so they follow even where no word matches."""
    unseen = [
        memory
        for memory in memories
        if memory.kind == "note" or memory.session != session or memory.at < now - _IN_MIND_SECONDS
    ]
    relevant = rank(unseen, searchable, question)
    picks = [memory for memory in relevant if memory.kind == "note"]
    picks += [memory for memory in relevant if memory.kind != "note"][:MAX_EXCHANGES]
    picks += [memory for memory in reversed(unseen) if memory.kind == "note"]
    if fresh and not relevant:
        picks += [memory for memory in reversed(unseen) if memory.kind != "note"][:_LATEST_WHEN_FRESH]
    return list(dict.fromkeys(picks))
