"""`toolkit recipe runoff`."""

from pathlib import Path

import click

from toolkit import Array, ToolkitError
from toolkit import experiment as ex

from . import RIVERS, river
from .method import Catchment, Protocol, study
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
@click.option("--flow", default="flow", show_default=True, help="In mm a day, or see --area.")
@click.option("--area", type=click.FloatRange(0, min_open=True), help="In km², for flow in m³/s.")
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
def runoff(
    run: ex.Run,
    reading: ex.ReadOptions,
    data: tuple[str, ...],
    rain: str,
    evaporation: str,
    flow: str,
    area: float | None,
    time: str | None,
    test_from: str | None,
    flood: float,
    evaluations: int,
) -> None:
    """Calibrate GR4J for NSE, KGE and flood CSI, and score each by all three on later years."""
    catchments: dict[str, Catchment] = {}
    columns: list[Array] = []
    for name in data:
        if Path(name).is_file():
            table = ex.read_table(name, reading)
            own = table.find(rain), table.find(evaporation), table.find(flow)
            catchments[name] = Catchment(name, *own, area, time, test_from, reading)
            columns += map(table.numbers, own)  # so that --resume notices other data
        elif name in RIVERS:
            catchments[name] = Catchment(river(name), test_from=test_from or "2009-01-01")
        else:
            raise ToolkitError(f"{name!r} is not a file, nor one of: {', '.join(RIVERS)}.")
    if any(not isinstance(each.source, str) for each in catchments.values()):
        run.say("The bundled rivers are from CAMELS-FR (Delaigue et al. 2024), under CC BY 4.0.")

    protocol = Protocol(catchments, flood, evaluations, run.seed)
    outcomes = run.map(study, (protocol, columns), list(catchments))
    rivers = dict(zip(catchments, outcomes, strict=True))
    run.say(*(f"{name}: {note}" for name, found in rivers.items() for note in found["notes"]))
    run.publish(report(rivers))
