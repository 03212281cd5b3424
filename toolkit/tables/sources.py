"""Opening a source, and telling its format from its first bytes."""

import lzma
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO, Protocol, TypeAlias, runtime_checkable

import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle

from toolkit.errors import ToolkitError
from toolkit.grids.grid import Grid
from toolkit.tables.contents import Contents, ReadOptions
from toolkit.tables.delimited import is_unicode, read_delimited
from toolkit.tables.frames import parquet_pieces, read_arrow, read_frame, read_parquet
from toolkit.tables.gridded import Gridded, grid_contents, is_gridded, open_grid
from toolkit.tables.layout import check_bytes
from toolkit.tables.pieces import PIECE_BYTES, Piece, text_pieces
from toolkit.tables.table import Table
from toolkit.tables.workbook import is_workbook, read_workbook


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
