"""Fit one network of actors/history/evidence/network.py, with NumPy and Adam."""

from array import array
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from hermes_troupe.actors.history.evidence.network import LANE_BITS, STEPS, Options
from scipy.sparse import csr_matrix

BINS = 12
BATCH = 128  # groups


class Examples:
    """Groups of options, each option marked right or wrong."""

    def __init__(self) -> None:
        self.features = array("f")
        self.right = array("f")
        self.starts = [0]

    def add(self, options: Options, right: Sequence[float]) -> None:
        if right:
            for features in options.each.values():
                self.features.extend((*options.common, *features))
            self.right.extend(right)
            self.starts.append(len(self.right))


def choice_gradient(scores: np.ndarray, right: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Softmax over a group and "none". Any right option will do; with no right option, "none" is right."""
    starts = np.cumsum(sizes) - sizes
    odds = np.exp(np.clip(scores, -30, 30))
    every = np.repeat(np.add.reduceat(odds, starts) + 1, sizes)
    rightful = np.repeat(np.add.reduceat(odds * right, starts), sizes)
    return odds / every - odds * right / np.maximum(rightful, 1e-20)


def chance_gradient(scores: np.ndarray, right: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Logistic loss on each option by itself."""
    return 1 / (1 + np.exp(-np.clip(scores, -30, 30))) - right


def bin_edges(column: np.ndarray) -> list[float]:
    values = np.unique(column)
    if len(values) > BINS:
        # Quantiles of the values that are not the commonest one, with extra ones in both tails.
        counts = np.unique(column, return_counts=True)[1]
        commonest = values[counts.argmax()]
        cuts = np.quantile(
            column[column != commonest], [0.02, 0.06, *np.linspace(0.13, 0.9, BINS - 4), 0.97], method="lower"
        )
        tops = np.unique([*cuts, commonest, *values[values < commonest][-1:]])
    else:
        tops = values
    above = np.searchsorted(values, tops[tops < values[-1]], side="right")
    return sorted({float(f"{(values[n - 1] + values[n]) / 2:.3g}") for n in above})


def fit(examples: Examples, gradient, *, units: int, epochs: int, decay: float = 0.3) -> dict:
    right = np.frombuffer(examples.right, np.float32)
    features = np.frombuffer(examples.features, np.float32).reshape(len(right), -1)
    edges = [bin_edges(column) for column in features[::7].T]
    offsets = np.cumsum([0, *[len(cuts) + 1 for cuts in edges]])
    bins = np.empty(features.shape, np.int16)
    for n, cuts in enumerate(edges):
        bins[:, n] = offsets[n] + np.searchsorted(cuts, features[:, n], side="right")
    spread = _spread(offsets, bins)

    dice = np.random.default_rng(0)
    steps = dice.normal(0, 0.04, (offsets[-1], units)).astype(np.float32)
    output = dice.normal(0, 0.2, units).astype(np.float32)
    bias = np.full(1, -1, np.float32)
    starts = np.array(examples.starts)
    batches = [
        batch
        for _ in range(epochs)
        for batch in np.array_split(dice.permutation(len(starts) - 1), max(1, len(starts) // BATCH))
    ]
    adam = _Adam([steps, output, bias], decay)
    for done, groups in enumerate(batches):
        sizes = starts[groups + 1] - starts[groups]
        rows = np.repeat(starts[groups] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        inputs = _one_hot(bins[rows], offsets[-1])
        hidden = np.maximum(inputs @ (spread @ steps), 0)
        slope = gradient(hidden @ output + bias, right[rows], sizes) / len(groups)
        back = np.outer(slope, output) * (hidden > 0)
        rate = 0.006 * (1 - done / len(batches))
        adam.step([spread.T @ (inputs.T @ back), slope @ hidden, slope.sum(keepdims=True)], rate)

    return {"edges": edges, **_export(spread @ steps, offsets, output), "bias": round(float(bias[0]), 4)}


def _export(table: np.ndarray, offsets: np.ndarray, output: np.ndarray) -> dict:
    """Moves the size of each output weight into its unit, which leaves only the sign."""
    whole = np.rint(table * np.abs(output) * STEPS).astype(int)[:, np.argsort(-output, kind="stable")]
    tables = np.split(whole[:, whole.any(axis=0)], offsets[1:-1])
    if sum(np.abs(rows).max(axis=0).sum() for rows in tables) >= 1 << (LANE_BITS - 1):
        raise OverflowError("some input could overflow a lane")
    favouring = int((whole.any(axis=0) & (np.sort(-output) < 0)).sum())
    return {"rows": [rows.tolist() for rows in tables], "favouring": favouring}


def _spread(offsets: np.ndarray, bins: np.ndarray) -> csr_matrix:
    """Maps steps between neighbouring bins to centred rows, so that neighbours learn together."""
    shares = np.bincount(bins[::7].ravel(), minlength=offsets[-1]) / len(bins[::7])
    matrix = np.zeros((offsets[-1], offsets[-1]), np.float32)
    for start, end in pairwise(offsets):
        stairs = np.tri(end - start)
        matrix[start:end, start:end] = stairs - shares[start:end] @ stairs
    matrix[: offsets[1], 0] = 1  # the hidden layer's bias
    return csr_matrix(matrix)


def _one_hot(bins: np.ndarray, width: int) -> csr_matrix:
    ends = np.arange(0, bins.size + 1, bins.shape[1], dtype=np.int32)
    return csr_matrix(
        (np.ones(bins.size, np.float32), bins.ravel().astype(np.int32), ends), (len(bins), width)
    )


class _Adam:
    def __init__(self, weights: list[np.ndarray], decay: float) -> None:
        self._state = [(weight, np.zeros_like(weight), np.zeros_like(weight)) for weight in weights]
        self._decay = decay
        self._count = 0

    def step(self, gradients: list[np.ndarray], rate: float) -> None:
        self._count += 1
        for (weight, mean, square), gradient in zip(self._state, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            size = np.sqrt(square / (1 - 0.99**self._count)) + 1e-8
            weight -= rate * (mean / (1 - 0.9**self._count) / size + self._decay * weight)
