"""Opening a source, which may be a grid, and telling its format from its first bytes."""

import lzma
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol, TypeAlias, TypeVar, Union, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle

from toolkit.core.errors import ToolkitError
from toolkit.data.files.contents import PIECE_BYTES, Contents, Piece, ReadOptions, text_pieces
from toolkit.data.files.delimited import is_unicode, read_delimited
from toolkit.data.files.formats import (
    is_workbook,
    parquet_pieces,
    read_arrow,
    read_frame,
    read_parquet,
    read_workbook,
)
from toolkit.data.files.layout import check_bytes
from toolkit.data.files.table import Table
from toolkit.data.grids.grid import OTHER_FORMATS, Grid

if TYPE_CHECKING:
    from xarray import DataArray, Dataset


_Part: TypeAlias = Union[str, PathLike[str], "Dataset", "DataArray"]
Gridded: TypeAlias = _Part | Sequence[_Part] | Grid
Given = TypeVar("Given")
_NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def open_grid(source: object, options: ReadOptions, wanted: Collection[str] = ()) -> Grid | None:
    """Open one gridded source, or a list of them. Any other source gives None."""
    if isinstance(source, Grid):
        return source
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not any(map(is_gridded, sources)):
        if len(sources) > 1 and all(isinstance(each, str | PathLike) for each in sources):
            raise ToolkitError(f"Only NetCDF files can be read together, and {sources[0]} is none.")
        if options.units:
            raise ToolkitError("--units is for NetCDF files and xarray data sets.")
        return None
    if strays := [each for each in sources if not is_gridded(each)]:
        raise ToolkitError(f"{strays[0]!s:.200} is no NetCDF file, or does not exist.")
    try:
        import netCDF4  # noqa: F401

        from toolkit.data.grids.reader import read_grid
    except ImportError as error:
        raise ToolkitError(
            "Grids need xarray and netCDF4. In the toolkit's folder, run: pip install '.[grids]'"
        ) from error
    return read_grid(sources, options.stated_units(), wanted)


def sampled(source: Given, options: ReadOptions) -> Given | Grid:
    """Of a large grid take a sample of the cells. Any other source stays as it is."""
    grid = open_grid(source, options)
    return grid.sample() if grid else source


def grid_contents(grid: Grid) -> Contents:
    """A grid's columns. Each is read when it is first asked for."""
    from toolkit.data.grids.conventions import NAMES

    names = grid.columns

    @cache
    def load_column(position: int) -> pa.Array | np.ndarray:
        values = grid.column(names[position])
        is_plain = not isinstance(values, pd.Categorical) and values.dtype.kind in "iuf"
        return values if is_plain else pa.array(values)

    roles: dict[str, str] = {**grid.space.names, **grid.names}  # type: ignore[dict-item]
    aliases = {alias: roles[role] for role in NAMES if role in roles for alias in NAMES[role]}
    start = int(grid.fields.index[0]) * len(grid.cells) + 1
    rows = range(start, start + len(grid))
    return Contents(
        names, load_column, rows, list(grid.notes), is_typed=True, grid=grid, aliases=aliases
    )


def is_gridded(source: object) -> bool:
    if not isinstance(source, str | PathLike):
        xarray = sys.modules.get("xarray")
        return xarray is not None and isinstance(source, xarray.Dataset | xarray.DataArray)
    path = Path(source)
    try:
        if path.suffix in OTHER_FORMATS or not path.is_file():  # a pipe can be read only once
            return path.suffix in OTHER_FORMATS and path.exists()
        with path.open("rb") as file:
            return file.read(4) in _NETCDF
    except OSError:  # which the reader of tables reports
        return False


