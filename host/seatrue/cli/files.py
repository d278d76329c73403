"""`seatrue read`."""

from pathlib import Path
from typing import Any

import click

from seatrue.cli import seatrue
from seatrue.cli.options import DESTINATION, files_argument, protect, recipe_option
from seatrue.cli.reading import reading_options


@seatrue.command()
@files_argument
@click.option("--out", type=DESTINATION, help="The table to write: .csv, .tsv, .parquet or .nc.")
@recipe_option
@reading_options
def read(files: tuple[Path, ...], out: Path | None, reading: dict[str, Any]) -> None:
    """Say what files hold, and write them as one tidy table with `time` in UTC.

    Reads delimited text, Excel, Parquet, NetCDF, Sea-Bird, YSI KorEXO, Campbell TOA5, HOBO, NDBC,
    ERDDAP, NERRS and SOCAT files, also in a zip or gzip. Files with the same columns are put end
    to end. Others are joined to the first by nearest time.
    """
    from seatrue.files import read, summary, write_table

    protect(files, out)
    table = read(files, **reading)
    time = table.get("time")
    if time is not None and time.is_monotonic_decreasing and not time.is_monotonic_increasing:
        table = table[::-1]
        table.attrs["notes"].append("The newest row came first, so the order is reversed.")
    click.echo(summary(table))
    if out:
        write_table(table, out)
        click.echo(f"\nWrote {out}")
