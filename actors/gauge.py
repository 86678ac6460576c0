"""Reading how full the context window is from each model call. Pure."""

from ..platforms.port import Spent
from .store.gauges import Gauge

# Within one session a prompt only grows, unless it was compacted.
_COMPACTED_BELOW = 0.7


def advance(last: Gauge | None, spent: Spent, session: str, turn: str, now: float) -> Gauge:
    used, window = spent.input_tokens, spent.window
    same = last if last and (last.session, last.model) == (session, spent.model) else None
    compacted = same is not None and used < _COMPACTED_BELOW * same.used
    peak = same.peak if same else None
    if window and used > window / 2:
        peak = max(used, peak or 0) if same and same.turn == turn else used
    return Gauge(
        spent.model,
        session,
        now,
        used,
        window,
        (same.compactions if same else 0) + compacted,
        peak,
        turn,
        spent.compacts_at,
    )
