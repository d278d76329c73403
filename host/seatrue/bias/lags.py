"""Delays and moving averages of an input: the `lag` step, on arrays."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seatrue.program import Spec
from seatrue.storage import stored

_FORGOTTEN = 40.0  # time constants after which nothing is left in double precision
_EXP_ROOM = 500.0  # exp() of this, and a little more, is finite


@stored("bias.lag")
class Lag(NamedTuple):
    input: str
    kind: str  # "delay" or "average"
    ms: int
    gap_ms: int

    @property
    def name(self) -> str:
        verb = "delayed by" if self.kind == "delay" else "averaged over"
        return f"{self.input} {verb} {self.ms / 1000:g} s"

    def step(self) -> Spec:
        return {"op": "lag", "output": self.name, **self._asdict()}

    def apply(self, x: np.ndarray, time_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lagged values, and which of them are still settling. x may have several columns."""
        result, settling = np.full(x.shape, np.nan), np.zeros(len(x), dtype=bool)
        present = np.flatnonzero(np.isfinite(x).reshape(len(x), -1 if len(x) else 1).all(axis=1))
        if not len(present):
            return result, settling
        x, time_ms = x[present], time_ms[present]
        steps = np.diff(time_ms, prepend=time_ms[0] - self.gap_ms - 1)
        fresh = steps > self.gap_ms
        since = np.maximum.accumulate(np.where(fresh, np.arange(len(x)), 0))
        settling[present] = time_ms - time_ms[since] < self.ms
        if self.kind == "average":
            result[present] = _average(x, np.where(fresh, np.inf, steps / self.ms))
        else:
            then = np.maximum(np.searchsorted(time_ms, time_ms - self.ms, side="right") - 1, since)
            first_of_its_time = np.maximum.accumulate(np.where(steps > 0, np.arange(len(x)), 0))
            result[present] = x[first_of_its_time[then]]
        return result, settling


def _average(x: np.ndarray, decay: np.ndarray) -> np.ndarray:
    """yᵢ = yᵢ₋₁ + (1 − exp(−decayᵢ)) (xᵢ − yᵢ₋₁), as cumulative sums over stretches."""
    decay = np.minimum(decay, _FORGOTTEN)
    result, level = np.empty(x.shape), np.zeros(x.shape[1:])
    stretch = np.cumsum(decay) // _EXP_ROOM
    edges = [0, *(1 + np.flatnonzero(np.diff(stretch))), len(x)]
    for start, end in pairwise(edges):
        growth = np.exp(np.cumsum(decay[start:end]))
        weights = -np.expm1(-decay[start:end]) * growth
        sums = np.cumsum(x[start:end].T * weights, axis=-1)
        result[start:end] = ((sums + level[..., None]) / growth).T
        level = result[end - 1, ...]
    return result
