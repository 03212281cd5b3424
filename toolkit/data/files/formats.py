"""Tables whose cells have types: Excel workbooks, data frames, Arrow tables and Parquet files."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless
from toolkit.data.files.cells import decimal_marks
from toolkit.data.files.contents import ArrowFrame, Contents, ReadOptions, quote
from toolkit.data.files.layout import arrange, check_bytes, check_size, is_value

if TYPE_CHECKING:
    import polars

_SOME_ROWS = 2_000


def read_frame(frame: pd.DataFrame, decimal: str = ".") -> Contents:
    """A data frame's columns, after those levels of its index that have a name or hold times.

    Numbers that lie among text become text with the mark `decimal`, by which they will be read.
    """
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
            return _from_pandas(pd.Series([*levels.values()][position]), decimal)
        column = frame.iloc[:, position - len(levels)]
        is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
        return column.to_numpy() if is_plain else _from_pandas(column, decimal)

    return _typed_contents([*levels, *names], load_column, len(frame), tuple(levels))


def read_arrow(frame: ArrowFrame, decimal: str) -> Contents:
    """A data frame of another make, such as Polars."""
    if hasattr(frame, "get_columns"):  # Polars, which has some types that Arrow lacks
        series = frame.get_columns()
        names = [_column_name(column.name, i) for i, column in enumerate(series)]
        rows = len(series[0]) if series else 0
        return _typed_contents(
            names, lambda position: _from_polars(series[position], decimal), rows
        )
    table = pa.table(frame)
    names = [_column_name(name, i) for i, name in enumerate(table.column_names)]
    return _typed_contents(names, lambda position: _one_array(table.column(position)), len(table))


def read_parquet(name: str, source: Path | pa.BufferReader) -> Contents:
    """A Parquet file, of which a column is read only when it is asked for."""
    with _unless_damaged(name):
        file = pq.ParquetFile(source)
    check_size(name, file.metadata.num_rows, len(file.schema_arrow))

    def first_rows(field: str) -> pa.Array:
        batch = next(file.iter_batches(_SOME_ROWS, columns=[field]), None)
        return batch.column(field) if batch else pa.nulls(0)

    whole = _parquet_contents(name, file, lambda field: file.read([field]).column(field))
    return replace(whole, load_some=_parquet_contents(name, file, first_rows).load_column)


def parquet_pieces(path: Path, most_bytes: int) -> Iterator[Contents]:
    """A Parquet file's rows, about `most_bytes` at a time."""
    with _unless_damaged(str(path)):
        file, first = pq.ParquetFile(path, buffer_size=2**20), 1
        for batch in file.iter_batches(most_bytes // (8 * len(file.schema_arrow)) + 1):
            contents = _parquet_contents(str(path), file, batch.column)
            yield replace(contents, row_numbers=range(first, first + len(batch)))
            first += len(batch)


@contextmanager
def _unless_damaged(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        message = f"{name} is a damaged or incomplete Parquet file. Write or copy it again."
        raise ToolkitError(message) from error


def _parquet_contents(name: str, file: pq.ParquetFile, read: Callable[[str], pa.Array]) -> Contents:
    with _unless_damaged(name):
        schema, from_pandas = file.schema_arrow, file.schema_arrow.pandas_metadata or {}
    categoricals = {
        column["field_name"]: column["metadata"]["ordered"]
        for column in from_pandas.get("columns", [])
        if column["pandas_type"] == "categorical"
    }

    def load_column(position: int) -> pa.Array:
        field = schema.field(position)
        with _unless_damaged(name):
            column = _one_array(read(field.name))
        if field.name in categoricals and not pa.types.is_dictionary(column.type):
            # Parquet keeps only categories of text as such.
            return pa.array(pd.Categorical(column.to_pandas(), ordered=categoricals[field.name]))
        return _period_starts(column, field)

    names = [_column_name(stored, i) for i, stored in enumerate(schema.names)]
    index = from_pandas.get("index_columns", [])
    in_index = tuple(names[i] for i, stored in enumerate(schema.names) if stored in index)
    return _typed_contents(names, load_column, file.metadata.num_rows, in_index)


def _typed_contents(
    names: list[str],
    load_column: Callable[[int], pa.Array | np.ndarray],
    rows: int,
    index: tuple[str, ...] = (),
) -> Contents:
    return Contents(names, load_column, range(1, rows + 1), [], index=index, is_typed=True)


def _column_name(stored: object, position: int) -> str:
    return str(stored).strip() or f"column_{position + 1}"


def _from_pandas(column: pd.Series, decimal: str = ".") -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = pa.array(column.cat.codes.to_numpy(), mask=column.isna().to_numpy())
        labels = _from_pandas(pd.Series(column.cat.categories), decimal)
        return pa.DictionaryArray.from_arrays(codes, labels, ordered=column.cat.ordered)
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(np.asarray(column))
    if column.dtype == object:
        column = column.infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    try:
        if not isinstance(column.dtype, pd.IntervalDtype):
            return _one_array(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        pass  # Numbers mixed with words are read as a file's cells are.

    def as_text(cell: object) -> str:
        is_fraction = isinstance(cell, float | np.floating | Decimal)
        return str(cell).replace(".", decimal) if is_fraction else str(cell)

    return pa.array(column.astype(object).map(as_text, na_action="ignore"), pa.large_string())


def _from_polars(column: "polars.Series", decimal: str) -> pa.Array:
    if not column.dtype.is_object():  # of which Arrow would get the addresses
        with suppress(pa.ArrowException):
            return _one_array(pa.chunked_array(column))
    return _from_pandas(pd.Series(column.to_list(), dtype=object), decimal)


def _one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and without the view types, which few of Arrow's functions take."""
    kind = column.type
    if pa.types.is_string_view(kind):
        column = column.cast(pa.large_string())
    elif pa.types.is_binary_view(kind):
        column = column.cast(pa.large_binary())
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


def read_workbook(name: str, data: bytes, options: ReadOptions, every_row: bool) -> Contents:
    """One sheet of an Excel or OpenDocument workbook."""
    try:
        return _read_sheet(name, data, options, every_row)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise ToolkitError(
            f"{name} is damaged, locked or not a workbook. Unpack it, or save it again."
        ) from error


def _read_sheet(name: str, data: bytes, options: ReadOptions, every_row: bool) -> Contents:
    archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
    if archive:
        check_bytes(name, sum(member.file_size for member in archive.infolist()))
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    title, *others = _choose_sheets(name, workbook, options.sheet)
    sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
    check_size(name, sheet.height, sheet.width)
    stored = sheet.to_python(skip_empty_area=False)
    if not options.decimal:
        _check_numbers_stored_as_text(name, stored)
    grid = [[_cell_text(cell, options.decimal or ".") for cell in row] for row in stored]
    for row, column, error in _error_cells(archive, title) if archive else ():
        if row < len(grid) and column < len(grid[row]):
            grid[row][column] = error
    with suppress(MergedCellsNotSupported):  # in OpenDocument
        for (top, column), (bottom, _) in sheet.merged_cell_ranges:
            for cells in grid[top + 1 : bottom + 1] if column < len(grid[0]) else ():
                if any(map(is_value, cells)):  # unlike a header's second row
                    cells[column] = grid[top][column]
    contents = arrange(name, enumerate(grid, start=1), options, None, every_row)
    if others:
        rest = ", ".join(map(quote, others))
        contents.notes.append(f"Sheet {quote(title)} was read. For {rest}, give --sheet.")
    return contents


def _choose_sheets(name: str, workbook: CalamineWorkbook, wanted: str | None) -> list[str]:
    """The sheet that was asked for, or else every visible one that has cells."""
    titles = workbook.sheet_names
    if wanted is not None:
        chosen = [title for title in titles if caseless(title) == caseless(str(wanted))]
        chosen += [title for i, title in enumerate(titles, start=1) if str(i) == str(wanted)]
        if not chosen:
            offered = ", ".join(map(quote, titles))
            raise ToolkitError(f"{name} has no sheet {wanted!r}. Give --sheet one of {offered}.")
        return chosen[:1]
    visible = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if filled := [title for title in visible if sheet(title).height]:
        return filled
    raise ToolkitError(f"{name} is empty.")


def _check_numbers_stored_as_text(name: str, rows: list[list]) -> None:
    """Next to the text "12,5", the text "1.200" is probably not 1.2."""
    texts = {cell.strip() for row in rows for cell in row if isinstance(cell, str)}
    grouped = [text for text in texts if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text)]
    if grouped and "," in decimal_marks(pa.array(list(texts))):
        raise ToolkitError(
            f"{name}: the text {quote(min(grouped))} may have a decimal or a thousands mark. "
            "Give --decimal '.' or ','."
        )


def _cell_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _error_cells(archive: zipfile.ZipFile, title: str) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of cells such as #DIV/0!, which calamine reports as empty."""
    if "xl/workbook.xml" not in archive.namelist():
        return
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == title)
    link = next(value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(relation.attrib["Target"] for relation in links if relation.get("Id") == link)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if b't="e"' not in xml:
        return
    for cell in ElementTree.fromstring(xml).iterfind(".//{*}c[@t='e']"):
        if place := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", "")):
            column = sum(26**i * (ord(letter) - 64) for i, letter in enumerate(place[1][::-1]))
            yield int(place[2]) - 1, column - 1, cell.findtext("{*}v") or "#VALUE!"
