"""From the readings of a clock to UTC."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from seatrue.files import dates
from seatrue.files.dates import Times
from seatrue.files.draft import Draft, Options
from seatrue_shared.errors import SeatrueError

_ZONE = re.compile(
    r"(?<![a-z])((?:UTC|GMT)(?: ?[-+−]\d\d?(?::?\d\d)?)?|[A-Z]{2,3}T)(?![a-z])", re.I
)
_SHARED_ZONE = re.compile(r"(?i)[AC][SD]T|[BI]ST")  # each names several


def zone_named(name: str) -> tzinfo:
    if not np.isnan(east := dates.minutes_east(name)):
        return timezone(timedelta(minutes=east))
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise SeatrueError(
            f"There is no time zone {name!r}. Give an offset such as UTC-5 or +05:30, or a name "
            "such as America/New_York for a clock that follows daylight saving."
        ) from error


def in_utc(
    times: Times, sources: list[str], draft: Draft, options: Options, notes: list[str]
) -> pd.Series:
    """A cell's own offset comes first, then the zone that the file states, then the option's."""
    wall = pd.Series(times.wall.astype("M8[us]", copy=False), draft.table.index)
    east = np.broadcast_to(times.east, len(wall))
    bare = np.isnan(east) & wall.notna().to_numpy()
    if np.ndim(times.east):
        wall -= np.nan_to_num(east).astype("m8[m]")
    time = wall.dt.tz_localize("UTC")
    origin = f"Time is from {', '.join(map(repr, sources))}"
    origin += f", {dates.ORDERS[times.order]}" if times.order else ""
    named = _ZONE.findall(" ".join(f"{name} {draft.units.get(name, '')}" for name in sources))
    stated = [zone for zone in named if not np.isnan(dates.minutes_east(zone))]
    shared = filter(_SHARED_ZONE.fullmatch, named if bare.any() and not stated else ())
    if (unknown := times.unknown_zone or next(shared, "")) and not options.timezone:
        raise SeatrueError(f"The zone {unknown!r} is not unique. Give --timezone.")
    if not bare.any():
        notes.append(f"{origin}, which gives its zone.")
        return time
    zone = (
        stated[0] if stated else draft.zone or _preamble_zone(draft, options, notes is draft.notes)
    )
    if zone:
        notes.append(f"{origin}, in {zone} as the file says.")
    elif zone := options.timezone:
        notes.append(f"{origin}, in {zone} as --timezone says.")
    else:
        notes.append(f"{origin}. It names no zone, so UTC is assumed; --timezone sets another.")
        return time
    local = wall[bare].dt.tz_localize(zone_named(zone), ambiguous="NaT", nonexistent="NaT")
    if local.hasnans:
        try:
            local = wall[bare].dt.tz_localize(zone_named(zone), ambiguous="infer")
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
