"""`seatrue predict` and `seatrue convert`."""

from pathlib import Path
from typing import Any

import click

from seatrue.cli import seatrue
from seatrue.cli.options import DESTINATION, SOURCE, files_argument, protect
from seatrue.cli.reading import reading_options


@seatrue.command()
@click.argument("model", type=SOURCE)
@files_argument
@click.option("--out", required=True, type=DESTINATION, help="The table to write.")
@reading_options
def predict(model: Path, files: tuple[Path, ...], out: Path, reading: dict[str, Any]) -> None:
    """Add a model's or a bundle's outputs to each row of a table."""
    from seatrue import progress
    from seatrue.columns import beside
    from seatrue.files import read, write_table
    from seatrue.storage import load
    from seatrue.streaming import run_bundle
    from seatrue_shared.container import kind_of

    protect([model, *files], out)
    with model.open("rb") as file:
        fitted = None if kind_of(file.read(8)) == "bundle" else load(model)
    table = read(files, intact=True, **reading)
    with progress.shown():
        outputs = fitted.outputs(table) if fitted else run_bundle(model, table)
    write_table(beside(table, outputs), out)
    click.echo(f"Wrote {len(table):,} rows to {out}")
    for name in outputs.columns[outputs.columns.str.endswith("_flag")]:
        counts = outputs[name].value_counts()
        words = {1: "good", 2: "not evaluated", 3: "suspect", 4: "bad", 9: "missing"}
        shares = (f"{counts[flag]:,} {word}" for flag, word in words.items() if flag in counts)
        click.echo(f"  {name.removesuffix('_flag')}: {', '.join(shares)}")


@seatrue.command()
@click.argument("model", type=SOURCE)
@click.option(
    "--target", type=click.Choice(["pi", "micropython"]), default="pi", help="The device."
)
@click.option(
    "--quantize",
    type=click.Choice(["int16x8", "int8", "float32"]),
    default="int16x8",
    help="How a network's weights and activations are stored.",
)
@click.option("--out", required=True, type=DESTINATION, help="The bundle to write.")
def convert(model: Path, target: str, quantize: str, out: Path) -> None:
    """Turn a model into a bundle that a node can run."""
    from seatrue import conversion

    protect([model], out)
    result = conversion.convert(model, out, target=target, quantize=quantize)
    click.echo(f"Wrote {out}\n{result}")
