"""From a file's rows to columns: without empty rows, repeated headers or a row of totals."""

import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from toolkit.errors import ToolkitError
from toolkit.tables.contents import Contents, ReadOptions
from toolkit.tables.header import Row, is_value, read_header
from toolkit.tables.ragged import fitted_rows, name_rows
from toolkit.tables.values import QUOTED, matches, parse_numbers
from toolkit.text import caseless

MAX_BYTES = 2_000_000_000
MAX_ROWS = 100_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 2_000_000_000
SAMPLE_ROWS = 200
_BATCH_ROWS = 500
TOTAL_LABELS = ("total", "totals", "grand total", "sum")


def check_bytes(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise ToolkitError(
            f"{name} is beyond the limit of {MAX_BYTES:,} bytes. Save it as Parquet."
        )


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse a table beyond the limits."""
    sizes = (rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")
    for size, limit, unit in (*sizes, (rows * columns, MAX_CELLS, "cells")):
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
    header = read_header(name, head, options, sep)
    above, notes = head[: header.rows_above_data], header.notes
    rows = chain(head[len(above) :], rows)
    if header.is_unmistakable:
        rows = _without_repeats(name, rows, above, notes)
    lines, columns = _collect(name, fitted_rows(name, rows, header, sep), len(header.names))
    if len(lines) > 1 and _ends_with_total(columns) and (not every_row or _adds_up(columns)):
        notes.append(f"Row {lines[-1]} holds totals and was skipped.")
        empty = [row for row in empty if row[0] < lines[-2]]
        lines, columns = lines[:-1], [column[:-1] for column in columns]
    if every_row:
        below = [row for row in empty if row[0] > (above[-1][0] if above else 0)]
        lines, columns = _with_empty_rows(lines, columns, below, notes)
    names = [re.sub(QUOTED, r"\1", each) for each in unescaped(pa.array(header.names)).to_pylist()]
    kept = [i for i, column in enumerate(columns) if names[i] or not _is_blank(column)]
    names = [names[i] or f"column_{i + 1}" for i in kept]
    return Contents(names, [columns[i] for i in kept].__getitem__, lines, notes, sep, header.index)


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
            found = _comparable(cells)
            if found in known:
                repeats.append(line)
                continue
            if sorted(found) in map(sorted, known):
                raise ToolkitError(
                    f"{name}, row {line}: the column names come again, in another order. "
                    "Give the joined files one order of columns."
                )
        yield line, cells
    if repeats:
        notes.append(f"Skipped where the header comes again: {name_rows(repeats)}.")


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
            notes.append(f"Skipped as blank lines: {name_rows(blank)}.")
    # Spreadsheets leave runs of empty rows below a table.
    if last and len(trailing := [line for line in added if line > last]) > 1:
        notes.append(f"Skipped as empty rows below the table: {name_rows(trailing)}.")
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


def _ends_with_total(columns: list[pa.Array]) -> bool:
    label, *rest = filter(None, (column[-1].as_py().strip() for column in columns))
    if caseless(label).rstrip(":") not in TOTAL_LABELS or not rest or not all(map(is_value, rest)):
        return False
    # A label that other rows share is a category.
    return not any(pc.any(pc.equal(column[:-1], label)).as_py() for column in columns)


def _adds_up(columns: list[pa.Array]) -> bool:
    """Whether some column's last cell is the sum of the others."""
    for column in columns:
        for decimal in ".,":
            numbers = parse_numbers(pc.utf8_trim_whitespace(column), decimal)
            if numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=0.01):
                return True
    return False
