"""A simulated estuary sonde."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def sonde(rows: int = 4320, seed: int = 0, minutes: float = 15, step: float = 0.1) -> pd.DataFrame:
    """Tides, daylight and runoff, with a pH that is read to the nearest `step`."""
    rng = np.random.default_rng(seed)
    hours = np.arange(rows) * minutes / 60

    def smoothed(x: np.ndarray, span_hours: float) -> np.ndarray:
        keep = np.exp(-minutes / 60 / span_hours)
        return lfilter([1 - keep], [1, -keep], x)

    def weather(span_hours: float) -> np.ndarray:
        """Slow noise within ±1."""
        return np.tanh(
            smoothed(rng.normal(0, np.sqrt(120 * span_hours / minutes), rows), span_hours)
        )

    def noise(sd: float) -> np.ndarray:
        return rng.normal(0, sd, rows)

    tide, day = np.sin(2 * np.pi * hours / 12.42), np.sin(2 * np.pi * (hours - 9) / 24)
    salinity = 27 + 3 * tide + 4 * weather(40)
    temp = 23 + 1.2 * day + 2 * weather(48)
    production = 0.9 * day + 1.1 * weather(18)
    ph = (
        8.05
        - 0.002 * (34 - salinity) ** 2
        - 0.012 * (temp - 23)
        + 0.07 * production
        + 0.07 * smoothed(production, 18)  # carbon leaves the water more slowly than oxygen
        + 0.015 * weather(24)
    )
    table = {
        "salinity": salinity + noise(0.05),
        "temp": temp + noise(0.02),
        "oxygen": 6.8 - 0.12 * (temp - 23) + production + noise(0.05),
        "depth": 2.2 + 0.6 * tide + 0.1 * weather(30),
        "chl": 6 * np.exp(0.5 * weather(24) + noise(0.15)),
        "ph": np.round((ph + noise(0.01)) / step) * step,
    }
    time = pd.date_range("2026-05-01", periods=rows, freq=pd.Timedelta(minutes=minutes), tz="UTC")
    return pd.DataFrame({"time": time, **{name: x.round(3) for name, x in table.items()}})


def example(seed: int = 0) -> pd.DataFrame:
    """45 days at 15 minutes."""
    return sonde(seed=seed)
