"""`seatrue fit tracks`, `seatrue tracks prepare` and `seatrue tracks forecast`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrue.cli import fit, seatrue
from seatrue.cli.grids import grid_option, grid_paths
from seatrue.cli.options import (
    DESTINATION,
    SOURCE,
    files_argument,
    fit_command,
    protect,
    recipe_option,
)
from seatrue.cli.reading import reading_options
from seatrue_shared.errors import SeatrueError

if TYPE_CHECKING:
    from seatrue.tracks import TrackModel

_TRACK_OPTIONS = [
    click.option("--id", default="id", metavar="COLUMN", help="What names the drifter or float."),
    click.option("--time", default="time", metavar="COLUMN", help="The time of each row."),
    click.option("--lat", metavar="COLUMN", help="Latitude.  [default: lat or latitude]"),
    click.option("--lon", metavar="COLUMN", help="Longitude.  [default: lon or longitude]"),
    click.option("--west-positive", is_flag=True, help="The file counts longitude westward."),
    click.option(
        "--step",
        metavar="SPAN",
        help="Average rows to this step, such as 6h or 2d.  [default: their usual spacing]",
    ),
    click.option(
        "--max-gap", default=200, help="Cut a track where it has no row for more steps than this."
    ),
    click.option(
        "--season",
        metavar="FIRST-LAST",
        help="Keep these months, such as 11-3, and cut tracks between years.",
    ),
    click.option(
        "--cloud-rule",
        metavar="COLUMN",
        help="The rule of Yan et al.: interpolate a track that lacks little of this variable, and "
        "otherwise cut it where that is missing. The model needs neither.",
    ),
    click.option("--max-missing", default=0.4, help="The share that is little for --cloud-rule."),
]


def _track_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_TRACK_OPTIONS):
        command = option(command)
    return command


@fit.command("tracks")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    required=True,
    metavar="COLUMN",
    help="A variable to model. Repeat it.",
)
@click.option(
    "--log",
    multiple=True,
    metavar="COLUMN",
    help="Model this input's logarithm, as suits chlorophyll. Outputs keep its unit. Repeat it.",
)
@_track_options
@click.option(
    "--latents",
    multiple=True,
    type=int,
    help="The size of the state. Repeat it to choose among several.  [default: search]",
)
@click.option(
    "--noise",
    type=click.Choice(["diagonal", "full"]),
    default="diagonal",
    help="Whether the noises of the variables are independent or correlated.",
)
@click.option("--horizon", default=0, help="Also give INPUT_ahead, this many steps after each row.")
@click.option("--folds", default=3, help="The sets of drifters that are held out in turn.")
@click.option(
    "--least-gain",
    default=0.002,
    help="Stop when an iteration gains less log-likelihood than this for each parameter.",
)
@click.option("--iterations", default=200, help="The most iterations of EM.")
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    help="Seeds the folds and the values hidden for scoring.",
)
@fit_command
def fit_tracks(
    files: tuple[Path, ...],
    reading: dict[str, Any],
    latents: tuple[int, ...],
    **options: Any,
) -> "TrackModel":
    """Learn the joint dynamics of variables along many drifter or float tracks.

    The model fills gaps, forecasts, and scores how surprising each row is. Tracks may differ in
    length and lack any values. --season and --cloud-rule apply to training only.
    """
    from seatrue.files import read
    from seatrue.tracks import TrackModel

    return TrackModel(latents=latents or None, **options).fit(read(files, **reading))


@seatrue.group()
def tracks() -> None:
    """Prepare drifter tracks, and forecast them."""


@tracks.command()
@files_argument
@click.option("--out", required=True, type=DESTINATION, help="The table to write.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="COLUMN",
    help="A column to keep. Repeat it.  [default: all that hold numbers]",
)
@grid_option
@click.option(
    "--log",
    multiple=True,
    metavar="COLUMN",
    help="Add log_COLUMN. A grid of this name is interpolated in the logarithm too. Repeat it.",
)
@_track_options
@recipe_option
@reading_options
def prepare(
    files: tuple[Path, ...],
    out: Path,
    inputs: tuple[str, ...],
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Resample tracks to a regular step, and add velocities and gridded fields along them."""
    from seatrue.files import read, write_table
    from seatrue.tracks import prepare as prepared
    from seatrue.tracks.preparation import summary

    protect([*files, *grid_paths(options["grids"])], out)
    table = prepared(read(files, **reading), inputs or None, **options)
    write_table(table, out)
    summary(table).print()
    click.echo(f"Wrote {len(table):,} rows to {out}")


@tracks.command()
@click.argument("model", type=SOURCE)
@files_argument
@click.option("--steps", default=5, help="How many of the model's steps to look ahead.")
@click.option("--out", required=True, type=DESTINATION, help="The table to write.")
@reading_options
def forecast(
    model: Path, files: tuple[Path, ...], steps: int, out: Path, reading: dict[str, Any]
) -> None:
    """Forecast every variable past the end of each track, with 90% intervals."""
    from seatrue.files import read, write_table
    from seatrue.storage import load
    from seatrue.tracks import TrackModel

    protect([model, *files], out)
    fitted = load(model)
    if not isinstance(fitted, TrackModel):
        raise SeatrueError(f"{model} is no model of tracks. Make one with `seatrue fit tracks`.")
    table = fitted.forecast(read(files, **reading), steps)
    write_table(table, out)
    click.echo(f"Wrote {len(table):,} rows to {out}")
