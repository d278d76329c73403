from functools import cache

import pytest

from seatrue.ph import PhModel
from seatrue.ph.simulate import example


@pytest.fixture(scope="session")
def sonde():
    return example()


@pytest.fixture(scope="session")
def later():
    return example(seed=1)


@pytest.fixture(scope="session")
def fitted(sonde):
    return cache(lambda method: PhModel(method=method).fit(sonde))
