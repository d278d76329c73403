"""`seatrue simulate` and `seatrue example`: each method, with no data of one's own."""

import shlex
from importlib import import_module
from pathlib import Path

import click

from seatrue.cli import seatrue
from seatrue.cli.options import DESTINATION

METHODS = ("bias", "spectral", "ph", "pco2", "tracks")
EXAMPLES = {**{method: method for method in METHODS}, "lstm": "bias"}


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


@seatrue.command()
@click.argument("name", type=click.Choice(list(EXAMPLES)))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="seatrue-example",
    help="The folder to write to.",
)
def example(name: str, out: Path) -> None:
    """Simulate, fit, convert and predict, showing each command."""
    from importlib.resources import files

    suffixes = (".toml", ".csv", ".model", ".bundle", "-predicted.csv")
    recipe, table, model, bundle, result = (out / f"{name}{suffix}" for suffix in suffixes)
    out.mkdir(parents=True, exist_ok=True)
    if not recipe.exists():  # the user may have edited it, to try other options
        recipe.write_bytes((files("seatrue_models") / recipe.name).read_bytes())
    for command in (
        ["simulate", EXAMPLES[name], "--out", table],
        ["fit", EXAMPLES[name], table, "--recipe", recipe, "--out", model],
        ["convert", model, "--out", bundle],
        ["predict", bundle, table, "--out", result],
    ):
        words = [str(word) for word in command]
        click.secho(f"$ seatrue {shlex.join(words)}", bold=True)
        seatrue.main(words, "seatrue", standalone_mode=False)
