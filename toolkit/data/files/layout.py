"""From a file's rows to columns: the header, and the titles, remarks and totals around the data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise, takewhile
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless
from toolkit.data.files.cells import (
    DATE,
    MISSING_WORDS,
    NUMBER_LIKE,
    QUOTED,
    matches,
    parse_numbers,
)
from toolkit.data.files.contents import Contents, ReadOptions, quote

Row = tuple[int, list[str]]  # The line on which it starts, and its cells.

MAX_BYTES = 2_000_000_000
MAX_ROWS = 100_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 2_000_000_000
SAMPLE_ROWS = 200
_BATCH_ROWS = 500
TOTAL_LABELS = ("total", "totals", "grand total", "sum")
_LONGEST_FOOTER = 50
ROW_NAMES = "row names"
_VALUE = re.compile(f"'?(?:{NUMBER_LIKE}|{DATE})'?", re.IGNORECASE)
_DASHES = re.compile(r"[-\u2013\u2014=_ ]*")
_UNIT = re.compile(r"[(\[].*[)\]]|°.?|deg.*|%|\w+/\w+|[mck]m|m|in|ft|kts?|[hk]?Pa|mb|[CFK]")


def check_bytes(name: str, size: int) -> None:
    """Refuse a file that is too large to hold as text."""
    if size > MAX_BYTES:
        raise ToolkitError(
            f"{name} is beyond the limit of {MAX_BYTES:,} bytes. Save it as Parquet."
        )


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse a table beyond the limits."""
    limits = [
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ]
    for size, limit, unit in limits:
        if size > limit:
            raise ToolkitError(f"{name} has more than the limit of {limit:,} {unit}. Use a part.")


def arrange(
    name: str, rows: Iterator[Row], options: ReadOptions, sep: str | None, every_row: bool
) -> Contents:
    """Turn a file's rows of text into named columns. With `every_row`, empty ones are kept."""
    empty: list[Row] = []
    rows = _filled((row for row in rows if row[0] >= (options.header or 0)), empty)
    head = list(islice(rows, SAMPLE_ROWS))
    if options.header and (not head or head[0][0] != options.header):
        raise ToolkitError(f"{name} has no column names on line {options.header}. Check --header.")
    if not head:
        raise ToolkitError(f"{name} is empty.")
    check_size(name, 0, max(len(cells) for _, cells in head))
    header = _read_header(name, head, options, sep)
    above, notes = head[: header.rows_above_data], header.notes
    rows = chain(head[len(above) :], rows)
    if header.is_unmistakable:
        rows = _without_repeats(name, rows, above, notes)
    lines, columns = _collect(name, _fit_to_header(name, rows, header, sep), len(header.names))
    if len(lines) > 1 and _ends_with_total(columns, every_row):
        notes.append(f"Row {lines[-1]} holds totals and was skipped.")
        empty = [row for row in empty if row[0] < lines[-2]]
        lines, columns = lines[:-1], [column[:-1] for column in columns]
    if every_row:
        below = [row for row in empty if row[0] > (above[-1][0] if above else 0)]
        lines, columns = _with_empty_rows(lines, columns, below, notes)
    names = [re.sub(QUOTED, r"\1", cell) for cell in unescaped(pa.array(header.names)).to_pylist()]
    kept = [i for i, column in enumerate(columns) if names[i] or not _is_blank(column)]
    units = {names[i]: header.units[i] for i in kept if i in header.units}
    names = [names[i] or f"column_{i + 1}" for i in kept]
    load_column = [columns[i] for i in kept].__getitem__
    return Contents(names, load_column, lines, notes, sep, header.index, units=units)


def is_value(cell: str) -> bool:
    """Whether one cell looks like a number or a date."""
    return _VALUE.fullmatch(cell) is not None


@dataclass(frozen=True)
class ColumnHeader:
    names: list[str]
    rows_above_data: int
    notes: list[str]
    is_unmistakable: bool = False
    """Whether a later row with the same cells can only be the header again."""
    index: tuple[str, ...] = ()
    value_columns: frozenset[int] = frozenset()
    """The columns that hold numbers or dates."""
    units: dict[int, str] = field(default_factory=dict)


