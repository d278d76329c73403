"""The pH estimator: four methods behind one interface."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from seatrue import columns, inputs, timeline, validation
from seatrue.gate import Gate
from seatrue.model import Model, output_columns
from seatrue.parallel import one_thread
from seatrue.ph import findings, record, study
from seatrue.ph.classes import find_classes
from seatrue.ph.departure import Departure
from seatrue.ph.linear import RULES, SCALINGS, Linear, class_weights
from seatrue.ph.memory import HOUR_MS, Memory
from seatrue.ph.rows import Rows
from seatrue.ph.rule import Rule
from seatrue.ph.smooth import Estimate, Smooth, curves
from seatrue.program import Output, Program
from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD
from seatrue_shared.names import unknown
from seatrue_shared.runner import limits

if TYPE_CHECKING:
    from seatrue.report import Report

METHODS = ("auto", *RULES)
MOST_FOLDS = 50
_LEAST_DEPARTURE = 0.05  # pH. A sonde's electrode is not calibrated more finely.
_STRETCH_MS = 15 * 24 * HOUR_MS  # from one spring tide to the next
_EXAMPLE_ROWS = 400


@stored("ph.model")
class PhModel(RegressorMixin, Model):
    """Estimates pH from other sensors, and flags a measured pH that keeps away from the estimate.

    `method` is "auto" for a continuous estimate, or "mlr", "softmax" or "svm" for a class.
    `inputs` default to all other columns of numbers, and `time` to a column of that name. Without
    times, rows are taken to be in order, and there is neither memory nor a watch on departures.

    Classes are the sensor's levels, or the `classes` fullest of them, or bands between `edges`.
    `class_weight` is "balanced" or a weight for each level. `penalty` (softmax's λ) and `cost`
    (the SVM's C) are chosen on `folds` contiguous blocks unless given. `boxplot` names inputs whose
    outliers are left out of training. `memory` lets "auto" use the last day of its inputs.

    >>> from seatrue.ph.simulate import example
    >>> model = PhModel().fit(example())
    >>> list(model.outputs(example(seed=1)))[:3]
    ['ph_predicted', 'ph_predicted_uncertainty', 'ph_predicted_flag']
    """

    def __init__(
        self,
        target: str = "ph",
        inputs: Sequence[str] | None = None,
        time: str | None = None,
        method: str = "auto",
        *,
        classes: int | None = None,
        edges: Sequence[float] | None = None,
        class_weight: str | Mapping[float, float] | None = None,
        penalty: float | None = None,
        cost: float | None = None,
        scaling: str | None = None,
        boxplot: Sequence[str] = (),
        memory: bool = True,
        departure_limit: float | None = None,
        departure_hours: float | None = None,
        folds: int = 10,
        seed: int = 0,
    ) -> None:
        self.target = target
        self.inputs = inputs
        self.time = time
        self.method = method
        self.classes = classes
        self.edges = edges
        self.class_weight = class_weight
        self.penalty = penalty
        self.cost = cost
        self.scaling = scaling
        self.boxplot = boxplot
        self.memory = memory
        self.departure_limit = departure_limit
        self.departure_hours = departure_hours
        self.folds = folds
        self.seed = seed

    @one_thread()
    def fit(self, X: Any, y: ArrayLike | None = None, *, repeats: int = 0) -> "PhModel":
        """Fit to a table, whose target column is the pH unless `y` is given.

        With `repeats`, also study the fit for the report: that many rounds of shuffled folds, and
        what each input is worth. This takes longer than the fit, and does not change the model.
        """
        self._check_options()
        table = columns.as_table(X)
        self.time_, self.target_, names = record.resolve(
            table, self.time, self.target, self.inputs, y
        )
        ph = record.readings(table, self.target_, y)
        order, time_ms = timeline.in_time_order(table, self.time_)
        table, ph = timeline.reordered(table, order), ph[order]
        step_ms = timeline.usual_step_ms(time_ms) if self.time_ else 0
        self.gate_ = Gate.fit(table, names, step_ms)
        x, flags = self.gate_.apply(table, time_ms)
        usable = np.flatnonzero((flags == GOOD) & record.plausible(ph))
        record.check_enough(table, names, usable, self.folds)
        remembers = self.memory and self.method == "auto"
        self.memory_ = Memory.suiting(step_ms if remembers else 0, int(np.ptp(time_ms[usable])))
        x, share = self.memory_.extend(x, time_ms, flags == GOOD)
        self.bands_ = find_classes(ph[usable], self.folds, self.classes, self.edges)
        rows = Rows(
            np.asfortranarray(x[usable]),
            share[usable],
            ph[usable],
            validation.blocks(len(usable), self.folds),
            self.bands_,
            [names.index(name) for name in inputs.among(table, self.boxplot, names)],
        )
        stretches = int(np.ptp(time_ms[usable])) // _STRETCH_MS if step_ms else self.folds
        method, held_out, widths, spread = (
            self._fit_smooth if self.method == "auto" else self._fit_linear
        )(rows, stretches)
        self.departure_ = None
        if step_ms:
            self.departure_ = Departure.learn(
                self.target_,
                f"{self.target_}_predicted",
                time_ms[usable],
                rows.ph - held_out,
                self.departure_limit,
                self.departure_hours,
                _LEAST_DEPARTURE,
                self.widening_,
            )
        self.findings_ = findings.gather(
            rows, names, time_ms[usable], held_out, widths, spread, self.departure_, len(X)
        )
        self.study_ = study.run(method, names, repeats, self.seed) if repeats else None
        at = slice(usable[0], usable[0] + _EXAMPLE_ROWS)
        self.examples_ = record.excerpt(table.iloc[at], self.time_, names)
        self.examples_[self.target_] = ph[at]
        self.columns_, self.n_features_in_ = list(table), len(names)
        return self

    def _check_options(self) -> None:
        if self.method not in METHODS:
            raise SeatrueError(unknown("method", self.method, METHODS))
        if self.scaling not in (None, *SCALINGS):
            raise SeatrueError(unknown("scaling", self.scaling, SCALINGS))
        if not 2 <= self.folds <= MOST_FOLDS:
            raise SeatrueError(f"Use 2 to {MOST_FOLDS} folds, not {self.folds}.")
        for name, methods in (
            ("penalty", ["softmax"]),
            ("cost", ["svm"]),
            ("scaling", list(RULES)),
            ("class_weight", list(RULES)),
        ):
            if getattr(self, name) is not None and self.method not in methods:
                raise SeatrueError(
                    f"The method {self.method} takes no {name.replace('_', ' ')}. Leave it out, or "
                    f"use {' or '.join(methods)}."
                )
        for name, value in (("penalty", self.penalty), ("cost", self.cost)):
            if value is not None and not 1e-9 <= value <= 1e6:
                raise SeatrueError(f"The {name} must be from 1e-9 to 1e6, not {value}.")

    def _fit_smooth(
        self, rows: Rows, stretches: int
    ) -> tuple[Smooth, np.ndarray, ArrayLike, pd.DataFrame]:
        """The method, held-out pH, the half-widths of its intervals, and each fold's curves."""
        names = self.gate_.names
        means = [name for span in self.memory_.names(names) for name in span]
        method = Smooth(rows, curves([*names, *means], rows.x), len(names))
        everything = list(range(len(names)))
        fits = method.fits(everything)
        held_out = method.held_out(everything, fits)
        self.widening_ = study.widening(method, everything, held_out, stretches, self.seed)
        self.fitted_: Estimate | Rule = method.estimate(fits, held_out, self.widening_)
        return method, held_out, self.fitted_.widths(rows.share), method.spread(fits)

    def _fit_linear(
        self, rows: Rows, stretches: int
    ) -> tuple[Linear, np.ndarray, ArrayLike, pd.DataFrame]:
        """The same, with each fold's coefficients."""
        everything = list(range(len(self.gate_.names)))
        self.scaling_ = self.scaling or ("minmax" if self.method == "svm" else "zscore")
        weights = class_weights(self.class_weight, rows)
        method = Linear(rows, self.method, self.scaling_, weights, self.seed)
        self.strength_, self.search_ = self.penalty or self.cost, None
        if self.strength_ is None and self.method != "mlr":
            self.search_ = method.search(everything)
            self.strength_ = float(self.search_.strength[self.search_.loss.idxmin()])
        method.strength = self.strength_ or np.nan
        fits = method.fits(everything)
        held_out = method.held_out(everything, fits)
        self.widening_ = study.widening(method, everything, held_out, stretches, self.seed)
        # A hair more, so that a level on the interval's end is inside.
        self.width_ = self.widening_ * validation.half_width(held_out - rows.ph) + 1e-9
        far = np.array([limits(spec)[2:] for spec in self.gate_.specs])
        self.fitted_ = Rule.of(RULES[self.method], self.bands_.levels, method.planes(fits[-1]), far)
        return method, held_out, self.width_, method.spread(fits, self.gate_.names)

    def _probability_names(self) -> list[str]:
        levels = self.bands_.names if self.method == "softmax" else []
        return [f"{self.target_}_probability_{level.replace('.', '_')}" for level in levels]

    def _outputs(self, X: Any, watch: bool) -> pd.DataFrame:
        table = inputs.as_fitted(X, self.columns_)
        order, time_ms = timeline.in_time_order(table, self.time_)
        ordered = timeline.reordered(table, order)
        x, flags = self.gate_.apply(ordered, time_ms)
        name = f"{self.target_}_predicted"
        if isinstance(self.fitted_, Rule):
            result = output_columns(name, self.fitted_.predict(x), self.width_, flags)
            if names := self._probability_names():
                result.update(zip(names, self.fitted_.probabilities(x).T, strict=True))
        else:
            x, share = self.memory_.extend(x, time_ms, flags == GOOD)
            ph, widths = self.fitted_.predict(x, share), self.fitted_.widths(share)
            result = output_columns(name, ph, widths, flags)
        if watch and self.departure_:
            measured = np.full(len(order), np.nan)
            if columns.lookup(table, self.target_) is not None:
                measured = columns.numbers(ordered, self.target_)
            result |= self.departure_.follow(time_ms, measured - result[name], flags)
        return timeline.restored(result, order, table.index)

    def outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        return self._outputs(table, watch=True)

    def predict(self, X: Any) -> np.ndarray:
        """pH for each row: continuous for "auto", otherwise the level of a class."""
        return self._outputs(X, watch=False).iloc[:, 0].to_numpy(copy=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Softmax's probability of each of `levels_`, shaped (rows, classes)."""
        if self.method != "softmax":
            raise SeatrueError(f"The method {self.method} gives no probabilities. Use softmax.")
        return self._outputs(X, watch=False)[self._probability_names()].to_numpy(copy=True)

    @property
    def levels_(self) -> np.ndarray:
        """The pH that stands for each class."""
        return self.bands_.levels

    def score(self, X: Any, y: ArrayLike | None = None) -> float:
        """R² for "auto", otherwise the share of rows put in the right class."""
        predicted, ph = self.predict(X), record.readings(columns.as_table(X), self.target_, y)
        if self.method == "auto":
            return validation.score(ph, predicted).r2
        both = np.isfinite(ph + predicted)
        return float(np.mean(self.bands_.of(ph[both]) == self.bands_.of(predicted[both])))

    def program(self, target: str = "pi", quantize: str = "int16x8") -> Program:
        name, probabilities = f"{self.target_}_predicted", self._probability_names()
        uncertainty: float | str
        if isinstance(self.fitted_, Rule):
            steps = [self.fitted_.step(self.gate_.names, name, probabilities)]
            uncertainty = self.width_
        else:
            steps, uncertainty = self.fitted_.steps(self.memory_, name)
        sd, specs, notes = self.findings_.sd, list(self.gate_.specs), []
        outputs = [Output(name, sd, self.findings_.scores.rmse, uncertainty=uncertainty)]
        outputs += [Output(column, 0.1, 0.0, flagged=False) for column in probabilities]
        if self.departure_:
            specs.append({"name": self.target_, "unit": "", "optional": True, "watched": True})
            steps.append(self.departure_.step())
            outputs += self.departure_.output_specs(sd, "")
            notes.append(f"Where a node measures it, {self.departure_}")
        return Program(f"ph {self.method}", specs, steps, outputs, self.time_, notes=notes)

    def report(self) -> "Report":
        from seatrue.ph.report import build

        return build(self)
