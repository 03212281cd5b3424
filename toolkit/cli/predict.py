"""`toolkit predict`."""

import sys
from pathlib import Path
from typing import Any

import click
import pandas as pd

from toolkit.cases.predictors import match_predictors
from toolkit.cli.options import computing_options, reading_options
from toolkit.core.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.estimators.saving import load
from toolkit.files.atomic import atomic_write, check_output
from toolkit.reports.publishing import strict_json
from toolkit.reports.spreadsheet import write_csv
from toolkit.reports.terminal import say
from toolkit.tables import ReadOptions, Table, read_table
from toolkit.text import caseless


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("file")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="[default: standard output]")
@click.option("--probability", is_flag=True, help="Add the event's probability too.")
@reading_options
@computing_options
def predict(
    model: Path,
    file: str,
    output: Path | None,
    probability: bool,
    reading: ReadOptions,
    seed: int,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Write FILE's rows with a `prediction` column from MODEL. FILE may be - for stdin."""
    if output:
        if output.suffix.lower() in (".xls", ".xlsx", ".xlsm", ".ods"):
            raise ToolkitError(f"Cannot write {output}: give a .csv, .tsv or .parquet file.")
        check_output(output, [model, file])
    estimator = load(model).set_params(n_jobs=jobs)
    if probability and not hasattr(estimator, "predict_proba"):
        raise ToolkitError(f"The output of the model in {model} is not a probability.")
    table = read_table(file, reading)
    frame, notes = match_predictors(table, estimator.encoding_)
    say(*table.notes, *notes, aside=True)
    X = frame if hasattr(estimator, "feature_names_in_") else frame.to_numpy()
    added = {"prediction": estimator.predict(X)}
    if probability:
        added["probability"] = _event_probability(estimator, X)

    if as_json:
        print(strict_json(added))
    if output:
        with atomic_write(output) as opened:
            _write(_with_columns(table, added), table, opened, output.suffix.lower())
    elif not as_json:
        _write(_with_columns(table, added), table, sys.stdout.buffer, "")


def _event_probability(estimator: Any, X: Any) -> Array:
    column = estimator.classes_.tolist().index(estimator.event_)
    probabilities: Array = estimator.predict_proba(X)[:, column]
    return probabilities


def _with_columns(table: Table, added: dict[str, Array]) -> pd.DataFrame:
    cells, taken = table.cells(), set(map(caseless, table.columns))
    for wanted, values in added.items():
        name, number = wanted, 1
        while name in taken:
            number += 1
            name = f"{wanted}_{number}"
        if name != wanted:
            say(f"The table already has {wanted!r}, so the new column is {name!r}.", aside=True)
        cells[name] = values
    return cells


def _write(rows: pd.DataFrame, table: Table, file: Any, suffix: str) -> None:
    if suffix == ".parquet":
        rows.to_parquet(file, index=False)
        return
    # The cells are as the user wrote them, so the output keeps their decimal mark.
    by_decimal = ";" if table.decimal == "," else ","
    own = table.sep if table.sep in (",", ";") else by_decimal
    sep = {".tsv": "\t", ".csv": own}.get(suffix, table.sep if table.sep == "\t" else own)
    write_csv(rows, file, sep, table.decimal)
