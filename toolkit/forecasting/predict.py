"""`predict`: a model's forecasts for a table or a grid, with any caution beside each."""

import bz2
import gzip
import lzma
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from toolkit.core.arrays import Array, finite_column
from toolkit.core.errors import ResourceError, ToolkitError, for_caller
from toolkit.core.runs.archive import atomic_write, is_stream
from toolkit.core.text import counted
from toolkit.data.distributions import (
    LEVELS,
    chance_below,
    checked_levels,
    exceedance,
    quantile_name,
    quantiles_at,
)
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, in_pieces
from toolkit.data.forecasts import PREDICTION
from toolkit.data.new_rows import Forecasts, spread_over
from toolkit.data.predictors import Predictors, open_table
from toolkit.forecasting.cautions import empty_rows, find_cautions, in_other_units
from toolkit.forecasting.encoders import note_other_seasons
from toolkit.forecasting.forecaster import Forecaster
from toolkit.forecasting.grid_forecasts import (
    NETCDF_SUFFIXES,
    as_dataset,
    grid_for,
    parts_for,
    write_netcdf,
)
from toolkit.forecasting.inspection.effects import leading_drivers
from toolkit.forecasting.model_file import FORMAT_SUFFIXES, ModelSource, as_forecaster
from toolkit.forecasting.options import PredictOptions, takes
from toolkit.reports.files import write_csv
from toolkit.reports.progress import waiting

if TYPE_CHECKING:
    from xarray import Dataset


@takes(PredictOptions)
def predict(model: ModelSource, table: Source, options: PredictOptions) -> "pd.DataFrame | Dataset":
    """Give a table's rows with a model's forecasts beside them.

    Parameters
    ----------
    model : fitted model or path
    table : data frame, xarray Dataset, path or a list of those
        It is read by the model's schema, and any lags are made from its earlier rows. For a
        model with a delay it may hold the target too, blank where that is not yet known. An option
        for reading it overrides what the model stored.

    Returns
    -------
    DataFrame or xarray Dataset
        With the command's notes in its `attrs["notes"]`. A grid gives a Dataset of the forecasts
        alone, on its own coordinates.

    Examples
    --------
    >>> import numpy as np, pandas as pd, toolkit
    >>> wind = np.random.default_rng(0).uniform(0, 30, 100)
    >>> past = pd.DataFrame({"wind": wind, "gust": 2 * wind})
    >>> model = toolkit.fit(past, target="gust", model="linear", optimizer="cg").model
    >>> toolkit.predict(model, pd.DataFrame({"wind": [5, 20]})).round(1)
       wind  prediction
    0     5        10.0
    1    20        40.0
    """
    forecaster = as_forecaster(model)
    if grid := grid_for(forecaster, table, options.part(ReadOptions)):
        return as_dataset(forecaster, grid, partial(forecast_table, forecaster, options=options))
    forecasts = forecast_table(forecaster, table, options)
    rows = forecasts.rows()
    # A data frame keeps its own index and types, unless its members were set side by side.
    if isinstance(table, pd.DataFrame) and len(table) == len(rows):
        added = rows[list(forecasts.names().values())].set_axis(table.index)
        rows = pd.concat([table, added], axis=1)
    rows.attrs["notes"] = forecasts.notes
    return rows


def write_forecasts(
    forecaster: Forecaster,
    source: str | list[str],
    options: PredictOptions,
    output: Path | None,
    say: Callable[..., None],
    as_json: bool,
) -> dict[str, object]:
    """Forecast a file of any size in pieces, and write it to `output` or standard output.

    With `as_json` a table is forecast whole, and the document that is returned takes the place of
    standard output. `say` gets the notes.
    """
    reading = options.part(ReadOptions)
    if output and output.suffix.lower() in NETCDF_SUFFIXES:
        forecast = partial(forecast_table, forecaster, options=options)
        with waiting("predict"):
            notes = write_netcdf(forecaster, source, reading, forecast, output)
        say(*notes)
        return {"notes": notes}
    beside = output.parent if output and not is_stream(output) else None
    with tempfile.TemporaryFile(dir=beside) as spool:
        rows = ForecastRows(spool)
        with waiting("predict"):
            for piece in [source] if as_json else _pieces_of(forecaster, source, reading, say):
                forecasts = forecast_table(forecaster, piece, options)
                rows.add(forecasts)
                options = replace(options, allow_far=True)  # the first shows any change of units
        say(*rows.notes)
        if output:
            rows.save(output)
        elif not as_json:
            rows.write(sys.stdout.buffer, "")
            sys.stdout.buffer.flush()
    return {**forecasts.columns, "notes": forecasts.notes}


