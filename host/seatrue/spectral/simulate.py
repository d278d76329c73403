"""Simulated ultraviolet spectra of seawater, with nitrate as the lab value."""

import numpy as np
import pandas as pd


def example(seed: int = 0, rows: int = 120, channels: int = 96) -> pd.DataFrame:
    """Absorbance from 210 to 305 nm: nitrate beneath bromide, organic matter and particles.

    The bands have plausible shapes and sizes, and are not measured extinction coefficients.
    """
    random = np.random.default_rng(seed)
    nm = np.linspace(210, 305, channels).round(3)
    nitrate, salinity, temperature, organic, slope, particles = (
        random.uniform(low, high, (rows, 1))
        for low, high in [(0, 40), (28, 36), (4, 24), (0.02, 0.3), (0.014, 0.022), (0, 0.1)]
    )
    absorbance = (
        nitrate * 0.0095 * np.exp(-(((nm - 202) / 18) ** 2))
        + salinity * 0.02 * np.exp(-(nm - 210 - 0.06 * (temperature - 14)) / 4.5)
        + organic * np.exp(-slope * (nm - 210))
        + particles * 250 / nm
    )
    stray_light = 0.004  # which bends Beer's law where absorbance is high
    absorbance = -np.log10((10**-absorbance + stray_light) / (1 + stray_light))
    absorbance += random.normal(0, 3e-4, absorbance.shape)
    table = pd.DataFrame(absorbance.round(5), columns=[f"{w:g}" for w in nm])
    table.insert(0, "nitrate", (nitrate[:, 0] + random.normal(0, 0.1, rows)).round(2))
    table.insert(0, "bottle", [f"B{i + 1:03}" for i in range(rows)])
    table.attrs["units"] = {"nitrate": "µmol/L"}
    return table
