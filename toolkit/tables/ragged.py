"""Rows that do not fit the header: those that stop early, end in a remark, or are a footer."""

from collections.abc import Iterator

from toolkit.errors import ToolkitError
from toolkit.tables.contents import quote
from toolkit.tables.header import Header, Row, is_value
from toolkit.tables.values import MISSING_WORDS

_LONGEST_FOOTER = 50


def fitted_rows(name: str, rows: Iterator[Row], header: Header, sep: str | None) -> Iterator[Row]:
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
        header.notes.append(f"Where a row stops early, the rest is missing: {name_rows(short)}.")
    if remarks:
        header.notes.append(f"A remark after the last cell was skipped: {name_rows(remarks)}.")


def name_rows(lines: list[int]) -> str:
    return f"row {lines[0]} and {len(lines) - 1:,} more" if lines[1:] else f"row {lines[0]}"


def _ends_in_remark(cells: list[str], header: Header) -> bool:
    """A stray separator would instead have pushed the last column's number out of its place."""
    last = len(header.names) - 1
    return last in header.value_columns and _is_entry(cells[last]) and _is_word(cells[last + 1])


def _without_footer(rows: Iterator[Row], header: Header) -> Iterator[Row]:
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


def _is_prose(cells: list[str], header: Header) -> bool:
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
