"""Tables whose columns already have types: data frames and Parquet files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from toolkit.errors import ToolkitError
from toolkit.tables.contents import Contents
from toolkit.tables.layout import check_size


def read_frame(frame: pd.DataFrame) -> Contents:
    """A data frame's columns, after those levels of its index that have a name or hold times."""
    names = [_column_name(name, i) for i, name in enumerate(frame.columns)]
    levels = {}
    for number, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(number)
        if name is None and level.inferred_type in ("datetime64", "datetime", "date", "period"):
            name = "index"
        if name is not None and str(name) not in names:
            levels[str(name)] = level

    def load_column(position: int) -> pa.Array:
        if position < len(levels):
            return _from_pandas(pd.Series([*levels.values()][position]))
        return _from_pandas(frame.iloc[:, position - len(levels)])

    rows = np.arange(1, len(frame) + 1)
    return Contents([*levels, *names], load_column, rows, notes=[], index=tuple(levels))


def read_parquet(name: str, source: Path | pa.BufferReader) -> Contents:
    """A Parquet file, of which a column is read only when it is asked for."""
    damaged = f"{name} is a damaged or incomplete Parquet file. Write or copy it again."
    try:
        file = pq.ParquetFile(source)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ToolkitError(damaged) from error
    schema, rows = file.schema_arrow, file.metadata.num_rows
    check_size(name, rows, len(schema))

    def load_column(position: int) -> pa.Array:
        field = schema.field(position)
        try:
            column = _plain(file.read([field.name]).column(field.name))
        except (pa.ArrowException, OSError) as error:
            raise ToolkitError(damaged) from error
        return _period_starts(column, field)

    names = [_column_name(stored, i) for i, stored in enumerate(schema.names)]
    in_index = tuple(names[i] for i, stored in enumerate(schema.names) if stored in index)
    return Contents(names, load_column, np.arange(1, rows + 1), notes=[], index=in_index)


def _column_name(stored: object, position: int) -> str:
    return str(stored).strip() or f"column_{position + 1}"


def _from_pandas(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype):
        column = pd.Series(np.asarray(column))
    if column.dtype == object:
        column = column.infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    try:
        if not isinstance(column.dtype, pd.IntervalDtype):
            return _plain(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        pass  # Numbers mixed with words are read as a file's cells are.
    return pa.array(column.astype(object).map(str, na_action="ignore"), pa.large_string())


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _period_starts(column: pa.Array, field: pa.Field) -> pa.Array:
    """pandas stores periods as counts, and Arrow knows their type only once pandas has told it."""
    metadata = field.metadata or {}
    if getattr(field.type, "extension_name", None) == "pandas.period":
        frequency, column = field.type.freq, column.storage
    elif metadata.get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return column
    counts = column.fill_null(pd.NaT.value).to_numpy()
    return _from_pandas(pd.Series(pd.PeriodIndex.from_ordinals(counts, freq=frequency)))
