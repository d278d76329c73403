"""`seatrue demo`."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from seatrue.cli import seatrue
from seatrue.cli.bias import bias_model, bias_options, refuse_strays
from seatrue.cli.options import SOURCE, recipe_option
from seatrue.cli.reading import reading_options


@seatrue.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="seatrue-demo",
    help="The folder to write to.",
)
@click.option("--data", type=SOURCE, help="Your own calibration file, with the options below.")
@click.option("--page", is_flag=True, help="Leave the fleet page open until Ctrl+C.")
@bias_options
@recipe_option
@reading_options
def demo(out: Path, data: Path | None, page: bool, reading: dict[str, Any], **options: Any) -> None:
    """Fit a model, run it on a node and collect the result, with no hardware.

    The instrument is a simulated tow. With --data, the model is fitted to the first 70% of your
    file, and the rest is played to the node.
    """
    from seatrue import progress
    from seatrue.demo import STORE, deployed, folder, scenarios
    from seatrue.files import read

    if data:
        table = read(data, **reading)
    else:
        table, defaults = scenarios.simulated_tow()
        options |= {name: value for name, value in defaults.items() if not options[name]}
        if options["target"] != defaults["target"] or {*options["inputs"]} - {*defaults["inputs"]}:
            raise click.UsageError(
                f"The simulated tow has the target {defaults['target']} and the inputs "
                f"{', '.join(defaults['inputs'])}. For columns of your own file, add --data."
            )
    refuse_strays(options["method"])
    model = bias_model(table, **options)
    with progress.shown():
        rows, truth, origin = (
            scenarios.own(model, table, data) if data else scenarios.tow(model, table)
        )
    model.report().print()
    folder.clear(out, data)
    with deployed(model, rows, truth, origin, out, click.echo):
        click.echo(f"Open {out / 'report.html'}. The fit's own report is {out / 'fit.html'}.")
        if page:
            from seatrue.page import FleetPage

            with FleetPage(out / STORE, port=0) as server:
                click.echo(f"The fleet page is at {server.url}. Ctrl+C ends the demo.")
                with suppress(KeyboardInterrupt):
                    while True:
                        time.sleep(60)
