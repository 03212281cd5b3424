"""Opening whatever is given as a table: a file, a data frame, a grid or a registered data set."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, TypeAlias, TypeVar, Union, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from toolkit.core.errors import ToolkitError
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.text import as_number, listed
from toolkit.data.datasets import Dataset, load_dataset
from toolkit.data.files.cells import names_member
from toolkit.data.files.contents import (
    PIECE_BYTES,
    ArrowFrame,
    Contents,
    Piece,
    ReadOptions,
    text_pieces,
)
from toolkit.data.files.delimited import is_unicode, read_delimited
from toolkit.data.files.descriptions import units_in_cells, units_in_headers
from toolkit.data.files.formats import (
    parquet_pieces,
    read_arrow,
    read_frame,
    read_parquet,
    read_workbook,
)
from toolkit.data.files.joins import as_one
from toolkit.data.files.layout import check_bytes
from toolkit.data.files.table import Table
from toolkit.data.grids.grid import OTHER_FORMATS, Grid
from toolkit.data.identity import EVERYTHING, InUse, names_within, units_within
from toolkit.data.times import lead_column
from toolkit.data.units import are_same

if TYPE_CHECKING:
    import xarray


_GridPart: TypeAlias = Union[str, PathLike[str], "xarray.Dataset", "xarray.DataArray"]
Gridded: TypeAlias = _GridPart | Sequence[_GridPart] | Grid
Source: TypeAlias = (
    str
    | PathLike[str]
    | pd.DataFrame
    | ArrowFrame
    | Dataset
    | Piece
    | Gridded
    | Sequence[_GridPart | pd.DataFrame | ArrowFrame]
)
Given = TypeVar("Given")

# A format is told from its first bytes, since standard input has no name to tell it by.
_NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_TAR = re.compile(rb"(?s).{257}ustar(\x0000|  \x00)")
_DECOMPRESSORS: dict[bytes, Callable] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": partial(pa.CompressedInputStream, compression="zstd"),
}
_FIRST_BYTES = 512
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_UNPACKING_ERRORS = (
    EOFError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_table(
    source: Source, options: ReadOptions | None = None, in_use: InUse = EVERYTHING
) -> Table:
    """Read delimited text, Excel, Parquet, a data frame, a grid or a registered data set.

    Parameters
    ----------
    source : path, name, data frame, Dataset or xarray Dataset
        "-" is standard input, and a name such as "hail" is a registered data set. A list
        of files or data frames is stacked and joined.
    options : ReadOptions, optional
    in_use : InUse, optional
        The columns that will be read, and so the variables to join. By default, all.

    Returns
    -------
    Table
    """
    options = options or ReadOptions()
    return _read_pieces(_open_pieces(source, options, in_use), options, in_use)


def read_cells(source: Source, is_numeric: Callable[[str], bool], advice: str) -> pd.DataFrame:
    """Read some columns as numbers and the rest as written, for a caller with no `ReadOptions`."""
    table = read_table(source)
    try:
        numbers = {name: table.numbers(name) for name in table.columns if is_numeric(name)}
    except ToolkitError as error:
        cause = str(error).rsplit(". ", 1)[0]  # the remedy names those options
        raise ToolkitError(f"{cause}. Correct the file: {advice}.") from None
    return table.cells().assign(**numbers)


def _read_pieces(pieces: Sequence[Piece], options: ReadOptions, in_use: InUse) -> Table:
    tables = [Table(p.name, _parse(p, options, every_row=False), options) for p in pieces]
    _settle_codes(tables)
    table = _as_one(tables, in_use)
    if not len(table):
        raise ToolkitError(f"{table.name} has column names but no rows of data.")
    return table


def _open_pieces(source: Source, options: ReadOptions, in_use: InUse = EVERYTHING) -> list[Piece]:
    if grid := open_grid(source, options, in_use):
        return [_fetch(grid)]
    pieces = _fetch_all(source)
    _refuse_unused_options(pieces, options)
    return pieces


def _refuse_unused_options(pieces: Collection[Piece], options: ReadOptions) -> None:
    """Refuse an option for a file's layout that bears on none of the tables."""
    files = [piece.data for piece in pieces if isinstance(piece.data, bytes)]
    are_workbooks = [data.startswith((_ZIP, _OLD_EXCEL)) for data in files]
    for name, formats, is_used in [
        ("sep", "delimited text", not all(are_workbooks)),
        ("encoding", "delimited text", not all(are_workbooks)),
        ("sheet", "an Excel file", any(are_workbooks)),
        ("header", "delimited text or an Excel file", bool(files)),
    ]:
        if getattr(options, name) is not None and not is_used:
            raise ToolkitError(f"--{name} is only for {formats}, and none was given. Leave it out.")