def _pieces_of(
    forecaster: Forecaster, source: str | list[str], reading: ReadOptions, say: Callable[..., None]
) -> Iterable[Source]:
    if grid := grid_for(forecaster, source, reading, with_target=True):
        say(*grid.notes)
        return parts_for(forecaster, grid)
    schema = forecaster.schema
    if schema.follows_rows or not isinstance(source, str):
        return [source]
    return in_pieces(
        source, lambda piece: open_table(schema, piece, reading, forecaster.columns_read)
    )


def forecast_table(forecaster: Forecaster, source: Source, options: PredictOptions) -> Forecasts:
    schema, needed = forecaster.schema, forecaster.columns_read
    new_rows = forecaster.read(source, options.part(ReadOptions))
    predictors = new_rows.predictors
    if not options.allow_far and (problem := in_other_units(schema, predictors, needed)):
        raise ToolkitError(
            f"{new_rows.name}: {problem}. Check its units, or give --allow-far to predict anyway."
        )
    answered = ~(empty_rows(schema, predictors, needed) & schema.skips_empty_rows)
    rows = predictors if answered.all() else predictors.take(np.flatnonzero(answered))
    outputs = _outputs(forecaster, rows, options)
    columns = {name: spread_over(values, answered) for name, values in outputs.items()}
    notes = list(predictors.notes)
    target = schema.with_role("target")
    if target and (unit := new_rows.table.converted_from.get(target.name)):
        notes.append(
            f"The forecasts are in {target.unit!r}, and {target.name!r} stays in {unit!r}."
        )
    for name in needed:
        notes += note_other_seasons(schema[name], predictors.frame[name])
    if schema.lead:
        columns |= new_rows.valid_time_columns(schema)
        notes.append(
            f"Each forecast is of {forecaster.provenance['target']!r} {schema.lead} later."
        )
    cautions = find_cautions(schema, predictors, needed)
    marked = np.flatnonzero(cautions != "")
    if len(marked):
        columns["caution"] = spread_over(cautions[marked], cautions != "")
        first = f"row {new_rows.row_number(marked[0])}: {cautions[marked[0]]}"
        notes.append(f"Marked {counted(len(marked), 'row')} with a caution, as in {first}.")
    forecasts = Forecasts(new_rows, columns, list(map(for_caller, notes)))
    for wanted, name in forecasts.names().items():
        if name != wanted:
            forecasts.notes.append(
                f"The table already has {wanted!r}, so the new column is {name!r}."
            )
    return forecasts


def _outputs(forecaster: Forecaster, rows: Predictors, options: PredictOptions) -> dict[str, Array]:
    values = forecaster.values(rows)
    forecast = forecaster.decision.forecast(values)
    outputs = {PREDICTION: forecaster.prediction_of(forecast)}
    if options.probability:
        outputs |= _probabilities(forecaster, rows, values)
    if len(options.quantiles) or len(options.exceeds) or len(options.below):
        outputs |= _distribution_columns(forecaster, forecast, options)
    if options.drivers and len(rows.frame):
        outputs |= leading_drivers(forecaster, rows, options.drivers)
    return outputs


def _probabilities(forecaster: Forecaster, rows: Predictors, values: Array) -> dict[str, Array]:
    chances = forecaster.probabilities(rows, values).T
    if len(chances) == 2:
        return {"probability": chances[-1]}
    names = [f"probability_{label}" for label in np.asarray(forecaster.labels).tolist()]
    return dict(zip(names, chances, strict=True))


def _distribution_columns(
    forecaster: Forecaster, forecast: Array, options: PredictOptions
) -> dict[str, Array]:
    if not forecaster.has_quantiles:
        asked = "--below needs" if len(options.below) else "--quantiles and --exceeds need"
        raise ToolkitError(f"{asked} a model fitted with --fitness crps.")
    columns: dict[str, Array] = {}
    if len(options.quantiles):
        levels = checked_levels(options.quantiles)
        quantiles = quantiles_at(forecast, LEVELS, levels)
        columns |= zip(map(quantile_name, levels), quantiles.T, strict=True)
    for side, option, given, chance in (
        ("above", "--exceeds", options.exceeds, exceedance),
        ("below", "--below", options.below, chance_below),
    ):
        for value in finite_column(given, option):
            name = f"probability_{side}_{np.format_float_positional(value, trim='-')}"
            columns[name] = chance(forecast, value)
    return columns


_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_COMPRESSORS: dict[str, Callable[[BinaryIO], object]] = {
    # With no name or time in the header, equal forecasts give equal bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
}


