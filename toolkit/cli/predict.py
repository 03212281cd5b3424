"""`toolkit predict`."""

import sys
from pathlib import Path
from typing import Any

import click
import pandas as pd

from toolkit.cli.options import computing_options, numbers_option, reading_options
from toolkit.cli.outputs import check_command_output
from toolkit.cli.points import load_at, point_options
from toolkit.errors import ToolkitError
from toolkit.estimators.saving import as_fitted_model
from toolkit.files.atomic import atomic_write
from toolkit.reports.publishing import strict_json
from toolkit.reports.spreadsheet import write_csv
from toolkit.reports.terminal import say
from toolkit.tables import ReadOptions, Table
from toolkit.workflows.predicting import Extras, forecast_table


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("file")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="[default: standard output]")
@click.option("--probability", is_flag=True, help="Add the event's probability, or each class's.")
@numbers_option("--quantiles", "Add these quantiles of a range, as in 0.1,0.9.")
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
    """Write FILE's rows with a `prediction` column from MODEL. FILE may be - for stdin."""
    if output:
        if output.suffix.lower() in (".xls", ".xlsx", ".xlsm", ".ods"):
            raise ToolkitError(f"Cannot write {output}: give a .csv, .tsv or .parquet file.")
        check_command_output(output)
    estimator = load_at(model, point, as_fitted_model)
    estimator.n_jobs = jobs
    extras = Extras(probability, quantiles, exceeds, drivers, below)
    found = forecast_table(estimator, file, reading, extras, allow_far)
    say(*found.notes, aside=True)
    if as_json:
        print(strict_json({**found.columns, "notes": found.notes}), flush=True)
    if output:
        with atomic_write(output) as opened:
            _write(found.rows(), found.table, opened, output.suffix.lower())
    elif not as_json:
        _write(found.rows(), found.table, sys.stdout.buffer, "")
        sys.stdout.buffer.flush()


def _write(rows: pd.DataFrame, table: Table, file: Any, suffix: str) -> None:
    if suffix == ".parquet":
        if len(shared := rows.columns[rows.columns.duplicated()]):
            raise ToolkitError(
                f"Parquet cannot hold two columns named {shared[0]!r}. Write a .csv."
            )
        rows.to_parquet(file, index=False)
        return
    for name in rows.columns[rows.dtypes == "object"]:
        rows[name] = rows[name].map(str, na_action="ignore")  # Lists and bytes, from Parquet.
    # The cells are as the user wrote them, so the output keeps their decimal mark.
    by_decimal = ";" if table.decimal == "," else ","
    own = table.sep if table.sep in (",", ";") else by_decimal
    sep = {".tsv": "\t", ".csv": own}.get(suffix, table.sep if table.sep == "\t" else own)
    write_csv(rows, file, sep, table.decimal)
