"""Delimited text: its dialect, and its bytes as rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Self

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from toolkit.core.errors import ToolkitError
from toolkit.data.files.cells import MISSING_WORDS, NUMBER
from toolkit.data.files.contents import Contents, ReadOptions
from toolkit.data.files.layout import (
    SAMPLE_ROWS,
    TOTAL_LABELS,
    Row,
    arrange,
    check_size,
    is_value,
    unescaped,
)

if TYPE_CHECKING:
    from _csv import Reader

# The comma is last so that it loses ties: it also turns up inside numbers and names.
_SEPARATORS = "\t;|,"
_SAMPLE_CHARACTERS = 2_000_000
_LONGEST_LEGEND = 2_000
_NUMBER = re.compile(f"{NUMBER['.']}|{NUMBER[',']}")


_FEWEST_BYTES = 2_000_000
_LINES_AT_AN_END = 10 * SAMPLE_ROWS
_PARSED_SINGLY = 3  # a command that wants more columns than this probably wants them all
Numbering = Callable[[int], int]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
# Given every code page to choose from, the library takes some UTF-8 and Western files for others.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")
_ARFF = re.compile(r"(?:\s*%[^\r\n]*[\r\n])*\s*@relation\s", re.IGNORECASE)


def read_delimited(
    name: str, data: bytes, options: ReadOptions, every_row: bool, number: Numbering = int
) -> Contents:
    """Read CSV and its relatives. `number` gives a line of `data` its number in the file."""
    text, encoding = _decode(name, data, options.encoding)
    # Each of several joined files may bring a byte-order mark, and Windows programs that
    # translate line ends twice write CR CR LF.
    text = text.replace("\ufeff", "").replace("\r\r\n", "\n")
    if _ARFF.match(text):
        raise ToolkitError(f"{name} is an ARFF file, which is not supported. Save it as CSV.")
    sep = _SEPARATOR_NAMES.get(options.sep or "", options.sep)
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):
        sep, text = sep or declared[1], text[declared.end() :]
    if sep and (len(sep) != 1 or sep in '"\r\n'):
        raise ToolkitError(f"--sep is one character, 'tab' or 'space', not {sep!r}.")
    dialect = find_dialect(text, sep, options.header)
    if encoding != "utf_8" or len(text) != len(data):  # or else it is ASCII, and unchanged
        data = text.encode()
    del text

    def read(part: bytes, number: Numbering) -> Contents:
        return arrange(name, _rows(name, part, dialect, number), options, dialect.sep, every_row)

    contents = None
    if bulk := Bulk.find(data, dialect):
        with suppress(ToolkitError):  # which the whole file then raises too, if it is real
            ends = read(bulk.ends, lambda line: number(bulk.line_number(line)))
            contents = bulk.join_to_ends(name, ends, number(bulk.lines_before))
    contents = contents or read(data, number)
    if dialect.first_line > 1 and not options.header:
        contents.notes.insert(0, f"The text above row {dialect.first_line} was skipped.")
    if options.encoding or encoding.startswith(("ascii", "utf")):
        return contents
    contents.notes.append(f"The text was read as {encoding}. If it looks wrong, give --encoding.")
    return replace(contents, guessed_encoding=encoding)


def is_unicode(data: bytes) -> bool:
    match = _best_match(data)
    return match is not None and match.encoding.startswith(("ascii", "utf"))


def _best_match(data: bytes) -> charset_normalizer.CharsetMatch | None:
    return charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()


def _decode(name: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding:
        try:
            return data.decode(encoding), encoding
        except (LookupError, UnicodeError) as error:
            raise ToolkitError(f"{name} cannot be read with --encoding: {error}.") from error
    match = _best_match(data)
    if match is not None and "\0" not in str(match):
        return str(match), match.encoding
    before = data.partition(b"\0")[0]
    if match is not None and b"\n" in before and not _CONTROL_BYTES.search(before):
        line = before.count(b"\n") + 1
        raise ToolkitError(f"{name}, row {line}: the text holds a NUL byte. Remove it.")
    if _CONTROL_BYTES.search(data):
        raise ToolkitError(
            f"{name} is binary, and not Excel or Parquet. Unpack it, save it as CSV, "
            "or, if it is text, give --encoding."
        )
    raise ToolkitError(
        f"{name} is text in a code page other than Unicode and Windows-1252. Name it with "
        "--encoding, such as cp1250, cp1251 or shift_jis, or save the file as UTF-8."
    )


def _rows(name: str, data: bytes, dialect: "Dialect", number: Numbering) -> Iterator[Row]:
    unfinished = None if data.endswith((b"\n", b"\r")) else data.count(b"\n") + 1
    # StringIO would hold four bytes a character.
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = dialect.reader(lines, strict=True)
    line, width = 1, 0
    try:
        for cells in reader:
            if line == unfinished and len(cells) < width and any(map(is_value, cells)):
                raise ToolkitError(
                    f"{name} ends in the middle of row {number(line)}, and may be cut short. "
                    "Complete or remove that row."
                )
            yield number(line), cells
            line, width = reader.line_num + 1, len(cells)
    except csv.Error as error:
        raise ToolkitError(
            f"{name}, row {number(line)}: a quotation mark is misplaced or a cell is too long "
            f"({error}). Correct the row, or check --sep."
        ) from error


@dataclass(frozen=True)
class Dialect:
    """How a file writes its cells, and the line on which its table starts."""

    sep: str
    """A space stands for any run of spaces and tabs."""
    quote: str = '"'
    first_line: int = 1
    has_header_mark: bool = False
    """Whether the header starts with a # that is no part of the names."""

    def reader(self, lines: Iterable[str], strict: bool = False) -> "Reader":
        return csv.reader(
            self._tidy(lines),
            delimiter=self.sep,
            quotechar=self.quote,
            skipinitialspace=True,
            strict=strict,
        )

    def split(self, lines: list[str]) -> list[list[str]]:
        with suppress(csv.Error):
            return list(self.reader(lines))
        return []

    def _tidy(self, lines: Iterable[str]) -> Iterator[str]:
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
        dialect = _after_comments(below, sep) if below and below[0].startswith("#") else None
        return replace(dialect or _best_dialect(below, sep), first_line=header_line)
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
        if any(len(row) == width and _is_data(row) for parsed in above for row in parsed):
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


