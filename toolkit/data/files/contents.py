"""What a file format is told, and what it hands back, whole or in pieces."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from toolkit.core.errors import ToolkitError
from toolkit.core.text import as_number
from toolkit.data.grids.grid import Grid


def quote(cell: str) -> str:
    """A user's text, safe and short enough for a one-line message."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about a file. Each is the command-line option of its name.

    Parameters
    ----------
    sep, decimal, encoding : str, optional
        The field separator, the decimal mark, and the text's encoding.
    sheet : str, optional
        Of a workbook.
    header : int, optional
        The line that names the columns.
    missing, not_missing : tuple of str
        Values that mean missing, and values that do not.
    categorical : tuple of str
        Columns of numbers that are labels.
    date_order : {"dmy", "mdy"}, optional
    read_as : tuple of str
        Values to replace, as in "T=0".
    units : tuple of str
        The units of a grid's variables, as in "rain=mm".
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: int | None = None
    missing: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    date_order: str | None = None
    not_missing: tuple[str, ...] = ()
    read_as: tuple[str, ...] = ()
    units: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ToolkitError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ToolkitError(f"--date-order is dmy or mdy, not {self.date_order!r}.")
        if self.header is not None and self.header < 0:
            raise ToolkitError("--header is the line of the column names, or 0 if there are none.")
        self.replacements()
        if wrong := [text for text in self.units if "=" not in text]:
            raise ToolkitError(f"--units takes NAME=UNIT, such as rain=mm, not {wrong[0]!r}.")

    def stated_units(self) -> dict[str, str]:
        """The unit that `--units` gives each of a grid's variables."""
        return {name.strip(): unit for name, unit in (text.split("=", 1) for text in self.units)}

    def replacements(self) -> dict[str, float]:
        """The number that each word of `--read-as` stands for. Words are in lower case."""
        found: dict[str, float] = {}
        for text in self.read_as:
            word, _, written = text.rpartition("=")
            word, number = word.strip().lower(), as_number(written)
            if not word or not np.isfinite(number):
                raise ToolkitError(f"--read-as takes WORD=NUMBER, such as T=0, not {text!r}.")
            if found.setdefault(word, number) != number:
                raise ToolkitError(f"--read-as gives {word!r} two numbers. Give one.")
        return found


@dataclass(frozen=True)
class Contents:
    """What a file format hands to `Table`. `sep` is None unless the file is delimited text."""

    columns: list[str]
    load_column: Callable[[int], pa.Array | np.ndarray]
    """By position. A data frame's plain numbers stay in NumPy, so that they are not copied."""
    row_numbers: Sequence[int] | np.ndarray
    notes: list[str]
    sep: str | None = None
    index: tuple[str, ...] = ()
    """The columns that were a data frame's index, or R's row names."""
    grid: Grid | None = None
    """Where the rows lie, if they are the cells of fields."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names for some columns, such as latitude for lat."""
    is_typed: bool = False
    """Whether the source has its own way to say that a value is missing."""
    guessed_encoding: str | None = None
    """The code page that text was read in, where it is not Unicode and the user named none."""
    load_some: Callable[[int], pa.Array] | None = None
    """Some of a column's cells, from a source in which that is much quicker than loading all."""


PIECE_BYTES = 2**24
_LINES_TRIED = 1_000


@dataclass(frozen=True)
class Piece:
    """Some of a file's rows. Text has the file's own header above them."""

    name: str
    data: bytes | Contents
    header_lines: int = 0
    lines_left_out: int = 0

    def line_number(self, in_piece: int) -> int:
        return in_piece + self.lines_left_out * (in_piece > self.header_lines)


def text_pieces(file: BinaryIO) -> Iterator[bytes]:
    """Cut text after a whole row that has a digit, and so could not be taken for a footer."""
    while piece := file.read(PIECE_BYTES):
        lines = [piece, file.readline()]
        is_quoted, has_digit = sum(each.count(b'"') for each in lines) % 2, False
        while len(lines) < _LINES_TRIED and (line := file.readline()):
            lines.append(line)
            is_quoted ^= line.count(b'"') % 2
            has_digit |= any(digit in line for digit in b"0123456789")
            if has_digit and not is_quoted:
                break
        yield b"".join(lines)
