"""What every bias model shares: training rows, scoring, calibration, flags and uncertainty.

signal = truth + bias(correlates) + noise (Loose, Short and Toler 2020). A subclass only learns
the bias. The signal is never among its correlates, so a real change in the water survives whole.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from seatrue import columns, units, validation
from seatrue.bias import naming, report
from seatrue.bias.calibration import Calibration, daily_offsets
from seatrue.bias.learned import Learned, baselines, estimate
from seatrue.bias.run import DRIFT_REACH, Run, valve_at, within
from seatrue.gate import Gate, input_flags, lone_wild, spikes, trusted_range, wild
from seatrue.model import Model, output_columns
from seatrue.parallel import one_thread
from seatrue.program import Output, Program, Spec, affine
from seatrue.report import Report, thinned
from seatrue.timeline import in_time_order, reordered, restored, usual_step_ms
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import BAD, GOOD
from seatrue_shared.steps.ageing import widened

TRIAL_SHARE = 0.75
EXAMPLE_ROWS = 500
_FEWEST_ROWS = 30
_ROWS_PER_INPUT = 8
_LEAST_GROWTH = 0.25  # no run is long enough to show that a sensor will never wander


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

    @one_thread()
    def fit(self, X: Any, y: Any = None) -> Self:
        table = self._training_table(naming.text_columns(columns.as_table(X)), y)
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
        self.whole_gate_ = self._whole_gate(table, run, gate)
        start = run.rows[max(0, len(run.rows) - EXAMPLE_ROWS)]
        needed = [*filter(None, [self.time]), *self.whole_gate_.names]
        self.examples_ = pd.DataFrame(
            {n: table[columns.find(table, n)].iloc[start : start + EXAMPLE_ROWS] for n in needed}
        ).reset_index(drop=True)
        return self

    def sees_reference(self, table: pd.DataFrame, time_ms: np.ndarray) -> np.ndarray:
        """Which of these rows, in time order, the time range and the valve offer for training."""
        if not self.time and (self.start is not None or self.end is not None or self.flush_s):
            raise SeatrueError("A start, an end or a flush needs a column of times. Name it.")
        chosen = within(time_ms, self.start, self.end)
        if self.valve:
            chosen &= valve_at(table, time_ms, self.valve, self.valve_state, self.flush_s)
        return chosen

    def _training_table(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Settle the names of the signal and the correlates, and put `y` among the columns."""
        self.n_features_in_ = table.shape[1]
        self.columns_ = list(table)
        target = self.target or (None if y is None or self.reference else getattr(y, "name", None))
        if target is None and (y is None or self.reference):
            raise SeatrueError("Name the signal to correct, as target.")
        if y is not None:
            if np.size(y) != len(table):
                raise SeatrueError(f"X has {len(table)} rows and y {np.size(y)}. Make them match.")
            target = str(target or "signal")
            table = table.assign(**{self.reference or target: np.ravel(y).astype(float)})
        self.target_ = columns.find(table, str(target))
        self.calibration_ = self.calibration or Calibration()
        if not isinstance(self.calibration_, Calibration):
            raise SeatrueError("Give the calibration as, say, Calibration(standards=210).")
        if self.reference:
            if self.calibration_.standards is not None or self.calibration_.column_names:
                raise SeatrueError(
                    "A reference already calibrates the signal. Use one or the other."
                )
            daily, unit = self.calibration_.daily, self.calibration_.unit
            self.calibration_ = Calibration(sensor=self.reference, daily=daily, unit=unit)
        self.calibration_.check()
        truths, others = [self.target_, self.calibration_.sensor], [self.time, self.valve]
        self.inputs_ = naming.correlates(table, self.inputs, truths, others)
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
            trusted_range(name, values[usable], role="Column")  # refuses a constant
        seen = [values[usable] for values in measured.T]
        faulty = lone_wild(*seen) if self.reference else wild(*seen)
        # A row from before the clock was set would stretch the period that scales drift and age.
        usable[usable] = ~(faulty | spikes(time_ms[usable]))
        step_ms = usual_step_ms(time_ms) if self.time else 0
        gate = Gate.fit(reordered(table, np.flatnonzero(usable)), names, step_ms, tails=True)
        x, flags = gate.apply(table, time_ms)
        # A bridged input is good enough to learn from. One that is out of range is a spike.
        for values, spec in zip(x.T, gate.specs, strict=True):
            usable &= (values >= spec["range"][0]) & (values <= spec["range"][1])
        self._need_rows(usable.sum(), len(table), "with the signal and every input")
        signal = measured[:, 0] if self.reference else None
        rows = np.flatnonzero(usable)
        sample = rows[:: 1 + len(rows) // 1000]
        naming.refuse_copies(names, x[sample], self.target_, measured[sample, 0])
        return Run(names, time_ms, x, measured[:, -1], signal, rows, step_ms), gate

    def _need_rows(self, usable: int, given: int, which: str) -> None:
        needed = max(_FEWEST_ROWS, _ROWS_PER_INPUT * len(self.inputs_))
        if usable < needed:
            raise SeatrueError(
                f"Too few rows: {usable} of {given} are training rows {which}, and this fit "
                f"needs {needed}. Give a longer run, or fewer inputs."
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
        # The fit's mean, not the signal's, in which outliers would count in full.
        self.center_ = self.level_ = float(np.nanmean(f[run.rows]))
        self.sd_ = float(signal[run.rows].std())
        self.scale_, self.gain_, self.offset_, self.calibration_width_ = 1.0, 1.0, 0.0, 0.0
        if self.reference:
            self.level_, self.offset_ = float(signal[run.rows].mean()), self.center_
            self.scale_, self.gain_ = -1 / learned.gain, learned.gain
        free = signal - self.scale_ * (f - self.center_)
        if not self.reference and (calibration.standards is not None or calibration.column_names):
            free[input_flags(table, self.target_) != GOOD] = np.nan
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
        self.daily_limit_ = calibration.daily_limit(table, free)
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

    def _whole_gate(self, table: pd.DataFrame, run: Run, offered: Gate) -> Gate:
        """The bundle's inputs. A constant reference says nothing of the signal's range at sea."""
        signal: Spec = {"name": self.target_, "unit": self.unit_}
        if run.signal is not None:  # a straight line can be trusted further than a curve
            signal["range"] = _wide_range(run.signal[run.rows])
        specs = [signal, *self.gate_.specs]
        for spec, values in zip(offered.specs, run.x.T, strict=True):
            if spec["name"] not in self.gate_.names:  # it did nothing here, but may do elsewhere
                kept = {key: spec[key] for key in ("name", "unit")}
                specs.append(kept | {"range": _wide_range(values[run.rows]), "optional": True})
        for name in self.calibration_.column_names if self.calibration_.daily else ():
            if name not in offered.names:
                specs.append({"name": name, "unit": columns.unit(table, name), "optional": True})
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
        units.check(gate.specs, table)
        order, time_ms = in_time_order(table, self.time)
        x, flags = gate.apply(reordered(table, order), time_ms)
        values = dict(zip(gate.names, x.T, strict=True))
        f, own_flags = self.learned_.evaluate(values, time_ms)
        return order, time_ms, values, f, np.maximum(flags, own_flags)

    def _table(self, X: Any) -> pd.DataFrame:
        """An array's columns are those of the fit, in order."""
        table = columns.as_table(X)
        if isinstance(X, pd.DataFrame):
            return naming.text_columns(table)
        if table.shape[1] != self.n_features_in_:
            raise SeatrueError(
                f"X has {table.shape[1]} columns, and the fit had {self.n_features_in_}. Give the "
                "same ones, in order."
            )
        return table.set_axis(self.columns_, axis=1)

    def score(self, X: Any, y: Any = None) -> float:
        """R² of `predict`, on the rows that have a value. By default y is taken from X."""
        if y is None:
            y = columns.numbers(self._table(X), self.reference or self.target_)
        return validation.score(np.ravel(y), self.predict(X)).r2

    def predict(self, X: Any) -> np.ndarray:
        table = self._table(X)
        if self.reference:
            return self.outputs(table)[f"{self.target_}_corrected"].to_numpy()
        order, _, _, f, _ = self._evaluate(table, self.gate_)
        result = np.full(len(table), np.nan)
        result[order] = f
        return result

    def outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        table = self._table(table)
        order, time_ms, values, f, flags = self._evaluate(table, self.whole_gate_)
        bias = self.scale_ * (f - self.center_)
        corrected = self.gain_ * (values[self.target_] - bias) + self.offset_
        start, end = self.period_ms_
        away_ms = renewed_ms = np.maximum(np.maximum(time_ms - end, start - time_ms), 0)
        if self.calibration_.daily:
            difference = self.calibration_.truth(values) - corrected
            counted = (np.abs(difference) <= self.daily_limit_) & (flags < BAD)
            offsets, age_ms = daily_offsets(np.where(counted, difference, np.nan), time_ms)
            corrected, renewed_ms = corrected + offsets, np.minimum(away_ms, age_ms)
        result: dict[str, np.ndarray] = {}
        for name, x, ms in (("corrected", corrected, renewed_ms), ("bias", bias, away_ms)):
            width = widened(self._ageing("", name == "corrected"), ms / (end - start))
            result |= output_columns(f"{self.target_}_{name}", x, width, flags)
        return restored(result, order, table.index)

    def program(self, target: str = "pi", quantize: str = "int16x8") -> Program:
        corrected, bias = f"{self.target_}_corrected", f"{self.target_}_bias"
        daily = self.calibration_.daily
        baseline = self.calibration_.daily_steps(corrected, ".renewed", self.daily_limit_)
        steps = [
            *self.learned_.steps(".f", target, quantize),
            affine([".f"], bias, [self.scale_], -self.scale_ * self.center_),
            affine([self.target_, bias], corrected, [self.gain_, -self.gain_], self.offset_),
            *(baseline if daily else ()),
            self._ageing(".corrected_width", True) | ({"renewed": ".renewed"} if daily else {}),
            self._ageing(".bias_width", False),
        ]
        error, gain = abs(self.scale_) * self.scores_[self.METHOD.upper()], abs(self.gain_)
        outputs = [
            Output(corrected, gain * self.sd_, gain * error, self.output_unit_, ".corrected_width"),
            Output(bias, self.sd_, error, self.unit_, ".bias_width"),
        ]
        return Program(f"bias/{self.METHOD}", self.whole_gate_.specs, steps, outputs, self.time)

    def report(self) -> Report:
        return report.build(self)


def _wide_range(values: np.ndarray) -> list[float]:
    low, high = float(values.min()), float(values.max())
    return [2 * low - high, 2 * high - low]
