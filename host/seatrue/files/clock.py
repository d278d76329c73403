"""Finds the columns that tell a row's time, and makes of them one column, `time`, in UTC."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.files import dates
from seatrue.files.dates import Times
from seatrue.files.draft import Draft, Options, distinct, some
from seatrue.files.zones import in_utc
from seatrue_shared.errors import SeatrueError

_TIME_NAME = re.compile(r"time|date|^t$|^utc$|epoch|^juld$", re.IGNORECASE)
_OWN_NAME = re.compile(r"(date.?)?time.?(stamp)?(.?utc)?|date|juld|epoch|unix.?time", re.IGNORECASE)
_ZONE_NAME = re.compile(r"tz(_cd)?|time.?zone", re.IGNORECASE)
_PARTS = (
    "year yr yy yyyy",
    "month mon mo mm",
    "day dd dy",
    "hour hh hr",
    "minute min mn mm mm_2",
    "second sec ss",
)
_EPOCHS = {
    "unix": "seconds since 1970-01-01T00:00Z",
    "unix-ms": "milliseconds since 1970-01-01T00:00Z",
    "excel": "days since 1899-12-30",
}
_SINCE = re.compile(r"(millisecond|second|minute|hour|day)s? since (.+)", re.IGNORECASE)
_SECONDS = {"millisecond": 1e-3, "second": 1, "minute": 60, "hour": 3600, "day": 86400}
_MID_MONTH = np.array(15)
_MATLAB_1970 = 719_529
# A spreadsheet's date, or its time of day, may come out with the other half filled in.
_MIDNIGHT = r"[T ]0?0:00(?::00(?:\.0+)?)?Z?$"
_DAY_ZERO = r"^1899-12-3[01][T ]"


def add_time(draft: Draft, options: Options) -> None:
    """Convert the table's times in place. A table that has none is left as it is."""
    table = draft.table
    table.attrs = {}
    stamps = [name for name, dtype in table.dtypes.items() if dtype.kind in "OM"]
    clocks = [name for name in stamps if _holds(table[name], _is_clock)]
    stamps = [
        name for name in stamps if name not in clocks and _holds(table[name], dates.looks_like_date)
    ]
    try:
        sources = [columns.find(table, name) for name in options.time_column]
        sources = (
            sources or list(draft.time_from) or _sources(table, stamps, clocks, draft, options)
        )
        if not sources:
            if options.time_format:
                raise SeatrueError("Name the column that --time-format is for with --time-column.")
            return
        times = _with_zone_column(_read(sources, draft, options), table)
        time = in_utc(times, sources, draft, options, draft.notes)
    except SeatrueError as error:
        raise draft.error(str(error)) from error
    if time.hasnans and (lost := time.isna() & table[sources[0]].notna()).any():
        example = " ".join(map(str, table.loc[lost, sources].iloc[0]))[:60]
        lines = some(table.index[lost].tolist())
        if lost.sum() > time.count():
            raise draft.error(f"{example!r} on line {lines} is no time. Give --time-format.")
        draft.warn(
            f"The time is missing where it cannot be read, such as {example!r}: line {lines}."
        )
    for name in set(stamps) - set(sources):
        try:
            table[name] = in_utc(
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


def _with_zone_column(times: Times, table: pd.DataFrame) -> Times:
    """Take each row's zone from a column such as USGS's tz_cd, unless its cell gives one."""
    for name in filter(_ZONE_NAME.fullmatch, table.select_dtypes("str")):
        codes, zones = pd.factorize(table[name])
        east = np.array([*map(dates.minutes_east, zones), np.nan])
        bare = np.isnan(times.east)
        if np.any(bare):
            times.east = np.where(bare, east[codes], times.east)
            times.unknown_zone = next(iter(zones[np.isnan(east[:-1])]), times.unknown_zone)
    return times


def _is_clock(cell: str) -> bool:
    return bool(dates.CLOCK.fullmatch(re.sub(_DAY_ZERO, "", cell)))


def _holds(column: pd.Series, test: Callable[[str], object]) -> bool:
    # Rows from the start and from the middle: Arrow would copy the column to pick them at large.
    cells = [*column.head(20).dropna(), *column.iloc[len(column) // 2 :].head(20).dropna()]
    cells = cells or column.dropna().head(20).tolist()
    return sum(bool(test(str(cell))) for cell in cells) * 2 > len(cells)


def _sources(
    table: pd.DataFrame, stamps: list[str], clocks: list[str], draft: Draft, options: Options
) -> list[str]:
    names = list(table.columns)
    named = [name for name in names if _TIME_NAME.search(name)]
    counted = [name for name in named if name not in stamps and _epoch(name, draft)]
    parts = _parts(table)

    def timed(name: str) -> bool:
        cells = table[name].head(1000).dropna()
        if name in counted:
            return (
                bool((cells % 1).any())
                or _epoch(name, draft) not in ("excel", "matlab", "digits")
                or cells.max() > 1e8
            )
        midnight_counts = "time" in name.lower()
        if cells.dtype.kind == "M":
            return midnight_counts or bool((cells.dt.floor("D") != cells).any())
        texts = cells.astype(str)
        texts = texts if midnight_counts else texts.str.replace(_MIDNIGHT, "", regex=True)
        return bool(texts.str.contains(r"\d:\d|T\d").any())

    def own(name: str) -> bool:
        return bool(_OWN_NAME.fullmatch(columns.split_unit(name)[0]))

    def rank(name: str) -> tuple[bool, ...]:
        return own(name), name in stamps, name == "time", timed(name), "utc" in name.lower()

    if options.time_format:
        return sorted(named or stamps, key=own, reverse=True)[:1]
    if not (candidates := stamps + counted):
        return parts or _parts(table, fewest=2)
    best = max(candidates, key=rank)
    if parts and not own(best):
        return parts
    if timed(best):
        return [best]
    if clocks:
        place = names.index(best)
        clock = min(clocks, key=lambda name: abs(names.index(name) - place - 0.5))
        fraction = [name for name in names if "fract" in name.lower() and name in named]
        return [best, clock, *fraction[:1]]
    if len(parts) > 3:
        return parts
    digits = [name for name in names if name != best and _is_hhmm(name, table[name])]
    return [best, *(digits[:1] or _parts(table, first=3))]


def _is_hhmm(name: str, column: pd.Series) -> bool:
    if (
        not re.match(r"(?i)time$|hhmm", columns.split_unit(name)[0])
        or column.dtype.kind not in "if"
    ):
        return False
    given = column.dropna()
    return 59 < given.max() < 240_000 and not (given % 1).any() and (given % 100 < 60).all()


def _parts(table: pd.DataFrame, first: int = 0, fewest: int = 3) -> list[str]:
    """Columns for year, month and day, then hour, minute and second, as far as there are any."""
    free = [
        name for name, dtype in table.dtypes.items() if dtype.kind in "if" and name[0].isalpha()
    ]
    found = []
    for spellings in _PARTS[first:]:
        name = next((name for name in free if name.lower() in spellings.split()), None)
        if name is None:
            break
        free.remove(name)
        found.append(name)
    return found if first + len(found) >= fewest else []


def _epoch(name: str, draft: Draft) -> str | None:
    """What a column of numbers counts from, where its unit says or only one thing is plausible."""
    column = draft.table[name]
    if column.dtype.kind not in "if" or column.isna().all():
        return None
    if _SINCE.fullmatch(unit := draft.units.get(name) or columns.split_unit(name)[1]):
        return unit
    low, high = column.min(), column.max()
    if unit == "year" and low > 1700 and high < 2200:
        return unit
    if not _OWN_NAME.fullmatch(re.split(r"[ _]", columns.split_unit(name)[0])[-1]):
        return None
    if not unit and low > 1950 and high < 2100 and (column % 1).any():
        return "year"
    # Seconds since a logger started can lie in the same range, but come in larger steps.
    counts_days = not unit or re.search("(?i)%|day|yy|utc", unit)
    if "date" in name.lower() or (counts_days and not column.diff().abs().median() > 0.05):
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
    monthly = len(sources) == 2 and sources[1].lower() in _PARTS[1].split()
    if (monthly or len(sources) >= 3) and all(numeric) and not style and first.max() < 10_000:
        year, month, *finer = (table[source].to_numpy(float) for source in sources)
        day, *clock = finer or [_MID_MONTH]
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
    texts, counts = _text(first), []
    for source, is_count in zip(sources[1:], numeric[1:], strict=True):
        if is_count and not style:
            counts.append(source)
        else:
            clock = _text(table[source]).str.replace(_DAY_ZERO, "", regex=True)
            texts = texts.str.replace(_MIDNIGHT, "", regex=True) + " " + clock
    if style:
        try:
            parsed = pd.to_datetime(texts, format=style, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise SeatrueError(f"--time-format {style!r} cannot be used: {error}") from error
        return Times(
            parsed.dt.tz_convert(None).to_numpy(), 0.0 if "%z" in style.lower() else np.nan
        )
    times = dates.parse(texts, options.date_order, f"{name} {draft.units.get(name, '')}")
    if counts:
        times.wall = (
            times.wall + pd.to_timedelta(_seconds(table[counts], numeric[1]), "s").to_numpy()
        )
    return times


def _seconds(counts: pd.DataFrame, of_day: bool) -> pd.Series:
    """What columns of numbers add to a date (hours, minutes, seconds, or 930) or to a time."""
    name, first = next(counts.items())
    if not of_day:
        return first.fillna(0)
    if first.max() > 2400:
        return first // 10_000 * 3600 + first // 100 % 100 * 60 + first % 100
    if first.max() > 24 or "mm" in name.lower():
        return first // 100 * 3600 + first % 100 * 60
    return (counts.iloc[:, :3] * [3600, 60, 1][: counts.shape[1]]).sum(axis=1, skipna=False)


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
