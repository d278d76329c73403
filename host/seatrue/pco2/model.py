"""Surface fCO2 or pCO2 from what satellites and simple sensors measure."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.model_selection import ParameterGrid

from seatrue import columns, inputs, parallel, units, validation
from seatrue.gate import Gate, input_flags
from seatrue.model import Model, output_columns
from seatrue.pco2 import features
from seatrue.pco2.bands import Bands, band_of, scores_by_band
from seatrue.pco2.drift import AirTrend
from seatrue.pco2.features import AIR, TIME, YEAR_MS, Values
from seatrue.pco2.quantities import (
    column_of,
    in_usual_units,
    position,
    quantity_of,
    require_column,
    standard,
)
from seatrue.pco2.recipes import RECIPES, Fitted, enough_epochs
from seatrue.pco2.splits import split_rows
from seatrue.program import Output, Program, Spec, affine
from seatrue.report import Report, thinned
from seatrue.storage import stored
from seatrue.timeline import in_time_order
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import SUSPECT
from seatrue_shared.names import unknown

_LEAST_ROWS = 50
_MOST_INPUTS = 200
_EXAMPLE_ROWS = 400
_MOORED = 0.5  # degrees
_TUNABLE = ("hidden", "members", "epochs", "learning_rate", "weight_decay", "dropout")


@stored("pco2.network")
class Pco2Network(RegressorMixin, Model):
    """Fit on a table with `time`, `lat`, `lon`, the `target`, predictors, and air `xco2` if known.

    `method` "ensemble" learns the target's departure from air xCO2, from all `inputs` (by default
    every other numeric column). "paper" learns the target itself, from those that correlate with
    it and those in `force`. Settings left at None are the method's own. `search` maps settings to
    values, among which the folds choose. `split` is "year", "cruise" (the column `group`), "block"
    (of the map), "time" or "auto".

    After `fit`, `scores_` holds the held-out scores by band, and `settings_` what was trained.
    """

    def __init__(
        self,
        target: str = "fco2",
        inputs: Sequence[str] | None = None,
        method: str = "ensemble",
        force: Sequence[str] = (),
        split: str = "auto",
        group: str | None = None,
        folds: int = 4,
        hidden: Sequence[int] | None = None,
        members: int | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        dropout: float | None = None,
        search: Mapping[str, Sequence[Any]] | None = None,
        time: str = "time",
        seed: int = 0,
    ) -> None:
        self.target = target
        self.inputs = inputs
        self.method = method
        self.force = force
        self.split = split
        self.group = group
        self.folds = folds
        self.hidden = hidden
        self.members = members
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.search = search
        self.time = time
        self.seed = seed

    def fit(self, X: pd.DataFrame, y: ArrayLike | None = None) -> "Pco2Network":
        if self.method not in RECIPES:
            raise SeatrueError(unknown("method", self.method, RECIPES))
        table = self._training_rows(columns.as_table(X), y)
        self._choose_features(table)
        values = features.with_gaps(self.terms_, self._values(table)[0], self.seed)
        time_ms, lat, lon = values[TIME], values[self.lat_], values[self.lon_]
        cruises = None
        if self.group:
            cruises = pd.factorize(table[columns.find(table, self.group)], sort=True)[0]
        self.split_, split = split_rows(self.split, self.folds, time_ms, lat, lon, cruises)

        observed = table[self.target_].to_numpy()
        x, spikes = features.transform(self.terms_, values)
        departure = observed - self._base(values)
        job = partial(_train, x, departure, time_ms, self.method == "ensemble")
        trials, pairs = self._trials(len(table)), list(validation.folds(split))
        jobs = [(settings, rows[~spikes[rows]]) for settings in trials for rows, _ in pairs]
        fits = iter(parallel.each(job, jobs, "Folds"))
        errors = np.tile(-departure, (len(trials), 1))
        for error in errors:
            for (_, rows), fitted in zip(pairs, fits, strict=False):
                error[rows] += fitted.predict(x[rows], time_ms[rows])
        self.trials_ = pd.DataFrame(
            [{name: str(settings[name]) for name in self.search or ()} for settings in trials]
        ).assign(RMSE=[validation.rms(error) for error in errors])
        best = self.trials_["RMSE"].argmin()
        self.settings_ = trials[best]
        self._judge(observed, errors[best], values, split)

        order = np.random.default_rng(self.seed).permutation(np.flatnonzero(~spikes))
        spare, kept = np.split(order, [min(_EXAMPLE_ROWS, len(table) // 25)])
        [self.fitted_] = parallel.each(job, [(self.settings_, kept)], "Final network")
        self.examples_ = table.iloc[spare][[self.time_, *self.gate_.names]].reset_index(drop=True)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.outputs(columns.as_table(X))[self.output_].to_numpy()

    def outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        usual = in_usual_units(table, self.gate_.names)
        usual[self.lat_], usual[self.lon_] = position(table, self.lat_, self.lon_)
        units.check(self.gate_.specs, usual)
        result = self.estimate(usual)
        # The trend stands in for an impossible xCO2.
        if self.xco2_ and (air := columns.lookup(table, self.xco2_)):
            flag = f"{self.output_}_flag"
            result[flag] = result[flag].clip(SUSPECT * (table[air].notna() & usual[air].isna()))
        return result.astype({result.columns[-1]: np.int8})

    def estimate(self, table: pd.DataFrame) -> pd.DataFrame:
        """`outputs`, for a table whose units are known to be the usual ones."""
        values, flags = self._values(table)
        x, suspect = features.transform(self.terms_, values)
        estimate = self._base(values) + self.fitted_.predict(x, values[TIME])
        spread = self.bands_.single[band_of(values[self.lat_])]
        low, high = self.fitted_.network.scaling.limits.astype(x.dtype)
        flags = np.maximum(flags, SUSPECT * (suspect | ((x < low) | (x > high)).any(axis=1)))
        return pd.DataFrame(output_columns(self.output_, estimate, spread, flags), table.index)

    def program(self, target: str = "pi", quantize: str = "int16x8") -> Program:
        if target == "micropython":
            raise SeatrueError(
                "A MicroPython board cannot run a network. Convert it for a Pi. A board can give "
                "the flux from measured CO2: see `seatrue flux --save`."
            )
        names = [f".x{i}" for i in range(features.width(self.terms_))]
        parts = {".network": 1.0, ".offset": 1.0, AIR: float(self.method == "ensemble")}
        steps: list[Spec] = [
            {"op": "elapsed", "output": ".years", "origin_ms": 0, "unit_ms": YEAR_MS},
            *self.air_.steps(".years", self.lat_, self.xco2_, AIR),
            {"op": "transform", "terms": self.terms_, "outputs": names},
            self.fitted_.network.step(names, ".network", quantize),
            self.fitted_.offset.step(".years", ".offset"),
            affine(list(parts), self.output_, list(parts.values())),
            self.bands_.step(self.lat_, ".spread"),
        ]
        output = Output(self.output_, self.sd_, self.scores_.rmse["all"], "µatm", ".spread")
        return Program("pco2", self.gate_.specs, steps, [output], time=self.time_)

    def report(self) -> Report:
        from seatrue.pco2.fit_report import fit_report

        return fit_report(self)

    @property
    def output_(self) -> str:
        return f"{self.target_}_predicted"

    @property
    def predictors_(self) -> list[str]:
        """All that the model reads, beside time and place."""
        return [*self.inputs_, *filter(None, [self.xco2_])]

    def _training_rows(self, table: pd.DataFrame, y: ArrayLike | None) -> pd.DataFrame:
        """Settle the columns, and keep the rows that have a target, a time and a place."""
        if y is not None:
            table = table.assign(**{self.target: np.asarray(y, dtype=float)})
        self.target_, self.time_ = columns.find(table, self.target), columns.find(table, self.time)
        self.lat_, self.lon_ = require_column(table, "lat"), require_column(table, "lon")
        if (air := column_of(table, "xco2")) == self.target_:
            raise SeatrueError(f"{air} is taken to be the air's. Give the target another name.")
        observed, unit = columns.numbers(table, self.target_), columns.unit(table, self.target_)
        order = in_time_order(table, self.time_)[0]
        measured = table.iloc[order[np.isfinite(observed[order])]]
        _require_rows(len(measured), [self.target_])
        self.xco2_ = air if air and measured[air].count() else None
        own = {self.time_, self.lat_, self.lon_, air}
        if self.inputs:
            named = inputs.named(table, self.inputs)
        else:
            group = self.group and columns.find(table, self.group)
            named = features.candidates(measured, {self.target_, group, *own})
        named += inputs.named(table, self.force)
        self.inputs_ = [name for name in dict.fromkeys(named) if name not in own]
        if not self.inputs_:
            raise SeatrueError("The table has no predictors. Add some with `seatrue pco2 prepare`.")
        inputs.check(self.inputs_, _MOST_INPUTS, {"target": self.target_})
        table = in_usual_units(table, self.predictors_)
        table[self.target_] = standard("fco2", observed, unit, f"The target {self.target_!r}")
        table[self.lat_], table[self.lon_] = position(table, self.lat_, self.lon_)
        for name in (self.target_, *self.predictors_):
            trusted = input_flags(table, name) < SUSPECT
            table[name] = np.where(trusted, columns.numbers(table, name), np.nan)
        self.required_ = next((n for n in self.inputs_ if quantity_of(n) == "sst"), None)
        needed = [self.target_, self.lat_, self.lon_, *filter(None, [self.required_])]
        whole = table[needed].notna().all(axis=1) & np.isfinite(features.times(table, self.time_))
        _require_rows(whole.sum(), needed)
        return table[whole.to_numpy()]

    def _choose_features(self, table: pd.DataFrame) -> None:
        recipe, paper = RECIPES[self.method], self.method == "paper"
        time_ms, lat = features.times(table, self.time_), table[self.lat_].to_numpy()
        air = table[self.xco2_].to_numpy() if self.xco2_ else np.full(len(table), np.nan)
        self.air_ = AirTrend.fit(time_ms, lat, air)
        self.correlations_ = table[[self.target_, *self.predictors_, self.lat_]].corr()
        if paper:
            forced = inputs.named(table, self.force)
            self.inputs_ = features.screened(self.correlations_[self.target_], self.inputs_, forced)
        self.terms_ = [
            features.value_term(name, table[name].to_numpy(), name == self.required_, not paper)
            for name in self.inputs_
        ]
        # The paper's network takes the air as one more input, and cannot extrapolate it.
        if paper and np.ptp(air := self.air_.fill(air, time_ms, lat)[0]):
            self.terms_.append(features.value_term(AIR, air, required=True, logs=False))
        lon = table[self.lon_].to_numpy()
        self.region_ = south, north, west, east = features.region(lat, lon)
        # A mooring's swing about its anchor says nothing of the sea.
        tall, wide = north - south > _MOORED, ((east - west) % 360 or 360) > _MOORED
        self.terms_ += [
            *[{"input": self.lat_}] * tall,
            features.angle_term(self.lat_, 360, recipe.lat_harmonics * tall, lat),
            features.angle_term(self.lon_, 360, recipe.lon_harmonics * wide, lon),
            features.angle_term(None, YEAR_MS, recipe.season_harmonics, time_ms),
        ]
        names = [*self.predictors_, self.lat_, self.lon_]
        optional = [term["input"] for term in self.terms_ if term.get("marked")]
        optional += filter(None, [self.xco2_])
        self.gate_ = Gate.fit(table, names, unbounded=names, optional=optional)

    def _trials(self, rows: int) -> list[dict[str, Any]]:
        for name in self.search or ():
            if name not in _TUNABLE:
                raise SeatrueError(unknown("setting", name, _TUNABLE))
        settings = RECIPES[self.method].network | {"seed": self.seed}
        settings["epochs"] = enough_epochs(settings["epochs"], rows)
        settings |= {k: getattr(self, k) for k in _TUNABLE if getattr(self, k) is not None}
        return [settings | trial for trial in ParameterGrid(dict(self.search or {}))]

    def _judge(
        self, observed: np.ndarray, errors: np.ndarray, values: Values, split: np.ndarray
    ) -> None:
        """Keep what the held-out errors say: intervals, scores, and some rows to plot."""
        years, lat = features.years_of(values[TIME]), values[self.lat_]
        self.bands_ = Bands.fit(lat, errors, years if np.ptp(years) > 1 else split)
        self.scores_ = scores_by_band(lat, observed, observed + errors, split)
        self.folds_, self.sd_ = len(np.unique(split)), float(observed.std())
        rows = pd.DataFrame(
            {"lat": lat, "lon": values[self.lon_], "observed": observed, "error": errors}
        )
        self.years_ = rows.groupby(years)["error"].agg(["mean", "size"])
        self.held_out_ = rows[thinned(len(rows))].astype(np.float32).reset_index(drop=True)

    def _values(self, table: pd.DataFrame) -> tuple[Values, np.ndarray]:
        """The inputs by name, with the air's trend where xCO2 is missing, and each row's flag."""
        matrix, flags = self.gate_.apply(table)
        values = dict(zip(self.gate_.names, matrix.T, strict=True))
        values[TIME] = features.times(table, self.time_)
        air = values[self.xco2_] if self.xco2_ else np.full(len(table), np.nan)
        values[AIR], stale = self.air_.fill(air, values[TIME], values[self.lat_])
        return values, np.maximum(flags, SUSPECT * stale)

    def _base(self, values: Values) -> np.ndarray:
        return values[AIR] * (self.method == "ensemble")


def _require_rows(count: int, names: list[str]) -> None:
    if count < _LEAST_ROWS:
        raise SeatrueError(
            f"Only {count} rows have {', '.join(names)} and a time, and a network needs "
            f"{_LEAST_ROWS}. Add rows."
        )


def _train(
    x: np.ndarray,
    y: np.ndarray,
    time_ms: np.ndarray,
    drifts: bool,
    job: tuple[dict[str, Any], np.ndarray],
) -> Fitted:
    settings, rows = job
    return Fitted.train(x[rows], y[rows], time_ms[rows], drifts, **settings)
