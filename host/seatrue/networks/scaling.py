"""The units in which a network sees its inputs, and the limits within which they are held."""

from dataclasses import dataclass

import numpy as np

from seatrue.program import Spec, floats
from seatrue.storage import stored

HEADROOM = 0.5  # of the training span, each way


@stored("networks.scaling")
@dataclass
class Scaling:
    """Training sees (x − center) / scale. A graph sees x mapped from `limits` to ±1.

    Integers must clip somewhere. The float network clips at the same place, so the two agree.
    """

    center: np.ndarray
    scale: np.ndarray
    limits: np.ndarray  # (2, inputs)

    @classmethod
    def fit(cls, x: np.ndarray, minmax: bool = False) -> "Scaling":
        low, high = x.min(axis=0), x.max(axis=0)
        span = np.where(high > low, high - low, 1.0)
        limits = np.array([low - HEADROOM * span, high + HEADROOM * span])
        if minmax:
            return cls(low, span, limits)
        return cls(x.mean(axis=0), np.where(high > low, x.std(axis=0), 1.0), limits)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return ((np.clip(x, *self.limits) - self.center) / self.scale).astype(np.float32)

    def for_graph(self, scaled: np.ndarray) -> np.ndarray:
        slope, intercept = self._from_graph()
        return (scaled - intercept) / slope

    def first_layer(self, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A layer whose first rows take `apply`'s values, made to take `for_graph`'s."""
        slope, intercept = self._from_graph()
        ours, rest = weights[: len(slope)], weights[len(slope) :]
        return np.vstack([slope[:, None] * ours, rest]), bias + intercept @ ours

    def step_keys(self) -> Spec:
        low, high = self.limits
        return {"center": floats((low + high) / 2), "scale": floats((high - low) / 2), "clip": 1.0}

    def _from_graph(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.limits
        return (high - low) / 2 / self.scale, ((low + high) / 2 - self.center) / self.scale
