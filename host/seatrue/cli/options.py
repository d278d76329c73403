"""What the commands share: path types, recipes, and the frame around every fit."""

import tomllib
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrue.cli.reading import reading_options
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

if TYPE_CHECKING:
    from seatrue.model import Model

SOURCE = click.Path(exists=True, dir_okay=False, path_type=Path)
DESTINATION = click.Path(dir_okay=False, writable=True, path_type=Path)

files_argument = click.argument("files", nargs=-1, required=True, type=SOURCE)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run the heavy work on this Dask cluster."
)


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file, in whichever encoding an editor saved it."""
    from seatrue.files.text import Text

    try:
        return tomllib.loads(Text.decoded(path.read_bytes(), None).piece())
    except ValueError as error:
        advice = (
            " Put a path in single quotes, as 'C:\\data'."
            if "\\" in path.read_text("latin-1")
            else ""
        )
        raise SeatrueError(f"{path} is not TOML: {error}.{advice}") from error


def _load_recipe(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Make a recipe's keys the defaults. They are the long options' names, or `files`."""
    if path is None:
        return
    known = {max(p.opts, key=len).lstrip("-"): p for p in ctx.command.params}
    defaults = {}
    for key, value in read_toml(path).items():
        param = known.get(key.replace("_", "-"))
        if param is None:
            raise SeatrueError(f"{path}: {unknown('option', key, known)}")
        many = param.multiple or param.nargs != 1
        if isinstance(value, dict) or (isinstance(value, list) and not many):
            raise SeatrueError(f"{path}: {key} takes {'a list' if many else 'one value'}.")
        items = [str(item) for item in (value if isinstance(value, list) else [value])]
        if isinstance(param.type, click.Path):
            items = [str(path.parent / item) for item in items]
        elif param.name == "grids":
            pairs = [item.partition("=") for item in items]
            items = [
                name + equals + (source and str(path.parent / Path(source).expanduser()))
                for name, equals, source in pairs
            ]
        defaults[str(param.name)] = items if many else items[0]
    ctx.default_map = defaults


recipe_option = click.option(
    "--recipe",
    type=SOURCE,
    is_eager=True,
    expose_value=False,
    callback=_load_recipe,
    help="A TOML file of these options. The command line overrides it.",
)


def protect(sources: Any, *destinations: Path | None) -> None:
    """Refuse, before any work, to overwrite an input or to write where no folder is."""
    taken = {Path(source).resolve() for source in sources}
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise SeatrueError(f"{path} is already read or written here. Choose another name.")
        if not path.resolve().parent.is_dir():
            raise SeatrueError(f"There is no folder {path.parent}. Create it, or write elsewhere.")
        taken.add(path.resolve())


def fit_command(build: "Callable[..., Model]") -> Callable[..., None]:
    """Wrap a function of `files`, `reading` and its own options that returns a fitted model."""

    @files_argument
    @click.option("--out", required=True, type=DESTINATION, help="The model file to write.")
    @click.option("--report", type=DESTINATION, help="The report.  [default: OUT as .html]")
    @click.option("--no-report", is_flag=True, help="Print the scores, and write no report.")
    @recipe_option
    @scheduler_option
    @reading_options
    @wraps(build)
    def command(
        out: Path, report: Path | None, no_report: bool, scheduler: str | None, **options: Any
    ) -> None:
        from seatrue import parallel, progress

        page = None if no_report else report or out.with_suffix(".html")
        protect(options["files"], out, page)
        with progress.shown(), parallel.cluster(scheduler):
            model = build(**options)
        model.sources_ = [path.name for path in options["files"]]
        model.save(out)
        findings = model.report()
        if page:
            findings.write(page)
        findings.print()
        click.echo(f"Wrote {out} and {page}" if page else f"Wrote {out}")

    return command
