"""`seatrue flux`, and the options that it shares with `seatrue pco2 map`."""

from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrue.cli import seatrue
from seatrue.cli.grids import by_name, grid_option, grid_paths
from seatrue.cli.options import DESTINATION, SOURCE, protect, recipe_option, scheduler_option
from seatrue.cli.reading import reading_options
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown
from seatrue_shared.seawater import TRANSFER

if TYPE_CHECKING:
    from seatrue.grids import Source
    from seatrue.pco2 import AirSeaFlux


def _pairs(flag: str, name: str, value: str, text: str) -> Any:
    metavar = f"QUANTITY={value}"
    return click.option(flag, name, multiple=True, metavar=metavar, callback=by_name, help=text)


air_option = click.option(
    "--air", type=SOURCE, help="Take air xCO2 from NOAA's marine boundary layer file."
)
unit_option = _pairs("--unit", "units", "UNIT", "A unit that the file lacks or has wrong: sst=K.")
_FLUX_OPTIONS = {
    "transfer": click.option(
        "--transfer",
        type=click.Choice(list(TRANSFER)),
        default="wanninkhof2014",
        help="The relation of transfer velocity to wind.",
    ),
    "gamma": click.option("--gamma", type=float, help="Γ in k = Γ U² (660/Sc)^½, for your winds."),
    "mean_transfer": click.option(
        "--mean-transfer",
        type=float,
        metavar="CM/H",
        help="Scale Γ to this mean k over all rows, or all open water in the grids.",
    ),
    "wind_height": click.option(
        "--wind-height", type=float, default=10.0, metavar="M", help="The anemometer's height."
    ),
    "cool_skin": click.option(
        "--cool-skin", is_flag=True, help="Take the air side at a skin 0.17 K below the water."
    ),
    "skin_sst": click.option(
        "--skin-sst", is_flag=True, help="SST is the skin's: the water is 0.17 K warmer."
    ),
    "constants": _pairs("--constant", "constants", "VALUE", "One value throughout: salinity=34."),
    "units": unit_option,
}


def flux_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flux's options, and pass them as `settings`: an AirSeaFlux."""

    @wraps(command)
    def gather(**options: Any) -> None:
        from seatrue.pco2 import AirSeaFlux

        given = {name: options.pop(name) for name in _FLUX_OPTIONS}
        given["constants"] = {k: click.FLOAT(v) for k, v in given["constants"].items()}
        command(settings=AirSeaFlux(**given), **options)

    for option in reversed(_FLUX_OPTIONS.values()):
        gather = option(gather)
    return gather


def named_grids(
    files: tuple[Path, ...],
    grids: "Mapping[str, Source]",
    air: Path | None,
    inputs: tuple[str, ...] = (),
) -> "dict[str, Source]":
    """The fields of `files` that are known quantities or `inputs`, under those given by name."""
    from seatrue.grids import grids_in
    from seatrue.pco2.fields import air_grid, key_of
    from seatrue.pco2.quantities import QUANTITIES

    named: dict[str, Source] = {**grids, **({"xco2": air_grid(air)} if air else {})}
    usable = {*QUANTITIES, *map(key_of, inputs)}
    for name in named:
        if key_of(name) not in usable:  # a misspelt `ice` would otherwise be left out in silence
            raise SeatrueError(unknown("quantity or input", name, [*inputs, *QUANTITIES]))
    wanted = usable - set(map(key_of, named))
    return {**grids_in(files, lambda name: key_of(name) in wanted), **named}


def require_netcdf(out: Path) -> None:
    if out.suffix.lower() not in (".nc", ".nc4"):
        raise SeatrueError(f"A map is written as NetCDF. Name it {out.with_suffix('.nc')}.")


@seatrue.command()
@click.argument("files", nargs=-1, type=SOURCE)
@click.option("--out", required=True, type=DESTINATION, help="The table, or NetCDF for grids.")
@_pairs("--column", "mapping", "NAME", "The column or variable of a quantity: sst=TEMP.")
@grid_option
@air_option
@flux_options
@click.option("--save", type=DESTINATION, help="Also write these settings as a model, for a node.")
@recipe_option
@scheduler_option
@reading_options
def flux(
    files: tuple[Path, ...],
    out: Path,
    mapping: dict[str, str],
    grids: dict[str, str],
    air: Path | None,
    settings: "AirSeaFlux",
    save: Path | None,
    scheduler: str | None,
    reading: dict[str, Any],
) -> None:
    """Air-sea CO2 flux in mmol m⁻² d⁻¹, positive out of the sea, for a table or for grids.

    \b
    These quantities are found by name:
      sst (°C), salinity, pressure_hpa
      air:  xco2 (dry, ppm), or fco2_air or pco2_air (µatm)
      sea:  fco2 or pco2 (µatm); or xco2_water (dry) or xco2_water_wet (ppm),
            with equilibrator_temp and equilibrator_hpa if you have them
      wind_squared (the mean of U², m²/s²) or wind (m/s)
      ice (0 to 1) and fco2_uncertainty (µatm, 90%), both optional

    With a table, each --grid is sampled at the rows' time, lat and lon.
    """
    protect([*files, *grid_paths(grids), *filter(None, [air])], out, save)
    if not (files or grids):
        raise click.UsageError("Give a table, or grids.")
    if files and not _gridded(files[0]):
        fitted = _flux_table(files, out, grids, air, settings.set_params(columns=mapping), reading)
        if save:
            fitted.sources_ = [path.name for path in files]
            fitted.save(save)
            click.echo(f"Wrote {save}")
        return

    from seatrue import parallel, pco2, progress
    from seatrue.grids import grids_in
    from seatrue.pco2.flux import SEA_FLAG

    require_netcdf(out)
    if save:
        raise SeatrueError("A node's model is made from a table. Leave out --save.")
    found = grids_in(files, lambda name: name in mapping.values())
    for name in set(mapping.values()) - set(found):
        raise SeatrueError(unknown("variable", name, grids_in(files, bool)))
    named = {q: found[name] for q, name in mapping.items()} | grids
    sources = named_grids(files, named, air, (SEA_FLAG,))
    with progress.shown(), parallel.cluster(scheduler):
        pco2.write_map(pco2.flux_map(sources, settings), out)
        report = pco2.analyse(out).report()
    report.print()
    click.echo(f"Wrote {out}")


def _flux_table(
    files: tuple[Path, ...],
    out: Path,
    grids: dict[str, str],
    air: Path | None,
    settings: "AirSeaFlux",
    reading: dict[str, Any],
) -> "AirSeaFlux":
    from seatrue.columns import beside
    from seatrue.files import read, write_table

    table = read(files, intact=True, **reading)
    if grids or air:
        from seatrue.pco2.preparation import with_grids

        table, settings = with_grids(table, named_grids((), grids, air), settings)
    outputs = settings.fit(table).outputs(table)
    write_table(beside(table, outputs), out)
    click.echo("\n".join(settings.report().summary))
    click.echo(
        f"Wrote {len(table):,} rows to {out}. {outputs['flux'].count():,} have a flux, with a mean "
        f"of {outputs['flux'].mean():+.3g} mmol m⁻² d⁻¹."
    )
    return settings


def _gridded(path: Path) -> bool:
    with path.open("rb") as file:
        if not file.read(4).startswith((b"CDF", b"\x89HDF")):
            return False
    from seatrue.grids.netcdf import fields, open_dataset

    return bool(fields(open_dataset(path)))
