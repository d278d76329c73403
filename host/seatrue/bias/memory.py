"""Finds the delay or moving average of an input that best explains what a fit leaves over."""

import numpy as np

from seatrue.bias.lags import Lag
from seatrue.bias.run import Run
from seatrue.gate import HOLD_SAMPLES

_LONGEST_SHARE = 0.05  # of the rows: a longer memory would be seen too few times to trust
_LONGEST_DELAY_SAMPLES = 300  # what a small device can keep
_MOST_SETTLING = 0.1
_LEAST_GAIN = 0.03  # of the residuals' sum of squares. A lag must later gain ten times that.


def make_lag(run: Run, name: str, kind: str, ms: float) -> Lag:
    ms = max(1, round(ms))
    return Lag(name, kind, ms, max(ms, HOLD_SAMPLES * run.step_ms))


class LagSearch:
    """Candidates on a geometric grid of lengths, kept only at the `rows` that judge them."""

    def __init__(self, run: Run, rows: np.ndarray) -> None:
        self.run, self.rows = run, rows
        self.step_ms = run.step_ms
        longest = max(1, _LONGEST_SHARE * len(run.rows))
        self.candidates = {
            **self._lagged(run.names, "delay", 2.0 ** np.arange(1, np.log2(longest))),
            **self._lagged(
                run.names, "average", 4 * 3.0 ** np.arange(np.emath.logn(3, longest / 4))
            ),
        }

    def _lagged(self, names: list[str], kind: str, lengths: np.ndarray) -> dict[Lag, np.ndarray]:
        """Near enough to rank them: delays ignore gaps, and a long run is thinned for averages."""
        run = self.run
        found: dict[Lag, np.ndarray] = {}
        time_ms, inputs = run.time_ms, [run.names.index(name) for name in names]
        for length in lengths[(lengths <= _LONGEST_DELAY_SAMPLES) | (kind == "average")]:
            lag = make_lag(run, "", kind, length * self.step_ms)
            then = np.maximum(np.searchsorted(time_ms, time_ms[self.rows] - lag.ms, "right") - 1, 0)
            if np.mean(time_ms[self.rows] - time_ms[then] > lag.ms + lag.gap_ms) > _MOST_SETTLING:
                continue
            if kind == "delay":
                values = run.x[np.ix_(then, inputs)]
            else:
                stride = max(1, min(int(length), len(run.rows) // len(self.rows)))
                values = lag.apply(run.x[::stride, inputs], time_ms[::stride])[0][
                    self.rows // stride
                ]
            found |= {lag._replace(input=n): v for n, v in zip(names, values.T, strict=True)}
        return found

    def proposals(
        self, design: np.ndarray, residuals: np.ndarray, weights: np.ndarray
    ) -> list[Lag]:
        """The delay and the average that add most to the columns of `design`, lengths refined."""
        root = np.sqrt(weights)
        design, residuals = design * root[:, None], residuals * root
        gram = design.T @ design
        inverse = np.linalg.inv(gram + 1e-10 * gram[0, 0] * np.eye(len(gram)))

        def strongest(candidates: dict[Lag, np.ndarray], degree: int) -> tuple[Lag, float]:
            x = np.array(list(candidates.values()))
            x -= np.nanmean(x, axis=1, keepdims=True)
            x = np.nan_to_num(x / np.nanstd(x, axis=1, keepdims=True).clip(1e-300))
            z = np.stack([x, x * x, x * x * x][:degree], axis=1) * root
            overlap = (z.reshape(-1, len(root)) @ design).reshape(len(z), degree, -1)
            novel = z @ z.mT - overlap @ inverse @ overlap.mT + 1e-6 * len(root) * np.eye(degree)
            fit = z @ residuals - overlap @ (inverse @ (residuals @ design))
            gains = (fit * np.linalg.solve(novel, fit[..., None])[..., 0]).sum(axis=1)
            return list(candidates)[gains.argmax()], gains.max()

        found = []
        for kind, degree in (("delay", 3), ("average", 1)):  # a cubic stands in for a spline
            tried = {lag: x for lag, x in self.candidates.items() if lag.kind == kind}
            if not tried:
                continue
            lag, gain = strongest(tried, degree)
            if gain < _LEAST_GAIN * (residuals @ residuals):
                continue
            for octaves in (0.6, 0.2, 0.06):
                nearby = lag.ms / self.step_ms * 2 ** (octaves * np.array([-1, -0.5, 0.5, 1]))
                tried = {lag: tried[lag]} | self._lagged(
                    [lag.input], kind, np.unique(nearby.round())
                )
                lag, _ = strongest(tried, degree)
            found.append(lag)
        return found
