"""Writes records as CSV, for `parse` and `replay`."""

import csv
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, TextIO

from seatrue_shared.formats.fields import Field, number

_EPOCH = datetime(1970, 1, 1)


def iso(time_ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=time_ms)).isoformat(timespec="milliseconds") + "Z"


def array_sizes(fields: Iterable[Field]) -> dict[str, int]:
    return {f.name + end: f.size for f in fields if f.size for end in ("", "_raw")}


def _inert(text: str) -> str:
    """Keep a spreadsheet from running an instrument's text as a formula."""
    try:
        number(text)
    except ValueError:
        return "'" + text
    return text


class CsvTable:
    """An array takes a column for each element, numbered from 0."""

    def __init__(self, file: TextIO, columns: Iterable[str], sizes: dict[str, int]) -> None:
        self._columns = [(name, sizes.get(name, 0)) for name in columns]
        self._write = csv.writer(file, lineterminator="\n").writerow
        self._write(
            [
                f"{name}[{i}]" if size else name
                for name, size in self._columns
                for i in range(size or 1)
            ]
        )

    def add(self, values: dict[str, Any]) -> None:
        row: list[Any] = []
        for name, size in self._columns:
            value = values.get(name)
            if size:
                row += value or [None] * size
            else:
                risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@"))
                row.append(_inert(value) if risky else value)  # type: ignore[arg-type]
        self._write(row)
