"""`seatrue simulate`."""

from importlib import import_module
from pathlib import Path

import click

from seatrue.cli import seatrue
from seatrue.cli.options import DESTINATION

METHODS = ("bias", "spectral", "ph", "pco2", "tracks")


@seatrue.command()
@click.argument("method", type=click.Choice(METHODS))
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed gives other noise.")
@click.option("--out", required=True, type=DESTINATION, help="The table to write.")
def simulate(method: str, seed: int, out: Path) -> None:
    """Write a simulated table to try a method on."""
    from seatrue.files import write_table

    table = import_module(f"seatrue.{method}.simulate").example(seed)
    write_table(table, out)
    click.echo(f"Wrote {len(table):,} simulated rows to {out}")
