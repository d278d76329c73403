"""Runs the same bundles on two TFLite runtimes: `write FOLDER` on LiteRT, then `check FOLDER`."""

import json
import sys
from pathlib import Path

import numpy as np

from seatrue_edge.bundles import open_bundle

# Integer kernels must agree to the bit. Float ones may sum in another order.
TOLERANCE_SD = {"int16x8": 0, "int8": 0, "float32": 1e-5}


def answers(path, samples):
    bundle, runner = open_bundle(path)
    output = bundle.outputs[0]
    return [runner.run(3000 * i, s)[output["name"]] / output["sd"] for i, s in enumerate(samples)]


def write(folder):
    from seatrue.bias import LstmBias
    from seatrue.bias.simulate import INPUTS, tow
    from seatrue.conversion import write_bundle
    from seatrue.networks import fit_mlp
    from seatrue.program import Output, Program

    table = tow(2400, 0, hysteresis=0.8)
    x, y = table[INPUTS].to_numpy(), table["mz32"].to_numpy()
    lstm = LstmBias("mz32", INPUTS, "time", layers=2, members=2, epochs=20).fit(table[:1600])
    mlps = {a: fit_mlp(x, y, activation=a, members=2, epochs=10) for a in ("relu", "tanh")}
    samples = table[[*INPUTS, "mz32"]].to_dict("records")
    inputs, outputs = [{"name": name} for name in INPUTS], [Output("y", y.std(), 0)]
    expected = {}
    for quantize in TOLERANCE_SD:
        programs = {"lstm": lstm.program("pi", quantize)}
        for name, net in mlps.items():
            programs[name] = Program("mlp", inputs, [net.step(INPUTS, "y", quantize)], outputs)
        for name, program in programs.items():
            path = folder / f"{name}.{quantize}"
            write_bundle(program, table[:50], path)
            expected[path.name] = answers(path, samples)
    (folder / "expected.json").write_text(json.dumps([samples, expected]))


def check(folder):
    from seatrue_edge.litert import Interpreter

    assert Interpreter.__module__.startswith("tflite_runtime"), Interpreter.__module__
    samples, expected = json.loads((folder / "expected.json").read_text())
    for name, wanted in expected.items():
        worst = np.abs(np.subtract(answers(folder / name, samples), wanted)).max()
        print(f"{name}: the runtimes differ by at most {worst:.2g} sd in {len(samples)} samples")
        assert worst <= TOLERANCE_SD[name.partition(".")[2]]


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
