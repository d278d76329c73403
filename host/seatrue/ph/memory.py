"""Fading means of the inputs: the `memory` step, on arrays.

Water keeps the carbon that a day of respiration or runoff gave it long after its oxygen has
recovered, so the recent past of the inputs says what their present cannot.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtbtrs

from seatrue.program import Spec
from seatrue.storage import stored
from seatrue_shared.steps.memory import FULL

HOUR_MS = 3_600_000
_SPANS_MS = (3 * HOUR_MS, 24 * HOUR_MS)  # part of a tide, and a day
_SPANS_IN_RECORD = 10


def fading_sums(added: np.ndarray, decay: np.ndarray) -> np.ndarray:
    """sums[t] = decay[t] · sums[t − 1] + added[t], which is a system with two diagonals."""
    bands = np.stack([np.ones(len(decay)), -np.roll(decay, -1)])
    return dtbtrs(bands, added, uplo="L", diag="U")[0]


@stored("ph.memory")
@dataclass
class Memory:
    spans_ms: list[int]
    step_ms: int

    @classmethod
    def suiting(cls, step_ms: int, record_ms: int) -> "Memory":
        """Only spans that the samples resolve, and that the record holds many times over."""
        spans = [s for s in _SPANS_MS if 0 < 2 * step_ms <= s <= record_ms / _SPANS_IN_RECORD]
        return cls(spans, step_ms)

    @property
    def cover_ms(self) -> int:
        """A node may sample more slowly than the record did, down to once an hour."""
        return max(self.step_ms, HOUR_MS)

    def names(self, inputs: list[str]) -> list[list[str]]:
        return [[f".{name} {span // HOUR_MS} h" for name in inputs] for span in self.spans_ms]

    def extend(
        self, x: np.ndarray, time_ms: np.ndarray, good: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """x with its means at each span beside it, and each row's share. Rows are in time order."""
        share = np.zeros(len(x))
        if not self.spans_ms:
            return x, share
        width = x.shape[1]
        result = np.zeros((len(x), width * (1 + len(self.spans_ms))), order="F")
        result[:, :width] = x
        if not good.any():
            return result, share
        time_ms = time_ms[good]
        gaps = np.diff(time_ms, prepend=time_ms[0] - self.step_ms)
        added = np.column_stack([x[good], np.ones(len(gaps))])
        added *= np.minimum(gaps, self.cover_ms)[:, None]
        for i, span in enumerate(self.spans_ms, 1):
            sums = fading_sums(added, np.exp(-gaps / span))
            result[good, i * width : (i + 1) * width] = sums[:, :-1] / sums[:, -1:]
        share[good] = np.minimum(1, sums[:, -1] / (FULL * span))
        return result, share

    def step(self, inputs: list[str], share: str) -> Spec:
        return {
            "op": "memory",
            "inputs": inputs,
            "outputs": self.names(inputs),
            "share": share,
            "spans_ms": self.spans_ms,
            "step_ms": self.step_ms,
            "cover_ms": self.cover_ms,
        }
