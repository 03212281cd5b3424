"""What a file format is told, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from toolkit.errors import ToolkitError


def quote(cell: str) -> str:
    """A user's text, safe and short enough for a one-line message."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about a file. Each field is the command-line option of its name."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: int | None = None
    missing: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    date_order: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ToolkitError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ToolkitError(f"--date-order is dmy or mdy, not {self.date_order!r}.")
        if self.header is not None and self.header < 0:
            raise ToolkitError("--header is the line of the column names, or 0 if there are none.")


@dataclass(frozen=True)
class Contents:
    """What a file format hands to `Table`. `sep` is None unless the file is delimited text."""

    columns: list[str]
    load_column: Callable[[int], pa.Array]
    row_numbers: Sequence[int] | np.ndarray
    notes: list[str]
    sep: str | None = None
    index: tuple[str, ...] = ()
    """The columns that were a data frame's index."""