def _settle_codes(tables: Sequence[Table], settled: Collection[str] = ()) -> None:
    """Read a missing code with a comma as a number, or as a cell's text. It is never a list."""
    for code in tables[0].options.missing:
        parts = [part.strip() for part in code.split(",")]
        if len(parts) == 1 or code in settled or np.isnan(list(map(as_number, parts))).all():
            continue
        with_point = code.replace(",", ".")
        is_number = np.isfinite(as_number(with_point))
        if is_number and any(table.decimal == "," for table in tables):
            for table in tables:
                table.options = replace(table.options, missing=(*table.options.missing, with_point))
        elif not any(table.has_cell(code) for table in tables):
            advice = f"For several, repeat the option, or in Python give the list {parts}"
            if is_number:
                advice += f". For one number, write {with_point} or {''.join(parts)}"
            raise ToolkitError(
                f"No cell is {code!r}, and --missing takes one code at a time. {advice}."
            )


def read_new_rows(
    source: Source,
    options: ReadOptions,
    earlier: ReadOptions,
    check: Callable[[Table], None],
    in_use: InUse = EVERYTHING,
) -> Table:
    """Every row of a table whose columns pass `check`, empty ones too. There may be none.

    `earlier` says how a like file was saved, which counts where this one leaves a doubt. With the
    same separator it has the same decimal mark, and no cell's value depends on another's.
    """
    pieces = _open_pieces(source, options)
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
            tables = [_later_table(piece, attempt, earlier) for piece in pieces]
            _settle_codes(tables, settled=earlier.missing)
            table = _as_one(tables, in_use, earlier)
            check(table)
        except ToolkitError as error:
            errors[attempt] = error
        else:
            return table
    raise errors[options]


def _later_table(piece: Piece, options: ReadOptions, earlier: ReadOptions) -> Table:
    is_text = isinstance(piece.data, bytes)
    if (
        is_text
        and earlier.encoding
        and not (options.encoding or is_unicode(cast(bytes, piece.data)))
    ):
        options = replace(options, encoding=earlier.encoding)
    contents = _parse(piece, options, every_row=True)
    # The separator of a single column is only a guess from its cells.
    is_alike = contents.sep == earlier.sep or (contents.sep and len(contents.columns) == 1)
    if earlier.decimal and not options.decimal and is_alike:
        options = replace(options, decimal=earlier.decimal)
        if contents.sep is None:  # Its stored numbers were written out with another mark.
            contents = _parse(piece, options, every_row=True)
    return Table(piece.name, contents, options, infers=False)


def _as_one(tables: Sequence[Table], in_use: InUse, earlier: ReadOptions | None = None) -> Table:
    table, unstated = tables[0], earlier.stated_units() if earlier else {}
    if not table.grid:
        _state_units(tables, unstated, in_use)
        in_headers = units_in_headers(tables, in_use)
        for name, unit in in_headers.items():
            for part in (part for part in tables if name in part.columns):
                part.units = {name: unit, **part.units}
        unstated = in_headers | unstated | table.options.stated_units()
    is_a_source = names_within(table.name, in_use.terms)
    may_change = not table.grid and (is_a_source or any(map(names_member, table.columns)))
    if len(tables) > 1 or table.units or may_change:
        table = as_one(tables, in_use)
        _remember_units(table, tables, unstated)
    for name in table.options.categorical:
        table.find(name)
    return table


