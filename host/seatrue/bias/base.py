"""What every bias model shares: training rows, scoring, calibration, flags and uncertainty.

signal = truth + bias(correlates) + noise (Loose, Short and Toler 2020). A subclass only learns
the bias. The signal is never among its correlates, so a real change in the water survives whole.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from seatrue import columns, validation
from seatrue.bias import report
from seatrue.bias.calibration import Calibration, daily_offsets
from seatrue.bias.run import (
    DRIFT_REACH,
    Run,
    in_time_order,
    reordered,
    usual_step_ms,
    valve_at,
    within,
)
from seatrue.gate import Gate, trusted_range
from seatrue.model import Model, output_columns
from seatrue.program import Output, Program, Spec, affine
from seatrue.report import Report, thinned
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD, MISSING
from seatrue_shared.steps.ageing import widened

TRIAL_SHARE = 0.75
EXAMPLE_ROWS = 500
_FEWEST_ROWS = 30
_ROWS_PER_INPUT = 8
_LEAST_GROWTH = 0.25  # no run is long enough to show that a sensor will never wander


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


class BiasModel(RegressorMixin, Model):
    """`fit(table)` takes the columns that the parameters name; `outputs(table)` corrects a table.

    For scikit-learn, `fit(X, y)` takes the correlates and the signal, and `predict` gives the
    signal to expect from the constant reference. With `reference`, y is that sensor, X holds the
    signal too, and `predict` gives the corrected signal. Without `time`, rows are in order, and
    there is neither drift nor memory.
    """

    METHOD: str
    target: str | None
    inputs: Sequence[str] | None
    time: str | None
    reference: str | None
    start: Any
    end: Any
    valve: str | None
    valve_state: Any
    flush_s: float
    calibration: Calibration | None

    @abstractmethod
    def _learn(self, run: Run) -> Learned:
        """Fit `run.rows`, and look at y nowhere else."""

    def _learn_twice(self, earlier: Run, run: Run) -> tuple[Learned, Learned]:
        """The trial that is scored on the later rows, and the fit that is kept."""
        return self._learn(earlier), self._learn(run)

    def fit(self, X: Any, y: Any = None) -> Self:
        table = self._training_table(columns.as_table(X), y)
        order, time_ms = in_time_order(table, self.time)
        table = reordered(table, order)
        chosen = self.sees_reference(table, time_ms)
        run, gate = self._run(table, time_ms, chosen)
        earlier = run.first(TRIAL_SHARE)
        trial, self.learned_ = self._learn_twice(earlier, run)
        self.period_ms_ = run.period_ms
        self.gate_ = Gate([s for s in gate.specs if s["name"] in self.learned_.inputs])
        self.unit_ = columns.unit(table, self.target_)
        self._score(trial, earlier, run)
        self._calibrate(table, run, chosen)
        start = run.rows[max(0, len(run.rows) - EXAMPLE_ROWS)]
        needed = [*filter(None, [self.time]), *self._gate().names]
        self.examples_ = pd.DataFrame(
            {n: table[columns.find(table, n)].iloc[start : start + EXAMPLE_ROWS] for n in needed}
        ).reset_index(drop=True)
        return self

    def sees_reference(self, table: pd.DataFrame, time_ms: np.ndarray) -> np.ndarray:
        """Which of these rows, in time order, the time range and the valve offer for training."""
        chosen = within(time_ms, self.start, self.end)
        if self.valve:
            chosen &= valve_at(table, time_ms, self.valve, self.valve_state, self.flush_s)
        return chosen

    def _training_table(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Settle the names of the signal and the correlates, and put `y` among the columns."""
        self.n_features_in_ = table.shape[1]
        target = self.target or (None if y is None or self.reference else getattr(y, "name", None))
        if target is None and (y is None or self.reference):
            raise SeatrueError("Name the signal to correct, as target.")
        if y is not None:
            if len(y) != len(table):
                raise SeatrueError(f"X has {len(table)} rows and y has {len(y)}. Make them match.")
            target = str(target or "signal")
            table = table.assign(**{self.reference or target: np.ravel(y).astype(float)})
        self.target_ = columns.find(table, str(target))
        self.calibration_ = self.calibration or Calibration()
        if self.reference:
            if self.calibration_.standards is not None or self.calibration_.column_names:
                raise SeatrueError(
                    "A reference already calibrates the signal. Use one or the other."
                )
            daily, unit = self.calibration_.daily, self.calibration_.unit
            self.calibration_ = Calibration(sensor=self.reference, daily=daily, unit=unit)
        self.calibration_.check()
        truths = {self.target_, *(columns.find(table, n) for n in [self.reference] if n)}
        if self.inputs is None:
            others = {self.time, self.valve, self.calibration_.sensor, *truths}
            names = [name for name in table.select_dtypes("number") if name not in others]
        else:
            names = list(dict.fromkeys(columns.find(table, name) for name in self.inputs))
        if clash := truths.intersection(names):
            raise SeatrueError(
                f"{clash.pop()!r} cannot be an input: the correction would erase real changes in "
                "the water. Leave it out of the inputs."
            )
        if not names:
            raise SeatrueError("Name at least one input, such as pressure or temperature.")
        self.inputs_ = names
        return table

    def _run(
        self, table: pd.DataFrame, time_ms: np.ndarray, chosen: np.ndarray
    ) -> tuple[Run, Gate]:
        names = self.inputs_
        sensors = Gate([{"name": name} for name in (self.target_, self.reference) if name])
        measured, flags = sensors.apply(table)
        usable = chosen & (flags == GOOD)
        self._need_rows(usable.sum(), len(table), "with the signal")
        for name, values in zip(sensors.names, measured.T, strict=True):
            low, high = trusted_range(name, values[usable], role="Column")
            usable &= (values >= low) & (values <= high)
        step_ms = usual_step_ms(time_ms) if self.time else 0
        gate = Gate.fit(reordered(table, np.flatnonzero(usable)), names, step_ms)
        x, flags = gate.apply(table, time_ms)
        # A bridged input is good enough to learn from. One that is out of range is a spike.
        for values, spec in zip(x.T, gate.specs, strict=True):
            usable &= (values >= spec["range"][0]) & (values <= spec["range"][1])
        self._need_rows(usable.sum(), len(table), "with the signal and every input")
        signal = measured[:, 0] if self.reference else None
        rows = np.flatnonzero(usable)
        return Run(names, time_ms, x, measured[:, -1], signal, rows, step_ms > 0), gate

    def _need_rows(self, usable: int, given: int, which: str) -> None:
        needed = max(_FEWEST_ROWS, _ROWS_PER_INPUT * len(self.inputs_))
        if usable < needed:
            raise SeatrueError(
                f"Too few rows: {usable} of {given} are training rows {which}, and a fit on "
                f"{len(self.inputs_)} inputs needs {needed}. Give a longer run, or fewer inputs."
            )

    def _score(self, trial: Learned, earlier: Run, run: Run) -> None:
        """Score the trial and two baselines on the later rows, and size the interval."""
        later = run.rows[len(earlier.rows) :]
        estimates = {**baselines(earlier, later), self.METHOD.upper(): estimate(trial, run)[later]}
        residuals = {name: run.y[later] - values for name, values in estimates.items()}
        self.scores_ = {name: validation.rms(values) for name, values in residuals.items()}
        self.held_out_ = pd.DataFrame({"time_ms": run.time_ms[later], **residuals})
        self.held_out_ = self.held_out_.iloc[thinned(len(later))].reset_index(drop=True)
        self.rows_ = (len(earlier.rows), len(later), len(run.y))

        ahead = validation.half_width(residuals[self.METHOD.upper()])
        start, end = earlier.period_ms
        age = max(np.mean(run.time_ms[later] - end) / (end - start), 0.1)
        widths = np.array([trial.held_out_width, self.learned_.held_out_width])
        widths[np.isnan(widths)] = ahead / np.sqrt(1 + _LEAST_GROWTH * age)
        within_trial, self.width_ = np.maximum(widths, 1e-9 * run.y[run.rows].std()).tolist()
        self.growth_ = max(_LEAST_GROWTH, float(((ahead / within_trial) ** 2 - 1) / age))
        # Later rows that did better are a second estimate of the width. Meet it half way.
        self.width_ *= float(np.clip(ahead / within_trial, 0.5, 1) ** 0.5)

    def _calibrate(self, table: pd.DataFrame, run: Run, chosen: np.ndarray) -> None:
        """Set bias = scale · (f − center), and corrected = gain · (signal − bias) + offset."""
        learned, calibration = self.learned_, self.calibration_
        f, _ = learned.evaluate(dict(zip(run.names, run.x.T, strict=True)), run.time_ms)
        signal = run.y if run.signal is None else run.signal
        self.level_, self.sd_ = float(signal[run.rows].mean()), float(signal[run.rows].std())
        self.center_, self.scale_, self.gain_, self.offset_ = self.level_, 1.0, 1.0, 0.0
        self.calibration_width_ = 0.0
        if self.reference:
            self.center_ = self.offset_ = float(np.nanmean(f[run.rows]))
            self.scale_, self.gain_ = -1 / learned.gain, learned.gain
        free = signal - self.scale_ * (f - self.center_)
        if not self.reference and (calibration.standards is not None or calibration.column_names):
            points, at_sea = self._standards(table, run, free), np.ones(len(free), dtype=bool)
            if self.valve:
                states = calibration.standards if isinstance(calibration.standards, Mapping) else {}
                for state in (self.valve_state, *states):
                    at_sea &= ~valve_at(table, run.time_ms, self.valve, state, 0)
                # The sea is the commonest state left: a rarer one may be a standard or a flush.
                for state in table[columns.find(table, self.valve)][at_sea].mode()[:1]:
                    at_sea = valve_at(table, run.time_ms, self.valve, state, self.flush_s)
            elif not chosen.all():
                at_sea = ~chosen
            line = calibration.line(points, table[at_sea], free[at_sea])
            self.gain_, self.offset_, self.calibration_width_ = line
        shown = run.rows[thinned(len(run.rows))]
        self.fitted_ = pd.DataFrame(
            {
                "time_ms": run.time_ms[shown],
                "raw": signal[shown],
                "bias_free": free[shown],
                "y": run.y[shown],
            }
        )
        named = calibration.sensor and columns.unit(table, calibration.sensor)
        own = "µmol/kg" if calibration.solubility else self.unit_ if self.gain_ == 1 else ""
        self.output_unit_ = calibration.unit or named or own

    def _standards(
        self, table: pd.DataFrame, run: Run, free: np.ndarray
    ) -> list[tuple[float, float]]:
        standards = self.calibration_.standards
        if not isinstance(standards, Mapping):
            return [] if standards is None else [(self.level_, float(standards))]
        if not self.valve:
            raise SeatrueError("Standards named by state need the valve's column. Name it.")
        points = []
        for state, value in standards.items():
            seen = free[valve_at(table, run.time_ms, self.valve, state, self.flush_s)]
            if not np.isfinite(seen).any():
                raise SeatrueError(f"Standard {state!r} has no row after the flush. Shorten that.")
            points.append((float(np.nanmedian(seen)), float(value)))
        return points

    def _gate(self) -> Gate:
        """The bundle's inputs. The signal has no range: the sea is not the calibration run."""
        specs = [{"name": self.target_, "unit": self.unit_}, *self.gate_.specs]
        for name in self.calibration_.column_names if self.calibration_.daily else ():
            if name not in self.gate_.names:
                specs.append({"name": name, "unit": "", "optional": True})
        return Gate(specs)

    def _ageing(self, output: str, calibrated: bool) -> Spec:
        """The interval's step, in the output's units or the signal's."""
        per_y = abs(self.scale_ * (self.gain_ if calibrated else 1))
        width = max(per_y * self.width_, self.calibration_width_ if calibrated else 0)
        own = per_y * self.width_ / width
        return {
            "op": "ageing",
            "output": output,
            "start_ms": self.period_ms_[0] if self.time else 0,
            "end_ms": self.period_ms_[1] if self.time else 1,
            "width": width,
            "growth": self.growth_ * own**2 if self.time else 0.0,
            "drift": validation.Z_90 * abs(self.learned_.drift) * per_y / width,
            "reach": DRIFT_REACH,
        }

    def _evaluate(self, table: pd.DataFrame, gate: Gate) -> tuple[Any, ...]:
        order, time_ms = in_time_order(table, self.time)
        x, flags = gate.apply(reordered(table, order), time_ms)
        values = dict(zip(gate.names, x.T, strict=True))
        f, own_flags = self.learned_.evaluate(values, time_ms)
        return order, time_ms, values, f, np.maximum(flags, own_flags)

    def predict(self, X: Any) -> np.ndarray:
        table = columns.as_table(X)
        if self.reference:
            return self.outputs(table)[f"{self.target_}_corrected"].to_numpy()
        order, _, _, f, _ = self._evaluate(table, self.gate_)
        result = np.full(len(table), np.nan)
        result[order] = f
        return result

    def outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        order, time_ms, values, f, flags = self._evaluate(table, self._gate())
        bias = self.scale_ * (f - self.center_)
        corrected = self.gain_ * (values[self.target_] - bias) + self.offset_
        start, end = self.period_ms_
        away_ms = renewed_ms = np.maximum(np.maximum(time_ms - end, start - time_ms), 0)
        if self.calibration_.daily:
            offsets, age_ms = daily_offsets(self.calibration_.truth(values) - corrected, time_ms)
            corrected, renewed_ms = corrected + offsets, np.minimum(away_ms, age_ms)
        result: dict[str, np.ndarray] = {}
        for name, x, ms in (("corrected", corrected, renewed_ms), ("bias", bias, away_ms)):
            width = widened(self._ageing("", name == "corrected"), ms / (end - start))
            result |= output_columns(f"{self.target_}_{name}", x, width, flags)
        for name, column in result.items():
            result[name] = np.full(
                len(table), MISSING if column.dtype.kind == "i" else np.nan, column.dtype
            )
            result[name][order] = column
        return pd.DataFrame(result, index=table.index)

    def program(self, target: str = "pi", quantize: str = "int16x8") -> Program:
        corrected, bias = f"{self.target_}_corrected", f"{self.target_}_bias"
        daily = self.calibration_.daily
        steps = [
            *self.learned_.steps(".f", target, quantize),
            affine([".f"], bias, [self.scale_], -self.scale_ * self.center_),
            affine([self.target_, bias], corrected, [self.gain_, -self.gain_], self.offset_),
            *(self.calibration_.daily_steps(corrected, corrected, ".renewed") if daily else ()),
            self._ageing(".corrected_width", True) | ({"renewed": ".renewed"} if daily else {}),
            self._ageing(".bias_width", False),
        ]
        error, gain = abs(self.scale_) * self.scores_[self.METHOD.upper()], abs(self.gain_)
        outputs = [
            Output(corrected, gain * self.sd_, gain * error, self.output_unit_, ".corrected_width"),
            Output(bias, self.sd_, error, self.unit_, ".bias_width"),
        ]
        return Program(f"bias/{self.METHOD}", self._gate().specs, steps, outputs, self.time)

    def report(self) -> Report:
        return report.build(self)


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
