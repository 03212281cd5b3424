"""`toolkit recipe runoff`."""

import click

from toolkit import experiment as ex

from . import RIVERS, river
from .report import report


@click.command()
@click.option(
    "--data",
    multiple=True,
    default=RIVERS,
    show_default=True,
    help="A bundled river, or a file of your own with a row for each day. Repeatable.",
)
@click.option("--rain", default="rain", show_default=True, help="Your column, in mm a day.")
@click.option("--evaporation", default="evaporation", show_default=True, help="Potential, in mm.")
@click.option("--flow", default="flow", show_default=True, help="In mm a day, and not m³/s.")
@click.option("--time", metavar="COLUMN", help="The dates.  [default: found]")
@click.option("--test-from", metavar="DATE", help="[default: 2009, or your file's later half]")
@click.option(
    "--flood",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The quantile of the calibration period's flow at which a flood begins.",
)
@click.option("--evaluations", type=click.IntRange(1), default=1000, show_default=True)
@ex.reading_options
@ex.run_options
def runoff() -> None:
    pass
