"""Columns of text as numbers: missing marks, decimal commas and garbled cells."""

import re
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seatrue.columns import is_unit
from seatrue.files.draft import Draft, Options, some
from seatrue.files.marks import LABEL, NUMBER, blank_marks

# In a column of words, "MM" or "-" may be meant.
_NO_TEXT = ["", "na", "n/a", "nan", "#n/a", "null"]
_NO_NUMBER = [
    *_NO_TEXT,
    *["-nan", "nat", "none", "nd", "n.d.", "n.a.", "mm", "missing", "-", "--", "---", "–", "—"],
    *[".", "?", "inf", "+inf", "-inf", "infinity", "-infinity"],
    *["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"],
]
_NUMERIC = r"^[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(\%s\d{3})+(\%s\d*)?$"
_DECIMAL = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
_FORMULA = "[=+\\-@\t\r]"

Texts = dict[str, pa.ChunkedArray]


def is_blank(cell: str) -> bool:
    return cell.casefold() in _NO_NUMBER


def are_decimals(name: str, cells: Sequence[str]) -> bool:
    """Whether these cells are measurements with a point that cannot mark thousands."""
    return (
        bool(name and not LABEL.fullmatch(name))
        and all(not cell or _DECIMAL.fullmatch(cell) for cell in cells)
        and any("." in cell and not re.fullmatch(_GROUPED % (".", ","), cell) for cell in cells)
    )


def header_name(cell: str, separator: str) -> str:
    # A wavelength that a spreadsheet wrote as it writes any number: 202,5 or 1 023,7 or 1,046.0
    if found := re.fullmatch(r"(\d)[ .,\xa0\u202f](\d{3})[.,](\d+)", cell):
        return f"{found[1]}{found[2]}.{found[3]}"
    if re.fullmatch(r"\d[ \xa0\u202f]\d{3}" if separator != "," else r"\d,\d{3}", cell):
        return cell[0] + cell[2:]
    if re.fullmatch(r"\D{0,6}\d+,\d+ ?(nm)?", cell):
        return cell.replace(",", ".")
    return re.sub(f"^'(?={_FORMULA})", "", cell)


def convert(
    texts: Texts,
    lines: np.ndarray,
    draft: Draft,
    options: Options,
    marks: Sequence[str],
    separator: str,
) -> None:
    """Make the draft's table: numbers where most of a column's cells are, and text elsewhere."""
    marks = [str(mark).strip().casefold() for mark in (*marks, *options.missing)]
    blank = pa.array(_NO_NUMBER + marks)
    result: dict[str, object] = dict.fromkeys(texts)
    doubtful = {}
    if len(lines) < 20_000:
        attempts = list(map(_plain_numbers, texts.values()))
    else:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            attempts = list(pool.map(_plain_numbers, texts.values()))
    for (name, column), plain in zip(texts.items(), attempts, strict=True):
        if column.type == pa.float64():
            result[name] = plain
        elif pa.types.is_timestamp(column.type):
            result[name] = column.to_pandas().array
        elif LABEL.fullmatch(name) and _are_labels(column, blank):
            result[name] = _words(column, marks)
            if pc.any(pc.match_substring_regex(column, r"^\d[.,]\d{1,5}E\+1\d$")).as_py():
                draft.warn(
                    f"A spreadsheet has rounded the ids in {name!r}, so some may have merged."
                )
        elif plain is not None:
            result[name] = plain
        elif _mostly_numbers(column, blank):
            doubtful[name] = _cleaned(column, blank)
        elif unit := _unit_in_cells(column, blank):
            draft.units[name] = unit
            doubtful[name] = _cleaned(pc.replace_substring(column, unit, ""), blank)
        else:
            result[name] = _words(column, marks)

    plain_names = [name for name in texts if isinstance(result[name], np.ndarray)]
    # Numbers such as 0.5 or 12.25, whose point cannot mark thousands.
    decimal_points = bool(doubtful) and any(
        column.type == pa.float64() or (_share(column, ".") and not _all_grouped(column))
        for column in map(texts.__getitem__, plain_names)
    )
    point = options.decimal or _decimal_mark(doubtful, decimal_points, lines, draft, separator)
    group = "," if point == "." else ""
    # A comma typed here and there does not make thousands of the points elsewhere.
    if point == "," and not decimal_points and any(_share(c, ",") > 0.5 for c in doubtful.values()):
        group = "."
        draft.notes.append("The decimal mark is a comma.")
        for name in plain_names:
            if _share(texts[name], "."):
                doubtful[name] = _cleaned(texts[name], blank)
                draft.warn(f"In {name!r}, a point is taken to mark thousands.")
    for name, column in doubtful.items():
        column = _with_point(column, point, group)
        if (plain := _plain_numbers(column)) is not None:
            result[name] = plain
            continue
        readable = pc.match_substring_regex(column, NUMBER)
        result[name] = _numbers(pc.if_else(readable, column, None))
        garbled = np.flatnonzero(pc.invert(readable).fill_null(False).to_numpy())
        if len(garbled):
            draft.garbled[name] = pd.Series(texts[name].take(garbled).to_pylist(), lines[garbled])
    for name, cells in list(draft.garbled.items())[:5]:
        draft.warn(
            f"{name!r} is missing where it holds no number, such as {cells.iloc[0][:40]!r}: "
            f"line {some(cells.index.tolist())}."
        )
    if len(draft.garbled) > 5:
        draft.warn(f"So are {some(list(draft.garbled)[5:])}.")
    draft.table = pd.DataFrame(result, index=lines, copy=False)
    blank_marks(draft, marks, guess=not options.missing)


