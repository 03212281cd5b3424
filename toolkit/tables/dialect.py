"""How a text file's lines are split into cells, and on which line its table starts."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from toolkit.tables.header import is_value
from toolkit.tables.layout import SAMPLE_ROWS
from toolkit.tables.values import MISSING_WORDS, NUMBER

# The comma is last so that it loses ties: it also turns up inside numbers and names.
_SEPARATORS = "\t;|,"
_SAMPLE_CHARACTERS = 2_000_000
_LONGEST_LEGEND = 2_000
_NUMBER = re.compile(f"{NUMBER['.']}|{NUMBER[',']}")


@dataclass(frozen=True)
class Dialect:
    sep: str
    """A space stands for any run of spaces and tabs."""
    quote: str = '"'
    first_line: int = 1
    has_header_mark: bool = False
    """Whether the header starts with a # that is no part of the names."""

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        return csv.reader(
            self._tidied(lines),
            delimiter=self.sep,
            quotechar=self.quote,
            skipinitialspace=True,
            strict=strict,
        )

    def split(self, lines: list[str]) -> list[list[str]]:
        with suppress(csv.Error):
            return list(self.reader(lines))
        return []

    def _tidied(self, lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines, start=1):
            if number < self.first_line:
                yield "\n"
                continue
            if self.has_header_mark and line.startswith("#"):
                line = line.lstrip("#")
            yield line.replace("\t", " ").strip() + "\n" if self.sep == " " else line


def find_dialect(text: str, sep: str | None, header_line: int | None) -> Dialect:
    """The dialect, given what the user has said of the separator and the header."""
    lines = list(io.StringIO(text[:_SAMPLE_CHARACTERS], newline=""))
    if header_line:
        below = lines[header_line - 1 :]
        found = _after_comments(below, sep) if below and below[0].startswith("#") else None
        return replace(found or _best_dialect(below, sep), first_line=header_line)
    return _after_comments(lines, sep) or _best_dialect(lines, sep)


def _after_comments(lines: list[str], sep: str | None) -> Dialect | None:
    """A table whose names are on the last # lines before its data, or straight after them."""
    marked = [i for i, line in enumerate(lines[:_LONGEST_LEGEND]) if line.startswith("#")]
    for last in marked:
        after = next((i for i in range(last + 1, len(lines)) if lines[i].strip()), None)
        if after is None or lines[after].startswith("#"):
            continue
        plain = _best_dialect(lines[after : after + SAMPLE_ROWS], sep)
        rows = plain.split(list(islice(filter(str.strip, lines[after:]), 5)))
        if not rows or len(rows[0]) != len(rows[-1]):
            continue
        width = len(rows[0])
        above = [plain.split([line]) for line in lines[:last] if not line.startswith("#")]
        if any(len(row) == width and _is_data(row) for each in above for row in each):
            return None
        names = _marked_header(lines[:after], plain, width)
        if names is not None and any(is_value(cell.strip()) for cell in rows[0]):
            # At the top of a file, "# of storms" may be a name. It is found without its # too.
            is_mark = names > 0 or plain.sep == " "
            return replace(plain, first_line=names + 1, has_header_mark=is_mark)
        is_comment = not _fits(lines[last], plain, width) or _starts_with_names(rows)
        if is_comment and not above:
            return replace(plain, first_line=after + 1)
    return None


def _starts_with_names(rows: list[list[str]]) -> bool:
    first = [cell.strip() for cell in rows[0]]
    are_words = all(
        re.match(r"[^\W\d]", cell) and cell.lower() not in MISSING_WORDS for cell in first
    )
    return are_words and not _has_units(" ".join(first)) and _is_data(rows[-1])


def _is_data(row: list[str]) -> bool:
    return 2 * sum(is_value(cell.strip()) for cell in row) >= len(row)


def _marked_header(lines: list[str], dialect: Dialect, width: int) -> int | None:
    """The index of the last # line if it fits the columns, or of the one above its units."""
    filled = [i for i, line in enumerate(lines) if line.strip("# \t\r\n")]
    if not filled or not lines[filled[-1]].startswith("#"):
        return None
    last = filled[-1]
    is_a_name = dialect.sep != " " and lines[last].startswith(f"#{dialect.sep}")
    if is_a_name or not _fits(lines[last], dialect, width):
        return None
    if last and _fits(lines[last - 1], dialect, width) and _has_units(lines[last]):
        return last - 1 if lines[last - 1].startswith("#") else None
    return last


def _has_units(line: str) -> bool:
    return bool(re.search(r"[°%]|\w/\w|\b(?:deg\w*|hPa|mm|K|kts?)\b|---", line))


def _fits(line: str, dialect: Dialect, width: int) -> bool:
    rows = dialect.split([line.lstrip("#")])
    return bool(rows) and len(rows[0]) == width and not _is_data(rows[0])


def _best_dialect(lines: list[str], sep: str | None) -> Dialect:
    sample = list(islice(filter(str.strip, lines), SAMPLE_ROWS))
    sep = sep or _find_separator(sample)
    # Single quotes are taken off cells later. They matter here only if they hide separators.
    double, single = Dialect(sep), Dialect(sep, "'")
    wraps_cells = re.compile(rf"(?:^|{re.escape(sep)}) *'[^']*' *(?:$|{re.escape(sep)})")
    quotes_cells = any(wraps_cells.search(line.strip()) for line in sample)
    if sep != "'" and quotes_cells and not any('"' in line for line in sample):
        rows = single.split(sample)
        if len(rows) == len(sample) and _agreement(rows) > _agreement(double.split(sample)):
            return single
    return double


def _find_separator(sample: list[str]) -> str:
    """The separator that splits the most rows into the same number of cells."""
    agreement = {sep: _agreement(Dialect(sep).split(sample)) for sep in _SEPARATORS}
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best] and best != "\t":
        return best
    # Spaces separate cells only among numbers: "no hail" is one label.
    rows = Dialect(" ").split(sample)
    numeric = [any(map(_NUMBER.fullmatch, row)) for row in rows]
    spaced = _agreement(rows) if 2 * sum(numeric) >= len(rows) else 0
    if not agreement[best]:
        return " " if spaced else ","
    is_tidier = spaced == 1 > agreement[best] and all(numeric[1:])
    return " " if is_tidier or (spaced >= agreement[best] and _joins_numbers(sample)) else best


def _joins_numbers(sample: list[str]) -> bool:
    """Whether splitting at tabs leaves several numbers in one cell of most rows."""

    def is_several(cell: str) -> bool:
        return not is_value(cell.strip()) and all(map(_NUMBER.fullmatch, cell.split() or [""]))

    return 2 * sum(any(map(is_several, line.split("\t"))) for line in sample) >= len(sample)


def _agreement(rows: list[list[str]]) -> float:
    """The share of rows with the commonest width, or 0 if most rows are not split."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or 2 * widths.total() < len(rows):
        return 0.0
    return max(widths.values()) / len(rows)
