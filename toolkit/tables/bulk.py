"""The middle of a large text file, which Arrow splits far faster than row by row.

Titles, units and footers lie at a file's ends, which are read as any small file is. Should the
middle be anything but regular rows, the whole file is read in that way.
"""

import re
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from toolkit.tables.contents import Contents
from toolkit.tables.dialect import Dialect
from toolkit.tables.layout import SAMPLE_ROWS, TOTAL_LABELS, check_size, unescaped

_FEWEST_BYTES = 2_000_000
_LINES_AT_AN_END = 10 * SAMPLE_ROWS
_PARSED_SINGLY = 3  # a command that wants more columns than this probably wants them all


@dataclass(frozen=True)
class Bulk:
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
        last = next(islice(re.finditer(b"\n", data), before - 1, None), None)
        for _ in range(SAMPLE_ROWS):
            end = data.rfind(b"\n", 0, max(end, 0))
        if not last or end <= last.end():
            return None
        start, end, quote = last.end(), end + 1, dialect.quote.encode()
        is_plain = (
            len(data[:start].splitlines()) == before
            and data.count(quote, 0, start) % 2 == data.count(quote, end) % 2 == 0
            and f"{dialect.sep} ".encode() + quote not in data
            # Whether a last row holds totals depends on all the others.
            and not re.search("|".join(TOTAL_LABELS).encode(), data.rstrip()[-200:].lower())
        )
        return (
            cls(data, dialect, start, end, before, data.count(b"\n", start, end))
            if is_plain
            else None
        )

    @property
    def ends(self) -> bytes:
        """The file without its middle."""
        return self.data[: self.start] + self.data[self.end :]

    def line_number(self, among_ends: int) -> int:
        return among_ends + self.lines * (among_ends > self.lines_before)

    def joined(self, name: str, ends: Contents, last_line_before: int) -> Contents | None:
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
                rest = [each for each in range(width) if each not in parsed]
                parsed.update(
                    self._parse([position] if len(parsed) < _PARSED_SINGLY else rest, width)
                )
            if isinstance(middle := parsed[position], pa.ChunkedArray):
                own = ends.load_column(position)
                middle = middle.combine_chunks()
                middle = unescaped(pc.ascii_ltrim(middle, " ") if has_spaces else middle)
                parsed[position] = pa.concat_arrays([own[:place], middle, own[place:]])
            return parsed[position]

        numbers = np.insert(numbers, place, last_line_before + 1 + np.arange(self.lines))
        return replace(
            ends, load_column=load_column, row_numbers=numbers, load_some=ends.load_column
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
