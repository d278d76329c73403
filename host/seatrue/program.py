"""What a model becomes on a device: inputs, steps and outputs."""

from array import array
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Spec = dict[str, Any]


@dataclass(frozen=True)
class Output:
    """One value that the steps leave under `name`.

    `sd` is the spread of the quantity and `error` the model's own held-out RMSE: conversion and
    test vectors are judged against them. `uncertainty` is the half-width of the 90% interval, or
    the name of the value in which a step leaves it.
    """

    name: str
    sd: float
    error: float
    unit: str = ""
    uncertainty: float | str | None = None
    flagged: bool = True


@dataclass(frozen=True)
class Program:
    """`time` and `group` name the columns that order a table's rows and part its series.

    `convert` prints the `notes`.
    """

    method: str
    inputs: list[Spec]
    steps: list[Spec]
    outputs: list[Output]
    time: str | None = None
    group: str | None = None
    notes: list[str] = field(default_factory=list)


def floats(values: ArrayLike, single: bool = False) -> "array[float]":
    """Numbers as a step takes them: flat, row by row, in double precision unless `single`."""
    code = "f" if single else "d"
    return array(code, np.asarray(values, dtype=code).tobytes())


def affine(inputs: list[str], output: str, weights: ArrayLike, offset: float = 0.0) -> Spec:
    """The step for one weighted sum."""
    return {
        "op": "affine",
        "inputs": inputs,
        "outputs": [output],
        "weights": floats(weights),
        "offsets": floats([offset]),
    }
