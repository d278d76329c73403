"""A simulated towed mass spectrometer, with a known truth.

The tow body saws between the surface and 150 dbar, through a thermocline. Pressure squeezes the
membrane, which lets less gas through and is slow to recover. The electronics follow the water's
temperature slowly, the water-vapour peak moves with the membrane, and sensitivity fades.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

INPUTS = ["pressure", "water_temp", "board_temp", "mz18"]
STANDARD = 210.0  # µmol/kg of oxygen in the reference bag
STEP_S = 3
_AMPS_PER_UNIT = 3.9e-13
_CYCLE_S = 1500


def tow(
    rows: int = 3600, at_sea: int = 1200, seed: int = 0, hysteresis: float = 0.25
) -> pd.DataFrame:
    """A calibration run on the bag (`valve` 1), then `at_sea` rows of seawater (`valve` 0).

    `oxygen` is the truth. `hysteresis` is the share of the membrane's response that lags.
    """
    random = np.random.default_rng(seed)
    seconds = STEP_S * np.arange(rows)
    valve = (np.arange(rows) < rows - at_sea).astype(int)

    def noise(sd: float) -> np.ndarray:
        return random.normal(0, sd, rows)

    def lagged(x: np.ndarray, time_constant_s: float) -> np.ndarray:
        keep = np.exp(-STEP_S / time_constant_s)
        return x[0] + lfilter([1 - keep], [1, -keep], x - x[0])

    phase = (seconds / _CYCLE_S + 0.03 * np.sin(seconds / 1100)) % 1
    pressure = 2 + 148 * (1 - np.abs(2 * phase - 1))
    thermocline = 50 + 12 * np.sin(seconds / 410 + random.uniform(0, 6))
    water_temp = 24.5 - 3.5 * np.tanh((pressure - thermocline) / 30)
    board_temp = 24 + 0.45 * lagged(water_temp, 240)
    squeeze = 1 - np.exp(-pressure / 55)
    permeability = 1 - 0.075 * ((1 - hysteresis) * squeeze + hysteresis * lagged(squeeze, 200))
    fading = 1 - 0.015 * seconds / seconds[-1]
    sensitivity = (
        permeability * (1 + 0.003 * (water_temp - 24) + 0.002 * (board_temp - 35)) * fading
    )
    in_the_sea = 205 + 9 * np.exp(-(((pressure - thermocline) / 18) ** 2)) - 0.09 * pressure
    oxygen = np.where(valve, STANDARD, in_the_sea)
    # The bias adds to the signal, as the method assumes, at the size that it has on the bag.
    seen = (
        sensitivity[: max(1, rows - at_sea)].mean() * (oxygen - STANDARD) + sensitivity * STANDARD
    )
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-07-16", tz="UTC") + pd.to_timedelta(seconds, unit="s"),
            "valve": valve,
            "pressure": (pressure + noise(0.05)).round(2),
            "water_temp": (water_temp + noise(0.005)).round(3),
            "board_temp": (board_temp + noise(0.03)).round(1),
            "mz18": (2.1e-9 * (1 - 0.17 * squeeze + 0.01 * (water_temp - 24) + noise(0.004))).round(
                14
            ),
            "mz32": (_AMPS_PER_UNIT * seen * (1 + noise(0.001))).round(16),
            "oxygen": oxygen.round(2),
        }
    )


def example(seed: int = 0) -> pd.DataFrame:
    return tow(seed=seed)
