"""Several tables as one: stacked where they hold the same things, joined by time where not."""

import re
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.files.draft import Draft, Options, Units, distinct
from seatrue_shared.errors import SeatrueError


def duration(given: Any, what: str) -> pd.Timedelta:
    """A length of time from text such as 90s or 5min, a timedelta, or a number of seconds."""
    try:
        if isinstance(given, int | float) or str(given).replace(".", "", 1).isdigit():
            length = pd.Timedelta(seconds=float(given))
        else:
            length = pd.Timedelta(re.sub(r"(?<![a-z])d\b", "D", str(given)))
    except (ValueError, OverflowError):
        length = pd.NaT
    if not length >= pd.Timedelta(0):
        raise SeatrueError(
            f"{what} {given!r} is no length of time. Give one such as 30s, 5min or 1h."
        )
    return length


def step_ms(time_ms: np.ndarray) -> float:
    """The median interval between distinct times, or NaN where there are not two."""
    steps = np.diff(np.sort(time_ms[time_ms != columns.NO_TIME]))
    return float(np.median(steps[steps > 0])) if steps.any() else np.nan


def join(
    left: pd.DataFrame,
    right: pd.DataFrame,
    tolerance: Any = None,
    once: bool = False,
    suffix: str = "_2",
) -> pd.DataFrame:
    """Each row of `left`, in order, with the row of `right` that is nearest in `time`.

    The tolerance defaults to half the shorter of the two tables' usual steps. With `once`, a row
    of `right` goes to its nearest row of `left` only. Names that `left` has too get the suffix.
    """
    own, other = (columns.times_ms(table, "time") for table in (left, right))
    if tolerance is None:
        reach = np.nan_to_num(np.fmin(step_ms(own), step_ms(other))) / 2
    else:
        reach = duration(tolerance, "The tolerance").total_seconds() * 1000
    keys = [
        pd.DataFrame({"ms": ms, name: np.arange(len(ms)), f"{name}_ms": ms})[ms != columns.NO_TIME]
        for name, ms in (("left", own), ("right", other))
    ]
    pairs = pd.merge_asof(
        *(key.sort_values("ms", kind="stable") for key in keys), on="ms", direction="nearest"
    )
    pairs["apart"] = (pairs["ms"] - pairs["right_ms"]).abs()
    near = pairs[pairs["apart"] <= reach]
    if near.empty:
        nearest = pairs["apart"].min()
        raise SeatrueError(
            f"No two rows are within {spoken(reach)} of each other; the nearest are "
            f"{spoken(nearest)} apart. Check the clocks' zones, or give a wider --tolerance."
        )
    if once:
        near = near.sort_values("apart", kind="stable").drop_duplicates("right")
    rows = np.full(len(left), -1)
    rows[near["left"]] = near["right"]
    added = right.drop(columns=columns.find(right, "time")).reset_index(drop=True).reindex(rows)
    taken = {str(name).casefold() for name in left}
    wanted = [f"{name}{suffix}" if str(name).casefold() in taken else name for name in added]
    names = dict(zip(added, distinct([*left, *wanted])[left.shape[1] :], strict=True))
    result = pd.concat([left, added.rename(columns=names).set_axis(left.index)], axis=1)
    units = {
        names[name]: unit for name, unit in right.attrs.get("units", {}).items() if name in names
    }
    note = (
        f"Joined by time within {spoken(reach)}: {len(near):,} of {len(left):,} rows have a match."
    )
    result.attrs = left.attrs | {
        "units": Units(left.attrs.get("units", {}) | units),
        "notes": [*left.attrs.get("notes", ()), *right.attrs.get("notes", ()), note],
    }
    return result


def spoken(ms: float) -> str:
    for size, unit in ((86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")):
        if ms >= size * (1 if ms % size == 0 or unit == "s" else 2):
            return f"{ms / size:.3g} {unit}" if ms < 999 * size else f"{ms / size:,.0f} {unit}"
    return f"{ms:.3g} ms"


def combined(drafts: list[Draft], options: Options) -> pd.DataFrame:
    """Stack the files that are alike, then join each further stack to the first."""
    asked = options.combine or (
        "join" if options.tolerance is not None and len(drafts) == 2 else None
    )
    stacks: list[list[Draft]] = []
    for draft in drafts:
        for stack in stacks:
            if asked == "stack" or (asked is None and _continues(stack, draft)):
                stack.append(draft)
                break
        else:
            stacks.append([draft])
    table = _stacked(stacks[0], len(drafts) > 1)
    for stack in stacks[1:]:
        for draft in (stacks[0][0], stack[0]):
            if _span(draft) is None:
                raise draft.error(
                    "It has no times by which to join it to files with other columns. Name them "
                    "with --time-column, or put the files end to end with --combine stack."
                )
        suffix = f"_{PurePath(stack[0].name).stem}"
        try:
            table = join(table, _stacked(stack, True), options.tolerance, suffix=suffix)
        except SeatrueError as error:
            raise SeatrueError(f"{stacks[0][0].name} and {stack[0].name}: {error}") from error
    return table


def _span(draft: Draft) -> tuple[pd.Timestamp, pd.Timestamp] | None:
    time = draft.table.get("time")
    return None if time is None or time.dtype.kind != "M" else (time.min(), time.max())


def _continues(stack: list[Draft], draft: Draft) -> bool:
    """Whether a file has the same columns, or most of them at other times."""
    known, new = ({name.casefold() for name in one.table} - {"time"} for one in (stack[0], draft))
    spans, span = [_span(one) for one in stack], _span(draft)
    apart = not span or not any(s and s[0] < span[1] and span[0] < s[1] for s in spans)
    return known == new or (apart and len(known & new) * 2 > max(len(known), len(new)))


def _stacked(stack: list[Draft], name_files: bool) -> pd.DataFrame:
    spelling: dict[str, str] = {}
    units, tables, notes = Units(), [], []
    for draft in stack:
        names = {
            name: name
            if name in stack[0].table or draft is stack[0]
            else spelling.get(name.casefold(), name)
            for name in draft.table
        }
        spelling |= {name.casefold(): name for name in names.values()}
        for name, common in names.items():
            unit = draft.units.get(name) or columns.split_unit(name)[1]
            if unit and units.setdefault(common, unit).casefold() != unit.casefold():
                raise draft.error(
                    f"{name!r} is in {unit}, but in {units[common]} in the files before it. "
                    "Give them one unit."
                )
        tables.append(draft.table.set_axis(distinct(names.values()), axis=1))
        lead = f"{draft.name}: " if name_files else ""
        notes += [lead + note for note in (f"Read as {draft.format}.", *draft.notes)]
    table = pd.concat(tables, ignore_index=True)
    for name in table.columns[table.dtypes == "object"] if len(stack) > 1 else ():
        table[name] = table[name].astype("str")  # ids that are numbers in one file only
    time_from = list(dict.fromkeys(name for draft in stack for name in draft.time_from))
    table.attrs = {"units": units, "notes": notes, "time_from": time_from}
    return table
