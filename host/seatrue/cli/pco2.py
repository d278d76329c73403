"""`seatrue fit pco2`, and `seatrue pco2` for what comes before and after it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrue.cli import fit, seatrue
from seatrue.cli.flux import air_option, flux_options, named_grids, require_netcdf, unit_option
from seatrue.cli.grids import grid_option, grid_paths
from seatrue.cli.options import (
    DESTINATION,
    SOURCE,
    files_argument,
    fit_command,
    protect,
    recipe_option,
    scheduler_option,
)
from seatrue.cli.reading import reading_options
from seatrue_shared.errors import SeatrueError

if TYPE_CHECKING:
    from seatrue.pco2 import AirSeaFlux, Pco2Network

_resolution = click.option(
    "--resolution", type=float, default=1.0, metavar="DEGREES", help="The size of a cell."
)
_start = click.option("--start", metavar="MONTH", help="The first month, as 1998-01 or 1998.")
_end = click.option("--end", metavar="MONTH", help="The last month.")
_bands = click.option(
    "--band",
    "edges",
    type=click.FloatRange(-90, 90),
    multiple=True,
    metavar="LATITUDE",
    help="Where to cut the totals into bands. Repeat it.  [default: ±35, ±50]",
)
_netcdf_out = click.option("--out", required=True, type=DESTINATION, help="The NetCDF to write.")


def _layers(text: str) -> tuple[int, ...]:
    return tuple(click.INT(units) for units in text.split(","))


@fit.command("pco2")
@click.option(
    "--target", metavar="COLUMN", required=True, help="The column of sea fCO2 or pCO2, in µatm."
)
@click.option(
    "--input",
    "inputs",
    metavar="COLUMN",
    multiple=True,
    help="A predictor. Repeat it.  [default: all other numbers]",
)
@click.option("--time", metavar="COLUMN", default="time", help="The column of times.")
@click.option(
    "--method",
    type=click.Choice(["ensemble", "paper"]),
    default="ensemble",
    help="paper: screen the inputs by correlation, then fit six tanh layers.",
)
@click.option(
    "--force", metavar="COLUMN", multiple=True, help="An input to keep whatever its correlation."
)
@click.option(
    "--split",
    type=click.Choice(["auto", "year", "cruise", "block", "time"]),
    default="auto",
    help="What is held out together. block: squares of the map. auto: cruises, else years.",
)
@click.option("--group", metavar="COLUMN", help="The column that names each row's cruise.")
@click.option("--folds", default=4, help="The number of folds.")
@click.option("--hidden", type=_layers, multiple=True, metavar="N,N", help="Units in each layer.")
@click.option("--weight-decay", type=float, multiple=True, help="AdamW's weight decay.")
@click.option("--dropout", type=float, multiple=True, help="The share of units dropped.")
@click.option("--learning-rate", type=float, multiple=True, help="The first learning rate.")
@click.option("--epochs", type=int, multiple=True, help="Passes over the rows.")
@click.option("--members", type=int, help="Networks in the ensemble.  [default: 5; paper: 1]")
@click.option("--search", is_flag=True, help="Try three sizes at three weight decays.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Seeds the weights and shuffling.")
@fit_command
def fit_pco2(
    files: tuple[Path, ...], reading: dict[str, Any], search: bool, **options: Any
) -> "Pco2Network":
    """Surface pCO2 from a neural network. The table has time, lat, lon and, if known, air xco2.

    Give --hidden, --weight-decay, --dropout, --learning-rate or --epochs more than once, and the
    folds choose among the values.
    """
    from seatrue.files import read
    from seatrue.pco2 import Pco2Network
    from seatrue.pco2.recipes import SEARCH

    tried: dict[str, Any] = dict(SEARCH) if search else {}
    for name in ("hidden", "weight_decay", "dropout", "learning_rate", "epochs"):
        if values := options.pop(name):
            tried[name] = list(values)
    return Pco2Network(search=tried, **options).fit(read(files, **reading))


@seatrue.group()
def pco2() -> None:
    """Prepare observations for `fit pco2`, and map and sum up what its model gives."""


@pco2.command()
@files_argument
@click.option("--out", required=True, type=DESTINATION, help="The training table to write.")
@click.option(
    "--target", metavar="COLUMN", help="The column of sea CO2.  [default: fco2, fCO2rec or pco2]"
)
@click.option(
    "--input",
    "inputs",
    metavar="COLUMN",
    multiple=True,
    help="Another column to average in each cell.",
)
@click.option(
    "--group",
    metavar="COLUMN",
    help="The column of cruises, each of which then keeps its own rows.",
)
@grid_option
@air_option
@unit_option
@_resolution
@recipe_option
@reading_options
def prepare(
    files: tuple[Path, ...],
    out: Path,
    grids: dict[str, str],
    air: Path | None,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Bin underway or SOCAT observations to monthly cells, and add each grid's mean there."""
    from seatrue import progress
    from seatrue.files import read, write_table
    from seatrue.pco2 import preparation

    protect([*files, *grid_paths(grids), *filter(None, [air])], out)
    with progress.shown():
        sources = named_grids((), grids, air, tuple(grids))
        table = preparation.prepare(read(files, **reading), sources, **options)
    write_table(table, out)
    click.echo(f"Wrote {len(table):,} cells from {table['samples'].sum():,} observations to {out}")
    for name, count in table.isna().sum().items():
        if count:
            click.echo(f"  {name} is missing in {count:,} of them")


