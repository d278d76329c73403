"""What `seatrue read` says of a table."""

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.files.combine import spoken, step_ms

_MOST_LISTED = 100
_GAP_STEPS = 1.5


def summary(table: pd.DataFrame) -> str:
    """The size, time span, step and gaps, what was assumed, and a line for each column."""
    lines = [f"{len(table):,} rows, {table.shape[1]:,} columns", *table.attrs.get("notes", ())]
    timed = "time" in table and table["time"].dtype.kind == "M" and table["time"].count()
    lines += _timing(table["time"]) if timed else ["No times were found; --time-column names them."]
    shown = list(table.columns)
    if (hidden := len(shown) - _MOST_LISTED) > 0:
        shown = [*shown[:20], None, *shown[-5:]]
    rows = [("column", "unit", "missing", "values")]
    for name in shown:
        if name is None:
            rows.append((f"({hidden + _MOST_LISTED - 25:,} more)", "", "", ""))
            continue
        share = table[name].isna().mean()
        missing = "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
        rows.append(
            (name, table.attrs.get("units", {}).get(name, ""), missing, _values(table[name]))
        )
    widths = [max(len(row[j]) for row in rows) for j in range(2)]
    lines.append("")
    lines += [f"{a:{widths[0]}}  {b:{widths[1]}}  {c:>7}  {d}".rstrip() for a, b, c, d in rows]
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def _iso(time: pd.Timestamp) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"


def _timing(time: pd.Series) -> list[str]:
    ms = columns.times_ms(time.dropna().to_frame(), "time")
    lines = [f"Span: {_iso(time.min())} to {_iso(time.max())} ({spoken(np.ptp(ms))})"]
    if np.isnan(step := step_ms(ms)):
        return lines
    ordered = np.sort(ms)
    steps = np.diff(ordered)
    gaps = f"{(steps > _GAP_STEPS * step).sum():,}"
    if gaps != "0":
        start = pd.Timestamp(ordered[steps.argmax()], unit="ms")
        gaps += f", the longest {spoken(steps.max())} from {_iso(start)}"
    lines += [f"Step: {spoken(step)}", f"Gaps (over {_GAP_STEPS} steps): {gaps}"]
    if repeats := (steps == 0).sum():
        lines.append(f"Rows that repeat a time: {repeats:,}")
    if back := (np.diff(ms) < 0).sum():
        lines.append(f"Steps back in time: {back:,}")
    return lines


def _values(column: pd.Series) -> str:
    if not column.count():
        return ""
    if column.dtype.kind == "M":
        return f"{_iso(column.min())} to {_iso(column.max())}"
    if column.dtype.kind in "iuf":
        form = ".6g" if (column % 1).any() else ".15g"
        return f"{column.min():{form}} to {column.max():{form}}"
    texts = column.dropna().astype("str")
    return f"text such as {texts.iloc[0][:30]!r}, {texts.nunique():,} distinct"
