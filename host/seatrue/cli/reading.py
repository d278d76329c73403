"""The options of every command that takes a table."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

_OPTIONS: dict[str, dict[str, Any]] = {
    "timezone": {
        "metavar": "ZONE",
        "help": "Zone of times that name none, as UTC-5 or Europe/Oslo.  [default: UTC]",
    },
    "date_order": {
        "type": click.Choice(["dmy", "mdy", "ymd"]),
        "help": "How to read 01/02/24, where the column leaves it open.",
    },
    "time_column": {
        "metavar": "NAME",
        "multiple": True,
        "help": "The column of times. Repeat it for a date and a time, or year, month, day...",
    },
    "time_format": {
        "metavar": "FORMAT",
        "help": "unix, unix-ms, excel, matlab, year, 'hours since 2024-05-01', or as '%Y %j %H%M'.",
    },
    "missing": {
        "metavar": "MARK",
        "multiple": True,
        "help": "A mark for a missing value. With one given, none such as -9999 is guessed.",
    },
    "names": {"metavar": "A,B,...", "help": "Names for the columns of a file with no header."},
    "header_line": {
        "metavar": "N",
        "type": click.IntRange(0),
        "help": "The line that names the columns, or 0 for none.",
    },
    "separator": {"metavar": "MARK", "help": "One character, tab or space."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "encoding": {"metavar": "NAME", "help": "For text in neither Unicode nor Windows-1252."},
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook.  [default: the largest]"},
    "member": {"metavar": "PATTERN", "multiple": True, "help": "The file or files in a zip."},
    "keep_flagged": {"is_flag": True, "help": "Keep values that the file's own flags reject."},
    "combine": {
        "type": click.Choice(["stack", "join"]),
        "help": "Put several files end to end, or side by side by time.  [default: by columns]",
    },
    "tolerance": {
        "metavar": "TIME",
        "help": "How far apart joined rows may be, as 30s or 5min.  [default: half a step]",
    },
}


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reader's options, and pass them as `reading`: keywords for `seatrue.files.read`."""

    @wraps(command)
    def gather(**options: Any) -> None:
        given = {name: options.pop(name) for name in _OPTIONS}
        command(
            reading={k: v for k, v in given.items() if v not in (None, ()) and v is not False},
            **options,
        )

    for name, settings in reversed(_OPTIONS.items()):
        gather = click.option(f"--{name.replace('_', '-')}", **settings)(gather)
    return gather
