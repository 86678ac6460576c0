"""What a model call used, as numbers. It asks nothing of the network: Hermes has worked it all out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from ...platforms.port import Spent

# An agent's running totals at its previous call: dollars and compactions.
_totals: WeakKeyDictionary[Any, tuple[float, int]] = WeakKeyDictionary()


class Uncounted(Exception):
    """Hermes reports usage in a form that we cannot read. Taking that for zero would lift every budget."""


def read(agent: Any, details: Mapping[str, Any]) -> Spent | None:
    """None if the provider reported no usage. Raises `Uncounted`."""
    if "usage" not in details:
        raise Uncounted("Hermes no longer reports usage")
    if not (usage := details["usage"]):
        return None
    if not (
        isinstance(usage, Mapping)
        and "output_tokens" in usage
        and ("prompt_tokens" in usage or "input_tokens" in usage)
    ):
        raise Uncounted("Hermes reports usage under unknown names")
    fresh, output, cache_read, cache_write = (
        usage.get(f"{kind}_tokens") or 0 for kind in ("input", "output", "cache_read", "cache_write")
    )
    spent = Spent(
        str(details.get("response_model") or details.get("model")),
        usage.get("prompt_tokens") or fresh + cache_read + cache_write,
        output,
        cache_read,
        cache_write,
        messages=details.get("message_count") or 0,
    )
    # Budgets depend on the tokens, so a field that Hermes has renamed must cost only its own figure.
    for add in (_with_totals, _with_window):
        with suppress(AttributeError, ImportError, TypeError):
            spent = add(spent, agent)
    return spent


def _with_totals(spent: Spent, agent: Any) -> Spent:
    dollars_before, compactions_before = _totals.get(agent, (0.0, 0))
    dollars, compactions = agent.session_estimated_cost_usd, agent.context_compressor.compression_count
    _totals[agent] = dollars, compactions
    usd = None if agent.session_cost_status == "unknown" else max(dollars - dollars_before, 0.0)
    return replace(spent, usd=usd, compacted=compactions > compactions_before)


def _with_window(spent: Spent, agent: Any) -> Spent:
    compressor = agent.context_compressor
    window = compressor.context_length
    if not window or (not agent._config_context_length and window in _guesses(agent)):
        return spent
    compacts_at = compressor.threshold_tokens / window if agent.compression_enabled else None
    return replace(spent, window=window, compacts_at=compacts_at)


def _guesses(agent: Any) -> set[int]:
    """What Hermes assumes when nobody tells it: a default, or for your own server the family's usual size."""
    from agent.model_metadata import DEFAULT_CONTEXT_LENGTHS, DEFAULT_FALLBACK_CONTEXT

    families = DEFAULT_CONTEXT_LENGTHS if str(agent.provider).startswith(("custom", "local")) else {}
    return {
        DEFAULT_FALLBACK_CONTEXT,
        *(size for name, size in families.items() if name in agent.model.lower()),
    }
