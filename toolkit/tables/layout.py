"""Finding the table among a file's rows: titles, the header, units, totals and empty rows."""

from collections.abc import Iterator
from itertools import chain, islice
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from toolkit.errors import ToolkitError
from toolkit.tables.contents import Contents, ReadOptions, quote
from toolkit.tables.values import MISSING_WORDS, is_value
from toolkit.text import caseless

Row = tuple[int, list[str]]  # The line on which it starts, and its cells.

MAX_ROWS = 100_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 2_000_000_000
SAMPLE_ROWS = 200
_BATCH_ROWS = 500
_TOTAL_LABELS = ("total", "totals", "grand total", "sum")


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse a table beyond the limits."""
    sizes = (rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")
    for size, limit, unit in (*sizes, (rows * columns, MAX_CELLS, "cells")):
        if size > limit:
            raise ToolkitError(f"{name} has more than the limit of {limit:,} {unit}. Use a part.")


def arrange(name: str, rows: Iterator[Row], options: ReadOptions, sep: str | None) -> Contents:
    """Turn a file's rows of text into named columns."""
    first_line = options.header or 0
    rows = (row for row in rows if row[0] >= first_line and any(map(str.strip, row[1])))
    head = list(islice(rows, SAMPLE_ROWS))
    if options.header and (not head or head[0][0] != options.header):
        raise ToolkitError(f"{name} has no column names on line {options.header}. Check --header.")
    if not head:
        raise ToolkitError(f"{name} is empty.")
    check_size(name, 0, max(len(cells) for _, cells in head))
    names, start, notes = _read_head(name, head, options)
    lines, columns = _collect(name, chain(head[start:], rows), names)
    if len(lines) > 1 and _ends_with_total(columns):
        notes.append(f"Row {lines[-1]} holds totals and was skipped.")
        lines, columns = lines[:-1], [column[:-1] for column in columns]
    names = _unescape(pa.array(names)).to_pylist()
    kept = [i for i, column in enumerate(columns) if names[i] or not _is_blank(column)]
    names = [names[i] or f"column_{i + 1}" for i in kept]
    return Contents(names, [columns[i] for i in kept].__getitem__, lines, notes, sep)


def _read_head(
    name: str, head: list[Row], options: ReadOptions
) -> tuple[list[str], int, list[str]]:
    """The column names, the index of the first data row, and notes on what was skipped."""
    missing = {*MISSING_WORDS, *map(caseless, options.missing)}
    sample = _Sample([[cell.strip() for cell in cells] for _, cells in head], missing)
    notes = []
    header = 0 if options.header else None if options.header == 0 else sample.find_header()
    if header is None:
        top = start = next(i for i in range(len(head)) if not sample.is_title(i))
        names = [""] * len(head[top][1])
        if options.header is None:
            if top or sample.words[top]:
                raise ToolkitError(
                    f"{name}: line {head[top][0]} looks like data, not column names. Give the line "
                    "of the names with --header (0 if there are none), or check --sep."
                )
            notes.append("The first row is data, so the columns are named column_1, column_2, ...")
    else:
        top, start, names = header, header + 1, sample.rows[header]
        if start < len(head) and sample.is_units(start):
            notes.append(f"Row {head[start][0]} looks like units and was skipped.")
            start += 1
    if top:
        title = quote(next(filter(None, sample.rows[0])))
        notes.insert(0, f"The text above row {head[top][0]} ({title}) was skipped.")
    return names, start, notes


class _Sample:
    """The first rows. Names stand out as words in columns that otherwise hold numbers or dates."""

    def __init__(self, rows: list[list[str]], missing: set[str]) -> None:
        self.rows = rows
        self.values = [{i for i, cell in enumerate(row) if is_value(cell)} for row in rows]
        self.words = [
            {i for i, cell in enumerate(row) if cell.lower() not in missing} - values
            for row, values in zip(rows, self.values, strict=True)
        ]
        self.filled = [sum(map(bool, row)) for row in rows]
        body = range(len(rows) // 2, len(rows))
        self.usual_filled = median_low(self.filled[row] for row in body)
        self.value_columns = {
            i
            for i in set().union(*(self.values[row] for row in body))
            if sum((i in self.values[row]) - (i in self.words[row]) for row in body) >= 0
        }

    def is_title(self, row: int) -> bool:
        return self.filled[row] == 1 < self.usual_filled and bool(self.words[row] - {1})

    def is_wordy(self, row: int) -> bool:
        return len(self.words[row] & self.value_columns) > len(self.values[row])

    def is_units(self, row: int) -> bool:
        units = {self.rows[row][i] for i in self.words[row] & self.value_columns}
        is_error = any(unit.startswith("#") and len(unit) > 1 for unit in units)
        return len(units) > 1 and not self.values[row] and not is_error

    def find_header(self) -> int | None:
        rows = [row for row in range(len(self.rows)) if not self.is_title(row)]
        full = [row for row in rows if self.filled[row] >= self.usual_filled]
        if self.rows[0] == [str(i) for i in range(max(len(self.rows[0]), 3))]:
            return 0  # What pandas writes for unnamed columns.
        if not self.value_columns:
            return rows[0]
        first_data = next((row for row in full if not self.is_wordy(row)), len(self.rows))
        above = [row for row in rows if row < first_data and self.is_wordy(row)]
        return max(above, key=lambda row: len(self.words[row]), default=None)


def _collect(name: str, rows: Iterator[Row], names: list[str]) -> tuple[np.ndarray, list[pa.Array]]:
    width = len(names)
    needed = max((i + 1 for i, column in enumerate(names) if column), default=width)
    lines, batches, count = [np.empty(0, np.int64)], [pa.array([], pa.large_string())], 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        count += len(batch)
        check_size(name, count, width)
        flat: list[str] = []
        for line, cells in batch:
            if len(cells) != width:
                if len(cells) < needed or any(map(str.strip, cells[width:])):
                    raise ToolkitError(
                        f"{name}, row {line}: expected {width} cells and found {len(cells)}. "
                        "Correct the row, or check --sep and --header."
                    )
                cells = (cells + [""] * width)[:width]
            flat += cells
        lines.append(np.array([line for line, _ in batch]))
        batches.append(pa.array(flat, pa.large_string()))
    by_row = pa.concat_arrays(batches)
    batches.clear()
    columns = [_unescape(by_row.take(np.arange(i, len(by_row), width))) for i in range(width)]
    return np.concatenate(lines), columns


def _unescape(text: pa.Array) -> pa.Array:
    """Remove the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, r"^'([-=+@])", r"\1")


def _is_blank(column: pa.Array) -> bool:
    return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py()


def _ends_with_total(columns: list[pa.Array]) -> bool:
    label, *rest = filter(None, (column[-1].as_py().strip() for column in columns))
    if caseless(label).rstrip(":") not in _TOTAL_LABELS or not rest or not all(map(is_value, rest)):
        return False
    # A label that other rows share is a category.
    return not any(pc.any(pc.equal(column[:-1], label)).as_py() for column in columns)
