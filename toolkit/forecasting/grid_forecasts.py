"""`predict` on a grid: a few fields at a time, into a data set or a NetCDF file."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.runs.archive import atomic_write
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, open_grid
from toolkit.data.forecasts import PREDICTION
from toolkit.data.grids.grid import Grid
from toolkit.data.identity import InUse
from toolkit.data.new_rows import Forecasts
from toolkit.data.options import several
from toolkit.data.predictors import read_by_model
from toolkit.forecasting.cautions import NO_PREDICTOR
from toolkit.forecasting.forecaster import Forecaster
from toolkit.targets.classes import Categories

if TYPE_CHECKING:
    from xarray import Dataset

    from toolkit.data.grids.writer import DatasetWriter, Output


NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf")
_QUANTILE = re.compile(r"quantile_([\d.]+)")


ForecastPart = Callable[[Grid], Forecasts]
"""The ordinary way from rows to their forecasts."""


def grid_for(
    forecaster: Forecaster, source: Source, options: ReadOptions, with_target: bool = False
) -> Grid | None:
    """Open the variables that a model reads, if the source is a grid."""
    in_use = with_model(InUse(), forecaster)
    target = several(in_use.observed)  # whose files, read or not, hold no predictor of its name
    optional = target if with_target or forecaster.schema.delay else ()
    return open_grid(
        source, options, replace(in_use, observed=None, optional=optional, dropped=target)
    )


def with_model(named: InUse, forecaster: Forecaster) -> InUse:
    """Add a model's columns to those that options name, each in its units of training."""
    schema = forecaster.schema
    roles = [column.name for column in schema if {"weights", "groups"} & {*column.roles}]
    named = replace(named, observed=named.observed or forecaster.provenance.get("target"))
    return read_by_model(schema, [*forecaster.columns_read, *roles], named)


def parts_for(forecaster: Forecaster, grid: Grid) -> Iterable[Grid]:
    """Recent errors come from earlier fields, so a model that reads them gets all at once."""
    return [replace(grid, notes=())] if forecaster.schema.follows_rows else grid.parts()


def as_dataset(forecaster: Forecaster, grid: Grid, forecast: ForecastPart) -> "Dataset":
    from toolkit.data.grids.writer import DatasetWriter

    writer = DatasetWriter(grid, _title(forecaster))
    notes = _write(forecaster, grid, forecast, writer)
    return writer.dataset.assign_attrs(notes=notes)


def write_netcdf(
    forecaster: Forecaster, source: Source, options: ReadOptions, forecast: ForecastPart, path: Path
) -> list[str]:
    """Write a grid's forecasts, atomically, and give the notes."""
    if not (grid := grid_for(forecaster, source, options)):
        raise ToolkitError(f"Cannot write {path} from a table: give a .csv, .tsv or .parquet file.")
    from toolkit.data.grids.writer import NetcdfWriter

    try:
        with (
            atomic_write(path) as file,
            closing(NetcdfWriter(grid, _title(forecaster), Path(file.name))) as writer,
        ):
            return _write(forecaster, grid, forecast, writer)
    except RuntimeError as error:  # as netCDF4 reports a full disk
        raise ResourceError(f"Cannot write {path}: {error}.") from error


def _title(forecaster: Forecaster) -> str:
    return f"Forecasts of {forecaster.provenance.get('target', 'the target')}"


def _write(
    forecaster: Forecaster, grid: Grid, forecast: ForecastPart, writer: "DatasetWriter"
) -> list[str]:
    """A note that many fields repeat with other numbers is given for the first."""
    notes: dict[str, str] = {}
    for part in parts_for(forecaster, grid):
        forecasts = forecast(part)
        writer.write(part, _outputs(forecaster, forecasts.columns))
        first = "" if len(part) == len(grid) else f"From {grid.label(part.fields.index[0])}: "
        for note in forecasts.notes:
            notes.setdefault(re.sub(r"'.*'|\d.*", "", note), first + note)
    return [*grid.notes, *notes.values()]


def _outputs(forecaster: Forecaster, columns: Mapping[str, Array]) -> dict[str, "Output"]:
    from toolkit.data.grids.writer import Output

    target = forecaster.schema.with_role("target")
    unit = {"units": target.unit} if target and target.unit else {}
    name = forecaster.provenance.get("target", "the target")
    outputs, quantiles = {}, {}
    for key, values in columns.items():
        if key == PREDICTION and forecaster.labels is not None:
            outputs[key] = Output(*_classes(forecaster, values))
        elif key == PREDICTION:
            outputs[key] = Output(values.astype(float), {"long_name": f"forecast of {name}"} | unit)
        elif level := _QUANTILE.fullmatch(key):
            quantiles[float(level[1])] = values.astype(float)
        elif key.startswith("probability"):
            about = {"long_name": key.replace("_", " "), "units": "1"}
            outputs[key.replace("/", "_")] = Output(values.astype(float), about)
        elif key != "caution":
            raise ToolkitError(f"{key!r} is text, which a grid cannot hold. Write a .csv file.")
        elif (is_far := pd.notna(values) & (values != NO_PREDICTOR)).any():
            about = {"long_name": "1 where a predictor is far outside its training range"}
            outputs[key] = Output(np.where(is_far, 1, np.nan), about)
    if quantiles:
        levels, about = sorted(quantiles), {"long_name": f"quantiles of {name}"} | unit
        outputs["quantiles"] = Output(
            np.array([quantiles[level] for level in levels]), about, levels
        )
    return outputs


def _classes(forecaster: Forecaster, labels: Array) -> tuple[Array, dict[str, object]]:
    """Classes as CF flags. Those that are numbers already keep them."""
    order = np.asarray(forecaster.labels)
    codes = order if order.dtype.kind in "biuf" else np.arange(len(order))
    target = forecaster.target
    meanings = target.definition.names if isinstance(target, Categories) else ["no_event", "event"]
    attrs: dict[str, object] = {
        "long_name": f"forecast of {forecaster.provenance.get('event') or 'the class'}",
        "flag_values": codes.astype(np.float32),
        "flag_meanings": " ".join(
            re.sub(r"[^\w.+@-]+", "_", meaning).strip("_") for meaning in meanings
        ),
    }
    return np.append(codes, np.nan)[pd.Index(order.tolist(), object).get_indexer(labels)], attrs
