"""Dates and times as people write them. Day and month order is settled from the whole column."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seatrue_shared.errors import SeatrueError

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{1,4}}|{_MONTH})(?P<mark>[-/.]|\.? +)(?P<b>\d\d?|{_MONTH})(?:[-/.]|[.,]? +)"
    r"(?P<c>\d{4}|\d\d?)"
)
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:[.,]\d+)?))?"
    r"[ \x{202f}]*(?P<half>[ap]\.?m\.?)? *(?P<zone>[a-z]{1,4}|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?)?"
)
_MOMENT = rf"(?i)^{_DATE}(?:(?:t|_|,? +){_CLOCK})?$"
CLOCK = re.compile(_CLOCK.replace(r"\x{202f}", "\u202f"), re.IGNORECASE)
_MOMENT_HERE = re.compile(_MOMENT.replace(r"\x{202f}", "\u202f"))
_COMPACT = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)(?:[T_ ]?(\d\d):?(\d\d)(?::?(\d\d))?)?(Z?)$"
# Only abbreviations with one meaning: CST and IST, for instance, have several.
_HOURS_EAST = {
    **{"z": 0, "utc": 0, "gmt": 0, "ut": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9},
    **{"edt": -4, "est": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8, "akdt": -8, "akst": -9},
    **{"hst": -10, "awst": 8, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass
class Times:
    """Readings of a clock, and how many minutes east of UTC each says it is (NaN if none)."""

    wall: np.ndarray
    east: np.ndarray | float = np.nan
    order: str = ""
    unknown_zone: str = ""


def looks_like_date(cell: str) -> bool:
    compact = len(cell) > 8 and not cell.isdigit() and re.match(_COMPACT, cell)
    return bool(_MOMENT_HERE.match(cell) or compact)


def minutes_east(name: str) -> float:
    """The offset that UTC, EST, +05:30 or GMT-4 names, or NaN."""
    name = name.casefold().replace(" ", "").replace("−", "-")
    if found := re.fullmatch(r"(?:utc|gmt)?([-+])(\d\d?)(?::?([0-5]\d))?", name):
        minutes = int(found[2]) * 60 + int(found[3] or 0)
        return int(found[1] + "1") * minutes if minutes <= 18 * 60 else np.nan
    return _HOURS_EAST.get(name, np.nan) * 60


def from_parts(year: object, month: object, day: object, seconds: object = 0.0) -> np.ndarray:
    """Times from arrays of numbers, with NaT where they name no day of the calendar."""
    y, m, d, s = np.broadcast_arrays(*(np.asarray(a, float) for a in (year, month, day, seconds)))
    y = np.where(y < 100, y + np.where(y < 69, 2000, 1900), y)  # as POSIX reads two digits
    valid = (y >= 1700) & (y <= 2200) & (m >= 1) & (m <= 12) & (d >= 1) & (d < 32) & (s < 86461)
    months = np.where(valid, (y - 1970) * 12 + m - 1, 0).astype("M8[M]")
    days = months.astype("M8[D]") + np.where(valid, d - 1, 0).astype("m8[D]")
    valid &= (days.astype("M8[M]") == months) & (s >= 0)
    micros = np.where(valid, np.rint((s + d % 1 * 86400) * 1e6), 0).astype("m8[us]")
    return np.where(valid, days + micros, np.datetime64("NaT", "us"))


def parse(texts: pd.Series, order: str | None = None, hint: str = "") -> Times:
    """Read a column of text. `hint`, its name and unit, may spell the order as in MM/DD/YYYY."""
    cells = pa.array(texts.astype("str"))
    for zone, offset in (("UTC", 0.0), (None, np.nan)):
        try:
            cells[:20].cast(pa.timestamp("us", zone))
            return Times(
                cells.cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False), offset
            )
        except pa.ArrowInvalid:
            continue
    if any(re.match(_COMPACT, text) for text in texts.dropna().head(20)):
        cells = pc.replace_substring_regex(cells, _COMPACT, r"\1-\2-\3 0\4:0\5:0\6\7")
        cells = pc.replace_substring_regex(cells, r"([ :])0(\d\d)", r"\1\2")
    found = pc.extract_regex(cells, _MOMENT)

    def part(name: str, meaning: Callable[[str], float]) -> np.ndarray:
        """Apply `meaning` to each distinct text only: a column has few."""
        codes, distinct = pd.factorize(pd.array(pc.struct_field(found, name), dtype="str"))
        return np.array([*(meaning(text.lower()) for text in distinct), np.nan])[codes]

    a, b, c = (part(name, _date_field) for name in "abc")
    hour, minute, second = (
        part(name, lambda text: float(text.replace(",", ".") or 0))
        for name in ("hour", "minute", "second")
    )
    half = part("half", lambda text: {"a": 0, "p": 12}.get(text[:1], np.nan))
    hour = np.where(np.isnan(half) | (hour > 12), hour, hour % 12 + half)
    seconds = np.where((minute < 60) & (second < 61), hour * 3600 + minute * 60 + second, np.nan)
    east = part("zone", minutes_east)
    zones = filter(None, pc.struct_field(found, "zone").unique().to_pylist())
    unknown = next((zone for zone in zones if np.isnan(minutes_east(zone))), "")

    # A month's name, held as a negative number, or a year in full leaves a cell no choice.
    def read(order: str) -> np.ndarray:
        fields = dict(zip(order, (a, b, c), strict=True))
        year, month, day = fields["y"], fields["m"], fields["d"]
        year, month, day = (
            np.where(a > 999, a, np.where((a < 0) | (c > 999), c, year)),
            np.where(a < 0, a, np.where((b < 0) | (a > 999), b, month)),
            np.where(a > 999, c, np.where(a < 0, b, np.where((b < 0) & (order == "mdy"), a, day))),
        )
        return from_parts(year, abs(month), day, seconds)

    if order:
        return Times(read(order), east, order, unknown)
    dotted = np.nanmax(part("mark", lambda text: text.startswith(".")), initial=0)
    orders = ["dmy", "mdy"] if not dotted else ["dmy"]
    if ((c < 100) & (a < 100) & (a >= 0)).any():
        orders.append("ymd")
    order, wall = _settle({order: read(order) for order in orders}, texts, hint)
    return Times(wall, east, order if ((a >= 0) & (a < 100) & (b > 0)).any() else "", unknown)


def _date_field(text: str) -> float:
    return float(text) if text.isdigit() else -1.0 - _MONTHS.index(text[:3])


def _settle(readings: dict[str, np.ndarray], texts: pd.Series, hint: str) -> tuple[str, np.ndarray]:
    valid = {order: ~np.isnat(wall) for order, wall in readings.items()}
    most = max(map(np.sum, valid.values()))
    orders = [order for order in readings if valid[order].sum() == most]
    if "ymd" in orders and len(orders) > 1 and most:
        # 28/01/16 could be in 2028. It is, only if the file then spans days and not years.
        spans = {order: np.ptp(readings[order][valid[order]]) for order in orders}
        if spans.pop("ymd") * 10 >= min(spans.values()):
            orders.remove("ymd")
    best = orders[0]
    rival = {"dmy": "mdy", "mdy": "dmy"}.get(best, "")
    if rival in valid and (only := valid[rival] & ~valid[best]).sum() > most / 1000:
        raise SeatrueError(
            f"Line {texts.index[only][0]} has {texts[only].iloc[0]!r}, {ORDERS[rival]}, but other "
            f"dates have the {ORDERS[best]}. Mend them, or give --date-order to keep one kind."
        )
    spelt = re.search(r"(%[dmy]|dd|mm|yy+)[-/.](%[dmy]|dd|mm)[-/.](%[dmy]|dd|yy)", hint.lower())
    if spelt and (told := "".join(field[-1] for field in spelt.groups())) in orders:
        return told, readings[told]
    for other in orders[1:]:
        if (differ := (readings[other] != readings[best]) & valid[best]).any():
            raise SeatrueError(
                f"Line {texts.index[differ][0]} has {texts[differ].iloc[0]!r}, and no date in the "
                f"column shows whether that is {ORDERS[best]} or {ORDERS[other]}. Give "
                f"--date-order {best} or --date-order {other}."
            )
    return best, readings[best]
