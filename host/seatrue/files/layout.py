"""Where the table lies in a text file: its separator, header, units row and first data line."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from seatrue.columns import is_unit
from seatrue.files.cells import is_blank
from seatrue.files.dates import CLOCK, looks_like_date
from seatrue.files.draft import Draft, Options
from seatrue.files.text import Text

SPACES = " "
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", SPACES: "spaces"}
_MOST_PREAMBLE_LINES = 20_000
_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,'\xa0\u202f]*(?: \d{3})*(?:[eEdD][-+]?\d+)?[-)]?")
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_WRAPPED = re.compile(r'(?<![^,;\t\n])"[^"\n]{1,80}(\n[^"\n,;\t]{1,80})*"(?=[,;\t\n])')
_PURE_NUMBER = re.compile(r"^1(e-\d+)?$")  # as CF writes the unit of pH or salinity
_FAULT = re.compile(r"err|fail|bad|over|[<>] ?\d", re.IGNORECASE)
_TIME_NAME = re.compile(r"time|date|^y+$", re.IGNORECASE)


@dataclass
class Layout:
    separator: str
    start: int  # the first line of data, counted from 0
    names: list[str]
    units: list[str] = field(default_factory=list)
    header: int | None = None


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [a or b for a, b in _WORD.findall(line)] if '"' in line else line.split()
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell of absurd length
        return [line]
    return [cell.strip() for cell in cells]


def unwrapped(text: Text) -> Text:
    """Put on one line a header whose cells were wrapped in a spreadsheet. No later line moves."""
    end = text.offset(20)
    start = text.piece(0, end)
    joined = _WRAPPED.sub(lambda cell: cell[0].replace("\n", " "), start)
    fewer = start.count("\n") - joined.count("\n")
    return Text(("\n" * fewer + joined).encode() + text.data[end:]) if fewer else text


def kind(cell: str) -> str:
    """'n' for a number, 't' for a date or time, 'w' for words and '' for a missing value."""
    if _NUMBER.fullmatch(cell) and cell.count(".") + cell.count(",") < 2:
        return "n"
    if is_blank(cell):
        return ""
    if looks_like_date(cell) or CLOCK.fullmatch(cell):
        return "t"
    return "n" if re.fullmatch(r"[-+]?\d{1,3}([.,]\d{3})+([.,]\d+)?", cell) else "w"


def find(text: Text, draft: Draft, options: Options) -> Layout:
    lines = text.lines(_MOST_PREAMBLE_LINES)
    # The end of a file is data, whatever its start holds.
    ending = text.ending(1_000_000).rsplit("\n", 400)[-400:]
    sample = [line for line in ending if re.search(r"\w", line) and not line.startswith("#")][-30:]
    sample = sample[-max(4, 30_000 // len(sample[-1])) :] if sample else []
    if not sample:
        raise draft.error("It holds no rows of data. Save or export it again.")
    told = re.match(r'"?sep=(.)', lines[0])
    separator = {"tab": "\t", "\\t": "\t", "space": SPACES}.get(
        options.separator or "", options.separator or (told[1] if told else _separator(sample))
    )
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise draft.error(f"{separator!r} is no separator. Give one character, tab or space.")
    draft.format = f"text separated by {_SEPARATORS.get(separator, repr(separator))}"
    rows = [split(line, separator) for line in sample]
    rows = [row for row in rows if {"n", "t"} & set(map(kind, row))] or rows
    width = _usual_width(rows)
    rows = [row for row in rows if len(row) == width]
    kinds = [_usual_kind(column) for column in zip(*rows, strict=True)]
    filled = max(j + 1 for row in rows for j, cell in enumerate(row) if cell or not j)

    if options.header_line is None:
        header, start = _header(lines, separator, kinds, filled)
    elif options.header_line > len(lines):
        raise draft.error(f"It has no line {options.header_line}. Give another --header-line.")
    else:
        header, start = options.header_line - 1 if options.header_line else None, 0
    layout = Layout(separator, start, [""] * filled, header=header)
    if header is not None:
        layout.names = _cells(lines[header], separator)
        layout.start = header + 1
        _skip_units(layout, lines, kinds)
        if len(layout.names) == filled - 1 and separator == SPACES and "tt" in "".join(kinds):
            layout.names.insert(kinds.index("t") + 1, "clock")  # one name over a date and a time
        elif len(layout.names) == filled - 1 and sample[-1].startswith('"'):
            layout.names.insert(0, "")  # R's write.table leaves its row names unnamed
    elif not options.names:
        draft.warn("No header row was found. Name the columns with --names or --header-line.")
    if options.names:
        if not filled <= len(options.names) <= max(width, len(layout.names)):
            raise draft.error(f"It has {filled} columns, but --names gives {len(options.names)}.")
        layout.names = list(options.names)
    if layout.units:
        draft.notes.append("The line under the header holds units.")
    draft.preamble = lines[: layout.start if header is None else header]
    return layout


def _usual_width(rows: list[list[str]]) -> int:
    return max(Counter(map(len, rows)).items(), key=lambda item: (item[1], item[0]))[0]


def _usual_kind(cells: tuple[str, ...]) -> str:
    counts = Counter(map(kind, cells))
    return max("tnw", key=counts.__getitem__) if counts[""] < len(cells) else "?"


def _separator(sample: list[str]) -> str:
    """The one that cuts the most lines alike, into cells that read as numbers and times."""

    def merit(separator: str) -> float:
        rows = [split(line, separator) for line in sample]
        width = _usual_width(rows)
        if width == 1 or (separator == SPACES and re.search(r"\S[,;][^\d\s]|\D[,;]\S", sample[-1])):
            return 0
        alike = [row[:50] for row in rows if len(row) == width]
        typed = sum(kind(cell) != "w" for row in alike for cell in row) / min(width, 50)
        # Spaces and commas also occur inside cells, which the other marks seldom do.
        return (typed + len(alike) / 4) * {SPACES: 0.4, ",": 0.6}.get(separator, 1)

    best = max(_SEPARATORS, key=merit)
    return best if merit(best) else ","


def _cells(line: str, separator: str) -> list[str]:
    """A line that may be a header, which may stand in a comment and give "Depth (m)" unquoted."""
    line = re.sub(r'^\s*(#+|% ) *(?=[\w"])', "", line)
    if separator == SPACES and '"' not in line:
        return re.findall(r"[^\s(\[]\S* [(\[][^)\]]*[)\]]|\S+", line)
    return split(line, separator)


def _in_typed_columns(cells: list[str], kinds: list[str]) -> Counter[str]:
    return Counter(kind(cell) for cell, usual in zip(cells, kinds, strict=False) if usual in "nt")


def _header(
    lines: list[str], separator: str, kinds: list[str], filled: int
) -> tuple[int | None, int]:
    """The line above the data that is most like a header, and the line where the data starts."""
    typed = "n" in kinds or "t" in kinds
    header, best = None, 0.0
    run: list[int] = []
    for number, line in enumerate(lines):
        cells = _cells(line, separator)
        if not any(cells):
            continue
        found = _in_typed_columns(cells, kinds)
        names = set(cells[: len(kinds)]) - {""}
        fits = filled - 1 <= len(cells) <= (filled if separator == SPACES else len(cells))
        if not typed and fits and len(names) > filled / 2:
            return number, number + 1
        following = split(lines[number + 1], separator) if number + 1 < len(lines) else []
        words = found["w"] or (not run and _are_channels(cells, following))
        if fits and words and not found["t"] and len(names) >= filled / 2:
            if found["n"] > found["w"] and best >= filled:
                continue  # data with a garbled cell
            merit = (
                len(names)
                + found["w"]
                - sum(is_unit(n) for n in names if len(n) > 1)
                - found["n"] / 2
            )
            merit += 2 * any(map(_TIME_NAME.search, names)) - line.startswith("#") / 2
            merit += found["n"] * _are_channels(cells, following) - 2 * cells[0].endswith(":")
            # Of two lines alike, the second is more often units than the first is a title.
            tie = merit == best and (header != number - 1 or filled < 3)
            if header is None or merit > best or tie:
                header, best, run = number, merit, []
        elif fits and found["n"] + found["t"] and not line.startswith("#") and cells[0]:
            run.append(number)
            if len(run) >= 3 and run[-3] == number - 2:
                break
    return header, run[0] if run else 0


def _are_channels(cells: list[str], following: list[str]) -> bool:
    """Whether a row of numbers names the channels of a spectrum, whose values follow."""
    pairs = [
        (float(name.replace(",", ".")), float(value.replace(",", ".")))
        for name, value in zip(cells, following, strict=False)
        if all(re.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?", cell) for cell in (name, value))
    ]
    if len(pairs) < 4:
        return False
    names, values = np.array(pairs).T
    steps = np.diff(names)
    steady = max((steps > 0).mean(), (steps < 0).mean()) >= 0.9 and np.median(names) >= 100
    even, next_even = (np.ptp(np.diff(row)) < 1e-6 for row in (names, values))
    return steady and ((abs(values - names) > names / 5).mean() > 0.5 or (even and not next_even))


def _skip_units(layout: Layout, lines: list[str], kinds: list[str]) -> None:
    """Move past the rows of words under the header. The first of them holds the units."""
    for number in range(layout.start, min(layout.start + 3, len(lines))):
        cells = _cells(lines[number], layout.separator)
        if not any(cells):
            continue
        found = _in_typed_columns([_PURE_NUMBER.sub("", cell) for cell in cells], kinds)
        dashes = "t" in kinds and all(not cell.strip("-=") for cell in cells)
        labelled = any(cell and usual == "w" for cell, usual in zip(cells, kinds, strict=False))
        words = found["w"] > found["n"] and (any(map(is_unit, cells)) or found["w"] > labelled)
        if found["t"] or len(cells) < len(layout.names) / 2 or any(map(_FAULT.match, cells)):
            return
        if not (dashes or words):
            return
        layout.start = number + 1
        layout.units = layout.units or [cell.strip("-=") and cell for cell in cells]
