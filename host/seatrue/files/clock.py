"""Finds the columns that tell a row's time, and makes of them one column, `time`, in UTC."""

import re

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.files import dates
from seatrue.files.dates import Times
from seatrue.files.draft import Draft, Options, distinct, some
from seatrue_shared.errors import SeatrueError

_TIME_NAME = re.compile(r"time|date|^t$|^utc$|epoch|^juld$", re.IGNORECASE)
_OWN_NAME = re.compile(r"(date.?)?time.?(stamp)?(.?utc)?|date|juld|epoch|unix.?time", re.IGNORECASE)
_ZONE = re.compile(
    r"(?<![a-z])((?:UTC|GMT)(?: ?[-+−]\d\d?(?::?\d\d)?)?|[A-Z]{1,3}[SD]T)(?![a-z])", re.I
)
_PARTS = ("year yr yy yyyy", "month mon mo mm", "day dd dy", "hour hh hr", "minute min mn mm mm_2", "second sec ss")  # fmt: skip
_EPOCHS = {
    "unix": "seconds since 1970-01-01T00:00Z",
    "unix-ms": "milliseconds since 1970-01-01T00:00Z",
    "excel": "days since 1899-12-30",
}
_SINCE = re.compile(r"(millisecond|second|minute|hour|day)s? since (.+)", re.IGNORECASE)
_SECONDS = {"millisecond": 1e-3, "second": 1, "minute": 60, "hour": 3600, "day": 86400}
_MATLAB_1970 = 719_529


def add_time(draft: Draft, options: Options) -> None:
    """Convert the table's times in place. A table that has none is left as it is."""
    table = draft.table
    table.attrs = {}
    stamps = [name for name, dtype in table.dtypes.items() if dtype.kind in "OM"]
    clocks = [name for name in stamps if _holds(table[name], dates.CLOCK.fullmatch)]
    stamps = [name for name in stamps if _holds(table[name], dates.looks_like_date)]
    try:
        sources = [columns.find(table, name) for name in options.time_column]
        sources = (
            sources or list(draft.time_from) or _sources(table, stamps, clocks, draft, options)
        )
        if not sources:
            if options.time_format:
                raise SeatrueError("Name the column that --time-format is for with --time-column.")
            return
        time = _utc(_read(sources, draft, options), sources, draft, options, draft.notes)
    except SeatrueError as error:
        raise draft.error(str(error)) from error
    lost = time.isna().to_numpy() & table[sources[0]].notna().to_numpy()
    if lost.any():
        example = " ".join(map(str, table.loc[lost, sources].iloc[0]))[:60]
        lines = some(table.index[lost].tolist())
        if lost.sum() > time.count():
            raise draft.error(f"{example!r} on line {lines} is no time. Give --time-format.")
        draft.warn(
            f"The time is missing where it cannot be read, such as {example!r}: line {lines}."
        )
    for name in set(stamps) - set(sources):
        try:
            table[name] = _utc(
                _read([name], draft, options, main=False), [name], draft, options, []
            )
        except SeatrueError:
            draft.notes.append(f"{name!r} stays text: its dates can be read in more than one way.")

    place = table.columns.get_loc(sources[0])
    spent = [name for name in sources if name == "time" or not options.intact]
    if options.intact and len(sources) > 1:
        spent = []
    table = table.drop(columns=spent)
    if "time" in table:  # a clock time or a count of seconds, say
        table = table.rename(columns={"time": distinct([*table.columns, "time"])[-1]})
    table = pd.concat([table.iloc[:, :place], time.rename("time"), table.iloc[:, place:]], axis=1)
    draft.table, draft.time_from = table, [name for name in sources if name != "time"]
    for name in [*sources, "time"]:
        draft.units.pop(name, None)


