"""What a file format is told, and what it hands back, whole or in pieces."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, BinaryIO, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from toolkit.core.errors import ToolkitError
from toolkit.core.text import as_number
from toolkit.data.options import Options, documented, option, texts_option

if TYPE_CHECKING:
    from toolkit.data.datasets import Dataset
    from toolkit.data.grids.grid import Grid


def quote(cell: str) -> str:
    """A user's text, safe and short enough for a one-line message."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


@documented
@dataclass(frozen=True)
class ReadOptions(Options):
    """What the user has said about a file. Each is the command-line option of its name."""

    sep: str | None = option(None, "The file's separator, if it cannot be told.")
    decimal: str | None = option(None, "The decimal mark, '.' or ','.")
    encoding: str | None = option(None, "The text encoding, such as 'cp1252'.")
    sheet: str | None = option(None, "The Excel sheet.")
    header: int | None = option(None, "The line of the column names; 0 for none.", "LINE")
    missing: tuple[str, ...] = texts_option("A word or code that means missing.", "CODE")
    categorical: tuple[str, ...] = texts_option("Treat this column as categories.", "COLUMN")
    date_order: str | None = option(None, "'dmy' or 'mdy', for dates such as 03/04/2024.")
    not_missing: tuple[str, ...] = texts_option(
        "Keep a code such as 999 as a number, or every code of a column.", "CODE|COLUMN"
    )
    read_as: tuple[str, ...] = texts_option("A word's number, as in 'T=0'.", "WORD=NUMBER")
    units: tuple[str, ...] = texts_option(
        "The unit of a column or variable, as in 'obs=degC' or 'lead=hours'.", "NAME=UNIT"
    )

    def __post_init__(self) -> None:
        if isinstance(self.header, int) and self.header < 0:
            raise ToolkitError("--header is the line of the column names, or 0 if there are none.")
        super().__post_init__()
        if self.decimal not in (None, ".", ","):
            raise ToolkitError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ToolkitError(f"--date-order is dmy or mdy, not {self.date_order!r}.")
        self.replacements()
        if wrong := [text for text in self.units if "=" not in text]:
            raise ToolkitError(f"--units takes NAME=UNIT, such as rain=mm, not {wrong[0]!r}.")

    def stated_units(self) -> dict[str, str]:
        """The unit that `--units` gives each column or variable."""
        return {name.strip(): unit for name, unit in (text.split("=", 1) for text in self.units)}

    def replacements(self) -> dict[str, float]:
        """The number that each word of `--read-as` stands for. Words are in lower case."""
        numbers: dict[str, float] = {}
        for text in self.read_as:
            word, _, written = text.rpartition("=")
            word, number = word.strip().lower(), as_number(written)
            if not word or not np.isfinite(number):
                raise ToolkitError(f"--read-as takes WORD=NUMBER, such as T=0, not {text!r}.")
            if numbers.setdefault(word, number) != number:
                raise ToolkitError(f"--read-as gives {word!r} two numbers. Give one.")
        return numbers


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
    grid: "Grid | None" = None
    """Where the rows lie, if they are the cells of fields."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names for some columns, such as latitude for lat."""
    is_typed: bool = False
    """Whether the source has its own way to say that a value is missing."""
    guessed_encoding: str | None = None
    """The code page that text was read in, where it is not Unicode and the user named none."""
    load_some: Callable[[int], pa.Array] | None = None
    """Some of a column's cells, from a source in which that is much quicker than loading all."""
    shortened: Callable[[int], "Contents | None"] | None = None
    """Gives contents that begin with so many of these rows, and are quicker to load."""
    dataset: "Dataset | None" = None
    """The data set that the rows are of, which gives some columns a role."""
    origin: Callable[[int, int], tuple[str, int]] | None = None
    """For a table that is made of others, the file and the line of a column's cell, by position."""
    families: Mapping[str, list[str]] = field(default_factory=dict)
    """The members of each ensemble that came in long form, with any that is scored first."""
    observed_too: tuple[str, ...] = ()
    """The columns that came with the observations, and may be unknown when a forecast is made."""
    observed_by: str | None = None
    """The "day", "month" or span that each observation covers, by the times of its own table."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Of the columns for which a row of units states one."""


PIECE_BYTES = 2**24
_LINES_TRIED = 1_000


@runtime_checkable
class ArrowFrame(Protocol):
    """A data frame of any make that can hand its columns to Arrow."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


@dataclass(frozen=True)
class Piece:
    """Some of a file's rows. Text has the file's own header above them."""

    name: str
    data: bytes | Contents | ArrowFrame
    header_lines: int = 0
    lines_left_out: int = 0

    def line_number(self, in_piece: int) -> int:
        """A line's number in the whole file."""
        return in_piece if in_piece <= self.header_lines else in_piece + self.lines_left_out


def text_pieces(file: BinaryIO) -> Iterator[bytes]:
    """Cut text after a whole row that has a digit, and so could not be taken for a footer."""
    while piece := file.read(PIECE_BYTES):
        lines = [piece, file.readline()]
        is_quoted = sum(text.count(b'"') for text in lines) % 2
        has_digit = False
        while len(lines) < _LINES_TRIED and (line := file.readline()):
            lines.append(line)
            is_quoted ^= line.count(b'"') % 2
            has_digit |= any(digit in line for digit in b"0123456789")
            if has_digit and not is_quoted:
                break
        yield b"".join(lines)
