"""The small neural networks in weights.json, run with the standard library."""

import json
from bisect import bisect
from collections.abc import Sequence
from functools import cache
from math import exp
from operator import getitem
from pathlib import Path
from struct import Struct
from typing import Any, NamedTuple

Features = Sequence[float]
_LANE_BITS = 16


class Options(NamedTuple):
    """Lines to choose among, by number. A line's features are `common` followed by its own."""

    common: Features
    each: dict[int, Features]


class Network:
    """One hidden layer. Each feature falls into a bin, and each bin adds a row of integers to that layer.

    A row is packed into one long integer, a lane for each unit, so that one addition adds the whole row.
    """

    def __init__(self, weights: dict[str, Any]) -> None:
        self._edges: list[list[float]] = weights["edges"]
        self._rows = [[_pack(row) for row in rows] for rows in weights["rows"]]
        self._output: list[float] = weights["output"]
        self._bias: float = weights["bias"]
        self._lanes = Struct(f"<{len(self._output)}h")
        self._signs = _pack([1 << (_LANE_BITS - 1)] * len(self._output))

    def chances(self, options: Options) -> list[float]:
        """The chance of each option, judged by itself."""
        return [odds / (1 + odds) for odds in self._odds(options)]

    def shares(self, options: Options) -> list[float]:
        """The chance that each option is the one, and last the chance that none is."""
        odds = [*self._odds(options), 1.0]
        total = sum(odds)
        return [one / total for one in odds]

    def _odds(self, options: Options) -> list[float]:
        # Starting from the sign bits keeps a negative lane from borrowing from its neighbour.
        start = sum(map(getitem, self._rows, map(bisect, self._edges, options.common)), self._signs)
        rows, edges = self._rows[len(options.common) :], self._edges[len(options.common) :]
        odds = []
        for features in options.each.values():
            packed = sum(map(getitem, rows, map(bisect, edges, features)), start) ^ self._signs
            hidden = self._lanes.unpack(packed.to_bytes(self._lanes.size, "little"))
            score = self._bias
            for unit, weight in zip(hidden, self._output, strict=True):
                if unit > 0:
                    score += unit * weight
            odds.append(exp(score))
        return odds


def _pack(row: Sequence[int]) -> int:
    return sum(value << (_LANE_BITS * lane) for lane, value in enumerate(row))


@cache
def networks() -> dict[str, Network]:
    stored = json.loads(Path(__file__).with_name("weights.json").read_bytes())
    return {name: Network(weights) for name, weights in stored["networks"].items()}
