"""A text table cut into columns. Every line is kept as a row or accounted for."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from seatrue.files import cells
from seatrue.files.draft import Draft, Options, distinct, some
from seatrue.files.layout import SPACES, Layout, kind, split
from seatrue.files.text import Text
from seatrue_shared.errors import SeatrueError

_SUMMARY = re.compile(r"\s*((grand )?totals?|sum|mean|average|min|max|std ?dev)\W*", re.IGNORECASE)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?Z?")
_PADDING = " \t#"
_MOST_DAMAGED = 0.05


def parse(
    text: Text, layout: Layout, draft: Draft, options: Options, marks: Sequence[str] = ()
) -> None:
    """Fill the draft's table and units. `marks` are the format's own for a missing value."""
    table, lines = _rows(text, layout, draft, times=not (options.intact or options.time_column))
    table, lines = _data_rows(table, lines, layout, draft)
    if not len(lines):
        raise draft.error("It has a header, but no rows of data. Save or export it again.")
    kept = [
        j
        for j, name in enumerate(layout.names)
        if name or pc.any(pc.not_equal(pc.utf8_trim_whitespace(table[j]), "")).as_py()
    ]
    names = distinct(cells.header_name(name, layout.separator) for name in layout.names)
    units = zip(names, layout.units, strict=False)
    draft.units = {name: re.sub(r"^[\[(](.*)[\])]$", r"\1", unit) for name, unit in units if unit}
    texts = {names[j]: table[j] for j in kept}
    cells.convert(texts, lines, draft, options, marks, layout.separator)
    if kept[0] == 0 and not layout.names[0] and layout.header is not None and not options.intact:
        first = draft.table[names[0]]
        if first.dtype.kind == "i" and first.is_unique and len(kept) > 1:
            del draft.table[names[0]]
            draft.notes.append("The unnamed first column numbers the rows, and was left out.")


def _rows(text: Text, layout: Layout, draft: Draft, times: bool) -> tuple[pa.Table, np.ndarray]:
    """The body as columns of text, sure decimals or sure times, and the line of each row."""
    start, separator = text.offset(layout.start), layout.separator
    sample = text.data[start : start + 100_000]
    if separator == SPACES:
        separator = "\t"
        lines = text.piece(start).split("\n")
        text, start = Text("\n".join(["\t".join(split(line, SPACES)) for line in lines])), 0
    elif f'{separator} "'.encode() in sample or b"\r\r\n" in sample:
        # Arrow takes a quotation mark for one only at the very start of a cell.
        spaced = rf'(?<![^{re.escape(separator)}\n]) *("(?:[^"]|"")*")'
        text, start = Text(re.sub(spaced, r"\1", text.piece(start))), 0
    body = memoryview(text.data)[start:] or memoryview(b"\n")
    names = [str(j) for j in range(len(layout.names))]
    quoted = text.data.find(b'"', start) >= 0
    uneven: dict[int, str] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        uneven[row.number] = row.text
        return "skip"

    def cut(threads: bool, sure: dict[int, pa.DataType]) -> pa.Table:
        types = {name: sure.get(int(name), pa.string()) for name in names}
        return csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(
                column_names=names,
                use_threads=threads,
                block_size=max(1 << 20, len(names) << 12) if threads else 1 << 24,
            ),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=None if threads else set_aside,
            ),
            csv.ConvertOptions(column_types=types, check_utf8=False, null_values=[""]),
        )

    try:
        table = cut(True, {} if quoted else _sure_types(body, separator, layout.names, times))
    except pa.ArrowInvalid:
        try:
            table = cut(False, {})  # only without threads does Arrow number the uneven rows
        except pa.ArrowInvalid as error:
            raise draft.error(
                "A quotation mark is never closed, or a line passes 16 MB."
            ) from error
    numbers = np.arange(1, table.num_rows + len(uneven) + 1)
    if quoted and len(numbers) < np.count_nonzero(np.frombuffer(body, "u1") == ord("\n")):
        _check_quotes(table, uneven, layout, draft)
    if len(numbers) in uneven and body[-1] not in b"\r\n":
        whole = split(uneven[len(numbers)], separator)
        if 1 < len(whole) < len(names):  # the file breaks off, perhaps within a number
            uneven[len(numbers)] = uneven[len(numbers)].rpartition(separator)[0]
    if uneven:
        numbers = np.delete(numbers, np.array(list(uneven)) - 1)
    if mended := _mend(uneven, separator, len(numbers), layout, draft):
        extra = [pa.array(column, pa.string()) for column in zip(*mended.values(), strict=True)]
        numbers = np.concatenate([numbers, list(mended)])
        order = np.argsort(numbers, kind="stable")
        table = pa.concat_tables([table, pa.table(extra, names=names)]).take(order)
        numbers = numbers[order]
    return table, numbers + layout.start


def _sure_types(
    body: memoryview, separator: str, names: list[str], times: bool
) -> dict[int, pa.DataType]:
    """Columns that start as decimals or ISO times. If they go on so, one pass reads them."""
    lines = str(body[: 1 << 18], errors="ignore").splitlines()[:-1][:20]
    starts = zip(*(line.split(separator) for line in lines), strict=False)
    types = {}
    for j, (name, start) in enumerate(zip(names, starts, strict=False)):
        if j and cells.are_decimals(name, start):
            types[j] = pa.float64()
        elif times and name and all(map(_ISO_TIME.fullmatch, start)):
            types[j] = pa.timestamp("us", "UTC" if start[0].endswith("Z") else None)
    return types


def _check_quotes(table: pa.Table, uneven: dict[int, str], layout: Layout, draft: Draft) -> None:
    """A cell may span lines, but one that swallows whole rows comes of a stray quotation mark."""
    spanning = [text for text in uneven.values() if "\n" in text]
    for column in table.columns:
        spanning += column.filter(pc.match_substring(column, "\n")).to_pylist()
    for text in spanning:
        first, second, *_ = text.split("\n")
        row = split(second, layout.separator)
        if len(row) >= len(layout.names) > 1 and {"n", "t"} & set(map(kind, row)):
            raise draft.error(
                f"The quotation mark before {first[-60:]!r} is not closed. Remove it."
            )


def _mend(
    uneven: dict[int, str], separator: str, even: int, layout: Layout, draft: Draft
) -> dict[int, list[str]]:
    """Rows with too few or too many cells, brought to the header's width."""
    width = len(layout.names)
    mended, words, short, long = {}, [], [], []
    for number, text in uneven.items():
        row = split(text, separator)
        if not any(row):
            continue
        if (
            layout.header is not None
            and row[0] == layout.names[0] != ""
            and "n" not in map(kind, row)
        ):
            raise _second_header(number + layout.start, draft)
        if text.startswith("#") or not {"n", "t"} & set(map(kind, row)):
            words.append(number + layout.start)
            continue
        if any(row[width:]) or (layout.separator == SPACES and len(row) < width):
            # Nothing says which cell belongs to which column. A leading time is still its own.
            long.append((number + layout.start, len(row)))
            row = row[: kind(row[0]) == "t"] + ["NaN"] * (width - (kind(row[0]) == "t"))
        elif len(row) < width:
            short.append(number + layout.start)
        mended[number] = (row + [""] * width)[:width]
    if len(long) > max(_MOST_DAMAGED * (even + len(mended)), even > 1):
        raise draft.error(
            f"Line {long[0][0]} has {long[0][1]} cells, but the header has {width}. Put quotes "
            "around cells that hold the separator, or give --separator, --header-line or --names."
        )
    if words:
        draft.warn(f"Left out text among the data, on line {some(words)}.")
    if short:
        draft.warn(f"Too few cells on line {some(short)}. The last columns are missing there.")
    if long:
        lines = some([line for line, _ in long])
        draft.warn(f"The wrong number of cells on line {lines}. The values there are missing.")
    return mended


