"""A fitted classifier, in the integers that the `classes` step computes with."""

from array import array
from dataclasses import dataclass

import numpy as np

from seatrue.ph.solvers import log_softmax
from seatrue.program import Spec, floats
from seatrue.storage import stored
from seatrue_shared.steps.classes import pairs

_INPUT_BITS = 18  # across an input's limits
_WEIGHT_BITS = 22
_CHUNK_ROWS = 8192


def choose(kind: str, scores: np.ndarray, count: int) -> np.ndarray:
    """The class for scores shaped (scores, rows), by one of the step's rules."""
    if kind == "edges":
        return (scores >= 0).sum(axis=0)
    if kind == "votes":
        votes = np.zeros((count, scores.shape[1]), dtype=np.int8)
        for upper, (low, high) in zip(scores > 0, pairs(count), strict=True):
            votes[high] += upper
            votes[low] += ~upper
        scores = votes
    return scores.argmax(axis=0)


@stored("ph.rule")
@dataclass
class Rule:
    kind: str
    levels: np.ndarray
    limits: np.ndarray
    scales: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    unit: float

    @classmethod
    def of(cls, kind: str, levels: np.ndarray, planes: np.ndarray, limits: np.ndarray) -> "Rule":
        """Round `planes`, each an intercept and slopes in the inputs' own units."""
        limits = limits.astype(np.float32).astype(float)
        scales = 2.0 ** np.floor(_INPUT_BITS - np.log2(np.ptp(limits, axis=1)))
        middle = np.floor(limits.mean(axis=1) * scales)
        slopes = planes[:, 1:] / scales
        # Scores are kept exact at the middle, so an input far from zero loses nothing.
        central = planes[:, 0] + slopes @ (middle + 0.5)
        largest = max(np.abs(slopes).max(), np.abs(central).max() / 2**30) or 1.0
        unit = float(largest / 2**_WEIGHT_BITS)
        weights = np.rint(slopes / unit).astype(np.int64)
        offsets = np.rint(central / unit).astype(np.int64) - weights @ middle.astype(np.int64)
        return cls(kind, levels, limits, scales, weights, offsets, unit)

    def _scores(self, x: np.ndarray) -> np.ndarray:
        held = np.clip(np.nan_to_num(x), *self.limits.T).astype(np.float32)
        return (
            self.weights @ np.floor(held * self.scales).astype(np.int64).T + self.offsets[:, None]
        )

    def predict(self, x: np.ndarray) -> np.ndarray:
        labels = np.empty(len(x), dtype=int)
        for first in range(0, len(x), _CHUNK_ROWS):  # 25 classes have 300 pairs
            at = slice(first, first + _CHUNK_ROWS)
            labels[at] = choose(self.kind, self._scores(x[at]), len(self.levels))
        return np.where(np.isnan(x).any(axis=1), np.nan, self.levels[labels])

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """Shaped (rows, classes)."""
        shares = np.exp(log_softmax(self._scores(x) * self.unit)).T
        return np.where(np.isnan(x).any(axis=1, keepdims=True), np.nan, shares)

    def step(self, inputs: list[str], output: str, probabilities: list[str]) -> Spec:
        return {
            "op": "classes",
            "rule": self.kind,
            "inputs": inputs,
            "limits": floats(self.limits),
            "scales": floats(self.scales),
            "weights": array("i", self.weights.ravel().tolist()),
            "offsets": self.offsets.tolist(),
            "output": output,
            "levels": self.levels.tolist(),
            "probabilities": probabilities,
            "unit": self.unit,
        }
