import pytest

from rig.fleet import Onlooker
from seatrue import fleet


@pytest.fixture(autouse=True)
def no_secrets_from_outside(monkeypatch):
    for name in ("SEATRUE_KEY", "SEATRUE_MQTT_PASSWORD", "SEATRUE_BROKER", "NOTIFY_SOCKET"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def collector(broker, store):
    with fleet.Collector(broker.url, store) as running:
        yield running


@pytest.fixture
def onlooker(broker):
    with Onlooker(broker.url) as running:
        yield running


@pytest.fixture
def numbers(store):
    """The number of each simulated record in the store, in time order."""

    def read(path=store):
        with fleet.Store(path) as opened:
            return [int(n) for frame in opened.frames() for n in frame["n"]]

    return read
