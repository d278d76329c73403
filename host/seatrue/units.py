"""Catches a column that comes in another unit than the one that a model learnt.

Units are spelt in too many ways to refuse all that differ. Only two known sizes of one kind of
quantity clash; every spelling that is not listed here passes.
"""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from seatrue import columns
from seatrue.program import Spec
from seatrue_shared.errors import SeatrueError

# A line for each kind, a word for each size, and | between spellings.
_KINDS = """
c|celsius f|fahrenheit k|kelvin
v|volt|volts mv uv count|counts
a|amps ma ua na
dbar|db|decibar bar mbar|hpa kpa pa psi|psia atm
m|meters|metres cm mm km ft|feet
m/s cm/s km/h knots|kn|kt mph
s/m ms/cm us/cm
ppm ppb %
umol/kg umol/l|mmol/m3 mmol/l nmol/l mg/l ug/l ml/l
mg/m3 ug/m3
"""
_SIZES = {
    spelling: (kind, size)
    for kind, line in enumerate(_KINDS.splitlines())
    for size in line.split()
    for spelling in size.split("|")
}


def _size(unit: str) -> tuple[int, str] | None:
    text = unicodedata.normalize("NFKC", unit).replace("μ", "u")
    text = re.sub(r"^([mun])M$", r"\1mol/l", text).casefold()
    return _SIZES.get(re.sub(r"degrees?|deg|[°_. ^]", "", text))


def clash(first: str, second: str) -> bool:
    """
    >>> clash("mV", "Volts"), clash("°C", "deg F"), clash("°C", "degC"), clash("psu", "")
    (True, True, False, False)
    """
    a, b = _size(first), _size(second)
    return bool(a and b and a[0] == b[0] and a != b)


def check(inputs: Iterable[Spec], table: pd.DataFrame) -> None:
    """Refuse a table that states another unit for one of a bundle's inputs."""
    for spec in inputs:
        if spec.get("unit") and (name := columns.lookup(table, spec["name"])) is not None:
            stated = columns.unit(table, name) or columns.split_unit(name)[1]
            if clash(stated, spec["unit"]):
                raise SeatrueError(
                    f"Column {name!r} is in {stated}, and the model was fitted in {spec['unit']}. "
                    "Convert the column, or fit anew."
                )
