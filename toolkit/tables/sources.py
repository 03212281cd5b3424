"""Opening a source, and telling its format from its first bytes."""

import lzma
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle

from toolkit.errors import ToolkitError
from toolkit.grids.grid import Grid
from toolkit.tables.contents import Contents, ReadOptions
from toolkit.tables.delimited import is_unicode, read_delimited
from toolkit.tables.frames import read_arrow, read_frame, read_parquet
from toolkit.tables.gridded import Gridded, grid_contents, open_grid
from toolkit.tables.layout import MAX_BYTES, check_bytes
from toolkit.tables.table import Table
from toolkit.tables.workbook import is_workbook, read_workbook


@runtime_checkable
class ArrowFrame(Protocol):
    """A data frame of any make that can hand its columns to Arrow."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Source: TypeAlias = str | PathLike[str] | pd.DataFrame | ArrowFrame | Gridded
_UNPACKING_ERRORS = (
    *(EOFError, ImportError, RuntimeError, ValueError),
    *(lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error),
)


def read_table(source: Source, options: ReadOptions | None = None) -> Table:
    """Read delimited text, Excel, Parquet, a data frame or a grid. "-" is standard input."""
    options = options or ReadOptions()
    name, data = _fetch(open_grid(source, options) or source)
    table = Table(name, _parse(name, data, options, every_row=False), options)
    if not len(table):
        raise ToolkitError(f"{name} has column names but no rows of data.")
    return table


def read_new_rows(
    source: Source, options: ReadOptions, earlier: ReadOptions, check: Callable[[Table], None]
) -> Table:
    """Every row of a table whose columns pass `check`, empty ones too. There may be none.

    `earlier` says how a like file was saved, which counts where this one leaves a doubt. With the
    same separator it has the same decimal mark, so that no cell's value depends on another's.
    """
    name, data = _fetch(open_grid(source, options) or source)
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
            contents = _parse(name, data, attempt, every_row=True)
            table = Table(name, contents, attempt)
            check(table)
        except ToolkitError as error:
            errors[attempt] = error
            continue
        if earlier.decimal and not options.decimal and contents.sep == earlier.sep:
            return Table(name, contents, replace(attempt, decimal=earlier.decimal))
        return table
    raise errors[options]


def _fetch(source: Source) -> tuple[str, bytes | Contents]:
    """The source's name, and its bytes or, where no option bears on them, its columns."""
    if isinstance(source, Grid):
        return source.name, grid_contents(source)
    if isinstance(source, pd.DataFrame):
        return "the data frame", read_frame(source)
    if isinstance(source, ArrowFrame):
        return "the data frame", read_arrow(pa.table(source))
    if not isinstance(source, str | PathLike):
        raise ToolkitError(f"Give a data frame or a file's path, not a {type(source).__name__}.")
    name = "standard input" if str(source) == "-" else str(source)
    try:
        if str(source) == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        elif _is_parquet_file(Path(source)):
            return name, read_parquet(name, Path(source))
        else:
            data = _unpacked(name, Path(source))
    except IsADirectoryError as error:
        raise ToolkitError(f"{name} is a directory. Name a table file inside it.") from error
    except OSError as error:
        raise ToolkitError(f"{name} cannot be read: {error.strerror or error}.") from error
    check_bytes(name, len(data))
    return name, read_parquet(name, pa.BufferReader(data)) if _is_parquet(data) else data


def _unpacked(name: str, path: Path) -> bytes:
    check_bytes(name, path.stat().st_size)
    pieces, size = [], 0
    try:
        with get_handle(path.absolute(), "rb", compression="infer", is_text=False) as opened:
            while size <= MAX_BYTES and (piece := opened.handle.read(2**24)):
                pieces.append(piece)
                size += len(piece)
    except _UNPACKING_ERRORS as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise ToolkitError(f"{name} cannot be unpacked: {cause}.") from error
    return b"".join(pieces)


def _parse(name: str, data: bytes | Contents, options: ReadOptions, every_row: bool) -> Contents:
    if isinstance(data, Contents):
        return data
    read = read_workbook if is_workbook(data) else read_delimited
    return read(name, data, options, every_row)


def _is_parquet_file(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        return _is_parquet(file.read(8))


def _is_parquet(start: bytes) -> bool:
    # A CSV's first column may be named PAR1.
    return start.startswith(b"PAR1") and start[4:5] in (b"\x15", b"\x00", b"")