@pco2.command()
@click.argument("grid", metavar="PATH[:VARIABLE]")
@_netcdf_out
@_start
@_end
def anomaly(grid: str, out: Path, start: str | None, end: str | None) -> None:
    """Write a field's monthly anomalies, against its mean seasons from --start to --end."""
    from seatrue import progress
    from seatrue.pco2 import anomaly_map, write_map

    protect(grid_paths({"": grid}), out)
    require_netcdf(out)
    with progress.shown():
        write_map(anomaly_map(grid, start, end), out)
    click.echo(f"Wrote {out}")


@pco2.command("map")
@click.argument("model", type=SOURCE)
@click.argument("files", nargs=-1, type=SOURCE)
@_netcdf_out
@grid_option
@air_option
@click.option(
    "--region",
    type=float,
    nargs=4,
    metavar="SOUTH NORTH WEST EAST",
    help="In degrees.  [default: that of the training rows]",
)
@_resolution
@_start
@_end
@flux_options
@_bands
@click.option("--no-report", is_flag=True, help="Write the map alone, with no totals or report.")
@recipe_option
@scheduler_option
def map_command(
    model: Path,
    files: tuple[Path, ...],
    out: Path,
    grids: dict[str, str],
    air: Path | None,
    settings: "AirSeaFlux",
    edges: tuple[float, ...],
    no_report: bool,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Map monthly pCO2 as CF NetCDF and, given wind and pressure, ΔfCO2 and the flux.

    The model's inputs and the flux's quantities (see `seatrue flux --help`) are found by name
    among the variables of FILES, or given with --grid. The report is OUT as .html.
    """
    from seatrue import parallel, progress
    from seatrue.pco2 import Pco2Network, predict_map, write_map
    from seatrue.storage import load

    page = None if no_report else out.with_suffix(".html")
    require_netcdf(out)
    protect([model, *files, *grid_paths(grids), *filter(None, [air])], out, page)
    network = load(model)
    if not isinstance(network, Pco2Network):
        raise SeatrueError(f"{model} is not a pCO2 network. Make one with `seatrue fit pco2`.")
    sources = named_grids(files, grids, air, tuple(network.inputs_))
    with progress.shown(), parallel.cluster(scheduler):
        dataset = predict_map(network, sources, settings, **options)
        write_map(dataset, out)
    if page:
        _report(out, edges, page)
    click.echo(f"Wrote {out} and {page}" if page else f"Wrote {out}")
    if "flux" not in dataset:
        click.echo("It has no flux, since no wind was given. Add --grid wind_squared=FILE.")


@pco2.command()
@click.argument("map_file", metavar="MAP", type=SOURCE)
@click.option("--out", required=True, type=DESTINATION, help="The report to write, as HTML.")
@_bands
@click.option("--monthly", type=DESTINATION, help="Also write each band's months as a table.")
@click.option("--yearly", type=DESTINATION, help="Also write each band's complete years.")
@click.option("--trends", type=DESTINATION, help="Also write each cell's mean and trend as NetCDF.")
def analyse(
    map_file: Path,
    out: Path,
    edges: tuple[float, ...],
    monthly: Path | None,
    yearly: Path | None,
    trends: Path | None,
) -> None:
    """Totals in PgC/yr by band, the seasonal cycle, yearly series and trends of a map."""
    from seatrue.atomic import replacing
    from seatrue.files import write_table

    protect([map_file], out, monthly, yearly, trends)
    analysis = _report(map_file, edges, out)
    for table, path in ((analysis.monthly, monthly), (analysis.yearly, yearly)):
        if path:
            write_table(table, path)
    if trends:
        with replacing(trends) as scratch:
            analysis.maps.to_netcdf(scratch)
    click.echo(f"Wrote {', '.join(str(path) for path in (out, monthly, yearly, trends) if path)}")


@pco2.command()
@_netcdf_out
def simulate(out: Path) -> None:
    """Write the monthly grids of the ocean that `seatrue simulate pco2` samples."""
    from seatrue.pco2 import write_map
    from seatrue.pco2.simulate import ocean

    protect([], out)
    require_netcdf(out)
    write_map(ocean(), out)
    click.echo(f"Wrote {out}")


def _report(map_file: Path, edges: tuple[float, ...], page: Path) -> Any:
    from seatrue import progress
    from seatrue.pco2 import analysis

    with progress.shown():
        findings = analysis.analyse(map_file, edges)
    report = findings.report()
    report.print()
    report.write(page)
    return findings
