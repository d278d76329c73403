import pytest

from rig.stores import UNITS, fill, readings, record

ODD = {"=cmd": "=1+1", "note": 'a, "b"', "level": "+007.50", "spectrum": ["1", None, "3"]}


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    """A towed node with a GPS, and a moored one with odd fields. Batches overlap in time."""
    path = tmp_path_factory.mktemp("export") / "fleet.db"
    fill(path, "tow", readings(600, gps=True, first=600), boot=2, size=70)
    fill(path, "tow", readings(600, gps=True), size=70)
    units = UNITS | {"optics": {"level": "furlongs"}}
    return fill(path, "buoy", [*readings(100), record("optics", 0.25, ODD)], units)
