import numpy as np
import pandas as pd
import pytest

from seatrue.tracks import TrackModel
from seatrue.tracks.simulate import example


@pytest.fixture(scope="session")
def drifters():
    return example(0)


@pytest.fixture(scope="session")
def unseen():
    return example(1, drifters=30)


@pytest.fixture(scope="session")
def bloom_model(drifters):
    inputs = ["chl", "kd490", "sst", "u", "v"]
    return TrackModel(inputs, log=["chl", "kd490"], latents=4, horizon=3).fit(drifters)


@pytest.fixture(scope="session")
def pacific():
    """Four noisy samples a day with jitter in their times, moved onto the dateline."""

    def make(seed, count):
        rng = np.random.default_rng(seed)
        table = example(seed, count)
        table = table.loc[table.index.repeat(4)].reset_index(drop=True)
        table["time"] += pd.to_timedelta(rng.uniform(0, 24, len(table)), unit="h")
        table["lon"] = (table["lon"] + 116.5 + 180) % 360 - 180
        table["sst"] += rng.normal(0, 0.3, len(table))
        table["chl"] *= rng.lognormal(0, 0.1, len(table))
        for name in ("lon", "sst", "chl"):
            table[name] = table[name].mask(rng.random(len(table)) < 0.2)
        return table

    return make


@pytest.fixture(scope="session")
def pacific_model(pacific):
    options = {"log": ["chl"], "step": "1d", "max_gap": 30, "noise": "full", "horizon": 2}
    return TrackModel(["lon", "u", "sst", "chl"], latents=5, **options).fit(pacific(0, 16))
