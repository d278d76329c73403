"""`seatrue fit ph` and `seatrue departure`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrue.cli import fit, seatrue
from seatrue.cli.options import DESTINATION, files_argument, fit_command, protect
from seatrue.cli.reading import reading_options

if TYPE_CHECKING:
    from seatrue.model import Model

_POSITIVE = click.FloatRange(0, min_open=True)
_time_option = click.option("--time", default="time", metavar="COLUMN", help="The times.")


def _class_weight(_: Any, __: Any, texts: tuple[str, ...]) -> str | dict[float, float] | None:
    if texts in ((), ("balanced",)):
        return texts[0] if texts else None
    try:
        return {float(level): float(weight) for level, weight in (t.split("=") for t in texts)}
    except ValueError as error:
        raise click.BadParameter("Give `balanced`, or a level and its weight: 7.8=3.") from error


@fit.command()
@_time_option
@click.option("--target", default="ph", metavar="COLUMN", help="The measured pH.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    required=True,
    metavar="COLUMN",
    help="A sensor to estimate from, such as salinity, temperature or oxygen. Repeat it.",
)
@click.option(
    "--method",
    type=click.Choice(["auto", "mlr", "softmax", "svm"]),
    default="auto",
    help="auto gives a continuous pH. The others name a class, by linear regression, softmax "
    "regression or a one-against-one linear SVM.",
)
@click.option(
    "--classes",
    type=int,
    metavar="N",
    help="Keep the N fullest of the sensor's levels, or cut a finely resolved pH into N bands.  "
    "[default: every level, or 5 bands]",
)
@click.option(
    "--edge",
    "edges",
    multiple=True,
    type=float,
    metavar="PH",
    help="Where one class ends and the next begins. Repeat it.",
)
@click.option(
    "--class-weight",
    multiple=True,
    callback=_class_weight,
    metavar="balanced|LEVEL=WEIGHT",
    help="Give rare classes as much say as full ones, or weigh one class. Repeat it.",
)
@click.option("--penalty", type=_POSITIVE, help="Softmax's λ.  [default: chosen on the blocks]")
@click.option("--cost", type=_POSITIVE, help="The SVM's C.  [default: chosen on the blocks]")
@click.option(
    "--scaling",
    type=click.Choice(["zscore", "minmax"]),
    help="How a classifier scales its inputs.  [default: minmax for svm, otherwise zscore]",
)
@click.option(
    "--boxplot",
    multiple=True,
    metavar="COLUMN",
    help="Do not train on rows in which this input is beyond a box plot's whiskers. Repeat it.",
)
@click.option(
    "--memory/--no-memory", default=True, help="Let auto use the last day of its inputs too."
)
@click.option(
    "--departure-limit",
    type=_POSITIVE,
    metavar="PH",
    help="How far the measured pH may keep from the estimate.  [default: from held-out errors]",
)
@click.option(
    "--departure-hours",
    type=_POSITIVE,
    metavar="HOURS",
    help="The time over which that is averaged.  [default: 24, or less for a short record]",
)
@click.option("--folds", default=10, help="How many contiguous blocks to hold out in turn.")
@click.option(
    "--repeats",
    default=10,
    help="Rounds of shuffled folds. 0 is quickest, and also skips the study of the inputs.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Seeds sampling and shuffling.")
@fit_command
def ph(files: tuple[Path, ...], reading: dict[str, Any], repeats: int, **options: Any) -> "Model":
    """Estimate pH from a sonde's other sensors, and watch its electrode.

    Train on a period in which the electrode was healthy. The model adds TARGET_predicted. Where pH
    is also measured, TARGET_departed turns 1 when it keeps away from that estimate.
    """
    from seatrue.files import read
    from seatrue.ph import PhModel

    options["edges"] = options["edges"] or None
    return PhModel(**options).fit(read(files, **reading), repeats=repeats)


@seatrue.command()
@files_argument
@_time_option
@click.option("--measured", required=True, metavar="COLUMN", help="The value to watch.")
@click.option(
    "--estimate",
    required=True,
    metavar="COLUMN",
    help="What it should be: a model's output, or a second sensor.",
)
@click.option(
    "--limit",
    type=_POSITIVE,
    help="How far the two may keep apart.  [default: from their differences in FILES]",
)
@click.option(
    "--hours",
    type=_POSITIVE,
    help="The time over which that is averaged.  [default: 24, or less for a short record]",
)
@click.option(
    "--target", type=click.Choice(["pi", "micropython"]), default="pi", help="The device."
)
@click.option("--out", required=True, type=DESTINATION, help="The bundle to write.")
@reading_options
def departure(
    files: tuple[Path, ...],
    time: str,
    target: str,
    out: Path,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Write a bundle that flags one value when it keeps away from another.

    FILES hold both, from a healthy period that the estimate was not trained on. The bundle adds
    MEASURED_departure and MEASURED_departed. On a node, list it after the model that gives the
    estimate.
    """
    from seatrue.files import read
    from seatrue.ph import Departure

    protect(files, out)
    table = read(files, **reading)
    watch = Departure.fit(table, time, **options)
    click.echo(f"Wrote {out}\n{watch.write_bundle(table, time, out, target)}\n{watch}")
