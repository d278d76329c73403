"""Instrument formats: bytes in, samples out, with no I/O.

`Reader` cuts bytes into lines, and one of three parsers cuts a line into fields. A named format,
such as `sbe45`, is nothing but default settings for one of them: see `catalog`.
"""

from seatrue_shared.formats.catalog import CATALOG
from seatrue_shared.formats.reader import Reader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.formats.parser import Parser
    from seatrue_shared.settings import Table


def reader_for(table: "Table") -> Reader:
    """The reader that an instrument's settings describe."""
    preset = CATALOG[table.choice("format", CATALOG)]()
    table.inherit(preset.get("settings", {}))
    parser: Parser
    if preset.get("parser") == "nmea":  # a board loads only the parsers that it uses
        from seatrue_shared.formats.nmea import Nmea

        parser = Nmea(table, preset)
    elif preset.get("parser") == "regex":
        from seatrue_shared.formats.regex import Regex

        parser = Regex(table, preset)
    else:
        from seatrue_shared.formats.delimited import Delimited

        parser = Delimited(table, preset)
    return Reader(parser)