def _holds(column: pd.Series, test: object) -> bool:
    if column.dtype.kind == "M":
        return test is dates.looks_like_date and column.notna().any()
    cells = column.iloc[:: 1 + len(column) // 40].dropna()
    return sum(bool(test(str(cell))) for cell in cells) * 2 > len(cells)


def _sources(
    table: pd.DataFrame, stamps: list[str], clocks: list[str], draft: Draft, options: Options
) -> list[str]:
    names = list(table.columns)
    named = [name for name in names if _TIME_NAME.search(name)]
    named.sort(key=lambda name: not _OWN_NAME.fullmatch(columns.split_unit(name)[0]))
    if options.time_format:
        return (named or stamps)[:1]
    counted = [name for name in named if name not in stamps and _epoch(name, draft)]
    parts = _parts(table)

    def rank(name: str) -> tuple[bool, ...]:
        cells = table[name].dropna().head(50).astype(str)
        timed = cells.str.contains(r"\d:\d|T\d").any() or name in counted
        own = _OWN_NAME.fullmatch(columns.split_unit(name)[0])
        return name == "time", bool(own), bool(timed), "utc" in name.lower()

    if not (candidates := stamps + counted):
        return parts
    best = max(candidates, key=rank)
    if parts and not any(rank(best)[:2]):
        return parts
    midnight = (table[best] % 1 == 0).all() if best in counted else not rank(best)[2]
    if not midnight:
        return [best]
    if clocks:
        place = names.index(best)
        clock = min(clocks, key=lambda name: abs(names.index(name) - place - 0.5))
        fraction = [name for name in names if "fract" in name.lower() and name in named]
        return [best, clock, *fraction[:1]]
    return parts if len(parts) > 3 else [best]


def _parts(table: pd.DataFrame) -> list[str]:
    """Columns for year, month and day, and those for hour, minute and second that follow."""
    free = [
        name for name, dtype in table.dtypes.items() if dtype.kind in "if" and name[0].isalpha()
    ]
    found = []
    for spellings in _PARTS:
        name = next((name for name in free if name.lower() in spellings.split()), None)
        if name is None:
            break
        free.remove(name)
        found.append(name)
    return found if len(found) >= 3 else []


def _epoch(name: str, draft: Draft) -> str | None:
    """What a column of numbers counts from, where its unit says or only one thing is plausible."""
    column = draft.table[name]
    if column.dtype.kind not in "if" or column.isna().all():
        return None
    if _SINCE.fullmatch(unit := draft.units.get(name) or columns.split_unit(name)[1]):
        return unit
    if unit == "year" and column.between(1700, 2200).all():
        return unit
    if not _OWN_NAME.fullmatch(columns.split_unit(name)[0]):
        return None
    low, high = column.min(), column.max()
    if "date" in name.lower() or (high - low < 3660 and (column % 1).any()):
        if low > 25569 and high < 73050:  # 1970 to 2099
            return "excel"
        if low > _MATLAB_1970 and high < 767_000:
            return "matlab"
    if low > 6e8 and high < 4e9:
        return "unix"
    if low > 6e11 and high < 4e12:
        return "unix-ms"
    return "digits" if re.fullmatch(r"(19|20)\d{6}(\d{4}|\d{6})?", f"{low:.0f}") else None


def _read(sources: list[str], draft: Draft, options: Options, main: bool = True) -> Times:
    table, name = draft.table, sources[0]
    first, style = table[name], options.time_format if main else None
    numeric = [table[source].dtype.kind in "if" for source in sources]
    if len(sources) >= 3 and all(numeric) and not style:
        year, month, day, *clock = (table[source].to_numpy(float) for source in sources)
        seconds = sum(part * size for part, size in zip(clock, (3600, 60, 1), strict=False))
        return Times(dates.from_parts(year, month, day, seconds))
    if numeric[0] and "%" not in (style or ""):
        if not (style := style or _epoch(name, draft)):
            raise SeatrueError(f"{name!r} holds numbers. Say what they count with --time-format.")
        if style != "digits":
            draft.notes.append(f"{name!r} is read as {style!r} time.")
            first = _counted(first, style)
        style = None
    if first.dtype.kind == "M":
        zoned = first.dt.tz is not None
        first = first.dt.tz_convert(None) if zoned else first
        if len(sources) == 1:
            return Times(first.to_numpy(), 0.0 if zoned else np.nan)
        first = first.dt.strftime("%Y-%m-%d")
    texts = _text(first)
    if len(sources) > 1:
        clock = _text(table[sources[1]])
        texts += " " + (
            clock.str.zfill(6 if clock.str.len().max() > 4 else 4) if numeric[1] else clock
        )
        if numeric[1] and not style:  # 930 or 93000
            texts = texts.str.replace(
                r" (\d\d)(\d\d)(\d\d)?$", r" \1:\2:\3", regex=True
            ).str.rstrip(":")
    if style:
        try:
            parsed = pd.to_datetime(texts, format=style, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise SeatrueError(f"--time-format {style!r} cannot be used: {error}") from error
        return Times(
            parsed.dt.tz_convert(None).to_numpy(), 0.0 if "%z" in style.lower() else np.nan
        )
    times = dates.parse(texts, options.date_order, f"{name} {draft.units.get(name, '')}")
    if len(sources) > 2:
        times.wall = times.wall + pd.to_timedelta(table[sources[2]].fillna(0), "s").to_numpy()
    return times


def _text(column: pd.Series) -> pd.Series:
    whole = column.dtype.kind == "f" and not (column % 1).any()
    return (column.astype("Int64") if whole else column).astype("str")


def _counted(counts: pd.Series, style: str) -> pd.Series:
    if style == "matlab":
        counts, style = counts - _MATLAB_1970, "days since 1970-01-01"
    if style == "year":
        year = np.floor(counts.to_numpy(float))
        start, end = (dates.from_parts(year + step, 1, 1) for step in (0, 1))
        return pd.Series(start + (end - start) * (counts - year), counts.index).dt.round("s")
    since = _SINCE.fullmatch(_EPOCHS.get(style, style))
    if not since or pd.isna(origin := pd.to_datetime(since[2], errors="coerce")):
        raise SeatrueError(
            f"--time-format {style!r} is none of unix, unix-ms, excel, matlab, year, a unit and "
            "origin such as 'seconds since 2024-05-01', or a pattern such as '%d/%m/%Y %H:%M'."
        )
    seconds = counts * _SECONDS[since[1].lower()]
    return origin + pd.to_timedelta((seconds.where(seconds.abs() < 9e9) * 1000).round(), "ms")


def _utc(
    times: Times, sources: list[str], draft: Draft, options: Options, notes: list[str]
) -> pd.Series:
    """A cell's own offset comes first, then the zone that the file states, then the option's."""
    wall = pd.Series(times.wall.astype("M8[us]"), draft.table.index)
    east = np.broadcast_to(times.east, len(wall))
    bare = np.isnan(east) & wall.notna().to_numpy()
    if np.ndim(times.east):
        wall -= np.nan_to_num(east).astype("m8[m]")
    time = wall.dt.tz_localize("UTC")
    origin = f"Time is from {', '.join(map(repr, sources))}"
    origin += f", {dates.ORDERS[times.order]}" if times.order else ""
    if not bare.any():
        notes.append(f"{origin}, which gives its zone.")
        return time
    labels = " ".join(f"{name} {draft.units.get(name, '')}" for name in sources)
    stated = [zone for zone in _ZONE.findall(labels) if not np.isnan(dates.minutes_east(zone))]
    zone = (
        stated[0]
        if stated
        else draft.zone or _preamble_zone(draft, options, bool(notes is draft.notes))
    )
    if zone:
        notes.append(f"{origin}, in {zone} as the file says.")
    elif zone := options.timezone:
        notes.append(f"{origin}, in {zone} as --timezone says.")
    else:
        notes.append(f"{origin}. It names no zone, so UTC is assumed; --timezone sets another.")
        return time
    local = wall[bare].dt.tz_localize(dates.zone_named(zone), ambiguous="NaT", nonexistent="NaT")
    if local.hasnans:
        try:
            local = wall[bare].dt.tz_localize(dates.zone_named(zone), ambiguous="infer")
        except ValueError as error:
            line = local.index[local.isna()][0]
            raise SeatrueError(
                f"{wall[line]} on line {line} came twice or never in {zone}, where the clocks "
                "changed then. If the logger's clock did not, give an offset: --timezone UTC-5."
            ) from error
    return time.mask(bare, local.dt.tz_convert("UTC"))


def _preamble_zone(draft: Draft, options: Options, speak: bool) -> str | None:
    for line in draft.preamble[:200]:
        told = re.fullmatch(r"(?i)\W*time ?zone\W+?((?:utc|gmt)[-+\d:]*|[a-z]+/[a-z_]+)\W*", line)
        if told:
            return told[1]
        # "(UTC-05:00) Eastern Time" names a region, whose clocks are at UTC-4 half the year.
        if speak and not options.timezone and re.search(r"(UTC|GMT) ?[-+]0?[1-9]", line):
            draft.warn(
                f"Its times are taken as UTC, but it says {line.strip()[:80]!r}. Give --timezone."
            )
    return None
