"""`seatrue fit bias`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrue.cli import fit
from seatrue.cli.options import fit_command

if TYPE_CHECKING:
    import pandas as pd

    from seatrue.bias.base import BiasModel


def _pairs(convert: Callable[[str], Any]) -> Callable[..., dict[str, Any] | None]:
    """A callback that turns repeated NAME=VALUE options into a dict."""

    def parse(_: click.Context, param: click.Parameter, texts: Sequence[str]) -> Any:
        pairs = {}
        for text in texts:
            name, _equals, value = text.rpartition("=")
            try:
                pairs[name] = convert(value)
            except ValueError:
                raise click.BadParameter(f"write {param.metavar}, not {text!r}.") from None
        return pairs or None

    return parse


def _by_name(*names: str, metavar: str, help: str, convert: Callable[[str], Any] = float) -> Any:
    return click.option(*names, multiple=True, metavar=metavar, callback=_pairs(convert), help=help)


def _column(*names: str, help: str, multiple: bool = False) -> Any:
    return click.option(*names, metavar="COLUMN", multiple=multiple, help=help)


_OPTIONS = [
    _column("--time", help="The time of each row.  [default: time]"),
    _column("--target", help="The signal to correct.  [required]"),
    _column("--input", "inputs", multiple=True, help="A correlate of the bias. Repeat it."),
    _column("--reference", help="Train against this co-located sensor, and report in its units."),
    click.option("--start", metavar="TIME", help="Train on rows from this UTC time."),
    click.option("--end", metavar="TIME", help="Train on rows up to this UTC time."),
    _column("--valve", help="Train on rows where this column is at --valve-state."),
    click.option("--valve-state", default="1", help="The state that means the constant reference."),
    click.option(
        "--flush",
        "flush_s",
        type=click.FloatRange(0),
        default=0,
        metavar="SECONDS",
        help="Skip this long after the valve turns.",
    ),
    _by_name(
        "--standard",
        "standards",
        metavar="[STATE=]VALUE",
        help="Calibrate: the constant reference's true value, or that of each valve state.",
    ),
    click.option("--zero", type=float, default=0, help="The signal at zero concentration."),
    _column("--calibrate-to", "sensor", help="Calibrate to this reference sensor or bottle value."),
    _column(
        "--solubility",
        multiple=True,
        help="Calibrate to oxygen saturation. Repeat it for temperature, salinity and pressure.",
    ),
    click.option("--daily-baseline", "daily", is_flag=True, help="Refit the baseline each day."),
    click.option("--unit", default="", help="The unit of the calibrated value."),
    click.option(
        "--drift",
        type=click.Choice(["auto", "on", "off"]),
        default="auto",
        help="A linear term in time; auto keeps it if it predicts later rows better.",
    ),
    click.option("--method", type=click.Choice(["gam"]), default="gam", help="The kind of model."),
    click.option("--knots", type=int, default=10, help="GAM: knots in each spline."),
    _by_name(
        "--form",
        "forms",
        metavar="INPUT=FORM",
        convert=str,
        help="GAM: linear, quadratic or spline.  [default: spline]",
    ),
    click.option("--penalty", default="blocked", help="GAM: blocked, gcv, or a number."),
    click.option("--folds", type=int, default=10, help="Blocks of time for validation."),
    click.option(
        "--solver",
        type=click.Choice(["direct", "backfit"]),
        default="direct",
        help="GAM: both reach the same fit.",
    ),
    click.option("--select/--no-select", default=True, help="GAM: drop inputs by ΔBIC."),
    click.option("--robust/--no-robust", default=True, help="GAM: give outliers less weight."),
    click.option("--memory/--no-memory", default=True, help="GAM: look for delays and averages."),
    _by_name("--delay", "delays", metavar="INPUT=SECONDS", help="GAM: delay this input."),
    _by_name("--average", "averages", metavar="INPUT=SECONDS", help="GAM: add a moving average."),
]


def bias_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def bias_model(table: "pd.DataFrame", method: str, **options: Any) -> "BiasModel":
    """The unfitted estimator that `bias_options` describe."""
    from seatrue import columns
    from seatrue.bias import Calibration, GamBias

    if options["target"] is None:
        raise click.UsageError("Name the signal to correct, with --target.")
    if not options["inputs"]:
        raise click.UsageError("Name at least one correlate of the bias, with --input.")
    options["time"] = columns.find(table, options["time"] or "time")
    standards = options.pop("standards")
    if standards and "" in standards:
        only = standards.pop("")
        standards = {options["valve_state"]: only, **standards} if standards else only
    names = ("zero", "sensor", "solubility", "daily", "unit")
    options["calibration"] = Calibration(standards, **{name: options.pop(name) for name in names})
    if options["penalty"] not in ("blocked", "gcv"):
        try:
            options["penalty"] = float(options["penalty"])
        except ValueError:
            raise click.UsageError("--penalty is blocked, gcv, or a number.") from None
    return GamBias(**options)


@fit.command()
@bias_options
@fit_command
def bias(files: tuple[Path, ...], reading: dict[str, Any], **options: Any) -> "BiasModel":
    """Learn a sensor's bias from pressure, temperature and the like.

    Train on rows where the instrument saw a constant reference, or beside a --reference sensor.
    """
    from seatrue.files import read

    table = read(files, **reading)
    return bias_model(table, **options).fit(table)
