"""Turns a model into a bundle, and proves the bundle against the model before writing it."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from seatrue import streaming
from seatrue.atomic import replacing
from seatrue.program import Output, Program, Spec, floats
from seatrue.storage import load
from seatrue_edge.bundles import EXTRA_STEPS
from seatrue_shared import __version__, bundle
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

if TYPE_CHECKING:
    from seatrue.model import Model

TARGETS = ("pi", "micropython")
MATERIAL = 0.25  # of the model's own error. Added in quadrature, this raises the total by 3%.
_ROUNDING_SD = 1e-6
_VECTOR_ROWS = 16
_VECTOR_NUMBERS = 1024  # but at least two rows, however long a spectrum is
# Sound runtimes round differently, and a board has single precision. Faults are far larger.
_TOLERANCE_SD = 0.01
_TOLERANCE_OF_VALUE = 1e-6


@dataclass(frozen=True)
class Conversion:
    """`added_error` has a row for each output: the RMS and mean of bundle minus model."""

    id: str
    size_bytes: int
    step_us: float
    added_error: pd.DataFrame
    notes: list[str]

    def __str__(self) -> str:
        lines = [
            f"Bundle {self.id}: {self.size_bytes:,} bytes, {self.step_us:.0f} µs a sample here"
        ]
        inexact = self.added_error[self.added_error["rms_sd"] > _ROUNDING_SD]
        lines += [
            f"  {row.Index}: conversion adds {row.rms:.2g} RMS ({row.rms_sd:.2g} sd) and "
            f"{row.bias:+.2g} of bias; the model's own error is {row.model_error:.3g}"
            for row in inexact.itertuples()
        ]
        if len(inexact) < len(self.added_error):
            which = "other outputs" if len(inexact) else "outputs"
            lines.append(f"  Its {which} equal the model's, to {_ROUNDING_SD:g} sd.")
        return "\n".join([*lines, *self.notes])


def convert(
    model: "Model | str | Path", out: str | Path, target: str = "pi", quantize: str = "int16x8"
) -> Conversion:
    """Write a model, or its file, as a bundle, unless that would add materially to its error."""
    if isinstance(model, str | Path):
        model = load(model)
    if target not in TARGETS:
        raise SeatrueError(unknown("target", target, TARGETS))
    program = model.program(target, quantize)
    expected = model.causal_outputs(model.examples_)
    return write_bundle(program, model.examples_, out, target, expected, model.sources_)


def write_bundle(
    program: Program,
    examples: pd.DataFrame,
    out: str | Path,
    target: str = "pi",
    expected: pd.DataFrame | None = None,
    sources: Sequence[str] = (),
) -> Conversion:
    """Run `program` on `examples`, which should give `expected`, and keep some as test vectors."""
    manifest: Spec = {
        "method": program.method,
        "target": target,
        "provenance": {"seatrue": __version__, "sources": list(sources)},
        "time": program.time,
        "group": program.group,
        "inputs": program.inputs,
        "steps": program.steps,
        "outputs": [asdict(output) for output in program.outputs],
    }
    got = streaming.run_manifest(manifest, examples)
    added = _added_error([] if expected is None else program.outputs, got, expected)
    _add_vectors(manifest, examples, got)
    data = bundle.encode(manifest)
    result = bundle.Bundle(data)
    runner, samples = result.start(EXTRA_STEPS), list(result.vectors())
    notes = program.notes
    if target == "micropython":
        from seatrue.board import memory_note

        notes = [*notes, memory_note(result, len(data))]
    laps = []
    for sample in samples:
        start = time.perf_counter()
        runner.run(*sample)
        laps.append(time.perf_counter() - start)
    with replacing(out) as scratch:
        scratch.write_bytes(data)
    return Conversion(result.id, len(data), 1e6 * float(np.median(laps)), added, notes)


def _added_error(outputs: list[Output], got: pd.DataFrame, expected: pd.DataFrame) -> pd.DataFrame:
    rows = {}
    for output in outputs:
        ours, theirs = got[output.name], expected[output.name]
        difference = (ours - theirs).dropna()
        rms, bias = (
            (np.sqrt(np.mean(difference**2)), difference.mean()) if len(difference) else (0, 0)
        )
        if not ours.isna().equals(theirs.isna()):
            raise SeatrueError(
                f"The bundle and the model disagree on where {output.name} is missing."
            )
        if rms > max(MATERIAL * output.error, _ROUNDING_SD * output.sd):
            raise SeatrueError(
                f"Conversion would add an error of {rms:.3g} to {output.name}, beside the model's "
                f"own {output.error:.3g}. Use a finer --quantize: int16x8 or float32."
            )
        rows[output.name] = (rms, rms / (output.sd or 1), bias, output.error)
    names = ["rms", "rms_sd", "bias", "model_error"]
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=names)


def _add_vectors(manifest: Spec, examples: pd.DataFrame, got: pd.DataFrame) -> None:
    """Take the start of the longest series, with the results that the steps gave on this host."""
    time_ms, parts = streaming.series(manifest, examples)
    width = sum(spec.get("size", 1) for spec in manifest["inputs"])
    rows = max(parts, key=len)[: np.clip(_VECTOR_NUMBERS // width, 2, _VECTOR_ROWS)]
    results = [got[output["name"]].to_numpy()[rows] for output in manifest["outputs"]]
    if not np.isfinite(results).any():
        raise SeatrueError("The example rows give no value, so nothing would test this bundle.")
    manifest["vectors"] = {
        "time_ms": time_ms[rows].tolist(),
        "inputs": [floats(streaming.input_values(s, examples)[rows]) for s in manifest["inputs"]],
        "outputs": [floats(column) for column in results],
    }
    for output, column in zip(manifest["outputs"], results, strict=True):
        size = np.abs(np.nan_to_num(column)).max()
        output["tolerance"] = float(_TOLERANCE_SD * output["sd"] + _TOLERANCE_OF_VALUE * size)
