"""A real Dask scheduler and two worker processes, on loopback."""

import pandas as pd
import pytest
from distributed import LocalCluster

import seatrue
from rig import ROOT
from rig.broker import free_port
from seatrue import SeatrueError, parallel
from seatrue.bias.simulate import tow
from seatrue.pco2 import simulate as ocean
from seatrue.ph.simulate import sonde
from seatrue.spectral import simulate as spectra
from seatrue.tracks import simulate as drifters

LSTM_SEARCH = "--search grid --grid weight_decay=0,0.1 --epochs 2 --units 4 --members 1 --folds 4"
CASES = {
    "lstm": ("bias", lambda: tow(600, 0), LSTM_SEARCH),
    "spectral": ("spectral", lambda: spectra.example(rows=60), ""),
    "ph": ("ph", lambda: sonde(600), "--method softmax --repeats 1"),
    "pco2": ("pco2", lambda: ocean.example(rows=400), "--epochs 2 --hidden 8"),
    "tracks": ("tracks", lambda: drifters.example(drifters=8), ""),
}


@pytest.fixture(scope="module")
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **settings) as running:
        yield running


@pytest.mark.parametrize("name", CASES)
def test_a_fit_on_a_cluster_equals_the_local_one(name, cluster, cli, tmp_path):
    method, simulate, options = CASES[name]
    table = simulate()
    table.to_csv(tmp_path / "t.csv", index=False)
    fit = ["fit", method, tmp_path / "t.csv", "--recipe", ROOT / "models" / f"{name}.toml"]
    fit += [*options.split(), "--no-report", "--out", tmp_path / "m"]
    tasks, results = cluster.scheduler.n_tasks, []
    for where in ([], ["--scheduler", cluster.scheduler_address]):
        results.append((cli(*fit, *where), seatrue.load(tmp_path / "m").outputs(table)))
    assert cluster.scheduler.n_tasks >= tasks + 2
    assert results[0][0] == results[1][0]
    pd.testing.assert_frame_equal(results[0][1], results[1][1], rtol=1e-9, atol=0)


def test_an_error_in_a_worker_comes_back_as_it_is(cluster):
    def job(item):
        raise SeatrueError(f"Fold {item} is too small.")

    with (
        parallel.cluster(cluster.scheduler_address),
        pytest.raises(SeatrueError, match="too small"),
    ):
        parallel.each(job, range(2), "Folds")


def test_an_absent_scheduler_is_named():
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(SeatrueError, match=f"No Dask scheduler answers at {address}"):
        parallel.cluster(address, patience_s=0.2).__enter__()
