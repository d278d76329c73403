"""Every method, from its recipe to a device: the estimator and the steps must agree."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import seatrue
from rig import ROOT
from seatrue import streaming
from seatrue.cli.examples import EXAMPLES
from seatrue_edge.bundles import open_bundle

QUANTIZED = ("lstm", "pco2")
ON_A_BOARD = """
import json, sys
from seatrue_shared.bundle import Bundle
runner = Bundle(open(sys.argv[1], "rb").read()).start()
for time_ms, sample in json.load(open(sys.argv[2])):
    print(json.dumps(runner.run(time_ms, sample)))
"""


@pytest.fixture(scope="module")
def built(cli, tmp_path_factory):
    """The path, less its suffix, of the files that `seatrue example` makes."""
    folder = tmp_path_factory.mktemp("examples")

    def build(name):
        if not (folder / f"{name}.bundle").exists():
            shutil.copy(ROOT / "models" / f"{name}.toml", folder)
            cli("example", name, "--out", folder)
        return folder / name

    return build


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_bundle_gives_its_models_values_intervals_and_flags(built, name):
    stem = built(name)
    table = seatrue.read(f"{stem}.csv")
    host = seatrue.load(f"{stem}.model").causal_outputs(table)
    device = pd.read_csv(f"{stem}-predicted.csv")
    for output in open_bundle(stem.with_suffix(".bundle"))[0].outputs:
        tolerance = output["sd"] * (0.05 if name in QUANTIZED else 1e-4)
        for column in {output["name"], f"{output['name']}_uncertainty"} & set(host):
            np.testing.assert_allclose(device[column], host[column], atol=tolerance, err_msg=column)
        if output["flagged"]:
            flag = f"{output['name']}_flag"
            np.testing.assert_array_equal(device[flag], host[flag], err_msg=flag)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_shipped_bundle_is_its_recipes(built, name):
    stem, shipped = built(name), ROOT / "models" / f"{name}.bundle"
    fresh, (output, *_) = pd.read_csv(f"{stem}-predicted.csv"), open_bundle(shipped)[0].outputs
    old = seatrue.run_bundle(shipped, seatrue.read(f"{stem}.csv"))
    assert list(old) == list(fresh)[-old.shape[1] :]
    # Training is not bit for bit the same on every processor.
    assert (old - fresh[list(old)])[output["name"]].std() < 0.5 * output["error"]


@pytest.mark.micropython
@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in QUANTIZED])
def test_micropython_gives_the_same(built, name, micropython, tmp_path):
    stem = built(name)
    bundle, runner = open_bundle(stem.with_suffix(".bundle"))
    table = seatrue.read(f"{stem}.csv")
    time_ms, parts = streaming.series(bundle.manifest, table)
    values = {spec["name"]: streaming.input_values(spec, table) for spec in bundle.inputs}
    samples = [
        (
            int(time_ms[row]),
            {k: v[row].tolist() for k, v in values.items() if np.isfinite(v[row]).all()},
        )
        for row in parts[0][:150]
    ]
    (tmp_path / "samples.json").write_text(json.dumps(samples))
    (tmp_path / "run.py").write_text(ON_A_BOARD)
    printed = micropython(tmp_path / "run.py", f"{stem}.bundle", tmp_path / "samples.json")
    for line, sample in zip(printed.splitlines(), samples, strict=True):
        board, pi = pd.Series(json.loads(line), dtype=float), runner.run(*sample)
        np.testing.assert_allclose(board[list(pi)], np.array(list(pi.values()), float), rtol=1e-9)
