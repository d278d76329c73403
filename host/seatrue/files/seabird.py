"""Sea-Bird's converted files (.cnv) and uploads (.asc). A header of * and # lines ends at *END*."""

import re

import numpy as np
import pandas as pd

from seatrue.files import dates, delimited, layout
from seatrue.files.draft import Draft, Options
from seatrue.files.layout import SPACES, Layout
from seatrue.files.text import Text

_FIELD_WIDTH = 11
# Each way that Sea-Bird's processing software writes time, best first.
_COUNTS = {"timeK": "seconds since 2000-01-01", "timeQ": "seconds since 2000-01-01"}
_COUNTS |= {"timeY": "seconds since 1970-01-01T00:00Z", "timeN": "seconds since 1970-01-01T00:00Z"}
_JULIAN = ("timeJV2", "timeJ", "timeSCP")
_ELAPSED = {"timeS": 1, "timeM": 60, "timeH": 3600}


def read(text: str, draft: Draft, options: Options) -> None:
    header, _, body = text.partition("\n*END*")
    if re.search(r"^# file_type = binary", header, re.MULTILINE):
        raise draft.error("It is a binary .cnv. Convert it again with ASCII output.")
    (_converted if "\n# name 0" in header else _upload)(header, body, draft, options)


def _converted(header: str, body: str, draft: Draft, options: Options) -> None:
    described = re.findall(r"^# name \d+ = ([^:\n]+):?([^\[\n]*)(?:\[([^\]\n]*)\])?", header, re.M)
    names = [name for name, _, _ in described]
    units = [unit.rpartition(", ")[2] for _, _, unit in described]  # as in "ITS-90, deg C"
    lines = [
        # A value that fills its field touches the one before.
        " ".join(re.findall(f".{{{_FIELD_WIDTH}}}", line))
        if len(line) == _FIELD_WIDTH * len(names) and len(line.split()) < len(names)
        else line
        for line in body.split("\n")
    ]
    start = header.count("\n") + 2
    marks = re.findall(r"^# bad_flag = (\S+)", header, re.MULTILINE)
    text = "\n" * (start - 1) + "\n".join(lines)
    delimited.parse(Text(text), Layout(SPACES, start, names, units), draft, options, marks)
    draft.format = "Sea-Bird .cnv"
    table = draft.table
    if "flag" in table and not options.keep_flagged and (bad := table["flag"].isna()).any():
        measured = [name for name in table if not name.startswith("time")]
        table[measured] = table[measured].mask(bad, axis=0)
        draft.warn(
            f"{bad.sum():,} scans are marked bad, and are missing. --keep-flagged keeps them."
        )

    found = re.search(r"^# start_time = (\w+ +\d+ +\d+ +[\d:]+)(.*)", header, re.MULTILINE)
    began = pd.Timestamp(dates.parse(pd.Series([found[1]])).wall[0]) if found else pd.NaT
    if found and re.search("NMEA|UTC", found[2]):
        draft.zone = "UTC"
    counted = table.select_dtypes("number").dropna(axis=1, how="all")
    source = next((name for name in (*_COUNTS, *_JULIAN, *_ELAPSED) if name in counted), None)
    interval = re.search(r"^# interval = seconds: ([\d.]+)", header, re.MULTILINE)
    if source in _COUNTS:
        draft.units[source], draft.time_from = _COUNTS[source], [source]
    elif pd.isna(began):
        return
    elif source in _JULIAN:
        # Day 1.0 is the midnight that starts the year. Some instruments start again at New Year.
        days = table[source]
        years = began.year + (days.diff() < -300).cumsum()
        years += round((began.day_of_year - days.bfill().iloc[0]) / 365)
        time = dates.from_parts(years, 1, 1) + pd.to_timedelta(days - 1, "D")
        # Six decimals of a day resolve a tenth of a second.
        table[source] = time.dt.round("s" if time.diff().median().total_seconds() >= 1 else "ms")
        draft.time_from = [source]
    elif source:
        table.insert(0, "time", began + pd.to_timedelta(table[source] * _ELAPSED[source], "s"))
    elif interval:
        seconds = np.arange(len(table)) * float(interval[1])
        table.insert(0, "time", began + pd.to_timedelta(seconds, "s"))


def _upload(header: str, body: str, draft: Draft, options: Options) -> None:
    """An upload names no columns: they follow from the model, its settings and the cell count."""
    lines = ["" if "=" in line else line for line in body.split("\n")]  # "start time = ..."
    first = next((line for line in lines if "," in line), "")
    kinds = [layout.kind(cell) for cell in layout.split(first, ",")]
    model = re.search(r"SBE ?(\d\d)", header)
    units = {"temperature": "°C"}
    if model and model[1] != "39":
        units["conductivity"] = "S/m"
    extras = {
        name: unit
        for name, unit in (("salinity", "psu"), ("sound velocity", "m/s"))
        if re.search(rf"^\* *output {name} with each sample", header, re.MULTILINE)
    }
    count = kinds.count("n")
    if re.search(r"^\* *pressure S/N", header, re.MULTILINE) or (count > len(units) and not extras):
        units["pressure"] = "dbar"
    if count > len(units):
        units |= {name.replace(" ", "_"): unit for name, unit in extras.items()}
    names = list(options.names) or [*units, *["date", "clock"][: kinds.count("t")]]
    if (
        not first
        or len(names) != len(kinds)
        or not (options.names or (model and model[1] in ("37", "39")))
    ):
        raise draft.error(
            "This Sea-Bird file does not say what its columns hold. Convert it to .cnv with "
            "Sea-Bird's software or, if its values are readable, name them with --names."
        )
    start = header.count("\n") + 2
    text = "\n" * (start - 1) + "\n".join(lines)
    found = Layout(",", start, names, [units.get(name, "") for name in names])
    delimited.parse(Text(text), found, draft, options)
    draft.format = "Sea-Bird .asc"
