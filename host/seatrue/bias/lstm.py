"""A sensor's bias as a linear part and an LSTM that learns what it leaves, memory included."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from seatrue import validation
from seatrue.bias import lstm_report
from seatrue.bias.base import EXAMPLE_ROWS, BiasModel
from seatrue.bias.calibration import Calibration
from seatrue.bias.gam import DRIFT, GamBias
from seatrue.bias.lstm_pace import Pace
from seatrue.bias.lstm_search import search_settings
from seatrue.bias.run import Run, elapsed, elapsed_step
from seatrue.networks import Lstm, LstmFit, LstmSettings, fit_lstm
from seatrue.networks.lstm_fit import streamed
from seatrue.program import Spec, affine
from seatrue.report import Report
from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD, SUSPECT

_WARM = 0.5  # of the held-out error. Added in quadrature, a cold start then raises it by 12%.
_LONGEST_WARM_UP = 4  # windows
_DRIFT_MARGIN = 0.25
_DEFAULT = LstmSettings()


@stored("bias.lstm_fit")
@dataclass
class LearnedLstm:
    """f = intercept + slopes · inputs + drift · elapsed time + net(inputs)."""

    net: Lstm
    inputs: list[str]
    intercept: float
    slopes: np.ndarray
    drift: float
    gain: float
    period_ms: tuple[int, int]
    pace: Pace
    warm_up: int
    held_out_width: float
    settings: LstmSettings
    curve: np.ndarray
    epoch: int
    candidates: pd.DataFrame | None = None

    def evaluate(
        self, values: Mapping[str, np.ndarray], time_ms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        x = np.column_stack([values[name] for name in self.inputs])
        f = self.intercept + x @ self.slopes + self.drift * elapsed(time_ms, self.period_ms)
        rows = np.flatnonzero(np.isfinite(f))
        fresh = self.pace.fresh(time_ms[rows])
        f[rows] += self.net.predict(x[rows], fresh)
        count = np.arange(len(rows))
        cold = count - np.maximum.accumulate(count * fresh) < self.warm_up
        flags = np.full(len(f), GOOD, dtype=np.int8)
        flags[rows[cold | self.pace.unusual(time_ms[rows])]] = SUSPECT
        return f, flags

    def steps(self, output: str, target: str, quantize: str) -> list[Spec]:
        if target != "pi":
            raise SeatrueError(
                "An LSTM needs the TFLite runtime, which MicroPython lacks. Convert it for a Pi, "
                "or fit the GAM, which also finds delays and moving averages."
            )
        network = self.net.step(self.inputs, ".network", quantize)
        steps = [network | self.pace.step_keys() | {"warm_up": self.warm_up}]
        terms = dict(zip(self.inputs, self.slopes, strict=True)) | {".network": 1.0}
        if self.drift:
            steps.append(elapsed_step(DRIFT, self.period_ms))
            terms[DRIFT] = self.drift
        return [*steps, affine(list(terms), output, list(terms.values()), self.intercept)]

    def describe(self, page: Report) -> None:
        lstm_report.describe(self, page)


@stored("bias.lstm")
class LstmBias(BiasModel):
    """Bias from a small ensemble of LSTMs, for instruments whose memory has no simple form.

    The parameters up to `drift` are those of `GamBias`, and those from `units` to `weight_decay`
    are described in `seatrue.networks.LstmSettings`.

    search: "grid" or "random" chooses settings by blocked validation over `folds` blocks.
    grid: the values to try, by setting. The default spans the paper's batch, epochs and dropout.
    trials: how many of them a random search tries.
    """

    METHOD = "lstm"

    def __init__(
        self,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        time: str | None = None,
        *,
        reference: str | None = None,
        start: Any = None,
        end: Any = None,
        valve: str | None = None,
        valve_state: Any = 1,
        flush_s: float = 0.0,
        calibration: Calibration | None = None,
        drift: str = "auto",
        units: int = _DEFAULT.units,
        layers: int = _DEFAULT.layers,
        dropout: float = _DEFAULT.dropout,
        window: int = _DEFAULT.window,
        batch: int = _DEFAULT.batch,
        epochs: int | None = None,
        patience: int | None = None,
        members: int = _DEFAULT.members,
        learning_rate: float = _DEFAULT.learning_rate,
        weight_decay: float = _DEFAULT.weight_decay,
        search: str | None = None,
        grid: Mapping[str, Sequence[float]] | None = None,
        trials: int = 8,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        self.target, self.inputs, self.time, self.reference = target, inputs, time, reference
        self.start, self.end, self.calibration, self.drift = start, end, calibration, drift
        self.valve, self.valve_state, self.flush_s = valve, valve_state, flush_s
        self.units, self.layers, self.dropout, self.members = units, layers, dropout, members
        self.window, self.batch, self.epochs, self.patience = window, batch, epochs, patience
        self.learning_rate, self.weight_decay, self.seed = learning_rate, weight_decay, seed
        self.search, self.grid, self.trials, self.folds = search, grid, trials, folds

    def _learn(self, run: Run) -> LearnedLstm:
        return self._learn_twice(run, run)[1]

    def _learn_twice(self, earlier: Run, run: Run) -> tuple[LearnedLstm, LearnedLstm]:
        """Settings are settled on the earlier rows alone, so the later ones can judge them.

        Both fits then have one shape, and JAX compiles once.
        """
        settings = LstmSettings(**{f.name: getattr(self, f.name) for f in fields(LstmSettings)})
        trial, final = (
            _Problem(earlier, self.drift, self.seed),
            _Problem(run, self.drift, self.seed),
        )
        candidates, rows = None, int(streamed(trial.y, settings).sum())
        if self.search or self.grid:
            settings, candidates = search_settings(self, settings, trial.fit, rows)
        settings = settings.sized(rows)
        scored, kept = trial.learn(settings), final.learn(settings)
        kept.candidates = candidates
        return scored, kept


class _Problem:
    """A run as the trainer takes it. A node skips rows that lack an input, so they are left out."""

    def __init__(self, run: Run, drift: str, seed: int) -> None:
        self.run, self.seed = run, seed
        rows = np.flatnonzero(np.isfinite(run.x).all(axis=1))
        y = np.full(len(run.y), np.nan)
        y[run.rows] = run.y[run.rows]
        self.x, self.y = run.x[rows], y[rows]
        self.signal = np.zeros(len(rows)) if run.signal is None else run.signal[rows]
        self.elapsed = elapsed(run.time_ms[rows], run.period_ms)
        self.drifts = bool(GamBias(drift=drift, memory=False, select=False)._learn(run).drift)
        self.may_drift = drift == "auto" and run.timed
        self.pace = Pace.fit(run.time_ms[rows[rows <= run.rows[-1]]] if run.timed else None)
        self.fresh = self.pace.fresh(run.time_ms[rows])

    def fit(self, settings: LstmSettings, drifts: bool = False) -> LstmFit:
        direct = np.column_stack([self.signal, self.elapsed * (drifts or self.drifts)])
        return fit_lstm(self.x, direct, self.y, self.fresh, settings, self.seed, EXAMPLE_ROWS)

    def learn(self, settings: LstmSettings) -> LearnedLstm:
        fit, drifts = self.fit(settings), self.drifts
        if self.may_drift and not drifts:
            # The GAM's forward test is quick, but memory that it cannot model may hide a drift.
            other = self.fit(settings, drifts=True)
            if validation.rms(other.residuals) < (1 - _DRIFT_MARGIN) * validation.rms(
                fit.residuals
            ):
                fit, drifts = other, True
        *slopes, gain, drift = fit.slopes.tolist()
        tolerance = _WARM * validation.rms(fit.residuals)
        return LearnedLstm(
            net=fit.net,
            inputs=self.run.names,
            intercept=fit.intercept,
            slopes=np.array(slopes),
            drift=drift if drifts else 0.0,
            gain=0.0 if self.run.signal is None else gain,
            period_ms=self.run.period_ms,
            pace=self.pace,
            warm_up=fit.net.warm_up(tolerance, _LONGEST_WARM_UP * settings.window),
            held_out_width=validation.half_width(fit.residuals),
            settings=settings,
            curve=fit.curve,
            epoch=fit.epoch,
        )
