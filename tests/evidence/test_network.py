import json
import math
import random
from bisect import bisect
from pathlib import Path

import pytest
from hermes_troupe.actors.history.evidence import network, ranker
from hermes_troupe.actors.history.evidence.model import Line
from hermes_troupe.actors.history.evidence.network import Network, Options

STORED = json.loads(Path(network.__file__).with_name("weights.json").read_bytes())


@pytest.mark.parametrize("name", ["link", "parent", "member"])
def test_packed_arithmetic_agrees_with_plain_arithmetic(name):
    weights, dice = STORED["networks"][name], random.Random(0)
    for _ in range(50):
        features = [dice.choice([-math.inf, *edges]) for edges in weights["edges"]]
        rows = [
            table[bisect(edges, value)]
            for table, edges, value in zip(weights["rows"], weights["edges"], features, strict=True)
        ]
        hidden = [max(0, sum(column)) for column in zip(*rows, strict=True)]
        split = weights["favouring"]
        score = weights["bias"] + (sum(hidden[:split]) - sum(hidden[split:])) / network.STEPS
        (chance,) = Network(weights).chances(Options(features[:5], {0: features[5:]}))
        assert chance == pytest.approx(1 / (1 + math.exp(-score)))


def test_the_weights_were_fitted_to_as_many_features_as_the_code_makes():
    widths = {}

    class Counting(Network):
        def __init__(self, name):
            super().__init__(STORED["networks"][name])
            self.name = name

        def _odds(self, options):
            for own in options.each.values():
                widths[self.name] = len(options.common) + len(own)
            return super()._odds(options)

    history = [Line("1", "Ada", "hello", 0), Line("2", "Ben", "hi", 5)]
    ranker.rank(history, Line("3", "Ada", "well?", 9), {name: Counting(name) for name in STORED["networks"]})
    assert widths == {name: len(weights["edges"]) for name, weights in STORED["networks"].items()}


def test_the_weights_carry_the_datas_credit():
    assert "Kummerfeld" in STORED["credit"]
    assert "CC BY 4.0" in STORED["credit"]
