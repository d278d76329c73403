"""The real instrument captures, as the instruments sent them."""

import re

from rig import DATA

FILES = {
    "aanderaa": "aanderaa4831_dcl_first3000.log",
    "eco": "eco_triplet_dcl.log",
    "nmea": "nmea_seapath330.log",
    "prooceanus": "prooceanus_co2_dcl.log",
    "sbe16": "sbe16_dcl.log",
    "sbe45": "sbe45_tsg.log",
    "suna": "suna_v2_dcl.log",
    "underway": "pco2_underway_valves.log",
}
# The count of records, and the first value of some fields.
RIGHT = {
    "aanderaa": (2933, {"oxygen": "353.413", "saturation": "94.738", "temperature": "7.658"}),
    "eco": (99, {"counts_1": "221", "counts_2": "143", "counts_3": "84"}),
    "nmea": (3125, {"lat": -(22 + 0.110899 / 60), "lon": -(17 + 56.359432 / 60)}),
    "prooceanus": (432, {"co2": "407.13"}),
    "sbe16": (136, {"temperature": "11.6507", "conductivity": "3.66046", "pressure": "7.226"}),
    "sbe45": (5000, {"temperature": "21.8054", "salinity": "36.5878", "sound_speed": "1528.105"}),
    "suna": (144, {"nitrate": "12.09"}),
    "underway": (472, {"xco2": "388.13", "gas": "Equil"}),
}
UNDERWAY = {
    "format": "delimited",
    "delimiter": "\t",
    "time_field": "day",
    "fields": [
        {"name": "day", "time": "%Y%j"},
        *["millivolts", "cell_temperature", "pressure", "flow", "xco2", "pco2"],
        *["equilibrator_1", "equilibrator_2", "valve", "gas"],
    ],
}


def stamped(name):
    """Each line's stamp from the logger that recorded it, and the instrument's own bytes."""
    width = 24 if "_dcl" in FILES[name] else 28
    lines = (DATA / "captures" / FILES[name]).read_bytes().split(b"\n")
    return [
        (line[: width - 1].decode(), re.sub(rb"^\[\w+:DLOGP\d+\]:", b"", line[width:]) + b"\n")
        for line in lines
        if line
    ]


def capture(name):
    return b"".join(line for _, line in stamped(name))


def settings(name):
    return UNDERWAY if name == "underway" else {"format": name}