def check_forecast_name(path: Path) -> None:
    """Refuse a name that promises a format in which forecasts cannot be written."""
    suffix, writable = path.suffix.lower(), {*_TEXT_SUFFIXES}
    if suffix in _COMPRESSORS:
        suffix = path.with_suffix("").suffix.lower()
    else:
        writable |= {*_PARQUET_SUFFIXES, *NETCDF_SUFFIXES}
    if suffix in FORMAT_SUFFIXES - writable:
        raise ToolkitError(
            f"Cannot write {path}: give a .csv, .tsv or .parquet file, or .nc for a grid. "
            "To compress a .csv or .tsv file, add .gz, .bz2 or .xz."
        )


class ForecastRows:
    """A file's rows with their forecasts.

    All but the last piece wait in a temporary file. Nothing is then written unless every row could
    be read, and a column that only a late row needs, such as `caution`, is known from the start.
    """

    def __init__(self, spool: BinaryIO) -> None:
        self._spool, self._last = spool, pd.DataFrame()
        self._samples: list[pd.DataFrame] = []
        self._notes: dict[str, str] = {}
        self._sep, self._decimal = ",", "."

    def add(self, forecasts: Forecasts) -> None:
        if self._samples:
            try:
                pickle.dump(self._last, self._spool, pickle.HIGHEST_PROTOCOL)
            except OSError as error:
                raise ResourceError(f"Cannot write a temporary file: {error.strerror}.") from error
        self._last = forecasts.rows()
        self._samples.append(_sample(self._last))
        self._sep, self._decimal = forecasts.punctuation
        for note in forecasts.notes:
            where = ""
            if len(self._samples) > 1:
                where = f"From row {forecasts.new_rows.row_number(0)} on: "
            self._notes.setdefault(re.sub(r"\d[\d,]*", "", note) if where else note, where + note)

    @property
    def notes(self) -> list[str]:
        if len(self._samples) == 1 or not self._notes:
            return list(self._notes.values())
        caveat = (
            f"The file was read in {len(self._samples)} pieces, and any count is for one of them."
        )
        return [caveat, *self._notes.values()]

    def save(self, path: Path) -> None:
        """Write them atomically, in the format that the name says."""
        suffix = path.suffix.lower()
        with atomic_write(path) as file:
            if suffix in _COMPRESSORS:
                with cast(BinaryIO, _COMPRESSORS[suffix](file)) as compressed:
                    self.write(compressed, path.with_suffix("").suffix.lower())
            else:
                self.write(file, suffix)

    def write(self, file: BinaryIO, suffix: str) -> None:
        if suffix in _PARQUET_SUFFIXES:
            self._write_parquet(file)
            return
        sep = self._separator(suffix)
        for number, rows in enumerate(self._pieces()):
            for name in rows.columns[rows.dtypes == "object"]:  # lists and bytes, from Parquet
                rows[name] = rows[name].map(str, na_action="ignore")
            write_csv(rows, file, sep, self._decimal, header=not number)

    def _separator(self, suffix: str) -> str:
        if suffix == ".tsv" or (suffix != ".csv" and self._sep == "\t"):
            return "\t"
        if self._sep in (",", ";"):
            return self._sep
        # The cells are as the user wrote them, so the output keeps their decimal mark.
        return ";" if self._decimal == "," else ","

    def _write_parquet(self, file: BinaryIO) -> None:
        shared = self._last.columns[self._last.columns.duplicated()]
        if len(shared):
            raise ToolkitError(
                f"Parquet cannot hold two columns named {shared[0]!r}. Write a .csv."
            )
        schemas = [pa.Schema.from_pandas(sample, preserve_index=False) for sample in self._samples]
        schemas.sort(key=len, reverse=True)
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        with pq.ParquetWriter(file, schema) as writer:
            for rows in self._pieces():
                writer.write_table(pa.Table.from_pandas(rows, schema, preserve_index=False))

    def _pieces(self) -> Iterator[pd.DataFrame]:
        names = max((sample.columns for sample in self._samples), key=len)
        self._spool.seek(0)
        for later in reversed(range(len(self._samples))):
            rows = pickle.load(self._spool) if later else self._last
            yield rows.assign(**dict.fromkeys(names[rows.shape[1] :]))


def _sample(rows: pd.DataFrame) -> pd.DataFrame:
    """A few rows that show the type of every column, even of one that is mostly empty."""
    places = {column.notna().to_numpy().argmax() for _, column in rows.items() if len(column)}
    return rows.iloc[sorted(places)]
