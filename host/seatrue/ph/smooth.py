"""The continuous estimate: smooth curves of the inputs and of their fading means.

Curves hold their value beyond the training range. Models of several stiffnesses are averaged by
their skill on held-out blocks, which is steadier than picking one. The `instant` average sees the
present sample alone, and serves until the means have filled. The `settled` one may use them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from seatrue.gate import trusted_range
from seatrue.ph.memory import Memory
from seatrue.ph.rows import Rows
from seatrue.program import Spec
from seatrue.splines import Additive, Grams, Term
from seatrue.storage import stored
from seatrue.validation import half_width

_KNOTS = 8
# Penalty and ridge. A day's means vary less often than samples do, so their curves are stiffer.
_CANDIDATES = [(1e-7, 1e-4), (1e-5, 0.01), (1e-4, 0.02), (1e-3, 0.05), (1e-2, 0.1), (10.0, 1e-4)]
_MEANS_STIFFER = 10
_SHARPNESS = 10  # a model with 7% more squared error than the best has half its weight


@stored("ph.estimate")
@dataclass
class Estimate:
    """Each half-width is that of a model's 90% interval."""

    instant: Additive
    settled: Additive
    instant_width: float
    settled_width: float

    def predict(self, x: np.ndarray, share: np.ndarray) -> np.ndarray:
        return _blend(self.instant, self.settled, x, share)

    def widths(self, share: np.ndarray) -> np.ndarray:
        return self.instant_width + share * (self.settled_width - self.instant_width)

    def steps(self, memory: Memory, output: str) -> tuple[list[Spec], float | str]:
        """The steps, and the uncertainty as an `Output` takes it."""
        if not memory.spans_ms:
            return [self.instant.step(output)], self.instant_width
        blend = {"op": "blend", "share": ".share"}
        return [
            memory.step([term.name for term in self.instant.terms], ".share"),
            self.instant.step(".instant"),
            self.settled.step(".settled"),
            {**blend, "output": output, "start": ".instant", "end": ".settled"},
            {**blend, "output": ".width", "start": self.instant_width, "end": self.settled_width},
        ], ".width"


def _blend(instant: Additive, settled: Additive, x: np.ndarray, share: np.ndarray) -> np.ndarray:
    ph = settled.predict(x)
    early = np.flatnonzero(share < 1)
    ph[early] += (1 - share[early]) * (instant.predict(x[early]) - ph[early])
    return ph


def curves(names: list[str], x: np.ndarray) -> list[Term]:
    return [
        Term.fit(name, column, trusted_range(name, column), knots=_KNOTS)
        for name, column in zip(names, x.T, strict=True)
    ]


@dataclass
class Smooth:
    """The method on one set of rows. The first `inputs` terms are those of the present sample."""

    rows: Rows
    terms: list[Term]
    inputs: int

    def on(self, rows: Rows) -> "Smooth":
        return Smooth(rows, self.terms, self.inputs)

    @cached_property
    def _sums(self) -> tuple[Grams, np.ndarray, np.ndarray]:
        """Sums over rows that all folds treat alike, and which of them each trains and tests."""
        rows, folds = self.rows, len(self.rows.held_out)
        pattern = rows.split.astype(np.int64)
        for mask in rows.training:
            pattern = 2 * pattern + mask
        block = pd.factorize(pattern)[0]
        first = np.unique(block, return_index=True)[1]
        test = rows.split[first] == np.arange(folds)[:, None]
        return Grams(self.terms, rows.x, rows.ph, block), rows.training[:, first] * 1.0, test * 1.0

    def fits(self, keep: list[int]) -> list[tuple[Additive, Additive]]:
        """The instant and the settled model for each fold, and last for all rows."""
        grams, train, test = self._sums
        columns = np.arange(len(self.terms))
        stiffness = np.where(columns < self.inputs, 1, _MEANS_STIFFER)
        with_means = [j for j in columns.tolist() if j % self.inputs in keep]
        solutions = np.array(
            [
                grams.solve(penalty * stiffness, kept, train, ridge)
                for kept in ([keep, with_means] if with_means != keep else [keep])
                for penalty, ridge in _CANDIDATES
            ]
        )
        errors = np.array([grams.errors(candidate[:-1], test) for candidate in solutions])
        # A fold's own score has no say in the weights that it is scored with.
        others = errors.sum(axis=1, keepdims=True) - np.pad(errors, [(0, 0), (0, 1)]) + 1e-12

        def average(count: int, fold: int, kept: list[int]) -> Additive:
            weights = (others[:count, fold].min() / others[:count, fold]) ** _SHARPNESS
            return grams.model(weights @ solutions[:count, fold] / weights.sum(), kept)

        return [
            (average(len(_CANDIDATES), fold, keep), average(len(solutions), fold, with_means))
            for fold in range(len(train))
        ]

    def held_out(
        self, keep: list[int], fits: list[tuple[Additive, Additive]] | None = None
    ) -> np.ndarray:
        """Each row's pH by the fit that did not see it."""
        rows, predicted = self.rows, np.empty(len(self.rows.ph))
        x = rows.x[:, [j for j in range(len(self.terms)) if j % self.inputs in keep]]
        for fit, test in zip(fits or self.fits(keep), rows.held_out, strict=False):
            predicted[test] = _blend(*fit, x[test], rows.share[test])
        return predicted

    def estimate(
        self, fits: list[tuple[Additive, Additive]], held_out: np.ndarray, widening: float
    ) -> Estimate:
        instant = self.held_out(list(range(self.inputs)), [(one, one) for one, _ in fits])
        widths = (widening * half_width(ph - self.rows.ph) for ph in (instant, held_out))
        return Estimate(*fits[-1], *widths)

    def spread(self, fits: list[tuple[Additive, Additive]]) -> pd.DataFrame:
        """Points on each input's curve in each instant model, centred on a typical row."""
        tables = []
        for j, term in enumerate(self.terms[: self.inputs]):
            x = np.linspace(term.low, term.high, 40)
            typical = np.median(self.rows.x[:, j], keepdims=True)
            parts = {str(i): f.part(j, x) - f.part(j, typical) for i, (f, _) in enumerate(fits)}
            tables.append(pd.DataFrame({"input": term.name, "x": x, **parts}))
        return pd.concat(tables, ignore_index=True)
