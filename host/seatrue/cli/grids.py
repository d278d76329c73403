"""The option of every command that takes gridded fields."""

from pathlib import Path

import click


def by_name(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    grids: dict[str, str] = {}
    for entry in given:
        name, _equals, source = entry.partition("=")
        if not (name and source):
            raise click.BadParameter(f"{entry!r} is not NAME=VALUE. Put = between the two.")
        if name in grids:
            raise click.BadParameter(
                f"{name} is given twice. Give it once; a path may hold wildcards."
            )
        grids[name] = source
    return grids


grid_option = click.option(
    "--grid",
    "grids",
    multiple=True,
    metavar="NAME=PATH[:VARIABLE]",
    callback=by_name,
    help="A NetCDF field, and the name to give it. PATH may hold wildcards. Repeat it.",
)


def grid_paths(grids: dict[str, str]) -> list[Path]:
    """Every file that the grids read."""
    from seatrue.grids import split_source

    return [path for source in grids.values() for path in split_source(source)[0]]
