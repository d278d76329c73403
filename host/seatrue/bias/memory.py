"""Finds the delay or moving average of an input that best explains what a fit leaves over."""

import numpy as np

from seatrue.bias.lags import Lag
from seatrue.bias.run import Run, usual_step_ms
from seatrue.gate import HOLD_SAMPLES

_LONGEST_SHARE = 0.05  # of the rows: a longer memory would be seen too few times to trust
_LONGEST_DELAY_SAMPLES = 300  # what a small device can keep
_MOST_SETTLING = 0.1


def make_lag(run: Run, name: str, kind: str, ms: float) -> Lag:
    ms = max(1, round(ms))
    return Lag(name, kind, ms, max(ms, round(HOLD_SAMPLES * usual_step_ms(run.time_ms))))


class LagSearch:
    """Candidates on a geometric grid of lengths, kept only at the `rows` that judge them."""

    def __init__(self, run: Run, rows: np.ndarray) -> None:
        self.run, self.rows = run, rows
        self.step_ms = usual_step_ms(run.time_ms)
        self.longest = _LONGEST_SHARE * len(run.rows)
        lengths = 2.0 ** np.arange(1, np.log2(max(self.longest, 1)))
        self.candidates: dict[Lag, np.ndarray] = {}
        for kind in ("delay", "average"):
            self.candidates |= self._lagged(run.names, kind, lengths)

    def _lagged(self, names: list[str], kind: str, lengths: np.ndarray) -> dict[Lag, np.ndarray]:
        run, found = self.run, {}
        for length in lengths[(lengths <= _LONGEST_DELAY_SAMPLES) | (kind == "average")]:
            # A long memory barely notices thinning, and the search then costs the same at any size.
            stride = max(1, min(int(length) // 4, len(run.rows) // len(self.rows)))
            lag = make_lag(run, "", kind, length * self.step_ms)
            x = run.x[::stride, [run.names.index(name) for name in names]]
            values, settling = lag.apply(x, run.time_ms[::stride])
            at = self.rows // stride
            if settling[at].mean() <= _MOST_SETTLING:
                for name, column in zip(names, values[at].T, strict=True):
                    found[lag._replace(input=name)] = column
        return found

    def best(self, design: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> Lag | None:
        """The candidate that adds most to the columns of `design`, with its length refined."""
        root = np.sqrt(weights)[:, None]
        design, residuals = design * root, residuals * root[:, 0]
        gram = design.T @ design
        inverse = np.linalg.inv(gram + 1e-10 * gram[0, 0] * np.eye(len(gram)))

        def strongest(candidates: dict[Lag, np.ndarray]) -> Lag:
            z = np.column_stack(list(candidates.values()))
            z = (
                np.nan_to_num((z - np.nanmean(z, axis=0)) / np.nanstd(z, axis=0).clip(1e-300))
                * root
            )
            z -= design @ (inverse @ (design.T @ z))
            gains = (residuals @ z) ** 2 / ((z * z).sum(axis=0) + 1e-6 * len(z))
            return list(candidates)[gains.argmax()]

        if not self.candidates:
            return None
        coarse = strongest(self.candidates)
        nearby = np.unique(np.round(coarse.ms / self.step_ms * 2 ** np.linspace(-0.6, 0.6, 13)))
        lag = strongest(
            {coarse: self.candidates[coarse], **self._lagged([coarse.input], coarse.kind, nearby)}
        )
        self.candidates = {
            each: values for each, values in self.candidates.items() if each[:2] != lag[:2]
        }
        return lag