def _state_units(tables: Sequence[Table], earlier: Mapping[str, str], in_use: InUse) -> None:
    """`--units` outranks a row or a column of units, which outranks those of the training file."""
    declared = tables[0].options.stated_units()
    for name in declared:
        spellings = [(t, n) for t in tables for n in (name, *names_within(t.name, [name]).values())]
        if not any(table.has(spelling) for table, spelling in spellings):
            tables[0].find(name)
    for table in tables:
        usual, given = (
            {
                table.find(name): unit
                for name, unit in units_within(table.name, units, in_use).items()
                if table.has(name)
            }
            for units in (earlier, declared)
        )
        if len(tables) > 1 or usual or in_use.units:
            usual |= {n: found[0] for n, found in units_in_cells(table).items() if len(found) == 1}
        if usual or given:
            table.units = {**usual, **table.units, **given}
            lead = lead_column(table) or ""  # which is read as spans of time, by the options
            if (unit := table.units.pop(lead, None)) and lead in usual.keys() - given.keys():
                table.options = replace(
                    table.options, units=(f"{lead}={unit}", *table.options.units)
                )


def _remember_units(table: Table, parts: Sequence[Table], unstated: Mapping[str, str]) -> None:
    """Keep the units that were converted from, in which a later file that states none is read.

    `unstated` has those that hold without a row or a column of units.
    """
    written = dict.fromkeys(pair for part in parts for pair in part.units.items())
    counts = Counter(name for name, _ in written)
    converted = [f"{n}={u}" for n, u in written if counts[n] == 1 and table.units.get(n) != u]
    table.options = replace(table.options, units=(*table.options.units, *converted))
    table.converted_from = {
        table.find(name): unit
        for name, unit in unstated.items()
        if table.has(name) and not are_same(unit, table.units.get(table.find(name)))
    }


def in_pieces(source: str, open_table: Callable[[Source], Table]) -> Iterator[Source]:
    """Cut a large file of text or Parquet into pieces. Any other source is one piece."""
    path = Path(source)
    if is_gridded(path) or not (path.is_file() and path.stat().st_size > PIECE_BYTES):
        yield source
        return
    with _opened(source) as file:
        if _is_parquet_file(path):
            pieces_of_rows = (Piece(source, rows) for rows in parquet_pieces(path, PIECE_BYTES))
            start = next(pieces_of_rows)
            yield from [source] if _is_long(open_table(start)) else chain([start], pieces_of_rows)
            return
        pieces = text_pieces(file)
        first = next(pieces)
        # Some encodings have no plain line ends.
        if b"\0" in first or _is_long(table := open_table(Piece(source, first))):
            yield source
            return
        header_lines = table.row_number(0) - 1
        header = b"".join(line + b"\n" for line in first.split(b"\n", header_lines)[:-1])
        left_out = first.count(b"\n") - header_lines
        yield Piece(source, first)
        for data in pieces:
            yield Piece(source, header + data, header_lines, left_out)
            left_out += data.count(b"\n")


def _is_long(piece: Table) -> bool:
    """An ensemble in long form cannot be cut, as a case's members may lie anywhere in the file."""
    return bool(piece.families)


def is_dataset(source: object) -> bool:
    """Tell whether a source is a data set, or the name of one, and so knows its target."""
    return isinstance(source, Dataset) or names_dataset(source)


