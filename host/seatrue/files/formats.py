"""Text formats of the field, recognised by their content and not by the file's name.

YSI KorEXO, HOBO and ERDDAP files need little or no code here: they are tables with a preamble, a
zone in a column's name or a row of units.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from seatrue.files import delimited, layout, seabird
from seatrue.files.draft import Draft, Options
from seatrue.files.layout import SPACES, Layout
from seatrue.files.text import Text

Sibling = Callable[[str], str | None]

# NDBC's archives fill a field with nines. 99 is a fair direction, and 999 a fair pressure.
_NDBC_NINES = {"WDIR": [999], "WD": [999], "MWD": [999], "PRES": [9999], "BAR": [9999]}
_NERRS_UNITS = {
    **{"temp": "°C", "spcond": "mS/cm", "sal": "psu", "do_pct": "%", "do_mgl": "mg/L"},
    **{"depth": "m", "cdepth": "m", "level": "m", "clevel": "m", "turb": "NTU", "chlfluor": "µg/L"},
    **{"atemp": "°C", "rh": "%", "bp": "mbar", "wspd": "m/s", "maxwspd": "m/s", "wdir": "degree"},
}
_DRIFTER_COLUMNS = {
    "Platform identifier": ("id", ""),
    "Observation year": ("time", "UTC"),
    "Latitude": ("lat", "degrees_north"),
    "Longitude": ("lon", "degrees_east"),
    "SSTP": ("sst", "°C"),
    "EWCT": ("u", "m/s"),
    "NSCT": ("v", "m/s"),
    "ELA$": ("lat_error", "degree"),
    "ELO$": ("lon_error", "degree"),
    "EXP$": ("experiment", ""),
    "WMO$": ("wmo", ""),
    "Drogue": ("drogue", ""),
}


def read_text(text: Text, draft: Draft, options: Options, sibling: Sibling) -> None:
    """Fill the draft. `sibling` gives the text of another file in the same folder or zip."""
    start = text.piece(0, 20_000)
    if start.lstrip().startswith("*") and "\n*END*" in text.piece(0, 2_000_000):
        seabird.read(text.piece(), draft, options)
    elif re.search(r'^"?TOA5\b', start[:1000], re.MULTILINE):
        _toa5(text, draft, options)
    elif re.match(r"#?YY(YY)? +MM +DD +hh", start):
        _ndbc(text, draft, options)
    elif "Sine of latitude steps" in start:
        _marine_boundary_layer(text, draft, options)
    elif re.search(r"Col +1 = Platform identifier", start):
        _drifters(text, draft, options)
    elif "Expocode" in start and (header := _socat_header(text)):
        _socat(text, header, draft, options)
    else:
        text = layout.unwrapped(text)
        delimited.parse(text, layout.find(text, draft, options), draft, options)
        if "KorEXO" in start[:100]:  # each further deployment starts with its means and serials
            draft.format, draft.table = (
                "YSI KorEXO",
                draft.table.dropna(subset=draft.table.columns[0]),
            )
        elif "Plot Title" in start[:20]:
            draft.format = "HOBO"
        if "f_record" in map(str.lower, draft.table):
            _nerrs(draft, options, sibling)


def _toa5(text: Text, draft: Draft, options: Options) -> None:
    """Four lines lead: the logger, the names, the units, and how each value was processed."""
    lines = text.lines(50)
    header = next((n for n, line in enumerate(lines) if re.match('"?(TIMESTAMP|RECORD)', line)), 1)
    below = [n for n, line in enumerate(lines) if n >= header and re.search(r'\w|""', line)]
    if len(below) < 3:
        raise draft.error("It holds no rows of data. Collect it from the logger again.")
    found = layout.find(text, draft, replace(options, header_line=below[0] + 1))
    units = layout.split(lines[below[1]], found.separator)
    found.start, found.units = below[2] + 1, ["" if u in ("TS", "RN") else u for u in units]
    delimited.parse(text, found, draft, options)
    draft.format = "Campbell TOA5"


def _ndbc(text: Text, draft: Draft, options: Options) -> None:
    found = layout.find(text, draft, replace(options, header_line=1, separator=SPACES))
    delimited.parse(text, found, draft, replace(options, missing=[*options.missing, "MM"]))
    draft.format, draft.zone = "NDBC", "UTC"
    realtime = text.piece().count(" MM") > 1  # such a file has no nines, and 99 % oxygen is real
    for name, column in draft.table.iloc[:, 4:].items():
        if column.dtype.kind in "if" and not realtime:
            draft.table[name] = column.mask(column.isin(_NDBC_NINES.get(name, [99, 999, 9999])))


def _socat_header(text: Text) -> Layout | None:
    """A list of cruises, with a header of its own, comes before the table."""
    for number, line in enumerate(text.lines(100_000, within=50_000_000)):
        if found := re.match(r'"?Expocode"?([\t,;]).*\byr\b.*\bfCO2rec', line):
            return Layout(found[1], number + 1, layout.split(line, found[1]), header=number)
    return None


def _socat(text: Text, header: Layout, draft: Draft, options: Options) -> None:
    delimited.parse(text, header, draft, options)
    draft.format, draft.zone = "SOCAT", "UTC"
    if {"fCO2rec_flag", "fCO2rec [uatm]"} <= set(header.names) and not options.keep_flagged:
        _reject({"fCO2rec [uatm]": draft.table["fCO2rec_flag"] != 2}, draft, "a WOCE flag of 2")


def _nerrs(draft: Draft, options: Options, sibling: Sibling) -> None:
    """Each value's flag is in F_<name>, as <0> or <-3> (SSM). Clocks keep local standard time."""
    table = draft.table
    draft.format = "NERRS"
    draft.units |= {
        name: _NERRS_UNITS[name.lower()] for name in table if name.lower() in _NERRS_UNITS
    }
    spelt = {name.lower(): name for name in table}
    if "datetimestamp" in spelt:  # for a file too short to show its order
        draft.units[spelt["datetimestamp"]] = "MM/DD/YYYY"
    rejected = {}
    for name in table:
        if (flag := spelt.get(f"f_{name.lower()}")) and not options.keep_flagged:
            flags = table[flag].astype("str").str.extract(r"(-?\d)", expand=False)
            # 3 marks a depth corrected for air pressure. On other values it marked an outlier.
            usable = ["0", "4", "5", *(["3"] if name.lower() in ("cdepth", "clevel") else [])]
            rejected[name] = ~flags.isin(usable)
    _reject(rejected, draft, "a flag of 0, 4 or 5")
    if options.timezone:
        return
    listed = [
        layout.split(line, ",") for line in (sibling("sampling_stations.csv") or "").split("\n")
    ]
    stations = set(table.iloc[:, 0].dropna())
    offsets = {
        dict(zip(listed[0], row, strict=False)).get("GMT Offset", "")
        for row in listed
        if stations.intersection(row)
    }
    if len(offsets) == 1 and re.fullmatch(r"[-+]?\d\d?", offset := offsets.pop()):
        draft.zone = f"UTC{int(offset):+}"
    else:
        draft.warn("NERRS clocks keep local standard time, taken here as UTC. Give --timezone.")


