"""The time scales of a fitted system, and how far the variables repeat each other."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seatrue.tracks.em import floored
from seatrue.tracks.kalman import System

_ROWS_A_VARIABLE = 10


def modes(system: System, spread: np.ndarray, names: Sequence[str]) -> tuple[pd.DataFrame, ...]:
    """The modes of A, slowest first, and each one's share of each variable's variance.

    The first table gives the steps in which a mode decays by a factor e and, for a pair that
    oscillates, its period in steps. Modes are not independent, so the shares divide what the
    state explains of a variable in proportion to each mode's own variance. Noise is the rest.
    """
    values, vectors = np.linalg.eig(system.A)
    inverse = np.linalg.inv(vectors)
    power = np.einsum("mi,ij,mj->m", inverse, spread, inverse.conj()).real
    own = np.abs(system.C @ vectors) ** 2 * power * np.where(values.imag == 0, 1, 2)
    kept = [m for m in np.argsort(-np.abs(values), kind="stable") if values[m].imag >= 0]
    own, values = own[:, kept].T, values[kept]
    explained = np.einsum("ik,kl,il->i", system.C, spread, system.C)
    shares = own / own.sum(axis=0) * explained / (explained + system.R.diagonal())
    with np.errstate(divide="ignore"):
        decay = 1 / np.abs(np.log(np.minimum(np.abs(values), 1 - 1e-12)))
        period = np.where(np.angle(values) != 0, 2 * np.pi / np.abs(np.angle(values)), np.nan)
    return pd.DataFrame({"decay": decay, "period": period}), pd.DataFrame(shares, columns=names)


def variance_inflation(table: pd.DataFrame) -> pd.Series:
    """1 / (1 − R²) of each column on the others. Above about 10, they say nearly all that it does.

    It comes from the complete rows or, where those are few, from each pair's shared rows.
    """
    complete = table.dropna()
    rows = complete if len(complete) >= _ROWS_A_VARIABLE * table.shape[1] else table
    correlation = rows.corr().fillna(0).to_numpy(copy=True)
    np.fill_diagonal(correlation, 1)
    factors = pd.Series(np.linalg.inv(floored(correlation)).diagonal(), index=table.columns)
    return factors.where(rows.std() > 0)
