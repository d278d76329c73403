import numpy as np
import pandas as pd
import pytest

import seatrue
from rig import ROOT
from seatrue import SeatrueError, storage
from seatrue.validation import Scores
from seatrue_edge.bundles import open_bundle
from seatrue_shared import container

STORED = sorted(ROOT.glob("tests/stored/models-*/*.model"))


def test_what_an_estimator_holds_comes_back(tmp_path):
    table = pd.DataFrame(
        {"t": pd.date_range("2024", periods=2, tz="UTC"), "id": ["a", None], 5: [1.5, np.nan]},
        index=[7, 9],
    )
    plain = [
        None,
        True,
        2**60,
        "é",
        b"\0",
        np.inf,
        (1, [2]),
        {3: {}},
        Scores(1.0, 2.0, 3.0, 4.0, 5),
    ]
    arrays = [np.asfortranarray(np.arange(6).reshape(2, 3)), np.empty((0, 2), "f4")]
    storage.save((plain, arrays, table), tmp_path / "m")
    loaded = storage.load(tmp_path / "m")
    assert loaded[0] == plain
    for got, expected in zip(loaded[1], arrays, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    pd.testing.assert_frame_equal(loaded[2], table)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a seatrue model"),
        (container.pack("model", 1, {"model": 1})[:-3], "damaged or cut short"),
        (container.pack("model", 2, {}), "version 2.*Upgrade"),
        (container.pack("bundle", 1, {}), "a bundle, not a model"),
        (container.pack("model", 1, {"model": ["object", "os.system", {}]}), "unknown"),
        (container.pack("model", 1, {"model": ["array", "O", [1], b"12345678"]}), "malformed"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused_by_name(tmp_path, data, message):
    (tmp_path / "odd.model").write_bytes(data)
    with pytest.raises(SeatrueError, match=f"odd.model: .*{message}"):
        storage.load(tmp_path / "odd.model")


def test_a_failed_save_leaves_the_old_file_and_no_scratch(tmp_path):
    storage.save("old", tmp_path / "m")
    with pytest.raises(TypeError, match="cannot hold a set"):
        storage.save({1}, tmp_path / "m")
    assert storage.load(tmp_path / "m") == "old"
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_model_and_a_bundle_of_each_release_open_whole(path, tmp_path):
    """Both come from one fit to simulated data. The bundle's test vectors hold its old answers."""
    model, old = seatrue.load(path), path.with_suffix(".bundle")
    model.report().write(tmp_path / "report.html")
    seatrue.convert(model, tmp_path / "new.bundle")
    expected = seatrue.run_bundle(old, model.examples_)
    host = model.causal_outputs(model.examples_)
    for outputs in (host, seatrue.run_bundle(tmp_path / "new.bundle", model.examples_)):
        for output in open_bundle(old)[0].outputs:
            name = output["name"]
            assert expected[name].notna().any()
            np.testing.assert_allclose(outputs[name], expected[name], atol=0.02 * output["sd"])