def names_dataset(source: object, folder: Path = Path()) -> bool:
    """Tell whether a source is the name of a registered data set, and not a path in `folder`."""
    if not isinstance(source, str) or source == "-" or Path(source).name != source:
        return False
    try:
        is_file = (folder / source).is_file()
    except OSError:  # which the reader of tables reports
        return False
    if is_file and Path(source).suffix:  # most commands need not list the data sets
        return False
    if source not in catalogue.entries("dataset"):
        return False
    if is_file:
        raise ToolkitError(
            f"{source} is both a file and a registered data set. Write ./{source} for the file, "
            "or rename the file to use the data set."
        )
    return True


def open_grid(source: object, options: ReadOptions, in_use: InUse = EVERYTHING) -> Grid | None:
    """Open one gridded source, or a list of them. Any other source gives None."""
    if isinstance(source, Grid):
        return source
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not any(map(is_gridded, sources)):
        return None
    of_tables = replace(options, units=(), categorical=())
    pieces = {place: _fetch(part) for place, part in enumerate(sources) if not is_gridded(part)}
    _refuse_unused_options(pieces.values(), options)
    parts = [
        _read_pieces([pieces[place]], of_tables, EVERYTHING) if place in pieces else part
        for place, part in enumerate(sources)
    ]
    try:
        import cf_units  # noqa: F401

        from toolkit.data.grids.reader import read_grid
    except ImportError as error:
        raise ToolkitError(
            f"Grids need {error.name}. In the toolkit's folder, run: pip install '.[grids]'"
        ) from error
    return read_grid(parts, options.stated_units(), in_use)


def sampled(source: Given, options: ReadOptions, in_use: InUse = EVERYTHING) -> Given | Grid:
    """Of a large grid take a sample of the cells. Any other source stays as it is."""
    grid = open_grid(source, options, in_use)
    return grid.sample() if grid else source


def grid_contents(grid: Grid) -> Contents:
    """A grid's columns. Each is read when it is first asked for."""
    names = grid.columns

    @cache
    def load_column(position: int) -> pa.Array | np.ndarray:
        values = grid.column(names[position])
        is_plain = not isinstance(values, pd.Categorical) and values.dtype.kind in "iuf"
        return values if is_plain else pa.array(values)

    start = int(grid.fields.index[0]) * len(grid.cells) + 1
    rows = range(start, start + len(grid))
    return Contents(
        names, load_column, rows, list(grid.notes), is_typed=True, grid=grid, aliases=grid.aliases
    )


def is_gridded(source: object) -> bool:
    """Tell whether a source is an xarray object, or a file that xarray reads."""
    if not isinstance(source, str | PathLike):
        module = sys.modules.get("xarray")
        return module is not None and isinstance(source, module.Dataset | module.DataArray)
    if names_dataset(source):
        return False
    path = Path(source)
    try:
        if path.suffix in OTHER_FORMATS or not path.is_file():  # a pipe can be read only once
            return path.suffix in OTHER_FORMATS and path.exists()
        with path.open("rb") as file:
            return file.read(4) in _NETCDF
    except OSError:  # which the reader of tables reports
        return False


def _fetch_all(source: Source) -> list[Piece]:
    if not (isinstance(source, list | tuple) and source and all(map(_is_table, source))):
        return [_fetch(source)]
    return [
        _fetch(part)
        if isinstance(part, str | PathLike)
        else replace(_fetch(part), name=f"data frame {number}")
        for number, part in enumerate(source, 1)
    ]


def _is_table(source: object) -> bool:
    return isinstance(source, str | PathLike | pd.DataFrame | ArrowFrame)


