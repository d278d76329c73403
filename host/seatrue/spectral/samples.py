"""From a table to the samples that calibrate: usable rows and channels, replicates averaged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from seatrue.channels import FEWEST_CHANNELS, listed, span
from seatrue.spectral.classic import fit_ridge
from seatrue.spectral.copies import near_copies
from seatrue.spectral.predictor import Fit
from seatrue.spectral.preprocessing import View, in_blocks, to_absorbance
from seatrue.spectral.splits import inseparable
from seatrue.validation import rms
from seatrue_shared.errors import SeatrueError

FEWEST_SAMPLES = 8
_WILD = 20  # times what nine spectra in ten stay within
_FAR = 3  # times the span of the central 80% of the lab values
_SKILL = 0.7  # RMSECV over the deviation of what is fitted
_RICH = 0.8  # the rank, as a share, that a spectrum needs to bear out a far lab value
_AGREEMENT = 3  # the factor within which a far spectrum must predict its far lab value
_MOST_MISSING = 0.1  # a channel that fails more often costs more rows than it is worth


@dataclass
class Samples:
    """`x` and `y` have a row a sample. `scans` are the rows as given, and `owner` their samples.

    `used` marks the table's channels that x holds, and `units` is from `splits.inseparable`.
    """

    x: np.ndarray
    y: np.ndarray
    units: np.ndarray
    scans: np.ndarray
    owner: np.ndarray
    rows: np.ndarray
    used: np.ndarray
    notes: list[str]


def gather(
    spectra: np.ndarray,
    wavelengths: np.ndarray,
    y: np.ndarray,
    ids: np.ndarray | None,
    groups: np.ndarray | None,
    wavelength_range: tuple[float, float] | None,
    absorbance: bool,
) -> Samples:
    low, high = sorted(wavelength_range or (-np.inf, np.inf))
    inside = (wavelengths >= low) & (wavelengths <= high)
    if inside.sum() < FEWEST_CHANNELS:
        raise SeatrueError(
            f"The range {low:g} to {high:g} holds {inside.sum()} of the table's "
            f"{span(wavelengths)}. Widen it to hold at least {FEWEST_CHANNELS}."
        )
    if ids is not None:  # the lab value may stand beside the first scan alone
        owner = pd.factorize(ids)[0]
        owner = np.where(owner < 0, len(y) + np.arange(len(y)), owner)
        y = pd.Series(y).groupby(owner).transform("mean").to_numpy()
    else:
        owner = np.arange(len(y))
    spectra = to_absorbance(spectra) if absorbance else spectra
    rows, used, notes = _usable(np.isnan(spectra), y, inside, wavelengths, absorbance)
    if len(wild := _wild(spectra, y, rows, used)):
        rows = np.setdiff1d(rows, wild)
        notes.append(
            f"Left out, with a spike or far from all others: data rows {listed(wild + 1)}."
        )
    if len(mistyped := _mistyped(spectra, y, rows, used)):
        rows = np.setdiff1d(rows, mistyped)
        notes.append(
            "Left out, with a lab value far from all others and a spectrum that is not: "
            f"data rows {listed(mistyped + 1)}."
        )
    scans = spectra if len(rows) == len(y) and used.all() else spectra[np.ix_(rows, used)]
    owner = pd.factorize(owner[rows])[0]
    first = rows[np.unique(owner, return_index=True)[1]]
    x = scans
    if len(first) < len(rows):
        x = np.ascontiguousarray(pd.DataFrame(scans, copy=False).groupby(owner).mean())
        notes.append(f"{len(rows):,} scans were averaged into {len(first):,} samples.")
    distinct = len(np.unique(inseparable(x))) if len(x) else 0
    if distinct < FEWEST_SAMPLES:
        raise SeatrueError(
            f"Too few samples: {distinct} different spectra have a lab value, and a calibration "
            f"needs at least {FEWEST_SAMPLES}. {' '.join([*notes, 'Add samples.'])}"
        )
    if np.ptp(y[first]) == 0:
        raise SeatrueError(f"Every lab value is {y[first[0]]:g}. Add samples that differ.")
    labels = [] if groups is None else [groups[first]]
    if groups is None:
        labels, found = near_copies(x, y[first])
        notes += found
    return Samples(x, y[first], inseparable(x, *labels), scans, owner, rows, used, notes)


def _wild(spectra: np.ndarray, y: np.ndarray, rows: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Rows so far from the median spectrum, or so jagged, that one would ruin the whole fit.
    A strong standard stays: its lab value is far too, about where the others' calibration puts it.
    """
    if len(rows) < FEWEST_SAMPLES:
        return rows[:0]
    median = np.median(spectra[np.ix_(rows[:: 1 + len(rows) // 500], used)], axis=0)
    offsets = (spectra[np.ix_(block, used)] - median for block in in_blocks(rows))
    sizes = np.hstack([[abs(x).max(axis=1), abs(np.diff(x, 2)).max(axis=1)] for x in offsets])
    usual = np.quantile(sizes, 0.9, axis=1, method="lower", keepdims=True)
    wild = ((sizes > _WILD * usual) & (usual > 1e-9 * abs(median).max())).any(axis=0)
    excess = _excess(y[rows])
    if (rich := wild & (excess != 0)).any():
        fit = _ridge(spectra, y, rows[~wild & (excess == 0)], used)
        error = fit.predictor.predict(spectra[np.ix_(rows[rich], used)]) - y[rows[rich]]
        ratio = 1 + error / excess[rich]
        wild[rich] = ~((ratio > 1 / _AGREEMENT) & (ratio < _AGREEMENT))
    return rows[wild]


def _mistyped(spectra: np.ndarray, y: np.ndarray, rows: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Rows whose lab value is far from all others although their spectrum is not, as when a
    decimal point slips. A rich sample stays: the others' calibration ranks it high, however steep
    the response."""
    if len(rows) < FEWEST_SAMPLES:
        return rows[:0]
    excess = _excess(y[rows])
    if not (far := excess != 0).any():
        return rows[:0]
    odd, rest = rows[far], rows[~far]
    ranks = np.full(len(y), np.nan)
    ranks[rest] = pd.Series(y[rest]).rank(pct=True)
    fit = _ridge(spectra, ranks, rest, used)
    if rms(fit.errors) > _SKILL * np.nanstd(ranks):  # these spectra cannot tell
        return rows[:0]
    predicted = fit.predictor.predict(spectra[np.ix_(odd, used)])
    return odd[np.where(excess[far] > 0, predicted, 1 - predicted) < _RICH]


def _excess(y: np.ndarray) -> np.ndarray:
    """How far each lab value is above the median, or 0 for those that are not far from the rest."""
    low, middle, high = np.quantile(y, [0.1, 0.5, 0.9], method="nearest")
    return np.where((np.abs(y - middle) > _FAR * (high - low)) & (high > low), y - middle, 0)


def _ridge(spectra: np.ndarray, y: np.ndarray, rows: np.ndarray, used: np.ndarray) -> Fit:
    """A quick calibration on up to 500 of the rows."""
    rows = rows[:: 1 + len(rows) // 500]
    view = View(spectra[np.ix_(rows, used)], np.flatnonzero(used))
    return fit_ridge(view, y[rows], np.arange(len(rows)))


def _usable(
    missing: np.ndarray, y: np.ndarray, inside: np.ndarray, wavelengths: np.ndarray, logged: bool
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The rows and channels to keep, and a note on each kind that is left out."""
    gap = "empty or not positive" if logged else "empty"
    measured = np.isfinite(y)
    scanned = measured & ~missing[:, inside].all(axis=1)
    used = inside & (missing[scanned].sum(axis=0) <= max(1, _MOST_MISSING * scanned.sum()))
    if used.sum() < FEWEST_CHANNELS:
        raise SeatrueError(
            f"Nearly every channel is {gap} in over {_MOST_MISSING:.0%} of the spectra. "
            "Check that all rows come from one instrument, with the same wavelengths."
        )
    complete = measured & ~missing[:, used].any(axis=1)
    notes = []
    if (inside & ~used).any():
        often = listed(wavelengths[inside & ~used])
        notes.append(f"Channels left out, being often {gap}: {often}.")
    if not measured.all():
        notes.append(f"Rows left out for lack of a sound lab value: {np.sum(~measured):,}.")
    if (measured & ~complete).any():
        notes.append(f"Rows left out with channels {gap}: {np.sum(measured & ~complete):,}.")
    return np.flatnonzero(complete), used, notes
