"""What a learner gives back, and the two baselines that it is scored beside."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from seatrue.bias.run import Run
from seatrue.program import Spec
from seatrue.report import Report


class Learned(Protocol):
    """A fit of y ≈ gain · signal + f(inputs, time). Its class must be `@stored`."""

    inputs: list[str]  # those that f reads
    gain: float  # zero on a constant reference
    drift: float  # the change of f over the training period; zero with no drift term
    held_out_width: float  # of f's 90% interval within that period; NaN leaves it to the trial

    def evaluate(
        self, values: Mapping[str, np.ndarray], time_ms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """f and a flag for each of these rows, as a node that starts at the first would give."""

    def steps(self, output: str, target: str, quantize: str) -> list[Spec]:
        """The steps that leave f in `output`."""

    def describe(self, page: Report) -> None:
        """Add this learner's own sections to the report."""


def estimate(learned: Learned, run: Run) -> np.ndarray:
    """A learner's estimate of y at every row of the run."""
    f, _ = learned.evaluate(dict(zip(run.names, run.x.T, strict=True)), run.time_ms)
    return f if run.signal is None else f + learned.gain * run.signal


def baselines(run: Run, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Estimates of y at `rows` with no correction and with a linear one, fitted to `run.rows`.

    Beside a reference, no correction still means a straight-line calibration of the signal.
    """
    lead = [] if run.signal is None else [run.signal]
    train, result = run.rows[:: 1 + len(run.rows) // 50_000], {}
    for name, used in (("no correction", lead), ("linear", [*lead, *run.x.T])):
        x, new = (np.array([c[at] for c in used]).reshape(-1, len(at)).T for at in (train, rows))
        mean, sd, level = x.mean(axis=0), x.std(axis=0), run.y[train].mean()
        sd[sd == 0] = 1
        slopes = np.linalg.lstsq((x - mean) / sd, run.y[train] - level)[0] / sd
        result[name] = level + (new - mean) @ slopes
    return result
