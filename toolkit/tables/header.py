"""Finding the column names among a file's first rows, and the titles and units around them."""

import re
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median_low

from toolkit.errors import ToolkitError
from toolkit.tables.contents import ReadOptions, quote
from toolkit.tables.dates import DATE
from toolkit.tables.values import MISSING_WORDS, NUMBER_LIKE
from toolkit.text import caseless

Row = tuple[int, list[str]]  # The line on which it starts, and its cells.

ROW_NAMES = "row names"
_VALUE = re.compile(f"'?(?:{NUMBER_LIKE}|{DATE})'?", re.IGNORECASE)
_DASHES = re.compile(r"[-\u2013\u2014=_ ]*")
_UNIT = re.compile(r"[(\[].*[)\]]|°.?|deg.*|%|\w+/\w+|[mck]m|m|in|ft|kts?|[hk]?Pa|mb|[CFK]")


def is_value(cell: str) -> bool:
    """Whether one cell looks like a number or a date."""
    return _VALUE.fullmatch(cell) is not None


@dataclass(frozen=True)
class Header:
    names: list[str]
    rows_above_data: int
    notes: list[str]
    is_unmistakable: bool = False
    """Whether a later row with the same cells can only be the header again."""
    index: tuple[str, ...] = ()
    value_columns: frozenset[int] = frozenset()
    """The columns that hold numbers or dates."""


def read_header(name: str, head: list[Row], options: ReadOptions, sep: str | None) -> Header:
    """The header among `head`, the first rows that are not empty."""
    missing = {*MISSING_WORDS, *map(caseless, options.missing)}
    sample = _Sample([[cell.strip() for cell in cells] for _, cells in head], missing)
    top = sample.find_header() if options.header is None else 0
    if top is None or options.header == 0:
        return _without_names(name, head, sample, options)
    names, start, notes = sample.rows[top], top + 1, _note_title(head, top)
    if start < len(head) and sample.is_units(start, set(options.replacements())):
        notes.append(f"Row {head[start][0]} looks like units and was skipped.")
        start += 1
    body = [row for row in sample.rows[start:] if row != names]
    first_file = list(takewhile(lambda row: row != names, sample.rows[start:]))
    if sep and _has_row_names(names, first_file, sep):
        notes.append("Each row has one cell more than the header, so the first is the row's name.")
        return Header([ROW_NAMES, *names], start, notes, True, (ROW_NAMES,))
    # Columns named "hail" and "wind" may well hold the labels "hail" and "wind".
    are_labels = all(any(row[i : i + 1] == [cell] for row in body) for i, cell in enumerate(names))
    is_unmistakable = bool(sample.value_columns) or (len(names) > 1 and not are_labels)
    return Header(names, start, notes, is_unmistakable, (), frozenset(sample.value_columns))


def _without_names(name: str, head: list[Row], sample: "_Sample", options: ReadOptions) -> Header:
    top = next(i for i in range(len(head)) if not sample.is_title(i))
    notes = _note_title(head, top)
    if options.header is None:
        if top or sample.words[top]:
            raise ToolkitError(
                f"{name}: line {head[top][0]} looks like data, not column names. Give the line "
                "of the names with --header (0 if there are none), or check --sep."
            )
        notes.append("The first row is data, so the columns are named column_1, column_2, ...")
    return Header([""] * len(head[top][1]), top, notes, False, (), frozenset(sample.value_columns))


def _note_title(head: list[Row], top: int) -> list[str]:
    if not top:
        return []
    title = quote(next(filter(None, map(str.strip, head[0][1]))))
    return [f"The text above row {head[top][0]} ({title}) was skipped."]


def _has_row_names(names: list[str], body: list[list[str]], sep: str) -> bool:
    """R's `write.table` starts each row with its name, and gives that column none."""
    if not body or any(len(row) != len(names) + 1 for row in body):
        return False
    firsts = [row[0] for row in body]
    if not any(row[-1] for row in body) or len(set(firsts)) < len(firsts):
        return False
    if sep != ",":
        return all(first.isdigit() for first in firsts) or not any(map(is_value, firsts))
    # One cell too many may also come from a decimal comma, so the names must be R's default ones.
    counts = all(a.isdigit() and b == str(int(a) + 1) for a, b in pairwise(["0", *firsts]))
    return counts and len(names) > 1


class _Sample:
    """The first rows. Names stand out as words in columns that otherwise hold numbers or dates."""

    def __init__(self, rows: list[list[str]], missing: set[str]) -> None:
        self.rows = rows
        self.values = [{i for i, cell in enumerate(row) if is_value(cell)} for row in rows]
        self.words = [
            {i for i, cell in enumerate(row) if cell.lower() not in missing} - values
            for row, values in zip(rows, self.values, strict=True)
        ]
        # Na may be sodium. A row of missing values would say the same word each time.
        self.names = [
            {i for i, cell in enumerate(row) if cell}
            if not values and len(set(row)) == len(row)
            else words
            for row, values, words in zip(rows, self.values, self.words, strict=True)
        ]
        self.filled = [sum(map(bool, row)) for row in rows]
        body = range(len(rows) // 2, len(rows))
        self.usual_filled = median_low(self.filled[row] for row in body)
        self.width = max(len(rows[row]) for row in body)
        self.value_columns = {
            i
            for i in set().union(*(self.values[row] for row in body))
            if sum((i in self.values[row]) - (i in self.words[row]) for row in body) >= 0
        }

    def is_title(self, row: int) -> bool:
        return self.filled[row] == 1 < self.usual_filled and bool(self.words[row] - {1})

    def is_wordy(self, row: int) -> bool:
        return len(self.names[row] & self.value_columns) > len(self.values[row])

    def is_units(self, row: int, number_words: set[str]) -> bool:
        cells = self.rows[row]
        if self.words[row] and all(map(_DASHES.fullmatch, cells)):
            return True
        units = {cells[i] for i in self.words[row] & self.value_columns}
        is_error = any(re.fullmatch(r"#[A-Z/0]+[!?]", unit) for unit in units)
        if self.values[row] or is_error or {unit.lower() for unit in units} & number_words:
            return False
        return len(units) > 1 or any(map(_UNIT.fullmatch, units))

    def find_header(self) -> int | None:
        rows = [row for row in range(len(self.rows)) if not self.is_title(row)]
        full = [row for row in rows if self.filled[row] >= self.usual_filled]
        if self.rows[0] == [str(i) for i in range(max(len(self.rows[0]), 3))]:
            return 0  # What pandas writes for unnamed columns.
        if not self.value_columns:
            return rows[0]
        first_data = next((row for row in full if not self.is_wordy(row)), len(self.rows))
        above = [row for row in rows if row < first_data and self.is_wordy(row)]
        if not above and rows[0] == 0 and not self.values[0] and self.filled[0] == self.width - 1:
            return 0 if len(self.words[0]) == len(self.rows[0]) else None  # Above R's row names.
        # A sentence has more words than the names, but does not fit the columns.
        fitting = [row for row in above if self.filled[row] <= self.width] or above
        return max(fitting, key=lambda row: len(self.names[row]), default=None)