def _fetch(source: Source) -> Piece:
    """The source's bytes, its frame or, where no option bears on them, its columns."""
    if isinstance(source, Piece):
        return source
    if isinstance(source, Grid):
        return Piece(source.name, grid_contents(source))
    if isinstance(source, pd.DataFrame | ArrowFrame):
        return Piece(
            "the data frame", source.to_frame() if isinstance(source, pd.Series) else source
        )
    if isinstance(source, Dataset):
        return _dataset_piece(source)
    if isinstance(source, str) and names_dataset(source):
        return _dataset_piece(load_dataset(source))
    if not isinstance(source, str | PathLike):
        raise ToolkitError(f"Give a data frame or a file's path, not a {type(source).__name__}.")
    name = "standard input" if str(source) == "-" else str(source)
    path = Path(source)
    with _opened(str(source)) as file:
        if _is_parquet(file.peek(_FIRST_BYTES)) and _is_parquet_file(path):
            return Piece(name, read_parquet(name, path))
        check_bytes(name, path.stat().st_size if path.is_file() else 0)
        data = _read_all(name, file)
    return Piece(name, read_parquet(name, pa.BufferReader(data)) if _is_parquet(data) else data)


def _dataset_piece(dataset: Dataset) -> Piece:
    name = dataset.name or "the data set"
    notes = [f"{name} is simulated."] if dataset.simulated else []
    return Piece(name, replace(read_frame(dataset.to_frame()), notes=notes, dataset=dataset))


def _read_all(name: str, file: IO[bytes]) -> bytes:
    whole = io.BytesIO()
    while whole.write(file.read(PIECE_BYTES)):
        check_bytes(name, whole.tell())
    return whole.getvalue()


@contextmanager
def _opened(path: str) -> Iterator[io.BufferedReader]:
    """Open a file or standard input, and unpack it if it is compressed or in an archive."""
    name = "standard input" if path == "-" else path
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            if path == "-" or not file.seekable():  # an archive is read from its end
                file = io.BytesIO(_read_all(name, file))
            yield _unpacked(name, file, stack)
    except ToolkitError:
        raise
    except IsADirectoryError as error:
        raise ToolkitError(f"{name} is a directory. Name a table file inside it.") from error
    except OSError as error:
        raise ToolkitError(f"{name} cannot be read: {error.strerror or error}.") from error
    except _UNPACKING_ERRORS as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise ToolkitError(f"{name} cannot be unpacked: {cause}.") from error


def _unpacked(name: str, packed: IO[bytes], stack: ExitStack) -> io.BufferedReader:
    def buffered(stream: object) -> io.BufferedReader:
        return stack.enter_context(io.BufferedReader(cast(io.RawIOBase, stream)))

    file = buffered(packed)
    for signature, decompressor in _DECOMPRESSORS.items():
        if re.match(signature, file.peek(_FIRST_BYTES)):
            file = buffered(decompressor(file))
    start = file.peek(_FIRST_BYTES)
    if _TAR.match(start):
        tar = stack.enter_context(tarfile.TarFile(fileobj=file))
        members = [member.name for member in tar if member.isfile()]
        return buffered(tar.extractfile(_only_table(name, members)))
    if start.startswith(_ZIP):
        if zipfile.is_zipfile(file):  # the reader of workbooks reports one that is damaged
            archive = stack.enter_context(zipfile.ZipFile(file))
            members = [member.filename for member in archive.infolist() if not member.is_dir()]
            if _WORKBOOK_MEMBERS.isdisjoint(members):
                return buffered(archive.open(_only_table(name, members)))
        file.seek(0)
    return file


def _only_table(name: str, members: list[str]) -> str:
    """An archive's one file, apart from the hidden ones that macOS adds."""
    tables = [member for member in members if not PurePosixPath(member).name.startswith(".")]
    if len(tables) != 1:
        held = listed(tables) or "no file"
        raise ToolkitError(f"{name} cannot be unpacked to one table: it holds {held}.")
    return tables[0]


def _parse(piece: Piece, options: ReadOptions, every_row: bool) -> Contents:
    if isinstance(piece.data, Contents):
        return piece.data
    if isinstance(piece.data, pd.DataFrame):
        return read_frame(piece.data, options.decimal or ".")
    if isinstance(piece.data, ArrowFrame):
        return read_arrow(piece.data, options.decimal or ".")
    if piece.data.startswith((_ZIP, _OLD_EXCEL)):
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
