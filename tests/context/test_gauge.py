from dataclasses import replace
from types import SimpleNamespace

import pytest
from hermes_troupe.actors.store.gauges import Compaction
from hermes_troupe.actors.turns.gauge import advance
from hermes_troupe.platforms.port import Spent
from hermes_troupe.runtime.hermes import spending


def after(*calls):
    """Each call is (turn, tokens, messages), perhaps with changes to its `Spent`. A second apart."""
    gauge = None
    for now, (turn, tokens, messages, *changes) in enumerate(calls):
        spent = replace(Spent("m", tokens, 10, window=1000, messages=messages), **dict(*changes))
        gauge = advance(gauge, spent, turn, now)
    return gauge


def test_a_turn_with_less_evidence_is_no_compaction():
    gauge = after(("a1", 900, 2), ("a2", 100, 4))
    assert (gauge.used, gauge.compactions, gauge.last_compaction) == (100, 0, None)


def test_a_stopped_turns_dropped_messages_are_no_compaction():
    assert after(("a1", 400, 8), ("a2", 390, 7)).compactions == 0


def test_a_compaction_counts_even_when_it_saves_little():
    gauge = after(("a1", 800, 30), ("a1", 790, 30, {"compacted": True}))
    assert (gauge.compactions, gauge.last_compaction) == (1, Compaction(1, 800, 790))


def test_the_gateways_own_compaction_between_turns_counts():
    assert after(("a1", 900, 60), ("a2", 200, 8), ("a3", 250, 10)).compactions == 1


def test_the_peak_is_that_of_the_last_turn_past_half():
    long_turn = [("a1", 600, 2), ("a1", 800, 40), ("a1", 300, 8, {"compacted": True}), ("a2", 400, 10)]
    gauge = after(*long_turn)
    assert (gauge.peak, gauge.peak_at, gauge.peak_compactions) == (800, 2, 1)
    gauge = after(*long_turn, ("a3", 450, 12), ("a3", 550, 14))
    assert (gauge.peak, gauge.peak_compactions) == (550, 0)
    assert after(("a1", 500, 2)).peak is None
    assert after(("a1", 900, 2, {"window": None})).peak is None


class Agent:
    def __init__(self, window=200_000, configured=None, provider="anthropic", model="claude-sonnet-4"):
        self.context_compressor = SimpleNamespace(
            context_length=window, threshold_tokens=window * 0.75, compression_count=0
        )
        self._config_context_length, self.provider, self.model = configured, provider, model
        self.compression_enabled = True
        self.session_estimated_cost_usd, self.session_cost_status = 0.25, "estimated"


CALL = {"model": "m", "usage": {"prompt_tokens": 90, "input_tokens": 30, "output_tokens": 7}}


def test_cost_and_compactions_are_what_hermess_totals_gained():
    agent = Agent()
    first = spending.read(agent, CALL)
    agent.session_estimated_cost_usd, agent.context_compressor.compression_count = 1.0, 1
    second, third = spending.read(agent, CALL), spending.read(agent, CALL)
    assert [(each.usd, each.compacted) for each in (first, second, third)] == [
        (0.25, False),
        (0.75, True),
        (0, False),
    ]
    agent.session_cost_status = "unknown"
    assert spending.read(agent, CALL).usd is None


@pytest.mark.parametrize(
    ("agent", "window"),
    [
        (Agent(), 200_000),
        (Agent(256_000, model="never-heard-of-it"), None),
        (Agent(256_000, configured=256_000), 256_000),
        (Agent(131_072, provider="custom", model="my-llama"), None),
        (Agent(8192, provider="custom", model="my-llama"), 8192),
    ],
)
def test_the_window_is_never_a_guess(agent, window):
    assert spending.read(agent, CALL).window == window


def test_tokens_are_counted_whatever_has_become_of_the_agent():
    assert spending.read(None, CALL) == Spent("m", 90, 7)
