"""`seatrue-edge parse`: a file of an instrument's bytes, through its format and checks, to CSV."""

import logging
import sys
import tomllib
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, takewhile
from typing import Any, BinaryIO

from seatrue_edge.tables import CsvTable, array_sizes, iso
from seatrue_shared.checks import Checks
from seatrue_shared.errors import SeatrueError
from seatrue_shared.formats import reader_for
from seatrue_shared.formats.fields import Sample
from seatrue_shared.settings import Table

log = logging.getLogger("seatrue")
_CHUNK_BYTES = 1 << 16


class Parsing:
    """`Parsing({"format": "sbe45"}).rows(chunks)` yields a dict for each record.

    The settings are those of an [[instrument]] table. `time` is the instrument's, in ISO 8601.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        table = Table(settings, f"Format {settings.get('format')}")
        self.reader = reader_for(table)
        self.fields = list(self.reader.parser.fields.values())
        self._checks = Checks(self.fields, gap_ms := table.milliseconds("gap_s", None, 0.001))
        table.finish()
        names = [f.name + end for f in self.fields for end in ("", "_raw")[: 1 + bool(f.convert)]]
        timed = any(field.time or field.key == "gps_time" for field in self.fields)
        paced = gap_ms or any(key in f.table for f in self.fields for key in ("rate", "flat_s"))
        if paced and not timed:
            raise table.error(
                "The tests rate, flat_s and gap_s need times, which these fields do not give. "
                "Set time_field, or leave those tests out."
            )
        self._adds_time = timed and "time" not in names
        self.columns = ["time"] * self._adds_time + names + self._checks.columns

    def rows(self, chunks: Iterator[bytes]) -> Iterator[dict[str, Any]]:
        time_ms = 0
        for sample in self._samples(chunks):
            if sample.time_ms is not None:
                time_ms = sample.time_ms
                if self._adds_time:
                    sample.values["time"] = iso(time_ms)
            if final := self._checks.run(sample, time_ms, False):
                yield final.values
        if final := self._checks.release():
            yield final.values

    def _samples(self, chunks: Iterator[bytes]) -> Iterator[Sample]:
        for chunk in chain(chunks, [b"\n"]):  # a file's last line may have no end
            yield from self.reader.feed(chunk, 0)
        yield from self.reader.expire()


def _setting(text: str) -> dict[str, Any]:
    """KEY=VALUE as in a node file, where the shell may have taken the quotes off a text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise SeatrueError(f"--set takes KEY=VALUE, not {text!r}.")
    for toml in (text, f'{key}="{value}"', f"{key}='{value}'"):
        try:
            return tomllib.loads(toml)
        except tomllib.TOMLDecodeError:
            continue
    raise SeatrueError(f"Cannot read --set {text}. Write it as in a node file.")


def _merge(into: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            _merge(into[key], value)
        else:
            into[key] = value


def _layout_of(start: bytes, given: dict[str, Any]) -> dict[str, Any]:
    """The delimiter and fields of a typical line. With no header, the fields are numbered."""
    lines = [line for line in start.decode("utf-8-sig", "replace").splitlines() if line.strip()]
    typical = lines[len(lines) // 2].strip(" ") if lines else ""
    delimiter = str(given.get("delimiter", next((m for m in "\t;,| " if m in typical), ",")))

    def cells(line: str) -> list[str]:
        return [cell.strip(' "') for cell in line.split(delimiter.strip(" ") or None)]

    count = len(cells(typical)) or 1
    # A title or a row of groups above the header has empty cells.
    rows = [row for row in map(cells, lines) if len(row) == count and all(row[:2])]
    worded = takewhile(lambda row: row[0][0].isalpha(), rows)
    names = min(worded, key=lambda row: row.count(""), default=[""])
    if not all(name[:1].isalpha() for name in names[:2]):
        names = [f"field_{i + 1}" for i in range(count)]
    return {"delimiter": delimiter, "fields": names}


def write_parsed(format_name: str, path: str, given: list[str], fields: str | None) -> None:
    settings: dict[str, Any] = {"format": format_name}
    if fields:
        settings["fields"] = [name.strip() for name in fields.split(",")]
    for text in given:
        _merge(settings, _setting(text))
    file: BinaryIO
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        start = file.read(_CHUNK_BYTES)
        if format_name == "delimited":
            settings = _layout_of(start, settings) | settings
        parsing = Parsing(settings)
        rows = parsing.rows(chain([start], iter(lambda: file.read(_CHUNK_BYTES), b"")))
        reader = parsing.reader
        if (first := next(rows, None)) is None:
            why = reader.problem or "It is empty, or has only headers and prompts."
            raise SeatrueError(f"{path} holds no {format_name} record. {why}")
        table = CsvTable(sys.stdout, parsing.columns, array_sizes(parsing.fields))
        for row in chain([first], rows):
            table.add(row)
    if reader.errors:
        log.warning("%d lines failed in whole or part. The last: %s", reader.errors, reader.problem)
