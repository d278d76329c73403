"""The named formats, as data. See docs/reference/instruments.md.

`settings` are defaults for an [[instrument]] table, and `field` for its [instrument.field.NAME]
tables. `layouts` are the lists of fields that the instrument can be set to print, and `vet`
refuses a line that only seems to have one of them.
"""

from seatrue_shared.errors import FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _number(unit: str, valid: "list[float] | None" = None, decimals: int = 0) -> "dict[str, Any]":
    field: dict[str, Any] = {"type": "number", "unit": unit}
    if valid:
        field["valid"] = valid
    if decimals:
        field["decimals"] = decimals
    return field


def _sea_bird(layouts: "list[str]", time_cells: int = 1) -> "dict[str, Any]":
    """Engineering units in decimal (OutputFormat 0 on the 45, 3 on the 16plus, 1 on the 37)."""
    return {
        "settings": {"prefix": ["S>", "#"], "ignore": ["<"]},
        "layouts": [("temperature conductivity " + rest).split() for rest in layouts],
        "field": {
            "temperature": _number("degC", [-5, 45], 4),
            "conductivity": _number("S/m", [-0.01, 9], 5),
            "pressure": _number("dbar", [-15, 11000], 3),
            "salinity": _number("PSU", [0, 45], 4),
            "sound_speed": _number("m/s", [1380, 1700], 3),
            "instrument_time": {"time": "%d %b %Y %H:%M:%S", "cells": time_cells},
        },
    }


def _sbe16() -> "dict[str, Any]":
    preset = _sea_bird([rest + " instrument_time" for rest in _OPTIONS])
    preset["vet"] = _refuse_false_salinity
    return preset


def _refuse_false_salinity(cells: "dict[str, str]") -> None:
    """An external voltage prints just like a salinity, which is 3 to 15 times the conductivity."""
    try:
        salinity, conductivity = float(cells["salinity"]), float(cells["conductivity"])
    except (KeyError, ValueError):
        return
    if not 3 * conductivity - 0.1 < salinity < 15 * conductivity + 0.1:
        raise FormatError(f"{cells['salinity']} is no salinity, and may be another sensor's value")


def _sbe37() -> "dict[str, Any]":
    ends = (" instrument_time sample_number", " instrument_time")
    preset = _sea_bird([rest + end for end in ends for rest in _OPTIONS], time_cells=2)
    preset["field"]["sample_number"] = {"type": "number"}
    return preset


def _aanderaa() -> "dict[str, Any]":
    main = ["oxygen", "saturation", "temperature"]
    phases = ["cal_phase", "tc_phase", "c1_phase", "c2_phase"]
    voltages = ["c1_amplitude", "c2_amplitude", "raw_temperature"]
    field = {name: _number("degree", [-360, 360], 3) for name in phases}
    field.update({name: _number("mV", None, 1) for name in voltages})
    field["oxygen"] = _number("umol/L", [-5, 1000], 3)
    field["saturation"] = _number("%", [-2, 300], 3)
    field["temperature"] = _number("degC", [-5, 40], 3)
    field["serial_number"] = {"type": "number"}
    layouts = []
    for names in (main + phases + voltages, main):
        labelled = [entry for name in names for entry in ("", name)]  # "Enable Text" is on
        layouts += [["", "serial_number"] + names, ["", "", "serial_number"] + labelled]
    return {
        "settings": {"delimiter": "\t", "ignore": ["#", "%", "!"]},
        "layouts": layouts,
        "field": field,
    }


def _eco() -> "dict[str, Any]":
    field: dict[str, Any] = {"instrument_time": {"time": "%m/%d/%y %H:%M:%S", "cells": 2}}
    field["instrument_time"]["missing"] = "99/99/99 99:99:99"  # from a sensor with no clock
    field["thermistor"] = _number("count")
    layouts: list[list[str]] = []
    channels = []
    for i in "123":
        field["wavelength_" + i] = _number("nm", [200, 1000])
        field["counts_" + i] = _number("count", [0, 16383])
        channels += ["wavelength_" + i, "counts_" + i]
        layouts.insert(0, ["instrument_time"] + channels + ["thermistor"])
    return {"settings": {"delimiter": " ", "baud": 19200}, "layouts": layouts, "field": field}


def _in_order(settings: "dict[str, Any]", fields: "list[tuple[str, Any]]") -> "dict[str, Any]":
    return {"settings": settings, "layouts": [[name for name, _ in fields]], "field": dict(fields)}


