"""A table that has been read. Each column is typed when it is asked for."""

import difflib
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolkit import dates
from toolkit.errors import ToolkitError
from toolkit.tables import kinds, values
from toolkit.tables.contents import Contents, ReadOptions, as_number, quote
from toolkit.tables.kinds import Kind
from toolkit.text import caseless

DECIMAL_SAMPLE_ROWS = 1000
_TRACE = ("t", "tr", "trace")


class _NotCellsError(ToolkitError):
    """A column holds lists, bytes or the like."""


class Table:
    """Rows and named columns. Every method takes a name in any letter case or spacing."""

    def __init__(self, name: str, contents: Contents, options: ReadOptions) -> None:
        self.name = name
        self.columns = contents.columns
        self.notes = contents.notes
        self.row_numbers = np.asarray(contents.row_numbers)
        self._contents = contents
        self.options = options
        self._positions: dict[str, int] = {}
        for position, column in enumerate(self.columns):
            first = self._positions.setdefault(caseless(column), position)
            if first != position:
                raise ToolkitError(
                    f"{name}: columns {first + 1} and {position + 1} are both named "
                    f"{quote(column)}. Rename one, or give the line of the names with --header."
                )
        self._categorical = {self.find(column) for column in options.categorical}
        self._marks = self._sample_decimal_marks()
        self.decimal = options.decimal or (self._marks or ["."])[0]
        self.sep = contents.sep or (";" if self.decimal == "," else ",")
        self.dialect = (contents.sep, options.decimal or next(iter(self._marks), None))
        """The separator and the decimal mark, each None unless the file or the user showed it."""
        self._kinds: dict[str, Kind] = {}

    def __len__(self) -> int:
        return len(self.row_numbers)

    def row_number(self, index: int) -> int:
        """The file's line, or the sheet's row, on which data row `index` starts."""
        return int(self.row_numbers[index])

    def find(self, name: str) -> str:
        """The column's name as the file has it."""
        if caseless(name) in self._positions:
            return self.columns[self._positions[caseless(name)]]
        for column in self.columns:
            if _bare(column) and _bare(column) == _bare(name):
                return column
        near = difflib.get_close_matches(caseless(name), self._positions)
        near = near or [column for column in self._positions if caseless(name) in column]
        offered = [self.find(column) for column in near] or self.columns
        listed = ", ".join(map(quote, offered[:12])) + (", ..." if len(offered) > 12 else "")
        advice = f"Did you mean {listed}?" if near else f"Its columns are {listed}."
        advice += self.encoding_advice(self.columns)
        raise ToolkitError(f"{self.name} has no column {quote(name)}. {advice}")

    def has(self, name: str) -> bool:
        try:
            self.find(name)
        except ToolkitError:
            return False
        return True

    def encoding_advice(self, texts: Iterable[str]) -> str:
        """A sentence to end an error with, if these texts may be garbled. Otherwise nothing."""
        encoding = self._contents.guessed_encoding
        if encoding is None or "".join(texts).isascii():
            return ""
        return f" The text was read as {encoding}: for another code page, give --encoding."

    def kind(self, name: str) -> Kind:
        """What the column holds. A stray word leaves it a "number", for `numbers` to report."""
        name = self.find(name)
        if name in self._categorical:
            return "category"
        if name not in self._kinds:
            kind = self._kind_of_cells(name)
            is_index = name in self._contents.index and kind != "date"
            self._kinds[name] = "identifier" if is_index else kind
        return self._kinds[name]

    def numbers(self, name: str, as_written: bool = True) -> np.ndarray:
        """The column as float64, with NaN for missing.

        A float32 25.4 is 25.4 `as_written`, and otherwise the 25.399999619 that was stored.
        """
        stored = self._load(name)
        if _is_numeric(stored) or pa.types.is_boolean(stored.type):
            numbers = values.widened(stored, as_written)
            bad = np.isinf(numbers)
        else:
            text, replaced = self._split_replaced(self._text(name, stored))
            numbers = self._parse_numbers(name, text)
            bad = ~np.isfinite(numbers) & text.is_valid().to_numpy(zero_copy_only=False)
            if replaced is not None:
                numbers = np.where(np.isnan(replaced), numbers, replaced)
        if bad.any():
            raise self._cell_error(name, bad, _advice_on(str(stored[int(bad.argmax())].as_py())))
        return self._as_told(numbers)

    def labels(self, name: str) -> np.ndarray:
        """The column as trimmed text, with None for missing."""
        encoded = self._text(name, self._load(name)).dictionary_encode(null_encoding="encode")
        # Rows with the same label share one Python string.
        return encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]

    def times(self, name: str, usual_order: str | None = None) -> np.ndarray:
        """The column as datetime64, with NaT for missing. Times with a zone become UTC.

        `usual_order` is "dmy" or "mdy", for a column whose every date reads both ways.
        """
        stored = self._load(name)
        if _is_time(stored):
            return stored.to_numpy(zero_copy_only=False).astype("datetime64[us]")
        text = self._text(name, stored)
        times = dates.parse_dates(text, self.date_order(name, usual_order) or "dmy")
        bad = np.isnat(times) & text.is_valid().to_numpy(zero_copy_only=False)
        if bad.any():
            advice = "is not a date. Write it as 2024-01-31, or see --date-order and --missing"
            raise self._cell_error(name, bad, advice)
        return times

    def has_zone(self, name: str) -> bool:
        """Whether a column's times state their zone, so that `times` gives them in UTC."""
        sample = self._text(name, kinds.spread_sample(self._load(name)))
        return bool(values.matches(sample, dates.ZONED).any())

    def date_order(self, name: str, usual: str | None = None) -> str | None:
        """Whether a column's dates are "dmy" or "mdy". None if it makes no difference."""
        if self.options.date_order:
            return self.options.date_order
        stored = self._load(name)
        if _is_time(stored) or not dates.has_year_last(text := self._text(name, stored)):
            return None
        day_first, month_first = (dates.parse_dates(text, order) for order in ("dmy", "mdy"))
        if lead := np.isnat(day_first).sum() - np.isnat(month_first).sum():
            return "mdy" if lead > 0 else "dmy"
        differ = day_first.view(np.int64) != month_first.view(np.int64)
        if differ.any() and not usual:
            advice = "may have the day or the month first. Give --date-order dmy or mdy"
            raise self._cell_error(name, differ, advice)
        return usual

    def cells(self) -> pd.DataFrame:
        """Every data row in order, with the cells as the user wrote them."""
        columns = {name: self._load(name) for name in self.columns}
        return pa.table(columns).to_pandas(integer_object_nulls=True)

    def _load(self, name: str) -> pa.Array:
        return self._contents.load_column(self._positions[caseless(self.find(name))])

    def _kind_of_cells(self, name: str) -> Kind:
        stored, is_first = self._load(name), name == self.columns[0]
        if _is_time(stored) and stored.null_count < len(stored):
            return "date"
        try:
            if kinds.is_numbered_date(
                name, self._text(name, kinds.spread_sample(stored)).drop_null()
            ):
                return "date"
            if _is_numeric(stored):
                numbers = self._as_told(values.widened(stored, as_written=False))
                return kinds.kind_of_numbers(name, numbers, is_first)
            text = self._text(name, stored).drop_null()
        except _NotCellsError:
            return "other"
        if (plain := values.plain_numbers(text)) is not None:
            return kinds.kind_of_numbers(name, plain, is_first)
        rest, replaced = self._split_replaced(text)
        if replaced is not None and values.matches(rest.drop_null(), values.NUMBER_LIKE).all():
            return "number"
        return kinds.kind_of_text(name, text)

    def _text(self, name: str, stored: pa.Array) -> pa.Array:
        try:
            text = values.as_text(stored)
        except pa.ArrowException as error:
            raise _NotCellsError(
                f"{self.name}: column {quote(name)} holds {stored.type}, "
                "which is not numbers, text or dates. Leave it out."
            ) from error
        words = [*values.MISSING_WORDS, *(word.strip().lower() for word in self.options.missing)]
        return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(words)), None, text)

    def _split_replaced(self, text: pa.Array) -> tuple[pa.Array, np.ndarray | None]:
        """The cells without the words of `--read-as`, and the numbers that those stand for."""
        replacements = self.options.replacements()
        if not replacements:
            return text, None
        words = pa.array([word for word in replacements if np.isnan(as_number(word))], text.type)
        places = pc.index_in(pc.utf8_lower(text), words)
        numbers = pa.array([replacements[word] for word in words.to_pylist()], pa.float64())
        replaced = numbers.take(places).to_numpy(zero_copy_only=False)
        return pc.if_else(places.is_valid(), None, text), replaced

    def _as_told(self, numbers: np.ndarray) -> np.ndarray:
        """`--missing -999` also covers -999.0, and so does `--read-as`."""
        changes = dict.fromkeys(self.options.missing, np.nan) | self.options.replacements()
        changed = numbers.copy()
        for word, number in changes.items():
            changed[numbers == as_number(word)] = number
        return changed

    def _sample_decimal_marks(self) -> list[str]:
        if self._contents.sep is None or not len(self):
            return []
        samples = [self._load(name)[:DECIMAL_SAMPLE_ROWS] for name in self.columns]
        texts = [pc.utf8_trim_whitespace(sample) for sample in samples]
        # A code such as "1,2" among words says nothing about how numbers are written.
        numeric = [
            text for text in texts if values.matches(text, f"{values.NUMBER_LIKE}|").mean() >= 0.5
        ]
        return values.decimal_marks(pa.concat_arrays(numeric)) if numeric else []

    def _parse_numbers(self, name: str, text: pa.Array) -> np.ndarray:
        point_is_usual = self._contents.sep != ";" and "," not in self._marks
        expects_point = self.decimal == "." and (point_is_usual or self._marks == ["."])
        if expects_point and (numbers := values.plain_numbers(text)) is not None:
            return numbers
        if self.options.decimal or self._contents.sep is None:
            return values.parse_numbers(text, self.options.decimal)
        if marks := values.decimal_marks(text) or (self._marks if len(self._marks) == 1 else []):
            return values.parse_numbers(text, marks[0])
        ambiguous = values.matches(text, r"[-+−]?\d+,\d{3}" if point_is_usual else r".*[.,]\d{3}")
        if ambiguous.any():
            advice = "may have a decimal or a thousands mark. Give --decimal '.' or ','"
            raise self._cell_error(name, ambiguous, advice)
        return values.parse_numbers(text, ".")

    def _cell_error(self, name: str, bad: np.ndarray, problem: str) -> ToolkitError:
        index, others = int(bad.argmax()), int(bad.sum()) - 1
        cell = quote(str(self._load(name)[index].as_py()).strip())
        return ToolkitError(
            f"{self.name}, row {self.row_number(index)}, column {quote(self.find(name))}: "
            f"{cell}{f' (and {others:,} more)' if others else ''} {problem}."
        )


def _bare(name: str) -> str:
    """A name without the marks of a header line: a leading # and single quotes."""
    return caseless(name).lstrip("# ").strip("'")


def _advice_on(cell: str) -> str:
    word = cell.strip()
    if word.lower() in _TRACE:
        return f"is not a number. For a trace, give --read-as {word}=0, which keeps these rows"
    return (
        "is not a finite number. Correct it, name it with --missing or --read-as, set the decimal "
        "mark with --decimal, or give the column to --categorical"
    )


def _is_numeric(stored: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(stored.type) for test in tests)


def _is_time(stored: pa.Array) -> bool:
    return pa.types.is_timestamp(stored.type) or pa.types.is_date(stored.type)
