import pytest

from seatrue.pco2 import Pco2Network, simulate, write_map


@pytest.fixture(scope="package")
def table():
    return simulate.example()


@pytest.fixture(scope="package")
def quick():
    """One shape of network for all the tests, so that it is compiled once."""
    inputs = ["sst", "salinity", "mld", "chl"]
    return {"inputs": inputs, "members": 1, "hidden": (32, 32), "folds": 2, "epochs": 3}


@pytest.fixture(scope="package")
def model(table, quick):
    return Pco2Network(**quick | {"epochs": 80}).fit(table)


@pytest.fixture(scope="package")
def ocean():
    """The simulated ocean's grids by name, coarse and in memory."""
    dataset = simulate.ocean(resolution=5).compute()
    return {name: field for name, field in dataset.items() if field.ndim == 3}


@pytest.fixture(scope="package")
def folder(tmp_path_factory, model):
    """Holds `model`, and one year of the ocean as ocean.nc."""
    path = tmp_path_factory.mktemp("pco2")
    model.save(path / "model")
    write_map(simulate.ocean(2015, 2015, resolution=5), path / "ocean.nc")
    return path