def _suna() -> "dict[str, Any]":
    """The light frames of FULL_ASCII output. A dark frame's nitrate is a placeholder."""
    settings = {
        "baud": 57600,
        "start": "SATSLF",
        "checksum": "satlantic",
        "ignore": ["[", "SATSDF", "SATFHR"],
    }
    fields = [
        ("frame", {"type": "text"}),
        ("instrument_time", {"time": "%Y%j %H", "cells": 2}),
        ("nitrate", _number("umol/L", [-10, 4000])),
        ("nitrogen", _number("mg/L")),
        ("absorbance_254", _number("1")),
        ("absorbance_350", _number("1")),
        ("bromide_trace", _number("mg/L")),
        ("spectrum_average", _number("count")),
        ("dark", _number("count")),
        ("integration_factor", _number("1")),
        ("spectrum", {"unit": "count", "size": 256}),
        ("housing_temperature", _number("degC")),
        ("spectrometer_temperature", _number("degC")),
        ("lamp_temperature", _number("degC")),
        ("lamp_time", _number("s")),
        ("humidity", _number("%", [0, 100])),
        ("main_voltage", _number("V")),
        ("lamp_voltage", _number("V")),
        ("internal_voltage", _number("V")),
        ("main_current", _number("mA")),
    ]
    fits = ("aux_1", "aux_2", "base_1", "base_2", "rmse")
    fields += [("fit_" + name, _number("1")) for name in fits]
    fields += [("ctd_time", _number("s")), ("ctd_salinity", _number("PSU"))]
    fields += [("ctd_temperature", _number("degC")), ("ctd_pressure", _number("dbar"))]
    return _in_order(settings, fields)


def _pro_oceanus() -> "dict[str, Any]":
    fields = [
        ("instrument_time", {"time": "%Y/%m/%d %H:%M:%S"}),
        ("mode", {"type": "text"}),
        ("zero_counts", _number("count", [0, 65535])),
        ("counts", _number("count", [0, 65535])),
        ("co2", _number("ppm", [0, 10000], 2)),
        ("cell_temperature", _number("degC", [-5, 70], 1)),
        ("humidity", _number("mbar", [0, 100], 3)),
        ("humidity_temperature", _number("degC", [-5, 70], 3)),
        ("gas_pressure", _number("mbar", [500, 2000])),
        ("detector_temperature", _number("degC", [-5, 70], 1)),
        ("source_temperature", _number("degC", [-5, 70], 1)),
        ("stream", {"choices": ["W", "A"]}),
    ]
    return _in_order({"baud": 19200, "prefix": "#"}, fields)


def _nmea() -> "dict[str, Any]":
    """`fields` gives each field's first cell, `status` the cell that tells of a fix and its good
    values, `time` the cells of the time, and `dated` their pattern if they hold a date."""
    return {
        "parser": "nmea",
        "settings": {"baud": 4800, "start": "$", "checksum": "nmea", "ignore": "!"},
        "sentences": {
            "GGA": {
                "least": 15,
                "time": (1,),
                "status": (6, ("1", "2", "3", "4", "5")),
                "fields": [
                    ("lat", 2),
                    ("lon", 4),
                    ("fix_quality", 6),
                    ("satellites", 7),
                    ("hdop", 8),
                    ("altitude", 9),
                ],
            },
            "GLL": {
                "least": 7,
                "time": (5,),
                "status": (6, ("A",)),
                "fields": [("lat", 1), ("lon", 3)],
            },
            "HDT": {"least": 3, "fields": [("heading", 1)]},
            "RMC": {
                "least": 12,
                "status": (2, ("A",)),
                "time": (9, 1),
                "dated": "%d%m%y %H%M%S",
                "fields": [("lat", 3), ("lon", 5), ("speed", 7), ("course", 8)],
            },
            "VTG": {"least": 9, "fields": [("course", 1), ("speed", 5)]},
            "ZDA": {"least": 5, "time": (2, 3, 4, 1), "dated": "%d %m %Y %H%M%S", "fields": []},
        },
        "field": {
            "sentence": {"type": "text"},
            "gps_time": {"type": "text"},
            "lat": {"unit": "degrees_north", "valid": [-90, 90], "cells": 2},
            "lon": {"unit": "degrees_east", "valid": [-180, 180], "cells": 2},
            "fix_quality": {"type": "number"},
            "satellites": {"type": "number"},
            "hdop": _number("1"),
            "altitude": _number("m"),
            "speed": _number("knot"),
            "course": _number("degree"),
            "heading": _number("degree"),
        },
    }


def _atlas_ezo() -> "dict[str, Any]":
    """The line does not say which circuit sent it, so `fields` picks from these."""
    return {
        "settings": {"command_end": "\r", "ignore": ["*", "?"]},
        "layouts": [
            ["value"],
            ["conductivity", "dissolved_solids", "salinity", "specific_gravity"],
        ],
        "field": {
            "value": {"type": "number"},
            "ph": _number("", [0, 14]),
            "orp": _number("mV", [-1020, 1020]),
            "oxygen": _number("mg/L", [0, 100]),
            "temperature": _number("degC", [-126, 1254]),
            "conductivity": _number("uS/cm", [0, 500000]),
            "dissolved_solids": _number("ppm"),
            "salinity": _number("PSU", [0, 42]),
            "specific_gravity": _number("1", [1, 1.3]),
        },
    }


_OPTIONS = (
    "pressure salinity sound_speed",
    "pressure salinity",
    "salinity sound_speed",
    "pressure",
    "salinity",
    "",
)
# Each is built when it is asked for, to spare a board's heap.
CATALOG: "dict[str, Any]" = {
    "aanderaa": _aanderaa,
    "atlas-ezo": _atlas_ezo,
    "delimited": dict,
    "eco": _eco,
    "nmea": _nmea,
    "prooceanus": _pro_oceanus,
    "regex": lambda: {"parser": "regex"},
    "sbe16": _sbe16,
    "sbe37": _sbe37,
    "sbe45": lambda: _sea_bird(["salinity sound_speed", "salinity", ""]),
    "suna": _suna,
}
