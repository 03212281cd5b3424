"""`toolkit predict`."""

import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click

from toolkit.cli import options as methods
from toolkit.cli.options import (
    check_command_output,
    computing_options,
    load_at,
    numbers_option,
    point_options,
    reading_options,
)
from toolkit.core.runs.archive import is_stream
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, in_pieces, open_grid
from toolkit.data.predictors import open_table
from toolkit.forecasting.grid_forecasts import NETCDF_SUFFIXES, write_netcdf
from toolkit.forecasting.predict import Extras, ForecastRows, check_forecast_name, forecast_table
from toolkit.reports.files import strict_json
from toolkit.reports.terminal import say


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("file")
@methods.more_files
@click.option("-o", "--output", type=click.Path(path_type=Path), help="[default: standard output]")
@click.option("--probability", is_flag=True, help="Add the event's probability, or each class's.")
@numbers_option("--quantiles", "Add these quantiles of a distribution, as in 0.1,0.9.")
@numbers_option("--exceeds", "Add the chance of more than each of these values.")
@numbers_option("--below", "Add the chance of less than each of these values.")
@click.option("--allow-far", is_flag=True, help="Accept a column far outside its training range.")
@click.option(
    "--drivers",
    type=click.IntRange(0),
    default=0,
    metavar="COUNT",
    help="Add this many of the predictors that moved each forecast most.",
)
@point_options
@reading_options
@computing_options
def predict(
    model: Path,
    file: str,
    more_files: list[str],
    output: Path | None,
    probability: bool,
    quantiles: list[float],
    exceeds: list[float],
    below: list[float],
    allow_far: bool,
    drivers: int,
    point: dict[str, Any],
    reading: ReadOptions,
    seed: int,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Write FILE's rows with a `prediction` column from MODEL. FILE may be - for stdin.

    A grid's forecasts are written as NetCDF if the output ends in .nc.
    """
    if output:
        check_forecast_name(output)
        check_command_output(output)
    forecaster = load_at(model, point).with_jobs(jobs)
    extras = Extras(probability, quantiles, exceeds, drivers, below)
    source = methods.source(file, more_files)
    if output and output.suffix.lower() in NETCDF_SUFFIXES:
        forecast = partial(
            forecast_table, forecaster, options=reading, extras=extras, allow_far=allow_far
        )
        notes = write_netcdf(forecaster, source, reading, forecast, output)
        say(*notes, aside=True)
        if as_json:
            print(strict_json({"notes": notes}), flush=True)
        return
    sources: Iterable[Source] = [source]
    if not as_json and (grid := open_grid(source, reading)):
        say(*grid.notes, aside=True)
        sources = grid.parts()
    elif not (as_json or forecaster.schema.follows_rows):
        sources = in_pieces(
            file,
            lambda piece: open_table(forecaster.schema, piece, reading, forecaster.columns_read),
        )
    beside = output.parent if output and not is_stream(output) else None
    with tempfile.TemporaryFile(dir=beside) as spool:
        rows = ForecastRows(spool)
        for number, piece in enumerate(sources):  # the first shows any change of units
            found = forecast_table(forecaster, piece, reading, extras, allow_far or number > 0)
            rows.add(found)
        say(*rows.notes, aside=True)
        if as_json:
            print(strict_json({**found.columns, "notes": found.notes}), flush=True)
        if output:
            rows.save(output)
        elif not as_json:
            rows.write(sys.stdout.buffer, "")
            sys.stdout.buffer.flush()
