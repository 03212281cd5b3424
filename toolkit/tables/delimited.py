"""Delimited text: from bytes to rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import charset_normalizer

from toolkit.errors import ToolkitError
from toolkit.tables.contents import Contents, ReadOptions
from toolkit.tables.layout import SAMPLE_ROWS, Row, arrange
from toolkit.tables.values import NUMBER

# The comma is last so that it loses ties: it also turns up inside numbers and names.
_SEPARATORS = "\t;|,"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
# Given every code page to choose from, the library takes some UTF-8 and Western files for others.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SAMPLE_CHARACTERS = 2_000_000


def read_delimited(name: str, data: bytes, options: ReadOptions) -> Contents:
    """Read CSV and its relatives."""
    text, encoding = _decode(name, data, options.encoding)
    # Windows programs that translate line ends twice write CR CR LF.
    text = text.removeprefix("\ufeff").replace("\r\r\n", "\n")
    sep = options.sep
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):
        sep, text = sep or declared[1], text[declared.end() :]
    sep = _SEPARATOR_NAMES.get(sep, sep) if sep else _find_separator(text, options.header or 1)
    if len(sep) != 1 or sep in '"\r\n':
        raise ToolkitError(f"--sep is one character, 'tab' or 'space', not {sep!r}.")
    # StringIO would hold four bytes a character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    del text
    contents = arrange(name, _rows(name, lines, sep), options, sep)
    if not options.encoding and not encoding.startswith(("ascii", "utf")):
        contents.notes.append(
            f"The text was read as {encoding}. If it looks wrong, give --encoding."
        )
    return contents


def _decode(name: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding:
        try:
            return data.decode(encoding), encoding
        except (LookupError, UnicodeError) as error:
            raise ToolkitError(f"{name} cannot be read with --encoding: {error}.") from error
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None or "\0" in str(match):
        raise ToolkitError(
            f"{name} is binary, and not Excel or Parquet. Unpack it, save it as CSV, "
            "or, if it is text, give --encoding."
        )
    return str(match), match.encoding


def _rows(name: str, lines: Iterator[str], sep: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ToolkitError(
            f"{name}, row {line}: a quotation mark is misplaced or a cell is too long ({error}). "
            "Correct the row, or check --sep."
        ) from error


def _find_separator(text: str, first_line: int) -> str:
    """The separator that splits the most rows into the same number of cells."""
    lines = islice(io.StringIO(text[:_SAMPLE_CHARACTERS], newline=""), first_line - 1, None)
    sample = list(islice(filter(str.strip, lines), SAMPLE_ROWS))
    agreement = {sep: _agreement(_split(sample, sep)) for sep in _SEPARATORS}
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best]:
        return best
    # Spaces separate cells only among numbers: "no hail" is one label.
    rows = _split(sample, " ")
    numeric = sum(any(re.fullmatch(NUMBER["."], cell) for cell in row) for row in rows)
    return " " if _agreement(rows) and 2 * numeric >= len(rows) else ","


def _split(lines: list[str], sep: str) -> list[list[str]]:
    with suppress(csv.Error):
        return list(csv.reader(lines, delimiter=sep, skipinitialspace=True))
    return []


def _agreement(rows: list[list[str]]) -> float:
    """The share of rows with the commonest width, or 0 if most rows are not split."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or 2 * widths.total() < len(rows):
        return 0.0
    return max(widths.values()) / len(rows)
