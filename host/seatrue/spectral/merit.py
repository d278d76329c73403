"""Figures of merit from the net analyte signal (Lorber, Faber and Kowalski 1997).

The net signal of one unit of analyte is β / ‖β‖²: the part of its spectrum that nothing else in
the samples can mimic. For a model that is not linear, β is its slope at the mean spectrum.
"""

import numpy as np

from seatrue.spectral.samples import Samples

_DETECTION = 3.3  # standard deviations, for 5% false positives and 5% false negatives


def channel_noise(samples: Samples, wavelengths: np.ndarray) -> float:
    """The deviation of one channel of one scan: among replicates, or else from its roughness.

    Fourth differences of a spectrum less the mean one leave little but noise, magnified by √70.
    """
    if repeats := len(samples.scans) - len(samples.x):
        scatter = samples.scans - samples.x[samples.owner]
        return float(np.linalg.norm(scatter) / np.sqrt(repeats * len(wavelengths)))
    if len(wavelengths) < 5:
        return np.nan
    some = samples.x[:: 1 + len(samples.x) // 500, np.argsort(wavelengths)]
    return float(np.sqrt(np.mean(np.diff(some - some.mean(axis=0), 4) ** 2) / 70))


def figures_of_merit(beta: np.ndarray, x: np.ndarray, noise: float) -> dict[str, float]:
    """Selectivity is the net signal's share of the length of the centred spectra `x`."""
    length = float(np.linalg.norm(beta)) or np.nan
    return {
        "sensitivity": 1 / length,
        "selectivity": float(np.linalg.norm(x @ beta) / length / np.linalg.norm(x)),
        "detection limit": _DETECTION * noise * length,
    }
