import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from ai_edge_litert import schema_py_generated as schema

import seatrue
from seatrue import SeatrueError
from seatrue.networks import wrap
from seatrue.networks.graph import Graph
from seatrue_edge.bundles import open_bundle
from seatrue_shared import bundle

CALIBRATION = np.random.default_rng(0).uniform(-3, 3, (200, 6))


@pytest.fixture
def table():
    t = np.arange(60)
    time = pd.date_range("2024", periods=60, freq="s", tz="UTC")
    return pd.DataFrame({"time": time, "a": 10 + 2 * np.sin(t / 5), "b": np.cos(t / 3)})


def linear(weights, quantize="float32"):
    graph, weights = Graph(quantize), np.array(weights, dtype=float)
    x = graph.input("x", CALIBRATION[:, : len(weights)], 3)
    return graph.write({"y": graph.dense(x, weights, np.zeros(weights.shape[1]))})


def edited(data, change):
    import flatbuffers

    model, builder = schema.ModelT.InitFromPackedBuf(data), flatbuffers.Builder()
    change(model)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


@pytest.fixture
def wrapped(tmp_path, table):
    def make(data, inputs=("a", "b"), outputs=("y",), **options):
        (tmp_path / "m.tflite").write_bytes(data)
        wrap(tmp_path / "m.tflite", table, tmp_path / "m.bundle", inputs, outputs, **options)
        return tmp_path / "m.bundle"

    return make


@pytest.mark.parametrize(("quantize", "tolerance"), [("float32", 1e-4), ("int8", 0.3)])
def test_the_command_names_and_scales_inputs_and_outputs(cli, tmp_path, table, quantize, tolerance):
    model, rows, out = (tmp_path / name for name in ("m.tflite", "rows.csv", "m.bundle"))
    model.write_bytes(linear([[1, 0], [2, -1]], quantize))
    total = 100 + 5 * ((table["a"] - 10) / 2 + 2 * table["b"])
    table.assign(truth=total + 2).to_csv(rows, index=False)
    options = "--input a --input b --output total --output minus --scale a=10,2 --scale total=100,5"
    said = cli("wrap", model, rows, *options.split(), "--reference", "total=truth", "--out", out)
    assert "minus has no uncertainty" in said
    table.loc[59, "a"] = 13
    got = seatrue.run_bundle(out, table)
    np.testing.assert_allclose(got["total"][:59], total[:59], atol=tolerance)
    np.testing.assert_allclose(got["minus"], -table["b"], atol=tolerance)
    np.testing.assert_allclose(got["total_uncertainty"], 2, atol=tolerance)
    assert got["total_flag"].tolist() == [1] * 59 + [3]


def test_a_window_holds_the_latest_samples(wrapped, table):
    def as_window(model):
        model.subgraphs[0].tensors[0].shape = [1, 3, 2]

    got = seatrue.run_bundle(
        wrapped(edited(linear([[1], [0], [0], [0], [0], [7]]), as_window)), table
    )
    np.testing.assert_allclose(got["y"][2:], (table["a"].shift(2) + 7 * table["b"])[2:], atol=1e-4)
    assert got["y_flag"][:4].tolist() == [3, 3, 1, 1]


def test_state_is_carried_cleared_by_a_gap_and_restored(wrapped, table):
    graph = Graph("float32")
    x, total = graph.input("x", CALIBRATION[:, :1]), graph.input("total", CALIBRATION[:, :1])
    after = graph.add(x, total, 1e6)
    data = graph.write({"y": graph.dense(after, np.eye(1), np.zeros(1)), "after": after})
    path = wrapped(data, ["b"], state={"total": "after"}, warm_up=1)
    _, runner = open_bundle(path)
    results = [runner.run(ms, {"b": 0.5}) for ms in (0, 1000, 2000, 60_000, 61_000, 500)]
    assert [r["y"] for r in results] == [0.5, 1, 1.5, 0.5, 1, 0.5]
    assert [r["y_flag"] for r in results] == [3, 1, 1, 3, 1, 3]
    _, woken = open_bundle(path)
    woken.restore(json.loads(json.dumps(runner.snapshot())))
    assert woken.run(1500, {"b": 0.25}) == {"y": 0.75, "y_flag": 1}


