"""Reading how full the context window is from each model call. Pure."""

from dataclasses import replace

from ...platforms.port import Spent
from ..store.gauges import Compaction, Gauge

_SHRUNK_BELOW = 0.7


def advance(last: Gauge | None, spent: Spent, turn: str, now: float) -> Gauge:
    used, window = spent.input_tokens, spent.window
    last = last or Gauge(spent.model, now, used, window)
    compacted = spent.compacted or _compacted_between_turns(last, spent)
    gauge = replace(
        last,
        model=spent.model,
        at=now,
        used=used,
        window=window,
        compacts_at=spent.compacts_at,
        messages=spent.messages,
        compactions=last.compactions + compacted,
        last_compaction=Compaction(now, last.used, used) if compacted else last.last_compaction,
        turn=turn,
        turn_compactions=(last.turn_compactions if last.turn == turn else 0) + compacted,
    )
    peak = max(used, last.peak or 0) if last.peak_turn == turn else used
    if window and peak > window / 2:
        return replace(gauge, peak=peak, peak_turn=turn, peak_at=now, peak_compactions=gauge.turn_compactions)
    return gauge


def _compacted_between_turns(last: Gauge, spent: Spent) -> bool:
    """The gateway does that without telling the agent.

    Fewer tokens alone prove nothing, since evidence and tools differ from turn to turn. But neither
    changes the number of messages, which otherwise only grows.
    """
    return spent.messages < last.messages and spent.input_tokens < _SHRUNK_BELOW * last.used
