"""`seatrue fit spectral`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrue.cli import fit
from seatrue.cli.options import fit_command

if TYPE_CHECKING:
    from seatrue.model import Model

_CHOSEN = "  [default: by RMSECV]"


@fit.command()
@click.option("--target", required=True, metavar="COLUMN", help="The lab value.")
@click.option(
    "--method",
    type=click.Choice(["auto", "auto-linear", "psr", "psr-nas", "pls", "pcr", "ridge"]),
    default="auto",
    help="auto averages linear and kernel models over five preprocessings. auto-linear leaves "
    "out the kernels, and so runs on MicroPython too, as do all the others.",
)
@click.option(
    "--sample",
    metavar="COLUMN",
    help="Sample ids. Scans with one id are averaged, and a file of lab values is joined on it.",
)
@click.option(
    "--group", metavar="COLUMN", help="Rows that stay in one fold, such as a station or a cruise."
)
@click.option("--from", "low", type=float, metavar="WAVELENGTH", help="The lowest channel to use.")
@click.option("--to", "high", type=float, metavar="WAVELENGTH", help="The highest channel to use.")
@click.option("--absorbance", is_flag=True, help="Turn reflectance R into log10(1/R).")
@click.option("--snv", is_flag=True, help="Scale each spectrum to mean 0 and deviation 1.")
@click.option("--derivative", default=0, help="Take this Savitzky-Golay derivative.")
@click.option(
    "--window",
    type=int,
    help="Channels in the Savitzky-Golay window, an odd number. With no derivative it smooths.  "
    "[default: a fortieth of the channels, at least 7]",
)
@click.option("--polynomial", default=2, help="The degree of the Savitzky-Golay polynomial.")
@click.option("--components", type=int, help="h, for pls, pcr and psr-nas." + _CHOSEN)
@click.option("--penalty", type=float, help="λ, for psr, psr-nas and ridge." + _CHOSEN)
@click.option("--basis-size", type=int, help="How many B-splines psr and psr-nas use." + _CHOSEN)
@click.option("--degree", type=int, help="The degree of the B-splines." + _CHOSEN)
@click.option("--order", type=int, help="The order of the differences that λ penalises." + _CHOSEN)
@click.option(
    "--split",
    type=click.Choice(["third", "random", "group", "kennard-stone", "none"]),
    default="third",
    help="How to pick the third of the samples on which all methods are scored. none skips that. "
    "The saved model is fitted on every sample.",
)
@click.option("--folds", type=int, help="Folds for RMSECV.  [default: leave one out]")
@click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the random split.")
@click.option("--field", default="spectrum", help="The name of the spectrum's field on the node.")
@fit_command
def spectral(
    files: tuple[Path, ...],
    reading: dict[str, Any],
    low: float | None,
    high: float | None,
    **options: Any,
) -> "Model":
    """Calibrate spectra against lab values.

    A row holds one spectrum, in columns named by wavelength: 500, Wave_500 or 500.0 nm. The lab
    values stand beside it, or in another file that is joined on --sample or by the nearest time.
    The model adds TARGET_predicted.
    """
    from math import inf

    from seatrue.spectral import SpectralCalibration
    from seatrue.spectral.lab import read_samples

    table, options["sample"] = read_samples(files, options["target"], options["sample"], reading)
    options["wavelength_range"] = (-inf if low is None else low, inf if high is None else high)
    options["split"] = None if options["split"] == "none" else options["split"]
    return SpectralCalibration(**options).fit(table)
