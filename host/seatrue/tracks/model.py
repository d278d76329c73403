"""One linear dynamical system for many tracks."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from seatrue import columns, inputs
from seatrue.model import Model
from seatrue.parallel import one_thread
from seatrue.program import Program
from seatrue.storage import stored
from seatrue.tracks import dynamics, em, estimates, kalman, outputs, scales, selection
from seatrue.tracks.bundling import as_program, example_rows
from seatrue.tracks.findings import gather
from seatrue.tracks.layout import MAX_GAP, Layout, Span, cloud_rule, span_ms
from seatrue.tracks.skill import HeldOut
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

if TYPE_CHECKING:
    from seatrue.report import Report

MOST_INPUTS = MOST_LATENTS = 64
MOST_AHEAD = 1000  # steps
_FEWEST_STEPS = 20


@stored("tracks.model")
class TrackModel(TransformerMixin, Model):
    """The variable-length linear dynamical system of Yan et al. (2019).

    The parameters are the options of `seatrue fit tracks`. `inputs` defaults to every numeric
    column. With `id=None` the table is one track, and with `time=None` each row is the next
    step, which is how an array is taken. `latents` is a size, several to choose among, or None
    to search. `season` and `cloud_rule` shape the training tracks only.

    Fitting leaves `system_` (in z-scores), `latents_`, `step_ms_`, `history_` (the likelihood by
    iteration), `sizes_` (held-out likelihood by size), `scores_` and `vif_` (by variable),
    `modes_` and `shares_` (see `dynamics.modes`), and `alarm_`, the surprise that one held-out
    step in a hundred exceeded.

    >>> from seatrue.tracks.simulate import example
    >>> model = TrackModel(inputs=["sst", "chl"], log=["chl"], latents=2).fit(example())
    >>> list(model.forecast(example(1), steps=3).columns[:4])
    ['id', 'time', 'lead', 'sst_forecast']
    """

    def __init__(
        self,
        inputs: Sequence[str] | None = None,
        id: str | None = "id",
        time: str | None = "time",
        log: Sequence[str] = (),
        step: Span | None = None,
        max_gap: int = MAX_GAP,
        season: str | None = None,
        cloud_rule: str | None = None,
        max_missing: float = 0.4,
        latents: int | Sequence[int] | None = None,
        noise: str = "diagonal",
        horizon: int = 0,
        folds: int = 3,
        least_gain: float = 0.002,
        iterations: int = 200,
        lat: str | None = None,
        lon: str | None = None,
        west_positive: bool = False,
        seed: int = 0,
    ) -> None:
        self.inputs = inputs
        self.id = id
        self.time = time
        self.log = log
        self.step = step
        self.max_gap = max_gap
        self.season = season
        self.cloud_rule = cloud_rule
        self.max_missing = max_missing
        self.latents = latents
        self.noise = noise
        self.horizon = horizon
        self.folds = folds
        self.least_gain = least_gain
        self.iterations = iterations
        self.lat = lat
        self.lon = lon
        self.west_positive = west_positive
        self.seed = seed

    @one_thread()
    def fit(self, X: Any, y: None = None) -> "TrackModel":
        self._check_options()
        table, named = columns.as_table(X).rename(columns=str), isinstance(X, pd.DataFrame)
        self.id_, self.time_ = (
            columns.find(table, name) if name and named else None for name in (self.id, self.time)
        )
        self.columns_ = list(table)
        names = inputs.named_or_numeric(table, self.inputs, [self.id_, self.time_, "segment"])
        inputs.check(names, MOST_INPUTS, {"id": self.id_, "time": self.time_})
        lon = self.lon and columns.find(table, self.lon)
        forms = {n: "longitude" for n in names if n == lon or scales.is_longitude(table, n)}
        forms |= dict.fromkeys(inputs.among(table, self.log, names), "log")
        step_ms = span_ms(self.step)
        layout = Layout.of(table, self.id_, self.time_, step_ms, self.max_gap, self.season)
        layout.refuse_if_sparse()
        self.step_ms_ = layout.step_ms
        self.scales_ = [
            scales.Scale.fit(table, name, layout, forms.get(name, "linear")) for name in names
        ]
        z = scales.encode(self.scales_, table, layout)[1]
        means = layout.means(estimates.believable(z))
        self.scatter_ = np.nanmean((estimates.believable(z) - means[layout.step]) ** 2, axis=0)

        key = inputs.among(table, [self.cloud_rule], names) if self.cloud_rule else []
        cut = partial(_training_pieces, [names.index(name) for name in key], self.max_missing)
        trainer = selection.Trainer(self.noise == "full", self.least_gain, self.iterations, cut)
        tracks = trainer.pieces(layout.split(means))
        pieces, trials = self._choose_size(trainer, layout, means, tracks)
        systems = trials[self.latents_].systems
        fit = em.Learner(tracks, trainer.full).fit(systems[0], self.least_gain, self.iterations)
        self.system_ = em.for_new_tracks(fit, len(tracks))
        self.history_, self.converged_ = fit.history, fit.converged

        held_tracks = [means[piece.steps] for piece in pieces]
        held = HeldOut([systems[p.fold] for p in pieces], held_tracks, self.horizon, self.seed)
        self.widths_ = held.widths(self.scales_)
        self.scores_ = held.scores(self.scales_)
        self.alarm_ = float(np.nanquantile(held.surprise, 0.99))
        losses = selection.shortfalls(trials)
        self.sizes_ = pd.DataFrame(
            [(size, trials[size].log_likelihood.sum(), losses[size][1]) for size in losses],
            columns=["latents", "log_likelihood", "error"],
        )
        self.vif_ = dynamics.variance_inflation(pd.DataFrame(means, columns=names)).to_dict()
        self.modes_, self.shares_ = dynamics.modes(self.system_, fit.spread, names)
        self.findings_ = gather(self, table, layout, z, means, pieces, held)
        self.examples_ = example_rows(self, table, layout, z)
        return self

    def layout(self, table: pd.DataFrame) -> Layout:
        return Layout.of(table, self.id_, self.time_, self.step_ms_, self.max_gap)

    def outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """Forecasts, surprises and, by smoothing over each whole track, filled values."""
        return outputs.rows(self, self._table(table), smoothing=True)

    def causal_outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """The same by filtering, as on a node."""
        return outputs.rows(self, self._table(table), smoothing=False)

    def predict(self, X: Any) -> np.ndarray:
        """Each row as forecast from the earlier steps of its track, shaped (rows, inputs)."""
        return self._only("forecast", self.causal_outputs(X))

    def transform(self, X: Any) -> np.ndarray:
        """The inputs with their gaps filled, shaped (rows, inputs)."""
        return self._only("filled", self.outputs(X))

    def forecast(self, X: Any, steps: int) -> pd.DataFrame:
        """A row for each of the `steps` after the end of each track, with intervals."""
        if not 1 <= steps <= MOST_AHEAD:
            raise SeatrueError(f"Forecast from 1 to {MOST_AHEAD} steps, not {steps}.")
        return outputs.future(self, self._table(X), steps)

    def score(self, X: Any, y: None = None) -> float:
        """The log-likelihood of each value, on average, with the inputs in their own scales."""
        table = self._table(X)
        layout = self.layout(table)
        means = layout.means(estimates.believable(scales.encode(self.scales_, table, layout)[1]))
        counts = np.isfinite(means).sum(axis=0)
        total = kalman.log_likelihoods(self.system_, layout.split(means)).sum()
        return float((total - counts @ np.log([s.sd for s in self.scales_])) / counts.sum())

    def program(self, target: str = "pi", quantize: str = "int16x8") -> Program:
        return as_program(self, single=target == "micropython")

    def report(self) -> "Report":
        from seatrue.tracks.report import build

        return build(self)

    def _table(self, data: Any) -> pd.DataFrame:
        return inputs.as_fitted(data, self.columns_).rename(columns=str)

    def _only(self, kind: str, result: pd.DataFrame) -> np.ndarray:
        return result[[f"{scale.name}_{kind}" for scale in self.scales_]].to_numpy()

    def _check_options(self) -> None:
        if self.noise not in ("diagonal", "full"):
            raise SeatrueError(unknown("noise", self.noise, ["diagonal", "full"]))
        limits = {"horizon": (0, MOST_AHEAD), "folds": (2, 100), "iterations": (1, 100_000)}
        limits["seed"] = (0, 2**32)
        if self.latents is not None:
            limits["latents"] = (1, MOST_LATENTS)
        for name, (low, high) in limits.items():
            given = np.atleast_1d(getattr(self, name))
            if given.dtype.kind not in "iu" or not ((given >= low) & (given <= high)).all():
                raise SeatrueError(
                    f"{name} must be a whole number from {low} to {high}, "
                    f"not {getattr(self, name)}."
                )

    def _choose_size(
        self,
        trainer: selection.Trainer,
        layout: Layout,
        means: np.ndarray,
        tracks: list[np.ndarray],
    ) -> tuple[list[selection.Piece], dict[int, selection.Trial]]:
        steps = sum(int(np.isfinite(track[1:]).any(axis=1).sum()) for track in tracks)
        search = self.latents is None
        sizes = (
            selection.ladder(means.shape[1], steps)
            if search
            else np.unique(np.array(self.latents)).tolist()
        )
        if steps < (needed := max(_FEWEST_STEPS, 6 * sizes[-1])):
            raise SeatrueError(
                f"Only {steps} steps follow another in their track, and this model needs {needed}. "
                "Add tracks, check --id, or give a shorter --step or fewer --latents."
            )
        pieces = selection.deal(means, layout.step_edges, layout.ids, self.folds, self.seed)
        self.latents_, trials = selection.choose(trainer, means, pieces, sizes, search)
        return pieces, trials


def _training_pieces(keys: list[int], limit: float, track: np.ndarray) -> list[np.ndarray]:
    return [piece for _, piece in cloud_rule(track, keys[0], limit)] if keys else [track]
