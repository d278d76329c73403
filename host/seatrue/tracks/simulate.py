"""Simulated drifters, and tracks from a known system."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seatrue.tracks.kalman import System


def draw(system: System, lengths: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """A complete track of each length."""
    shape = (max(lengths), len(lengths))
    x = rng.multivariate_normal(np.zeros(len(system.A)), system.Q, shape)
    x[0] = rng.multivariate_normal(system.m0, system.P0, len(lengths))
    for t in range(1, len(x)):
        x[t] += x[t - 1] @ system.A.T
    y = x @ system.C.T + rng.multivariate_normal(np.zeros(len(system.R)), system.R, shape)
    return [y[:length, i] for i, length in enumerate(lengths)]


def example(seed: int = 0, drifters: int = 24) -> pd.DataFrame:
    """Daily records of winter drifters in the Arabian Sea.

    Eddies turn the current every 12 days. Cool water feeds chlorophyll some days later, and that
    dims the water (`kd490`). Clouds hide both for days at a time. `aerosol` is unrelated noise.
    """
    rng = np.random.default_rng(seed)
    cos, sin = 0.92 * np.cos(2 * np.pi / 12), 0.92 * np.sin(2 * np.pi / 12)
    A = np.array([[cos, sin, 0, 0], [-sin, cos, 0, 0], [0, 0, 0.96, 0], [0, 0, -0.12, 0.85]])
    C = np.array([*np.diag([0.15, 0.15, 0.9, 0.55]), [0, 0, 0, 0.3], [0, 0, 0, 0]])
    Q, R = np.diag([0.39, 0.39, 0.28, 0.3]) ** 2, np.diag([0.02, 0.02, 0.1, 0.1, 0.05, 0.03]) ** 2
    system = System(A, Q, C, R, np.zeros(4), np.eye(4))
    frames = []
    for i, track in enumerate(draw(system, rng.integers(20, 120, drifters).tolist(), rng)):
        u, v, sst, chl, kd490, aerosol = track.T
        start = pd.Timestamp("2023-11-01", tz="UTC") + pd.Timedelta(days=int(rng.integers(30)))
        clear = np.convolve(rng.random(len(u) + 2), np.ones(3) / 3, "valid") < 0.6
        values = {
            "lat": rng.uniform(12, 20) + 0.78 * np.cumsum(v + rng.normal(0, 0.03)),
            "lon": rng.uniform(59, 68) + 0.81 * np.cumsum(u + rng.normal(0, 0.03)),
            "u": u,
            "v": v,
            "sst": 25.5 + sst,
            "chl": np.where(clear, 0.6 * np.exp(chl), np.nan),
            "kd490": np.where(clear, 0.08 * np.exp(kd490), np.nan),
            "aerosol": 0.15 + aerosol,
        }
        keys = {"id": 300234060000010 + 10 * i, "time": pd.date_range(start, periods=len(u))}
        frames.append(pd.DataFrame(keys | {name: x.round(4) for name, x in values.items()}))
    return pd.concat(frames, ignore_index=True)
