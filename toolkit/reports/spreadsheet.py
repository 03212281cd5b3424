"""Delimited text in which a user's words stay words when a spreadsheet opens it."""

from dataclasses import is_dataclass
from typing import Any, BinaryIO

import pandas as pd

from toolkit.reports.report import Sheet
from toolkit.text import printable

_FORMULA_START = r"\s*[=+\-@]"
_HARMLESS = r"\s*(?:[-+]?[\d.,]+(?:[eE][-+]?\d+)?%?|-+)\s*"


def write_csv(frame: pd.DataFrame, file: BinaryIO, sep: str = ",", decimal: str = ".") -> None:
    if file.isatty():
        frame = without_controls(frame)
    safe = pd.DataFrame({number: _as_text(c) for number, (_, c) in enumerate(frame.items())})
    header = _as_text(pd.Series(frame.columns, dtype="str")).tolist()
    # With CRLF, the csv module quotes a cell that holds either of the two characters.
    has_return = any(_has_return(column) for _, column in safe.items())
    ending = "\r\n" if has_return else "\n"
    safe.to_csv(file, sep=sep, decimal=decimal, header=header, index=False, lineterminator=ending)


def without_controls(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with the control characters of its names and text spelled out."""

    def spelled(cell: Any) -> Any:
        return printable(cell) if isinstance(cell, str) else cell

    texts = frame.select_dtypes(["object", "str", "category"])
    safe = frame.copy(deep=False)
    for name, column in texts.items():
        safe[name] = column.map(spelled)
    return safe.rename(columns=spelled)


def _has_return(column: pd.Series) -> bool:
    return column.dtype == "str" and bool(column.str.contains("\r").any())


def _as_text(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype("str")
    return text.mask(text.str.match(_FORMULA_START) & ~text.str.fullmatch(_HARMLESS), "'" + text)


def sheet_frame(sheet: Sheet) -> pd.DataFrame:
    """The sheet at full precision, with a column for each part of an interval."""
    return pd.DataFrame(
        [dict(part for c in row.items() for part in _flat(*c)) for row in sheet.rows]
    )


def _flat(column: str, cell: Any) -> list[tuple[str, Any]]:
    if not is_dataclass(cell):
        return [(column, cell)]
    return [(column if key == "value" else f"{column} {key}", v) for key, v in vars(cell).items()]
