"""Accuracy on real data. Each module has `run()`, which yields rows; the tests call its parts."""

from typing import NamedTuple


class Row(NamedTuple):
    name: str
    value: float
    target: str = ""
