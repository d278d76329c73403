"""Columns of text as numbers: missing marks, decimal commas and garbled cells."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seatrue.files.draft import Draft, Options, some

# In a column of words, "MM" or "-" may be meant.
_NO_TEXT = ["", "na", "n/a", "nan", "#n/a", "null"]
_NO_NUMBER = [
    *_NO_TEXT,
    *["-nan", "nat", "none", "nd", "n.d.", "n.a.", "mm", "missing", "-", "--", "---", "–", "—"],
    *[".", "?", "inf", "+inf", "-inf", "infinity", "-infinity"],
    *["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"],
]
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_NUMERIC = r"^[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(\%s\d{3})+(\%s\d*)?$"
_LABEL = re.compile(r"(.*[ _.])?(id|station|site|code|serial|expocode|version|wmo|name)", re.I)
_NINES = re.compile(r"-9{3,}(\.[09]+)?|-?9{3,}\.9+|9{4,}\.0|-99(\.[09]+)?")
_FORMULA = "[=+\\-@\t\r]"

Texts = dict[str, pa.ChunkedArray]


def is_blank(cell: str) -> bool:
    return cell.casefold() in _NO_NUMBER


def header_name(cell: str, separator: str) -> str:
    if separator != "," and re.fullmatch(r"\D{0,6}\d+,\d+ ?(nm)?", cell):
        return cell.replace(",", ".")  # a wavelength with a decimal comma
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
    for name, column in texts.items():
        if _LABEL.fullmatch(name) and _are_labels(column, blank):
            result[name] = _words(column, marks)
        elif (plain := _plain_numbers(column)) is not None:
            result[name] = plain
        elif _mostly_numbers(column, blank):
            doubtful[name] = _cleaned(column, blank)
        else:
            result[name] = _words(column, marks)

    point = options.decimal or _decimal_mark(doubtful, lines, draft, separator)
    if point == ",":
        draft.notes.append("The decimal mark is a comma.")
        for name in texts.keys() - doubtful.keys():  # there, 1.234 is a whole number
            if isinstance(result[name], np.ndarray) and _all_grouped(texts[name]):
                doubtful[name] = _cleaned(texts[name], blank)
    for name, column in doubtful.items():
        column = _with_point(column, point)
        readable = pc.match_substring_regex(column, _PLAIN)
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


def blank_marks(draft: Draft, marks: Sequence[str | float], guess: bool) -> None:
    """Make missing the numbers that stand for no value: those given, and lone runs of nines."""
    given = [float(mark) for mark in marks if re.match(_PLAIN, str(mark))]
    guessed: dict[float, list[str]] = {}
    for name, column in draft.table.items():
        if not isinstance(column.dtype, np.dtype) or column.dtype.kind not in "if":
            continue
        values = column.to_numpy()
        found = _sentinels(values) if guess and not _LABEL.fullmatch(name) else []
        for mark in found:
            guessed.setdefault(mark, []).append(name)
        if given or found:
            marked = np.isin(values, np.array(given + found, np.result_type(values, "f")))
            if marked.any():
                draft.table[name] = np.where(marked, np.nan, values)
    for mark, names in guessed.items():
        draft.warn(f"Took {mark:.10g} for a missing value in {some(names)}. --missing overrides.")


def _sentinels(values: np.ndarray) -> list[float]:
    """Extremes such as -9999 that lie far from the column's other values."""
    found = []
    for extreme in (np.fmin, np.fmax):
        rest = values
        while len(rest):
            mark = float(str(extreme.reduce(rest)))  # by way of text, a float32 keeps its nines
            if not (_NINES.fullmatch(repr(mark)) or 1e30 <= abs(mark) < 1e39):
                break
            rest = rest[(rest != mark) & ~np.isnan(rest)]
            if len(rest):
                near = extreme.reduce(rest)
                alone = near / mark < (0.5 if abs(mark) > 100 else 0.1)
                # A count of 9999 may be real.
                if not alone or (mark > 0 and mark % 1 == 0 and mark < 1e30 and not any(rest % 1)):
                    break
            elif -999 < mark < 0 or (mark > 0 and mark % 1 == 0 and mark < 1e30):
                break
            found.append(mark)
    return list(dict.fromkeys(found))


def _plain_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    try:
        _numbers(column[:20], strict=False)  # a failing cast still visits every cell
        return _numbers(column, strict=False)
    except pa.ArrowInvalid:
        return None


def _numbers(column: pa.ChunkedArray, strict: bool = True) -> np.ndarray:
    if not strict and pc.min(pc.binary_length(column)).as_py() == 0:
        column = pc.if_else(pc.equal(column, ""), None, column)
    values = column.cast(pa.float64()).to_numpy()
    finite = np.isfinite(values)
    if not finite.all():
        return np.where(finite, values, np.nan)
    if (
        not (values[:20] % 1).any()
        and pc.all(pc.match_substring_regex(column, r"^-?\d{1,18}$")).as_py()
    ):
        return column.cast(pa.int64()).to_numpy().copy()
    return values if values.flags.writeable else values.copy()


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
        (r"^([-+]?\d\.\d+)[dD]([-+]\d+)$", r"\1e\2"),  # Fortran's exponent
    ):
        column = pc.replace_substring_regex(column, pattern, replacement)
    return column


def _mostly_numbers(column: pa.ChunkedArray, blank: pa.Array) -> bool:
    if len(column) > 2000:
        column = column.filter(pc.not_equal(column, ""))
        column = column.take(np.arange(0, len(column), 1 + len(column) // 1000))
    column = _cleaned(column, blank).drop_null()
    dotted_date = pc.match_substring_regex(column, r"^\d+\.\d\d?\.\d+$")
    numeric = pc.and_not(pc.match_substring_regex(column, _NUMERIC), dotted_date)
    return pc.sum(numeric, min_count=0).as_py() * 2 > len(column) or not len(column)


def _are_labels(column: pa.ChunkedArray, blank: pa.Array) -> bool:
    """Whether taking a column of ids as numbers would change any: 007, 1E5, A7, 20 digits."""
    cells = pc.utf8_trim_whitespace(column.unique())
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


def _decimal_mark(columns: Texts, lines: np.ndarray, draft: Draft, separator: str) -> str:
    """Settle from the whole file whether 1,234 is a little over one, or over a thousand."""
    commas = points = 0
    example = None
    for column in columns.values():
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
    if commas or separator == ";":
        return ","
    raise draft.error(
        f"Line {example[1]} has {example[0]!r}, whose comma may mark decimals or thousands. "
        "Give --decimal , or --decimal . to say which is the decimal mark."
    )


def _with_point(column: pa.ChunkedArray, point: str) -> pa.ChunkedArray:
    group = "." if point == "," else ","
    if pc.any(pc.match_substring(column, group)).as_py():
        grouped = pc.match_substring_regex(column, _GROUPED % (group, point))
        # A column that also holds 0.5 or 1.25 was typed with points, whatever the others were.
        stray = pc.and_not(pc.match_substring(column, group), grouped)
        if point == "." or not pc.any(stray).as_py():
            column = pc.if_else(grouped, pc.replace_substring(column, group, ""), column)
    return pc.replace_substring(column, ",", ".") if point == "," else column
