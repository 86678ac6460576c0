"""What a model call used, as numbers."""

from collections.abc import Mapping
from typing import Any

from agent.usage_pricing import CanonicalUsage, estimate_usage_cost

from ...platforms.port import Spent


def read(agent: Any, details: Mapping[str, Any]) -> Spent | None:
    usage = details.get("usage")
    if not usage:
        return None
    counts = {
        key: usage.get(key) or 0
        for key in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    }
    model = str(details.get("response_model") or details.get("model"))
    cost = estimate_usage_cost(
        str(details.get("model")),
        CanonicalUsage(**counts),
        provider=details.get("provider"),
        base_url=details.get("base_url"),
    )
    window, compacts_at = _window(agent)
    return Spent(
        model,
        usage.get("prompt_tokens") or counts["input_tokens"],
        counts["output_tokens"],
        counts["cache_read_tokens"],
        counts["cache_write_tokens"],
        window,
        compacts_at,
        None if cost.amount_usd is None else float(cost.amount_usd),
    )


def _window(agent: Any) -> tuple[int | None, float | None]:
    """Hermes falls back to a default for a model that it does not know. That would be a guess."""
    from agent.model_metadata import DEFAULT_FALLBACK_CONTEXT
    from hermes_cli.config import load_config_readonly

    compressor = agent.context_compressor
    model = load_config_readonly().get("model")
    configured = isinstance(model, Mapping) and model.get("context_length")
    if not configured and compressor.context_length == DEFAULT_FALLBACK_CONTEXT:
        return None, None
    compacts_at = (
        compressor.threshold_tokens / compressor.context_length if agent.compression_enabled else None
    )
    return compressor.context_length, compacts_at
