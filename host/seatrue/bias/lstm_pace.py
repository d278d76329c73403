"""Gaps and the pace of sampling: the rules of `seatrue_edge.tflite`, on arrays.

An LSTM counts samples, not seconds. Its memory means nothing after a long gap, and it misjudges
every time constant if the instrument samples faster or slower than it did in training.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from seatrue.gate import HOLD_SAMPLES
from seatrue.program import Spec
from seatrue.storage import stored
from seatrue.timeline import usual_step_ms
from seatrue_edge.tflite import PACE_WEIGHT

_LEEWAY = 1.5


@stored("bias.pace")
@dataclass
class Pace:
    """With no `reset_ms`, rows have no times and simply follow one another."""

    reset_ms: int = 0
    usual_ms: float = 0.0
    fastest_ms: float = 0.0
    slowest_ms: float = 0.0

    @classmethod
    def fit(cls, time_ms: np.ndarray | None) -> "Pace":
        if time_ms is None:
            return cls()
        pace = cls(HOLD_SAMPLES * usual_step_ms(time_ms))
        pace.usual_ms = float(np.diff(time_ms)[~pace.fresh(time_ms)[1:]].mean())
        low, high = np.quantile(pace._running_mean(time_ms), [0.01, 0.99]).tolist()
        pace.fastest_ms, pace.slowest_ms = low / _LEEWAY, high * _LEEWAY
        return pace

    def fresh(self, time_ms: np.ndarray) -> np.ndarray:
        """The rows at which memory starts anew."""
        return np.diff(time_ms, prepend=-np.inf) > (self.reset_ms or np.finfo(float).max)

    def unusual(self, time_ms: np.ndarray) -> np.ndarray:
        if not self.reset_ms:
            return np.zeros(len(time_ms), dtype=bool)
        mean = self._running_mean(time_ms)
        return (mean < self.fastest_ms) | (mean > self.slowest_ms)

    def step_keys(self) -> Spec:
        pace_ms = [self.usual_ms, self.fastest_ms, self.slowest_ms]
        return {"reset_ms": self.reset_ms, "pace_ms": pace_ms} if self.reset_ms else {}

    def _running_mean(self, time_ms: np.ndarray) -> np.ndarray:
        gaps = np.where(self.fresh(time_ms), np.nan, np.diff(time_ms, prepend=0))
        gaps[:1] = self.usual_ms
        return (
            pd.Series(gaps).ewm(alpha=PACE_WEIGHT, adjust=False, ignore_na=True).mean().to_numpy()
        )
