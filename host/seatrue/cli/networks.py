"""`seatrue wrap`."""

from pathlib import Path
from typing import Any

import click

from seatrue.cli import seatrue
from seatrue.cli.bias import by_name
from seatrue.cli.options import DESTINATION, SOURCE, files_argument, protect, recipe_option
from seatrue.cli.reading import reading_options


def _mean_and_sd(text: str) -> tuple[float, float]:
    mean, sd = map(float, text.split(","))
    return mean, sd


@seatrue.command()
@click.argument("model", type=SOURCE)
@files_argument
@click.option(
    "--input",
    "inputs",
    metavar="COLUMN",
    multiple=True,
    required=True,
    help="What the model takes. Repeat it, in the model's order.",
)
@click.option(
    "--output",
    "outputs",
    metavar="NAME",
    multiple=True,
    required=True,
    help="What the model gives. Repeat it, in the model's order.",
)
@by_name(
    "--scale",
    "scales",
    metavar="NAME=MEAN,SD",
    convert=_mean_and_sd,
    help="The model takes or gives this input or output standardized.",
)
@by_name(
    "--state",
    metavar="IN=OUT",
    convert=str,
    help="Feed the output tensor OUT back to the input tensor IN.",
)
@click.option(
    "--warm-up",
    type=click.IntRange(0),
    default=0,
    metavar="SAMPLES",
    help="Flag this many after a start or a long gap.",
)
@click.option("--time", metavar="COLUMN", help="The time of each row.  [default: time, if any]")
@by_name("--unit", "units", metavar="NAME=UNIT", convert=str, help="An input's or output's unit.")
@by_name(
    "--reference",
    "references",
    metavar="OUTPUT=COLUMN",
    convert=str,
    help="True values, which size the output's uncertainty. Use rows that the model never saw.",
)
@by_name(
    "--uncertainty",
    "uncertainties",
    metavar="OUTPUT=WIDTH",
    help="The half-width of the output's 90% interval.",
)
@click.option("--out", required=True, type=DESTINATION, help="The bundle to write.")
@recipe_option
@reading_options
def wrap(
    model: Path, files: tuple[Path, ...], out: Path, reading: dict[str, Any], **options: Any
) -> None:
    """Make a bundle of your own .tflite MODEL.

    FILES hold rows like its training data. They give the range in which each input is trusted,
    and the test vectors that a node runs before it accepts the bundle.
    """
    from seatrue import networks, progress
    from seatrue.files import read

    protect([model, *files], out)
    with progress.shown():
        result = networks.wrap(model, read(files, **reading), out, **options)
    click.echo(f"Wrote {out}\n{result}")
