"""The small neural networks in weights.json, run with the standard library."""

import json
from bisect import bisect
from collections.abc import Mapping, Sequence
from functools import cache
from math import exp
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

Features = Sequence[float]

STEPS = 512  # weights are whole numbers, and this many make one unit of log-odds
LANE_BITS = 20
_FULL_LANE = (1 << LANE_BITS) - 1


class Options(NamedTuple):
    """Lines to choose among, by number. A line's features are `common` followed by its own."""

    common: Features
    each: dict[int, Features]


class Network:
    """One hidden layer. Each feature falls into a bin, and each bin adds a row of weights to that layer.

    Units that end up above zero count: the first `favouring` of them for an option, the others against it.
    A row is packed into one long integer, with a lane for each unit, so that Python adds it in one step.
    """

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self._edges: list[list[float]] = weights["edges"]
        self._rows = [[_pack(row) for row in rows] for rows in weights["rows"]]
        self._bias: float = weights["bias"]
        self._split: int = weights["favouring"] * LANE_BITS
        # Each lane starts half full, so its top bit says whether the unit is at or above zero.
        self._tops = _pack([1 << (LANE_BITS - 1)] * len(weights["rows"][0][0]))

    def chances(self, options: Options) -> list[float]:
        """The chance of each option, judged by itself."""
        return [odds / (1 + odds) for odds in self._odds(options)]

    def shares(self, options: Options) -> list[float]:
        """The chance that each option is the one, and last the chance that none is."""
        odds = [*self._odds(options), 1.0]
        total = sum(odds)
        return [one / total for one in odds]

    def _odds(self, options: Options) -> list[float]:
        start = sum(map(getitem, self._rows, map(bisect, self._edges, options.common)), self._tops)
        rows, edges = self._rows[len(options.common) :], self._edges[len(options.common) :]
        odds = []
        for features in options.each.values():
            lanes = sum(map(getitem, rows, map(bisect, edges, features)), start)
            tops = lanes & self._tops
            active = lanes & (tops - (tops >> (LANE_BITS - 1)))
            # The remainder sums the lanes, as casting out nines sums digits.
            score = active % _FULL_LANE - 2 * ((active >> self._split) % _FULL_LANE)
            odds.append(exp(score / STEPS + self._bias))
        return odds


def _pack(row: Sequence[int]) -> int:
    return sum(value << (LANE_BITS * lane) for lane, value in enumerate(row))


@cache
def networks() -> dict[str, Network]:
    stored = json.loads(Path(__file__).with_name("weights.json").read_bytes())
    return {name: Network(weights) for name, weights in stored["networks"].items()}