def _reject(rejected: dict[str, pd.Series], draft: Draft, needed: str) -> None:
    count = 0
    for name, rows in rejected.items():
        count += draft.table[name][rows].count()
        draft.table[name] = draft.table[name].mask(rows)
    if count:
        draft.warn(f"{count:,} values lack {needed}, and are missing. --keep-flagged keeps them.")


def _drifters(text: Text, draft: Draft, options: Options) -> None:
    """The preamble describes each column, on a line of its own."""
    preamble = re.split(r"(?m)^\W*\d", text.piece(0, 20_000))[0]
    described = re.findall(r"Col +\d+ = (.*)", preamble)
    known = [
        next(
            (column for key, column in _DRIFTER_COLUMNS.items() if line.startswith(key)), (line, "")
        )
        for line in described
    ]
    names, units = map(list, zip(*known, strict=True))
    if len(options.names) == len(names):
        names = list(options.names)
    marks = re.findall(r"Missing value indicated by ([-\d.]+)", preamble)
    body = Text("\n" * preamble.count("\n") + text.piece()[len(preamble) :])
    found = layout.find(body, draft, replace(options, header_line=0, names=names))
    found.units = units
    delimited.parse(body, found, draft, options, marks)
    draft.format = "drifter archive"
    for name, line in zip(names, described, strict=True):
        if line.startswith("Longitude") and "+ve West" in line:
            draft.table[name] = 0 - draft.table[name]
            draft.notes.append(f"The file counts longitude westward; {name!r} counts it eastward.")


def _marine_boundary_layer(text: Text, draft: Draft, options: Options) -> None:
    """A row is a decimal year, then a value and its uncertainty at each sine of latitude."""
    preamble = text.piece(0, 20_000)
    steps = preamble.partition("Sine of latitude steps")[2].partition("\n")[0]
    sines = np.array(re.findall(r"-?\d\.\d+", steps), dtype=float)
    start = sum(line.startswith("#") for line in text.lines(500))
    names = [f"c{j}" for j in range(1 + 2 * len(sines))]
    delimited.parse(text, Layout(SPACES, start, names), draft, options)
    values = draft.table.to_numpy(float)
    gas = "xco2" if "carbon dioxide" in preamble[:2000].lower() else "mole_fraction"
    draft.table = pd.DataFrame(
        {
            "time": values[:, 0].repeat(len(sines)),
            "lat": np.tile(np.degrees(np.arcsin(sines)), len(values)),
            gas: values[:, 1::2].ravel(),
            f"{gas}_uncertainty": values[:, 2::2].ravel(),
        }
    )
    unit = "ppm" if gas == "xco2" else ""
    draft.units = {"time": "year", "lat": "degrees_north", gas: unit, f"{gas}_uncertainty": unit}
    draft.format, draft.zone = "NOAA marine boundary layer reference", "UTC"
