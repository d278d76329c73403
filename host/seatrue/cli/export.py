"""`seatrue export`."""

from pathlib import Path
from typing import Any

import click

from seatrue.cli import seatrue
from seatrue.cli.options import DESTINATION, SOURCE, protect, read_toml


@seatrue.command()
@click.argument("store", type=SOURCE)
@click.option("--out", required=True, type=DESTINATION, help="A .csv, .tsv, .parquet or .nc file.")
@click.option("--node", "nodes", metavar="NAME", multiple=True, help="Only this node. Repeat it.")
@click.option(
    "--source", "sources", metavar="NAME", multiple=True, help="Only this instrument. Repeat it."
)
@click.option("--start", metavar="TIME", help="From this ISO 8601 time, UTC unless it says.")
@click.option("--end", metavar="TIME", help="Up to, but not including, this time.")
@click.option("--average", metavar="INTERVAL", help="Write means over intervals, as 10min or 1h.")
@click.option(
    "--position", type=(float, float), metavar="LAT LON", help="NetCDF: where a moored node is."
)
@click.option("--metadata", type=SOURCE, help="NetCDF: a TOML file of attributes, such as title.")
def export(store: Path, out: Path, metadata: Path | None, **choice: Any) -> None:
    """Write a store's records as a table: one row for each, in time order.

    In CSV, raw values are exactly as the instrument printed them. NetCDF follows CF and ACDD.
    The collector may go on running.
    """
    from seatrue import progress
    from seatrue.export import export

    protect([store, f"{store}-wal", f"{store}-shm", metadata or store], out)
    attributes = read_toml(metadata) if metadata else None
    with progress.shown():
        rows = export(store, out, metadata=attributes, **choice)
    click.echo(f"Wrote {rows:,} rows to {out}")