def _end_of_line(data: bytes, number: int) -> int:
    line_end = next(islice(re.finditer(b"\n", data), number - 1, None), None)
    return line_end.end() if line_end else len(data)


@dataclass(frozen=True)
class Bulk:
    """The middle of a large text file, which Arrow splits far faster than row by row.

    Titles, units and footers lie at a file's ends, which are read as any small file is. Should the
    middle be anything but regular rows, the whole file is read in that way.
    """

    data: bytes
    dialect: Dialect
    start: int
    end: int
    lines_before: int
    lines: int

    @classmethod
    def find(cls, data: bytes, dialect: Dialect) -> Self | None:
        if len(data) < _FEWEST_BYTES or dialect.sep == " " or not dialect.sep.isascii():
            return None
        before, end = dialect.first_line + _LINES_AT_AN_END, len(data) - 1
        start = _end_of_line(data, before)
        for _ in range(SAMPLE_ROWS):
            end = data.rfind(b"\n", 0, max(end, 0))
        if end <= start:
            return None
        end, quote = end + 1, dialect.quote.encode()
        is_plain = (
            len(data[:start].splitlines()) == before
            and data.count(quote, 0, start) % 2 == data.count(quote, end) % 2 == 0
            and (b" " not in data or f"{dialect.sep} ".encode() + quote not in data)
            # Whether a last row holds totals depends on all the others.
            and not re.search("|".join(TOTAL_LABELS).encode(), data[end:].rstrip()[-200:].lower())
        )
        if not is_plain:
            return None
        return cls(data, dialect, start, end, before, data.count(b"\n", start, end))

    @property
    def ends(self) -> bytes:
        """The file without its middle."""
        return self.data[: self.start] + self.data[self.end :]

    def line_number(self, among_ends: int) -> int:
        return among_ends if among_ends <= self.lines_before else among_ends + self.lines

    def join_to_ends(self, name: str, ends: Contents, last_line_before: int) -> Contents | None:
        """Put the middle's rows back between the ends, if they are regular."""
        width, numbers = len(ends.columns), np.asarray(ends.row_numbers)
        check_size(name, len(numbers) + self.lines, width)
        place = int(np.searchsorted(numbers, last_line_before, "right"))
        try:
            parsed = self._parse([0], width)
        except pa.ArrowInvalid:
            return None
        if not place or len(parsed[0]) != self.lines or self._has_other_rows(parsed[0], ends):
            return None

        has_spaces = self.data.find(b" ", self.start) >= 0  # which are skipped after a separator

        def load_column(position: int) -> pa.Array:
            if position not in parsed:
                rest = [other for other in range(width) if other not in parsed]
                parsed.update(
                    self._parse([position] if len(parsed) < _PARSED_SINGLY else rest, width)
                )
            middle = parsed[position]
            if isinstance(middle, pa.ChunkedArray):
                outer = ends.load_column(position)
                middle = middle.combine_chunks()
                middle = unescaped(pc.ascii_ltrim(middle, " ") if has_spaces else middle)
                parsed[position] = pa.concat_arrays([outer[:place], middle, outer[place:]])
            return parsed[position]

        def shortened(lines: int) -> Contents | None:
            end = _end_of_line(self.data, self.lines_before + min(lines, self.lines))
            shorter = replace(self, end=end, lines=min(lines, self.lines))
            return shorter.join_to_ends(name, ends, last_line_before)

        return replace(
            ends,
            load_column=load_column,
            row_numbers=np.insert(numbers, place, last_line_before + 1 + np.arange(self.lines)),
            load_some=ends.load_column,
            shortened=shortened,
        )

    def _parse(self, positions: list[int], width: int) -> dict[int, pa.ChunkedArray]:
        names = list(map(str, range(width)))
        table = pyarrow.csv.read_csv(
            pa.py_buffer(self.data)[self.start : self.end],
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.sep, quote_char=self.dialect.quote, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                include_columns=list(map(str, positions)),
            ),
        )
        return dict(zip(positions, table.columns, strict=True))

    def _has_other_rows(self, firsts: pa.ChunkedArray, ends: Contents) -> bool:
        """Whether there may be an empty row, or the header again."""
        firsts = pc.utf8_lower(pc.utf8_trim_whitespace(firsts))
        first_name = ends.columns[0].lower()
        if pc.any(pc.is_in(firsts, pa.array([first_name, f"#{first_name}"], firsts.type))).as_py():
            return True
        blank = re.escape(self.dialect.sep + self.dialect.quote).encode()
        empty_line = re.compile(rb"\n[%s \t\r]*\n" % blank)
        has_blanks = pc.any(pc.equal(firsts, "")).as_py()
        return bool(has_blanks and empty_line.search(self.data, self.start - 1, self.end))