def _read_header(name: str, head: list[Row], options: ReadOptions, sep: str | None) -> ColumnHeader:
    """The header among `head`, the first rows that are not empty."""
    missing = {*MISSING_WORDS, *map(caseless, options.missing)}
    sample = _Sample([[cell.strip() for cell in cells] for _, cells in head], missing)
    top = sample.find_header() if options.header is None else 0
    if top is None or options.header == 0:
        return _without_names(name, head, sample, options)
    names, start, notes = sample.rows[top], top + 1, _note_title(head, top)
    units = {}
    if start < len(head) and sample.is_units(start, set(options.replacements())):
        notes.append(f"Row {head[start][0]} looks like units and was skipped.")
        for i in sample.words[start] & sample.value_columns:
            if not _DASHES.fullmatch(cell := sample.rows[start][i]):
                units[i] = re.sub(r"^[(\[](.*)[)\]]$", r"\1", cell)
        start += 1
    body = [row for row in sample.rows[start:] if row != names]
    first_file = list(takewhile(lambda row: row != names, sample.rows[start:]))
    if sep and _has_row_names(names, first_file, sep):
        notes.append("Each row has one cell more than the header, so the first is the row's name.")
        return ColumnHeader([ROW_NAMES, *names], start, notes, True, (ROW_NAMES,))
    # Columns named "hail" and "wind" may well hold the labels "hail" and "wind".
    are_labels = all(any(row[i : i + 1] == [cell] for row in body) for i, cell in enumerate(names))
    is_unmistakable = bool(sample.value_columns) or (len(names) > 1 and not are_labels)
    value_columns = frozenset(sample.value_columns)
    return ColumnHeader(names, start, notes, is_unmistakable, (), value_columns, units)


def _without_names(
    name: str, head: list[Row], sample: "_Sample", options: ReadOptions
) -> ColumnHeader:
    top = next(i for i in range(len(head)) if not sample.is_title(i))
    notes = _note_title(head, top)
    if options.header is None:
        if top or sample.words[top]:
            raise ToolkitError(
                f"{name}: line {head[top][0]} looks like data, not column names. Give the line "
                "of the names with --header (0 if there are none), or check --sep."
            )
        notes.append("The first row is data, so the columns are named column_1, column_2, ...")
    return ColumnHeader(
        [""] * len(head[top][1]), top, notes, False, (), frozenset(sample.value_columns)
    )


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


def _fit_to_header(
    name: str, rows: Iterator[Row], header: ColumnHeader, sep: str | None
) -> Iterator[Row]:
    """Give each row as many cells as the header has, and add to its notes what that took."""
    width = len(header.names)
    named = max((i + 1 for i, column in enumerate(header.names) if column), default=width)
    short, remarks = [], []
    for line, cells in _without_footer(rows, header):
        if len(cells) == width:
            yield line, cells
            continue
        has_more = any(map(str.strip, cells[width:]))
        # Between spaces, any cell might be the one that is lacking.
        if (has_more and not _ends_in_remark(cells, header)) or (len(cells) < named and sep == " "):
            raise ToolkitError(
                f"{name}, row {line}: expected {width} cells and found {len(cells)}. "
                "Correct the row, or check --sep and --header."
            )
        if has_more:
            remarks.append(line)
        elif len(cells) < named:
            short.append(line)
        yield line, (cells + [""] * width)[:width]
    if short:
        header.notes.append(f"Where a row stops early, the rest is missing: {_name_rows(short)}.")
    if remarks:
        header.notes.append(f"A remark after the last cell was skipped: {_name_rows(remarks)}.")


def _name_rows(lines: list[int]) -> str:
    return f"row {lines[0]} and {len(lines) - 1:,} more" if lines[1:] else f"row {lines[0]}"


def _ends_in_remark(cells: list[str], header: ColumnHeader) -> bool:
    """A stray separator would instead have pushed the last column's number out of its place."""
    last = len(header.names) - 1
    return last in header.value_columns and _is_entry(cells[last]) and _is_word(cells[last + 1])


def _without_footer(rows: Iterator[Row], header: ColumnHeader) -> Iterator[Row]:
    waiting: list[Row] = []
    for row in rows:
        if len(waiting) < _LONGEST_FOOTER and _is_prose(row[1], header):
            waiting.append(row)
            continue
        if waiting:
            yield from waiting
            waiting = []
        yield row
    if waiting:
        start = quote(" ".join(waiting[0][1]).strip())
        header.notes.append(f"The text from row {waiting[0][0]} on ({start}) was skipped.")


def _is_prose(cells: list[str], header: ColumnHeader) -> bool:
    """Whether a line has words, and does not fit a table of numbers."""
    if len(header.names) < 2 or not header.value_columns:
        return False
    if len(cells) == len(header.names) and cells[-1]:
        return False
    filled = [cell for cell in cells if cell.strip()]
    if len(filled) == 1:  # or it is a row with only its label, as a spreadsheet pads those
        is_label = len(cells) > 1 and 0 not in header.value_columns and " " not in filled[0].strip()
        return _is_word(cells[0]) and not is_label
    judged = [cell for i, cell in enumerate(cells) if i in header.value_columns and cell.strip()]
    return len(cells) != len(header.names) and 2 * sum(map(_is_word, judged)) > len(judged)