def _plain_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    if pa.types.is_timestamp(column.type):
        return None
    try:
        if len(column) > 1000:
            _numbers(column[:20])  # a failing cast still visits every cell
        return _numbers(column)
    except pa.ArrowInvalid:
        return None


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    is_text = column.type != pa.float64()
    if is_text and pc.min(pc.binary_length(column)).as_py() == 0:
        column = pc.if_else(pc.equal(column, ""), None, column)
    chunks = column.cast(pa.float64()).chunks  # joined by numpy, whose result can be written to
    values = np.concatenate([[], *(chunk.to_numpy(zero_copy_only=False) for chunk in chunks)])
    finite = np.isfinite(values)
    if not finite.all():
        return np.where(finite, values, np.nan)
    if is_text and not (values[:20] % 1).any():
        with suppress(pa.ArrowInvalid):
            return np.array(column.cast(pa.int64()))
    return values


def _cleaned(column: pa.ChunkedArray, blank: pa.Array) -> pa.ChunkedArray:
    """Nulls for the missing marks, and each way to write a sign or a digit made the usual one."""
    column = pc.utf8_trim_whitespace(column)
    column = pc.if_else(pc.is_in(pc.utf8_lower(column), blank), None, column)
    if pc.all(pc.match_substring_regex(column, _NUMERIC), min_count=0).as_py():
        return column
    column = pc.replace_substring(pc.utf8_normalize(column, "NFKC"), "−", "-")
    for pattern, replacement in (
        (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
        (
            r"^([-+]?\d{1,3})[ '’](\d{3})(?:[ '’](\d{3}))?(?:[ '’](\d{3}))?([.,]\d*)?$",
            r"\1\2\3\4\5",
        ),
        (r"^([\d.,]+) ?° ?[NE]$", r"\1"),
        (r"^([\d.,]+) ?° ?[SW]$", r"-\1"),
        (r"^([-+]?\d\.\d+)[dD]([-+]\d+)$", r"\1e\2"),  # Fortran's exponent
    ):
        column = pc.replace_substring_regex(column, pattern, replacement)
    return column


def _mostly_numbers(column: pa.ChunkedArray, blank: pa.Array) -> bool:
    if len(column) > 2000:
        if pc.min(pc.binary_length(column)).as_py() == 0:
            column = column.filter(pc.not_equal(column, ""))
        starts = range(0, len(column), max(20, len(column) // 50))  # `take` would copy it all
        pieces = [chunk for start in starts for chunk in column[start : start + 20].chunks]
        column = pa.chunked_array(pieces, column.type).combine_chunks()
    column = _cleaned(column, blank).drop_null()
    dotted_date = pc.match_substring_regex(column, r"^\d+\.\d\d?\.\d+$")
    numeric = pc.and_not(pc.match_substring_regex(column, _NUMERIC), dotted_date)
    return pc.sum(numeric, min_count=0).as_py() * 2 > len(column) or not len(column)


def _unit_in_cells(column: pa.ChunkedArray, blank: pa.Array) -> str | None:
    """The one unit that follows every number, as in 12.5 m or 93%."""
    found = re.fullmatch(r"[-+]?[\d.,]+ ?(\D.*)", next(filter(None, column[:50].to_pylist()), ""))
    if not found or not is_unit(found[1]):
        return None
    alike = pc.ends_with(_cleaned(column, blank), unicodedata.normalize("NFKC", found[1]))
    return found[1] if pc.all(alike).as_py() else None


def _are_labels(column: pa.ChunkedArray, blank: pa.Array) -> bool:
    """Whether taking a column of ids as numbers would change any: 007, 1E5, A7, 20 digits."""
    cells = pc.utf8_trim_whitespace(column.unique())
    if pc.mean(pc.match_substring_regex(cells, r"^-?\d+[.,]\d{2,}([eE]-\d+)?$")).as_py() > 0.5:
        return False  # o2_sample, say, is a measurement
    whole = pc.match_substring_regex(cells, r"^(0|-?[1-9]\d{0,14})(\.0)?$")
    return not pc.all(pc.or_(whole, pc.is_in(pc.utf8_lower(cells), blank))).as_py()


def _words(column: pa.ChunkedArray, marks: list[str]) -> pd.api.extensions.ExtensionArray:
    column = pc.utf8_trim_whitespace(column)
    if pc.min(pc.binary_length(column)).as_py() <= max(map(len, _NO_TEXT + marks)):
        absent = pc.is_in(pc.utf8_lower(column), pa.array(_NO_TEXT + marks))
        column = pc.if_else(absent, None, column)
    if pc.any(pc.starts_with(column, "'")).as_py():  # the guard that keeps a formula text
        column = pc.replace_substring_regex(column, f"^'({_FORMULA})", r"\1")
    return pd.array(column, dtype="str")


def _all_grouped(column: pa.ChunkedArray) -> bool:
    grouped = pc.match_substring_regex(column, r"^(-?[1-9]\d{0,2}(\.\d{3})*|0|)$")
    return pc.all(grouped).as_py()


def _decimal_mark(
    columns: Texts,
    decimal_points: bool,
    lines: np.ndarray,
    draft: Draft,
    separator: str,
) -> str:
    """Settle from the whole file whether 1,234 is a little over one, or over a thousand."""
    commas = points = 0
    example = None
    for column in columns.values():
        if commas + points > 100:
            break
        has_comma = pc.match_substring(column, ",")
        if not pc.any(has_comma).as_py():
            continue
        cells = column.filter(pc.and_(has_comma, pc.match_substring_regex(column, _NUMERIC)))
        grouped = pc.match_substring_regex(cells, _GROUPED % (",", "."))
        commas += pc.sum(pc.invert(grouped), min_count=0).as_py()
        clear = pc.and_(grouped, pc.match_substring_regex(cells, r"[.,].*[.,]"))
        points += pc.sum(clear, min_count=0).as_py()
        if len(cells) and not example:
            example = cells[0].as_py(), lines[pc.index(column, cells[0]).as_py()]
    if example is None or points > commas:
        return "."
    if commas:
        return ","
    if decimal_points:
        return "."
    if separator == ";":
        return ","
    raise draft.error(
        f"Line {example[1]} has {example[0]!r}, whose comma may mark decimals or thousands. "
        "Give --decimal , or --decimal . to say which is the decimal mark."
    )


def _share(column: pa.ChunkedArray, mark: str) -> float:
    return pc.mean(pc.match_substring(column, mark)).as_py() or 0


def _with_point(column: pa.ChunkedArray, point: str, group: str) -> pa.ChunkedArray:
    if point == "," and _share(column, "."):  # 1.023,46 has one meaning, whatever is beside it
        both = pc.match_substring_regex(column, r"^[-+]?\d{1,3}(\.\d{3})+,\d+$")
        column = pc.if_else(both, pc.replace_substring(column, ".", ""), column)
    if group and _share(column, group):
        grouped = pc.match_substring_regex(column, _GROUPED % (group, point))
        # A column that also holds 0.5 or 1.25 was typed with points, whatever the others were.
        stray = pc.and_not(pc.match_substring(column, group), grouped)
        if point == "." or not pc.any(stray).as_py():
            column = pc.if_else(grouped, pc.replace_substring(column, group, ""), column)
    return pc.replace_substring(column, ",", ".") if point == "," else column
