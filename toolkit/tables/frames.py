"""Tables whose columns already have types: data frames, Arrow tables and Parquet files."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from toolkit.errors import ToolkitError
from toolkit.tables.contents import Contents
from toolkit.tables.layout import check_size

_SOME_ROWS = 2_000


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

    def load_column(position: int) -> pa.Array | np.ndarray:
        if position < len(levels):
            return _from_pandas(pd.Series([*levels.values()][position]))
        column = frame.iloc[:, position - len(levels)]
        is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
        return column.to_numpy() if is_plain else _from_pandas(column)

    return _typed([*levels, *names], load_column, len(frame), tuple(levels))


def read_arrow(table: pa.Table) -> Contents:
    """An Arrow table, which is how a data frame of another make, such as Polars, arrives."""
    names = [_column_name(name, i) for i, name in enumerate(table.column_names)]
    return _typed(names, lambda position: _whole(table.column(position)), len(table))


def read_parquet(name: str, source: Path | pa.BufferReader) -> Contents:
    """A Parquet file, of which a column is read only when it is asked for."""
    with _unless_damaged(name):
        file = pq.ParquetFile(source)
    check_size(name, file.metadata.num_rows, len(file.schema_arrow))

    def first_rows(field: str) -> pa.Array:
        batch = next(file.iter_batches(_SOME_ROWS, columns=[field]), None)
        return batch.column(field) if batch else pa.nulls(0)

    whole = _of_parquet(name, file, lambda field: file.read([field]).column(field))
    return replace(whole, load_some=_of_parquet(name, file, first_rows).load_column)


def parquet_pieces(path: Path, most_bytes: int) -> Iterator[Contents]:
    with _unless_damaged(str(path)):
        file, first = pq.ParquetFile(path, buffer_size=2**20), 1
        for batch in file.iter_batches(most_bytes // (8 * len(file.schema_arrow)) + 1):
            contents = _of_parquet(str(path), file, batch.column)
            yield replace(contents, row_numbers=range(first, first + len(batch)))
            first += len(batch)


@contextmanager
def _unless_damaged(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        message = f"{name} is a damaged or incomplete Parquet file. Write or copy it again."
        raise ToolkitError(message) from error


def _of_parquet(name: str, file: pq.ParquetFile, read: Callable[[str], pa.Array]) -> Contents:
    with _unless_damaged(name):
        schema, from_pandas = file.schema_arrow, file.schema_arrow.pandas_metadata or {}
    categoricals = {
        each["field_name"]: each["metadata"]["ordered"]
        for each in from_pandas.get("columns", [])
        if each["pandas_type"] == "categorical"
    }

    def load_column(position: int) -> pa.Array:
        field = schema.field(position)
        with _unless_damaged(name):
            column = _whole(read(field.name))
        if field.name in categoricals and not pa.types.is_dictionary(column.type):
            # Parquet keeps only categories of text as such.
            return pa.array(pd.Categorical(column.to_pandas(), ordered=categoricals[field.name]))
        return _period_starts(column, field)

    names = [_column_name(stored, i) for i, stored in enumerate(schema.names)]
    index = from_pandas.get("index_columns", [])
    in_index = tuple(names[i] for i, stored in enumerate(schema.names) if stored in index)
    return _typed(names, load_column, file.metadata.num_rows, in_index)


def _typed(
    names: list[str],
    load_column: Callable[[int], pa.Array | np.ndarray],
    rows: int,
    index: tuple[str, ...] = (),
) -> Contents:
    return Contents(names, load_column, range(1, rows + 1), [], index=index, is_typed=True)


def _column_name(stored: object, position: int) -> str:
    return str(stored).strip() or f"column_{position + 1}"


def _from_pandas(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = pa.array(column.cat.codes.to_numpy(), mask=column.isna().to_numpy())
        labels = _from_pandas(pd.Series(column.cat.categories))
        return pa.DictionaryArray.from_arrays(codes, labels, ordered=column.cat.ordered)
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(np.asarray(column))
    if column.dtype == object:
        column = column.infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    try:
        if not isinstance(column.dtype, pd.IntervalDtype):
            return _whole(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        pass  # Numbers mixed with words are read as a file's cells are.
    return pa.array(column.astype(object).map(str, na_action="ignore"), pa.large_string())


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and without `string_view`, which few of Arrow's functions take."""
    kind = column.type
    if pa.types.is_string_view(kind):
        column = column.cast(pa.large_string())
    elif pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        column = column.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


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