def test_nan_does_not_stay_in_the_state(wrapped, table):
    def with_roots(model):
        root = schema.BuiltinOperator.SQRT
        model.operatorCodes[-1] = schema.OperatorCodeT(root, builtinCode=root)

    graph = Graph("float32")
    x, total = graph.input("x", CALIBRATION[:, :1]), graph.input("total", CALIBRATION[:, :1])
    after = graph.dense(graph.join([x, total]), np.ones((2, 1)), np.zeros(1), "tanh")
    data = edited(graph.write({"y": graph.tanh(after), "after": after}), with_roots)
    _, runner = open_bundle(wrapped(data, ["b"], state={"total": "after"}))
    assert runner.run(60_000, {"b": -0.5}) == {"y": None, "y_flag": 9}
    assert runner.run(61_000, {"b": 0.0625}) == {"y": 0.5, "y_flag": 1}


def test_a_file_cut_anywhere_is_refused(wrapped, tmp_path):
    data = linear([[1], [2]], "int16x8")
    for length in range(0, len(data) - 4, 7):
        with pytest.raises(SeatrueError, match=r"m\.tflite: .*(cut short|not a TFLite model)"):
            wrapped(data[:length])
    assert not (tmp_path / "m.bundle").exists()


@pytest.mark.parametrize(
    "code",
    [
        schema.OperatorCodeT(32, "FlexErf", builtinCode=schema.BuiltinOperator.CUSTOM),
        schema.OperatorCodeT(9, version=99, builtinCode=schema.BuiltinOperator.FULLY_CONNECTED),
    ],
)
def test_an_unsupported_operator_is_refused(wrapped, code):
    data = edited(linear([[1], [2]]), lambda model: model.operatorCodes.__setitem__(0, code))
    with pytest.raises(SeatrueError, match=r"operator that this runtime lacks.*(Flex|version)"):
        wrapped(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["a"]}, r"hold 2 numbers, and the names cover 1.*x int8\[1, 2\]"),
        ({"outputs": ["a"]}, "'a' is taken"),
        ({"scales": {"c": (0, 1)}}, "no input or output 'c'"),
        ({"scales": {"a": (0, 0)}}, "not zero"),
        ({"state": {"h": "y"}}, "no tensor 'h'"),
        ({"state": {"x": "y"}}, "cannot be fed back"),
        ({}, "past what the model's tensors hold"),
    ],
)
def test_names_that_do_not_fit_are_refused(wrapped, options, message):
    with pytest.raises(SeatrueError, match=message):
        wrapped(linear([[1], [2]], "int8"), **options)


def test_a_model_that_answers_otherwise_fails_its_test_vectors(wrapped):
    path = wrapped(linear([[1], [2]]))
    manifest = open_bundle(path)[0].manifest
    manifest["steps"][0]["model"] = linear([[1], [2.1]])
    path.write_bytes(bundle.encode(manifest))
    with pytest.raises(SeatrueError, match="fails test vector 1"):
        open_bundle(path)


def test_a_machine_without_a_runtime_is_told_what_to_install(wrapped):
    script = (
        "import pathlib, sys; sys.modules['numpy'] = None\n"
        "from seatrue_edge.bundles import open_bundle; open_bundle(pathlib.Path(sys.argv[1]))"
    )
    command = [sys.executable, "-c", script, wrapped(linear([[1], [2]]))]
    assert (
        "Install ai-edge-litert" in subprocess.run(command, capture_output=True, text=True).stderr
    )


def test_true_values_count_however_late_they_come(tmp_path):
    a = np.sin(np.arange(6000))
    rows = pd.DataFrame({"a": a, "truth": np.where(np.arange(6000) > 5900, a + 0.5, np.nan)})
    (tmp_path / "m.tflite").write_bytes(linear([[1]]))
    wrap(tmp_path / "m.tflite", rows, tmp_path / "b", ["a"], ["y"], references={"y": "truth"})
    assert seatrue.run_bundle(tmp_path / "b", rows[:1])["y_uncertainty"][0] == pytest.approx(0.5)