def _data_rows(
    table: pa.Table, lines: np.ndarray, layout: Layout, draft: Draft
) -> tuple[pa.Table, np.ndarray]:
    """Leave out empty rows, repeats of the header (as in joined logs), and closing totals."""
    names = layout.names if layout.header is not None else []
    if pa.types.is_timestamp(table[0].type) and not table[0].null_count:
        return table, lines
    first = _trimmed(table[0])
    keep = np.ones(len(lines), dtype=bool)
    for unwanted in filter(None, ([""] * table.num_columns, names, layout.units)):
        alike = pc.indices_nonzero(pc.equal(first, unwanted[0])).to_numpy()
        for column, cell in zip(table.columns[1:], unwanted[1:], strict=False):
            if len(alike):
                alike = alike[pc.equal(_trimmed(column.take(alike)), cell).to_numpy()]
        keep[alike] = False
    if names and kind(names[0]) == "w":
        alike = pc.indices_nonzero(pc.equal(first, names[0])).to_numpy()
        for row in alike[keep[alike]][:1]:
            if all(kind(_trimmed(c[row : row + 1])[0].as_py()) in "w" for c in table.columns[:2]):
                raise _second_header(lines[row], draft)
    for row in np.flatnonzero(keep)[:0:-1][:6]:
        label = first[row].as_py()
        if not _SUMMARY.fullmatch(label):
            break
        keep[row] = False
        draft.warn(f"Left out the {label!r} row on line {lines[row]}.")
    return (table, lines) if keep.all() else (table.filter(keep), lines[keep])


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.ascii_trim(column.cast(pa.string()).fill_null(""), _PADDING)


def _second_header(line: int, draft: Draft) -> SeatrueError:
    return draft.error(f"Line {line} starts a table with other columns. Save that as its own file.")
