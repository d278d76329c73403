"""`seatrue fit bias` and `seatrue compare`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrue.cli import fit, seatrue
from seatrue.cli.options import (
    DESTINATION,
    files_argument,
    fit_command,
    protect,
    recipe_option,
    scheduler_option,
)
from seatrue.cli.reading import reading_options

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


def _numbers(text: str) -> list[float]:
    return [int(each) if each.strip().isdecimal() else float(each) for each in text.split(",")]


def by_name(*names: str, metavar: str, help: str, convert: Callable[[str], Any] = float) -> Any:
    return click.option(*names, multiple=True, metavar=metavar, callback=_pairs(convert), help=help)


def _column(*names: str, help: str, multiple: bool = False) -> Any:
    return click.option(*names, metavar="COLUMN", multiple=multiple, help=help)


_OPTIONS = [
    _column("--time", help="The time of each row.  [default: time]"),
    _column("--target", help="The signal to correct. A fit needs it."),
    _column(
        "--input",
        "inputs",
        multiple=True,
        help="A correlate of the bias. Repeat it. A fit needs one.",
    ),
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
    by_name(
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
    click.option(
        "--folds",
        type=int,
        help="Blocks of time for validation.  [default: 10; in an LSTM search, 5]",
    ),
    click.option("--knots", type=int, default=10, help="GAM: knots in each spline."),
    by_name(
        "--form",
        "forms",
        metavar="INPUT=FORM",
        convert=str,
        help="GAM: linear, quadratic or spline.  [default: spline]",
    ),
    click.option("--penalty", default="blocked", help="GAM: blocked, gcv, or a number."),
    click.option(
        "--solver",
        type=click.Choice(["direct", "backfit"]),
        default="direct",
        help="GAM: both reach the same fit.",
    ),
    click.option("--select/--no-select", default=True, help="GAM: drop inputs by ΔBIC."),
    click.option("--robust/--no-robust", default=True, help="GAM: give outliers less weight."),
    click.option("--memory/--no-memory", default=True, help="GAM: look for delays and averages."),
    by_name("--delay", "delays", metavar="INPUT=SECONDS", help="GAM: delay this input."),
    by_name("--average", "averages", metavar="INPUT=SECONDS", help="GAM: add a moving average."),
    click.option("--units", type=int, default=16, help="LSTM: units in each layer."),
    click.option("--layers", type=int, default=1, help="LSTM: stacked layers."),
    click.option("--members", type=int, default=4, help="LSTM: networks to average."),
    click.option("--dropout", type=float, default=0.0, help="LSTM: share of units dropped."),
    click.option("--window", type=int, default=64, help="LSTM: samples that gradients reach back."),
    click.option("--batch", type=int, default=32, help="LSTM: the most windows in an update."),
    click.option(
        "--epochs", type=int, help="LSTM: passes over the rows.  [default: 50, fewer on a long run]"
    ),
    click.option(
        "--patience",
        type=int,
        help="LSTM: stop after this many epochs with no gain.  [default: half of the epochs]",
    ),
    click.option(
        "--learning-rate", type=float, default=0.03, help="LSTM: AdamW's first step size."
    ),
    click.option("--weight-decay", type=float, default=0.1, help="LSTM: AdamW's decay."),
    click.option(
        "--search",
        type=click.Choice(["grid", "random"]),
        help="LSTM: choose settings by blocked validation.",
    ),
    by_name(
        "--grid",
        metavar="SETTING=A,B,...",
        convert=_numbers,
        help="LSTM: values to search. Repeat it.  [default: batch, epochs and dropout]",
    ),
    click.option("--trials", type=int, default=8, help="LSTM: candidates in a random search."),
    click.option(
        "--seed", type=click.IntRange(0), default=0, help="LSTM: the same seed repeats a fit."
    ),
]
_METHOD = click.option(
    "--method", type=click.Choice(["gam", "lstm"]), default="gam", help="The kind of model."
)


def bias_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return _METHOD(model_options(command))


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def bias_model(table: "pd.DataFrame", method: str, **options: Any) -> "BiasModel":
    """The unfitted estimator that `bias_options` describe."""
    from seatrue import columns
    from seatrue.bias import Calibration, GamBias, LstmBias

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
    model = {"gam": GamBias, "lstm": LstmBias}[method]()
    known = model.get_params()
    return model.set_params(**{k: v for k, v in options.items() if k in known and v is not None})


def refuse_strays(method: str) -> None:
    """An option typed for the other method would do nothing. A recipe may serve both."""
    ctx, other = click.get_current_context(), "lstm" if method == "gam" else "gam"
    for param in ctx.command.params:
        typed = ctx.get_parameter_source(str(param.name)) == click.core.ParameterSource.COMMANDLINE
        theirs = (getattr(param, "help", None) or "").startswith(other.upper())
        if typed and theirs and param.name != "seed":
            raise click.UsageError(f"{param.opts[0]} belongs to --method {other}.")


@fit.command()
@bias_options
@fit_command
def bias(files: tuple[Path, ...], reading: dict[str, Any], **options: Any) -> "BiasModel":
    """Learn a sensor's bias from pressure, temperature and the like.

    Train on rows where the instrument saw a constant reference, or beside a --reference sensor.
    """
    from seatrue.files import read

    refuse_strays(options["method"])
    table = read(files, **reading)
    return bias_model(table, **options).fit(table)


@seatrue.command()
@files_argument
@click.option("--report", type=DESTINATION, help="Also write the comparison as a page.")
@model_options
@recipe_option
@scheduler_option
@reading_options
def compare(
    files: tuple[Path, ...],
    report: Path | None,
    scheduler: str | None,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Fit the GAM and the LSTM of `fit bias`, and score both on the same held-out rows."""
    from copy import deepcopy

    from seatrue import parallel, progress
    from seatrue.bias import comparison
    from seatrue.files import read

    protect(files, report)
    table = read(files, **reading)
    with progress.shown(), parallel.cluster(scheduler):
        gam, lstm = (bias_model(table, m, **deepcopy(options)).fit(table) for m in ("gam", "lstm"))
    findings = comparison(gam, lstm)
    findings.print()
    if report:
        findings.write(report)
        click.echo(f"Wrote {report}")
