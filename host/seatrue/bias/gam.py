"""The generalised additive model of a sensor's bias: one smooth curve for each correlate."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from seatrue import validation
from seatrue.bias import gam_report, selection
from seatrue.bias.base import BiasModel
from seatrue.bias.calibration import Calibration
from seatrue.bias.lags import Lag
from seatrue.bias.memory import LagSearch, make_lag
from seatrue.bias.run import DRIFT_REACH, Run, elapsed, elapsed_step
from seatrue.program import Spec
from seatrue.report import Report
from seatrue.splines import Additive, Grams, Term
from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.names import unknown

DRIFT, SIGNAL = ".drift", ".signal"
_REACH = 1.0  # of an input's span: a curve goes on straight this far, and is then held
_SEARCH_ROWS = 5000  # the shape of the model is chosen on this many, and then fitted to all
_STRAIGHT = 1e3  # a greater penalty changes nothing, until rounding flattens the line too
_ROBUST_ROUNDS = 3
_DRIFT_MARGIN = 0.05
_MEMORY_MARGIN = 0.15
_MOST_LAGS = 4
_FEWEST_ROWS_FOR_MEMORY = 200


@stored("bias.gam_fit")
@dataclass
class GamFit:
    """A fitted GAM. `curve`, `terms` and `partial` are for the report."""

    additive: Additive
    lags: list[Lag]
    period_ms: tuple[int, int]
    inputs: list[str]
    gain: float
    drift: float
    held_out_width: float
    penalty: float
    curve: pd.DataFrame
    terms: pd.DataFrame
    partial: pd.DataFrame

    def evaluate(
        self, values: Mapping[str, np.ndarray], time_ms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        values = {**values, DRIFT: elapsed(time_ms, self.period_ms)}
        flags = np.full(len(time_ms), GOOD, dtype=np.int8)
        for lag in self.lags:
            values[lag.name], settling = lag.apply(values[lag.input], time_ms)
            flags[settling] = SUSPECT
        total = np.full(len(time_ms), self.additive.intercept)
        for j, term in enumerate(self.additive.terms):
            total += self.additive.part(j, values[term.name])
        return total, flags

    def steps(self, output: str, target: str, quantize: str) -> list[Spec]:
        clock = [elapsed_step(DRIFT, self.period_ms)] if self.drift else []
        return [*clock, *(lag.step() for lag in self.lags), self.additive.step(output)]

    def describe(self, page: Report) -> None:
        gam_report.describe(self, page)


@stored("bias.gam")
class GamBias(BiasModel):
    """Bias as a sum of natural cubic splines, with drift and memory where validation finds them.

    >>> from seatrue.bias.simulate import example
    >>> tow = example()
    >>> model = GamBias("mz32", ["pressure", "water_temp"], "time", valve="valve").fit(tow)
    >>> model.scores_["GAM"] < model.scores_["linear"] < model.scores_["no correction"]
    True

    start, end, valve, valve_state, flush_s: which rows saw the constant reference.
    forms: "linear", "quadratic" or "spline" (the default), by input.
    penalty: "blocked", "gcv", or a number. solver: "direct", or the paper's "backfit".
    select: drop the inputs that do not lower BIC. drift: "auto", "on" or "off".
    delays, averages: seconds, by input. memory: look for more of them.
    """

    METHOD = "gam"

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
        knots: int = 10,
        forms: Mapping[str, str] | None = None,
        penalty: str | float = "blocked",
        folds: int = 10,
        solver: str = "direct",
        select: bool = True,
        robust: bool = True,
        memory: bool = True,
        delays: Mapping[str, float] | None = None,
        averages: Mapping[str, float] | None = None,
    ) -> None:
        self.target, self.inputs, self.time, self.reference = target, inputs, time, reference
        self.start, self.end, self.calibration = start, end, calibration
        self.valve, self.valve_state, self.flush_s = valve, valve_state, flush_s
        self.knots, self.forms, self.penalty, self.folds = knots, forms, penalty, folds
        self.solver, self.select, self.robust, self.drift = solver, select, robust, drift
        self.memory, self.delays, self.averages = memory, delays, averages

    def _learn(self, run: Run) -> GamFit:
        self._check(run)
        return _Search(self, run).result(run.rows)

    def _learn_twice(self, earlier: Run, run: Run) -> tuple[GamFit, GamFit]:
        kept, trial = self._learn(run), _Search(self, earlier)
        return trial.result(trial.rows), kept

    def _check(self, run: Run) -> None:
        choices = {"drift": ("auto", "on", "off"), "solver": ("direct", "backfit")}
        if isinstance(self.penalty, str):
            choices["penalty"] = ("blocked", "gcv")
        elif not (isinstance(self.penalty, Real) and 0 <= float(self.penalty) < np.inf):
            raise SeatrueError(f"A penalty is zero or more, not {self.penalty}.")
        for option, allowed in choices.items():
            if getattr(self, option) not in allowed:
                raise SeatrueError(unknown(option, getattr(self, option), allowed))
        if not (isinstance(self.folds, int | np.integer) and 4 <= self.folds <= 100):
            raise SeatrueError(f"Use 4 to 100 folds, not {self.folds}.")
        lengths = [*(self.delays or {}).items(), *(self.averages or {}).items()]
        for name in [*(self.forms or ()), *(name for name, _ in lengths)]:
            if name not in run.names:
                raise SeatrueError(unknown("input", name, run.names))
        for name, seconds in lengths:
            if not 0 < 1000 * seconds < np.ptp(run.time_ms) and run.timed:
                raise SeatrueError(
                    f"The delay or average of {name!r} must be above 0 seconds, and shorter than "
                    "the run."
                )
        if (lengths or self.drift == "on") and not run.timed:
            raise SeatrueError("Drift, delays and averages need a column of times that advance.")


class _Search:
    """Settles a GAM's terms on a sample of the rows. `keep` lists the terms in use."""

    def __init__(self, options: GamBias, run: Run) -> None:
        self.options, self.run = options, run
        self.rows = run.rows
        if len(run.rows) > _SEARCH_ROWS:  # at random, since a stride could beat with a cycle
            self.rows = np.sort(np.random.default_rng(0).choice(run.rows, _SEARCH_ROWS, False))
        self.terms: list[Term] = []
        self.values: list[np.ndarray] = []
        self.lags: list[Lag] = []
        self.weights = np.ones(len(self.rows))
        for name, values in zip(run.names, run.x.T, strict=True):
            if name not in (options.delays or {}):
                self._add(name, values, self._form(name), _REACH)
        for kind, lengths in (("delay", options.delays), ("average", options.averages)):
            for name, seconds in (lengths or {}).items():
                self._add_lag(make_lag(run, name, kind, 1000 * seconds))
        if run.signal is not None:
            self._add(SIGNAL, run.signal, "linear", np.inf)
        if run.timed and options.drift != "off":
            self._add(DRIFT, elapsed(run.time_ms, run.period_ms), "linear", DRIFT_REACH)
        self.keep = list(range(len(self.terms)))

    def _form(self, name: str) -> str:
        return (self.options.forms or {}).get(name, "spline")

    def _add(self, name: str, values: np.ndarray, form: str, reach: float) -> None:
        seen = values[self.run.rows]
        low, high = float(seen.min()), float(seen.max())
        span = (low, high if high > low else low + (abs(low) or 1))  # it may vary only later
        self.terms.append(Term.fit(name, values[self.rows], span, form, self.options.knots, reach))
        self.values.append(values)

    def _add_lag(self, lag: Lag) -> None:
        values, _ = lag.apply(self.run.x[:, self.run.names.index(lag.input)], self.run.time_ms)
        self._add(
            lag.name, values, self._form(lag.input) if lag.kind == "delay" else "linear", _REACH
        )
        self.lags.append(lag)

    def _x(self, rows: np.ndarray) -> np.ndarray:
        x = np.empty((len(self.values), len(rows)))
        for values, column in zip(self.values, x, strict=True):
            values.take(rows, out=column, mode="clip")  # the default mode would copy it twice
        return x.T

    def _grams(self, rows: np.ndarray, weights: np.ndarray | None) -> Grams:
        split = validation.blocks(len(rows), min(self.options.folds, len(rows) // 3))
        return Grams(self.terms, self._x(rows), self.run.y[rows], split, weights)

    def _residuals(self, rows: np.ndarray) -> np.ndarray:
        model = self.grams.model(self.grams.solve(self.penalty, self.keep)[0])
        return self.run.y[rows] - model.predict(self._x(rows))

    def _tune(self) -> None:
        given = self.options.penalty
        self.blocked = selection.blocked_errors(self.grams, self.keep)
        if given == "blocked":
            self.penalty = selection.stiffest_unbeaten(self.blocked)
        elif given == "gcv":
            self.penalty = float(selection.PENALTIES[selection.gcv(self.grams, self.keep).argmin()])
        else:
            self.penalty = min(float(given), _STRAIGHT)

    def _reweigh(self) -> None:
        self._tune()
        for _ in range(_ROBUST_ROUNDS if self.options.robust else 0):
            self.weights = selection.robust_weights(self._residuals(self.rows))
            self.grams = self._grams(self.rows, self.weights)
        self._tune()

    def _forward(self, keep: Sequence[int]) -> np.ndarray:
        return selection.forward_errors(self.grams, self.penalty, keep)

    def _errors(self, keep: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        return self._forward(keep), self.grams.cross_validate(self.penalty, keep)

    def _errors_with(self, lag: Lag) -> tuple[np.ndarray, np.ndarray]:
        trial = copy(self)
        trial.terms, trial.values, trial.lags = [*self.terms], [*self.values], []
        trial._add_lag(lag)
        trial.grams = trial._grams(self.rows, self.weights)
        return trial._errors([*self.keep, len(self.terms)])

    def _settle_memory(self) -> None:
        search = LagSearch(self.run, self.rows)
        for _ in range(_MOST_LAGS):
            design, before = self.grams.design(self._x(self.rows)), self._errors(self.keep)
            gains = {}
            for lag in search.proposals(design, self._residuals(self.rows), self.weights):
                after = self._errors_with(lag)
                # It was the best of many, so it must win both forward in time and across blocks.
                pairs = zip(before, after, strict=True)
                if all(selection.clear_gain(*pair, _MEMORY_MARGIN, sigmas=3) for pair in pairs):
                    gains[lag] = before[1].mean() - after[1].mean()
            if not gains:
                return
            self.keep.append(len(self.terms))
            self._add_lag(max(gains, key=gains.__getitem__))
            self.grams = self._grams(self.rows, self.weights)
            self._reweigh()

    def result(self, rows: np.ndarray) -> GamFit:
        """Settle the terms, and fit them to `rows`."""
        options, run = self.options, self.run
        self.grams = self._grams(self.rows, self.weights)
        self._reweigh()
        if options.memory and run.timed and len(run.rows) >= _FEWEST_ROWS_FOR_MEMORY:
            self._settle_memory()
        steady = [j for j in self.keep if self.terms[j].name != DRIFT]
        if options.drift == "auto" and not selection.clear_gain(
            self._forward(steady), self._forward(self.keep), _DRIFT_MARGIN, sigmas=1
        ):
            self.keep = steady
            self._tune()
        if len(rows) > len(self.rows):
            weights = selection.robust_weights(self._residuals(rows)) if options.robust else None
            self.grams = self._grams(rows, weights)
            self._tune()
        curve = {
            "penalty": selection.PENALTIES,
            "blocked": np.sqrt(self.blocked.mean(axis=1)),
            "gcv": np.sqrt(selection.gcv(self.grams, self.keep)),
        }
        asked = {DRIFT, SIGNAL, *(options.delays or ()), *(options.averages or ())}
        fixed = asked | {lag.name for lag in self.lags}
        optional = [j for j in self.keep if options.select and self.terms[j].name not in fixed]
        self.keep, table = selection.select_by_bic(self.grams, self.penalty, self.keep, optional)
        return self._assemble(table, pd.DataFrame(curve))

    def _held_out_residuals(self) -> np.ndarray:
        grams, rows = self.grams, self.rows
        block = np.searchsorted(self.run.rows, rows) * len(grams.sums) // len(self.run.rows)
        solutions = grams.solve(self.penalty, self.keep, 1 - np.eye(len(grams.sums)))
        scaled = np.einsum("ij,ij->i", grams.design(self._x(rows)), solutions[block])
        return self.run.y[rows] - grams.mean - grams.sd * scaled

    def _assemble(self, table: pd.DataFrame, curve: pd.DataFrame) -> GamFit:
        solve = self.grams.backfit if self.options.solver == "backfit" else self.grams.solve
        solution = solve(self.penalty, self.keep)[0]
        curves = [j for j in self.keep if self.terms[j].name != SIGNAL]
        additive, whole = self.grams.model(solution, curves), self.grams.model(solution)
        rises = {
            t.name: (t, float(c[0])) for t, c in zip(whole.terms, whole.coefficients, strict=True)
        }
        gain = 0.0
        if SIGNAL in rises:
            term, rise = rises[SIGNAL]
            gain = rise / (term.high - term.low)
            additive.intercept -= gain * term.low
        names = [term.name for term in additive.terms]
        used = {*names, *(lag.input for lag in self.lags)}
        shown = self.rows[:: 1 + len(self.rows) // 1000]
        partial = {self.terms[j].name: self.values[j][shown] for j in curves}
        partial[".residual"] = self.run.y[shown] - whole.predict(self._x(shown))
        return GamFit(
            additive=additive,
            lags=self.lags,
            period_ms=self.run.period_ms,
            inputs=[name for name in self.run.names if name in used],
            gain=gain,
            drift=rises[DRIFT][1] if DRIFT in names else 0.0,
            held_out_width=validation.half_width(self._held_out_residuals()),
            penalty=self.penalty,
            curve=curve,
            terms=table,
            partial=pd.DataFrame(partial),
        )
