"""Makes a bundle of a `.tflite` file that was trained elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from seatrue import columns, streaming, validation
from seatrue.conversion import Conversion, write_bundle
from seatrue.gate import HOLD_SAMPLES, Gate
from seatrue.program import Output, Program, Spec, floats
from seatrue.timeline import in_time_order, usual_step_ms
from seatrue_shared.bundle import MAX_BYTES
from seatrue_shared.errors import FormatError, SeatrueError
from seatrue_shared.flags import GOOD
from seatrue_shared.names import unknown

if TYPE_CHECKING:
    from seatrue_edge.litert import Tensor


def wrap(
    model: str | Path,
    examples: pd.DataFrame,
    out: str | Path,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    scales: Mapping[str, tuple[float, float]] | None = None,
    state: Mapping[str, str] | None = None,
    warm_up: int = 0,
    time: str | None = None,
    units: Mapping[str, str] | None = None,
    references: Mapping[str, str] | None = None,
    uncertainties: Mapping[str, float] | None = None,
) -> Conversion:
    """`examples` are rows like the training data. They give trusted ranges and test vectors.

    inputs, outputs: a name for each number in the model's tensors, in order. An input tensor
        shaped (1, samples, inputs) is filled with the latest samples.
    scales: a mean and sd by name, where the model takes or gives (value − mean) / sd.
    state: for each input tensor that holds state, the output tensor that is fed back to it.
    time: the column of times, by default `time` if there is one. With it, short dropouts are
        bridged, and a long gap clears the model's memory.
    references: by output, a column of true values that sizes its 90% interval.
    uncertainties: by output, the half-width of that interval, if it is known.
    """
    model, outputs = Path(model), list(outputs)
    scales, units = scales or {}, units or {}
    references, uncertainties = references or {}, uncertainties or {}
    _check_names(inputs, outputs, [*scales, *units], [*references, *uncertainties])
    if not all(np.isfinite(pair).all() and pair[1] for pair in scales.values()):
        raise SeatrueError("A scale is a finite mean and an sd that is not zero.")
    if not all(0 <= width < np.inf for width in uncertainties.values()):
        raise SeatrueError("An uncertainty is a finite half-width, zero or more.")
    try:
        step = _step(model, len(inputs), len(outputs), state or {})
    except FormatError as error:
        raise FormatError(f"{model}: {error}") from error

    time = columns.find(examples, time) if time else columns.lookup(examples, "time")
    step_ms = usual_step_ms(in_time_order(examples, time)[1]) if time else 0
    names = [columns.find(examples, name) for name in inputs]
    gate = Gate.fit(examples, names, step_ms)
    for name, spec in zip(inputs, gate.specs, strict=True):
        spec["unit"] = units.get(name, spec["unit"])
    for keys, these in ((("center", "scale"), inputs), (("offset", "gain"), outputs)):
        pairs = np.array([scales.get(name, (0, 1)) for name in these])
        step |= zip(keys, map(floats, pairs.T), strict=True)
    step |= {"inputs": names, "outputs": outputs, "warm_up": max(warm_up, step["window"] - 1)}
    if step_ms:
        step["reset_ms"] = HOLD_SAMPLES * step_ms

    plain = [Output(name, 0, 0, units.get(name, "")) for name in outputs]
    manifest = {"time": time, "inputs": gate.specs, "steps": [step]}
    got = streaming.run_manifest(manifest | {"outputs": list(map(asdict, plain))}, examples)
    described, notes = [], list[str]()
    for output in plain:
        name = output.name
        truth = columns.numbers(examples, references[name]) if name in references else None
        values = got[name].where(got[f"{name}_flag"] == GOOD)
        width = _judge(name, values, truth, uncertainties.get(name), notes)
        described.append(replace(output, sd=values.std(ddof=0), uncertainty=width))
    program = Program("tflite", gate.specs, [step], described, time, notes=notes)
    # Test vectors come from the start, so that must not be a stretch of empty rows.
    first = int(got[outputs[0]].notna().argmax())
    return write_bundle(program, examples.iloc[first : first + 100], out, sources=[model.name])


def _judge(
    name: str, values: pd.Series, truth: np.ndarray | None, width: float | None, notes: list[str]
) -> float | None:
    """Note how an output fares on the example rows, and return its uncertainty."""
    if not values.count():
        raise SeatrueError(
            f"No example row gives a good {name}: inputs are missing or past what the model's "
            "tensors hold, or the rows end within the warm-up. Check the scales and the rows."
        )
    notes.append(
        f"  {name}: {values.min():.4g} to {values.max():.4g}, and flagged good in "
        f"{values.count():,} of {len(values):,} example rows"
    )
    if truth is not None:
        scores = validation.score(truth, values)
        if not scores.rows:
            raise SeatrueError(f"No row has both a good {name} and a true value. Add such rows.")
        notes.append(f"  {name}: RMSE {scores.rmse:.3g} and bias {scores.bias:+.2g}")
        return validation.half_width(values - truth) if width is None else width
    if width is None:
        notes.append(f"  {name} has no uncertainty. Give one, or a column of true values.")
    return width


def _check_names(
    inputs: Sequence[str], outputs: list[str], of_either: list[str], of_outputs: list[str]
) -> None:
    names = [*inputs, *outputs]
    if not inputs or not outputs:
        raise SeatrueError("Name the model's inputs and outputs, in the order of its tensors.")
    for name in outputs:
        if names.count(name) > 1 or name.endswith(("_flag", "_uncertainty")) or not name:
            raise SeatrueError(f"The name {name!r} is taken. Call that output something else.")
    for kind, given, known in (
        ("input or output", of_either, names),
        ("output", of_outputs, outputs),
    ):
        for name in given:
            if name not in known:
                raise SeatrueError(unknown(kind, name, known))


def _step(path: Path, inputs: int, outputs: int, state: Mapping[str, str]) -> Spec:
    """The keys that the file decides, once its tensors are seen to fit the names."""
    from seatrue_edge.litert import open_model

    if path.stat().st_size >= MAX_BYTES:
        raise FormatError(f"A bundle holds at most {MAX_BYTES >> 20} MB. Use a smaller model.")
    data = path.read_bytes()
    _, feeds, results = open_model(data)
    loops = [[_position(a, feeds), _position(b, results)] for a, b in state.items()]
    listing = f"It takes {_listed(feeds)}, and gives {_listed(results)}."
    for i, o in loops:
        a, b = feeds[i], results[o]
        if (a.shape, a.dtype, a.scale, a.zero) != (b.shape, b.dtype, b.scale, b.zero):
            raise FormatError(
                f"{b.name!r} cannot be fed back to {a.name!r}: their shape, type or quantization "
                f"differs. {listing}"
            )
    feeds = [t for n, t in enumerate(feeds) if n not in [i for i, _ in loops]]
    results = [t for n, t in enumerate(results) if n not in [o for _, o in loops]]
    window = 1
    if len(feeds) == 1 and feeds[0].shape[:1] == (1,) and feeds[0].shape[2:] == (inputs,):
        window = feeds[0].shape[1]
    for kind, named, tensors in (("inputs", inputs * window, feeds), ("outputs", outputs, results)):
        if (size := sum(t.size for t in tensors)) != named:
            raise FormatError(
                f"The model's {kind} hold {size} numbers, and the names cover {named}. Name each "
                f"in order, or mark tensors as state. {listing}"
            )
    return {"op": "tflite", "model": data, "state": loops, "window": window}


def _position(name: str, tensors: "list[Tensor]") -> int:
    names = [tensor.name for tensor in tensors]
    if name not in names:
        raise FormatError(unknown("tensor", name, names))
    return names.index(name)


def _listed(tensors: "list[Tensor]") -> str:
    return ", ".join(f"{t.name} {t.dtype.name}{list(t.shape)}" for t in tensors)