@runtime_checkable
class ArrowFrame(Protocol):
    """A data frame of any make that can hand its columns to Arrow."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Source: TypeAlias = str | PathLike[str] | pd.DataFrame | ArrowFrame | Piece | Gridded
_UNPACKING_ERRORS = (
    *(EOFError, ImportError, RuntimeError, ValueError),
    *(lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error),
)


def read_table(source: Source, options: ReadOptions | None = None) -> Table:
    """Read delimited text, Excel, Parquet, a data frame or a grid.

    Parameters
    ----------
    source : path, data frame or xarray Dataset
        "-" is standard input.
    options : ReadOptions, optional

    Returns
    -------
    Table
    """
    options = options or ReadOptions()
    piece = _fetch(open_grid(source, options) or source)
    table = Table(piece.name, _parse(piece, options, every_row=False), options)
    if not len(table):
        raise ToolkitError(f"{table.name} has column names but no rows of data.")
    return table


def read_new_rows(
    source: Source, options: ReadOptions, earlier: ReadOptions, check: Callable[[Table], None]
) -> Table:
    """Every row of a table whose columns pass `check`, empty ones too. There may be none.

    `earlier` says how a like file was saved, which counts where this one leaves a doubt. With the
    same separator it has the same decimal mark, so that no cell's value depends on another's.
    """
    piece = _fetch(open_grid(source, options) or source)
    name, data = piece.name, piece.data
    if earlier.encoding and not options.encoding and isinstance(data, bytes):
        options = options if is_unicode(data) else replace(options, encoding=earlier.encoding)
    sep = options.sep or earlier.sep
    header = earlier.header if options.header is None else options.header
    attempts = [
        replace(options, sheet=options.sheet or earlier.sheet),
        options,
        replace(options, sep=sep),
        replace(options, sep=sep, header=header, sheet=options.sheet or earlier.sheet),
    ]
    errors = {}
    for attempt in dict.fromkeys(attempts):
        try:
            contents = _parse(piece, attempt, every_row=True)
            table = Table(name, contents, attempt)
            check(table)
        except ToolkitError as error:
            errors[attempt] = error
            continue
        if earlier.decimal and not options.decimal and contents.sep == earlier.sep:
            return Table(name, contents, replace(attempt, decimal=earlier.decimal))
        return table
    raise errors[options]


def in_pieces(source: str, open_table: Callable[[Source], Table]) -> Iterator[Source]:
    """Cut a large file of text or Parquet into pieces. Any other source is one piece."""
    path = Path(source)
    if is_gridded(path) or not (path.is_file() and path.stat().st_size > PIECE_BYTES):
        yield source
        return
    with _opened(source) as file:
        if _is_parquet_file(path):
            yield from (Piece(source, each) for each in parquet_pieces(path, PIECE_BYTES))
            return
        if b"\0" in (first := next(pieces := text_pieces(file))):  # it has no plain line ends
            yield source
            return
        header_lines = open_table(Piece(source, first)).row_number(0) - 1
        header = b"".join(line + b"\n" for line in first.split(b"\n", header_lines)[:-1])
        left_out = first.count(b"\n") - header_lines
        yield Piece(source, first)
        for data in pieces:
            yield Piece(source, header + data, header_lines, left_out)
            left_out += data.count(b"\n")


def _fetch(source: Source) -> Piece:
    """The source's bytes or, where no option bears on them, its columns."""
    if isinstance(source, Piece):
        return source
    if isinstance(source, Grid):
        return Piece(source.name, grid_contents(source))
    if isinstance(source, pd.DataFrame):
        return Piece("the data frame", read_frame(source))
    if isinstance(source, ArrowFrame):
        return Piece("the data frame", read_arrow(pa.table(source)))
    if not isinstance(source, str | PathLike):
        raise ToolkitError(f"Give a data frame or a file's path, not a {type(source).__name__}.")
    name, parts, size = "standard input" if str(source) == "-" else str(source), [], 0
    with _opened(str(source)) as file:
        if _is_parquet_file(Path(source)):
            return Piece(name, read_parquet(name, Path(source)))
        check_bytes(name, Path(source).stat().st_size if Path(source).is_file() else 0)
        while part := file.read(PIECE_BYTES):
            parts.append(part)
            check_bytes(name, size := size + len(part))
    data = b"".join(parts)
    return Piece(name, read_parquet(name, pa.BufferReader(data)) if _is_parquet(data) else data)


@contextmanager
def _opened(name: str) -> Iterator[BinaryIO]:
    source = sys.stdin.buffer if name == "-" else Path(name).absolute()
    try:
        with get_handle(source, "rb", compression="infer", is_text=False) as opened:
            yield opened.handle
    except ToolkitError:
        raise
    except IsADirectoryError as error:
        raise ToolkitError(f"{name} is a directory. Name a table file inside it.") from error
    except OSError as error:
        raise ToolkitError(f"{name} cannot be read: {error.strerror or error}.") from error
    except _UNPACKING_ERRORS as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise ToolkitError(f"{name} cannot be unpacked: {cause}.") from error


def _parse(piece: Piece, options: ReadOptions, every_row: bool) -> Contents:
    if isinstance(piece.data, Contents):
        return piece.data
    if is_workbook(piece.data):
        return read_workbook(piece.name, piece.data, options, every_row)
    return read_delimited(piece.name, piece.data, options, every_row, piece.line_number)


def _is_parquet_file(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        return _is_parquet(file.read(8))


def _is_parquet(start: bytes) -> bool:
    # A CSV's first column may be named PAR1.
    return start.startswith(b"PAR1") and start[4:5] in (b"\x15", b"\x00", b"")