def _is_entry(cell: str) -> bool:
    return is_value(cell.strip()) or cell.strip().lower() in MISSING_WORDS


def _is_word(cell: str) -> bool:
    return not _is_entry(cell)


def _filled(rows: Iterator[Row], empty: list[Row]) -> Iterator[Row]:
    for row in rows:
        if any(map(str.strip, row[1])):
            yield row
        else:
            empty.append(row)


def _without_repeats(
    name: str, rows: Iterator[Row], above: list[Row], notes: list[str]
) -> Iterator[Row]:
    """Where files were joined, each brings the rows above its data along."""
    known = [_comparable(cells) for _, cells in above]
    words = {word for cells in known for word in cells if not is_value(word)}
    repeats = []
    for line, cells in rows:
        if cells[0].strip().lower() in words:
            comparable = _comparable(cells)
            if comparable in known:
                repeats.append(line)
                continue
            if sorted(comparable) in map(sorted, known):
                raise ToolkitError(
                    f"{name}, row {line}: the column names come again, in another order. "
                    "Give the joined files one order of columns."
                )
        yield line, cells
    if repeats:
        notes.append(f"Skipped where the header comes again: {_name_rows(repeats)}.")


def _comparable(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _with_empty_rows(
    lines: np.ndarray, columns: list[pa.Array], empty: list[Row], notes: list[str]
) -> tuple[np.ndarray, list[pa.Array]]:
    """Empty cells make a row. A blank line does so only among the cells of a single column."""
    last = lines[-1] if len(lines) else 0
    if len(columns) == 1:
        added = [line for line, cells in empty if cells or line < last]
    else:
        added = [line for line, cells in empty if len(cells) > 1]
        if blank := [line for line, cells in empty if len(cells) <= 1 and line < last]:
            notes.append(f"Skipped as blank lines: {_name_rows(blank)}.")
    # Spreadsheets leave runs of empty rows below a table.
    trailing = [line for line in added if line > last]
    if last and len(trailing) > 1:
        notes.append(f"Skipped as empty rows below the table: {_name_rows(trailing)}.")
        added = added[: -len(trailing)]
    if not added:
        return lines, columns
    lines, cells = np.append(lines, added), pa.array([""] * len(added), pa.large_string())
    order = np.argsort(lines)
    return lines[order], [pa.concat_arrays([column, cells]).take(order) for column in columns]


def _collect(name: str, rows: Iterator[Row], width: int) -> tuple[np.ndarray, list[pa.Array]]:
    lines, batches, count = [np.empty(0, np.int64)], [pa.array([], pa.large_string())], 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        count += len(batch)
        check_size(name, count, width)
        lines.append(np.array([line for line, _ in batch]))
        batches.append(pa.array([cell for _, cells in batch for cell in cells], pa.large_string()))
    by_row = pa.concat_arrays(batches)
    batches.clear()
    columns = [unescaped(by_row.take(np.arange(i, len(by_row), width))) for i in range(width)]
    return np.concatenate(lines), columns


def unescaped(text: pa.Array) -> pa.Array:
    """Remove the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    bare = pc.replace_substring_regex(text, r"^'([-=+@])", r"\1")
    return pc.if_else(matches(text, QUOTED), text, bare)


def _is_blank(column: pa.Array) -> bool:
    return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py()


def _ends_with_total(columns: list[pa.Array], every_row: bool) -> bool:
    """Whether the last row holds totals. With `every_row`, one that may be a case is kept."""
    filled = [column for column in columns if column[-1].as_py().strip()]
    label, *rest = (column[-1].as_py().strip() for column in filled)
    if caseless(label).rstrip(":") not in TOTAL_LABELS or not rest or not all(map(is_value, rest)):
        return False
    # A label that other rows share is a category.
    if any(pc.any(pc.equal(column[:-1], label)).as_py() for column in columns):
        return False
    above = pc.utf8_trim_whitespace(filled[0][:-1])
    is_among_values = matches(above, f"{_VALUE.pattern}|{'|'.join(map(re.escape, MISSING_WORDS))}")
    return not every_row or bool(is_among_values.all()) or _adds_up(columns)


def _adds_up(columns: list[pa.Array]) -> bool:
    """Whether some column's last cell is the sum of the others."""
    for column in columns:
        for decimal in ".,":
            numbers = parse_numbers(pc.utf8_trim_whitespace(column), decimal)
            if numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=0.01):
                return True
    return False
