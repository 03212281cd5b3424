"""A table that has been read. Each column is typed when it is asked for."""

import difflib
import re
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolkit.errors import ToolkitError
from toolkit.tables import values
from toolkit.tables.contents import Contents, ReadOptions, quote
from toolkit.text import caseless

Kind = Literal["number", "category", "date", "identifier", "empty"]

# In fewer rows than this, real categories and measurements are often all different.
MIN_ROWS_TO_INFER_IDENTIFIER = 30
DECIMAL_SAMPLE_ROWS = 1000
_ID_NAME = re.compile(r"(?i:^id([\W_]|$)|[\W_]id$)|[a-z]I[dD]$")
_ROW_NAME = re.compile(r"index|row[ _]?(names?|number)?|no\.?|#|unnamed: 0|__index_level_0__")
_DATE_NAME = re.compile(r"(^|[\W_])date(time)?([\W_]|$)")


class Table:
    """Rows and named columns. Every method takes a name in any letter case or spacing."""

    def __init__(self, name: str, contents: Contents, options: ReadOptions) -> None:
        self.name = name
        self.columns = contents.columns
        self.notes = contents.notes
        self.row_numbers = np.asarray(contents.row_numbers)
        self._contents = contents
        self._options = options
        self._positions: dict[str, int] = {}
        for position, column in enumerate(self.columns):
            first = self._positions.setdefault(caseless(column), position)
            if first != position:
                raise ToolkitError(
                    f"{name}: columns {first + 1} and {position + 1} are both named "
                    f"{quote(column)}. Rename one, or give the line of the names with --header."
                )
        if not len(self):
            raise ToolkitError(f"{name} has column names but no rows of data.")
        self._categorical = {self.find(column) for column in options.categorical}
        self._marks = self._sample_decimal_marks()
        self.decimal = options.decimal or (self._marks or ["."])[0]
        self.sep = contents.sep or (";" if self.decimal == "," else ",")

    def __len__(self) -> int:
        return len(self.row_numbers)

    def row_number(self, index: int) -> int:
        """The file's line, or the sheet's row, on which data row `index` starts."""
        return int(self.row_numbers[index])

    def find(self, name: str) -> str:
        """The column's name as the file has it."""
        if caseless(name) in self._positions:
            return self.columns[self._positions[caseless(name)]]
        near = difflib.get_close_matches(caseless(name), self._positions)
        near = near or [column for column in self._positions if caseless(name) in column]
        offered = [self.find(column) for column in near] or self.columns
        listed = ", ".join(map(quote, offered[:12])) + (", ..." if len(offered) > 12 else "")
        advice = f"Did you mean {listed}?" if near else f"Its columns are {listed}."
        raise ToolkitError(f"{self.name} has no column {quote(name)}. {advice}")

    def kind(self, name: str) -> Kind:
        """What the column holds. A stray word leaves it a "number", for `numbers` to report."""
        name = self.find(name)
        if name in self._categorical:
            return "category"
        kind = self._kind_of_cells(name)
        return "identifier" if name in self._contents.index and kind != "date" else kind

    def _kind_of_cells(self, name: str) -> Kind:
        stored = self._load(name)
        if _is_numeric(stored) and not _DATE_NAME.search(caseless(name)):
            return self._kind_of_numbers(name, self._stored_numbers(stored))
        if _is_time(stored) and stored.null_count < len(stored):
            return "date"
        text = self._text(name, stored).drop_null()
        numbered_date = f"{values.COMPACT_DATE}|{values.SERIAL_DATE}"
        if (
            len(text)
            and _DATE_NAME.search(caseless(name))
            and values.matches(text, numbered_date).all()
        ):
            return "date"
        if (numbers := values.plain_numbers(text)) is not None:
            return self._kind_of_numbers(name, numbers)
        return _kind_of_text(name, text)

    def numbers(self, name: str) -> np.ndarray:
        """The column as float64, with NaN for missing."""
        stored = self._load(name)
        if _is_numeric(stored) or pa.types.is_boolean(stored.type):
            numbers = self._stored_numbers(stored)
            bad = np.isinf(numbers)
        else:
            text = self._text(name, stored)
            numbers = self._parse_numbers(name, text)
            bad = ~np.isfinite(numbers) & text.is_valid().to_numpy(zero_copy_only=False)
            numbers = self._without_missing_codes(numbers)
        if bad.any():
            raise self._cell_error(
                name,
                bad,
                "is not a finite number. Correct it, name it with --missing, set the decimal "
                "mark with --decimal, or give the column to --categorical",
            )
        return numbers

    def labels(self, name: str) -> np.ndarray:
        """The column as trimmed text, with None for missing."""
        encoded = self._text(name, self._load(name)).dictionary_encode(null_encoding="encode")
        # Rows with the same label share one Python string.
        return encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]

    def times(self, name: str) -> np.ndarray:
        """The column as datetime64, with NaT for missing. Times with a zone become UTC."""
        stored = self._load(name)
        if _is_time(stored):
            return stored.to_numpy(zero_copy_only=False).astype("datetime64[us]")
        text = self._text(name, stored)
        times = values.parse_dates(text, self._options.date_order or "dmy")
        if not self._options.date_order and values.has_year_last(text):
            month_first = values.parse_dates(text, "mdy")
            lead = np.isnat(times).sum() - np.isnat(month_first).sum()
            differ = times.view(np.int64) != month_first.view(np.int64)
            if lead == 0 and differ.any():
                advice = "may have the day or the month first. Give --date-order dmy or mdy"
                raise self._cell_error(name, differ, advice)
            times = month_first if lead > 0 else times
        bad = np.isnat(times) & text.is_valid().to_numpy(zero_copy_only=False)
        if bad.any():
            advice = "is not a date. Write it as 2024-01-31, or see --date-order and --missing"
            raise self._cell_error(name, bad, advice)
        return times

    def cells(self) -> pd.DataFrame:
        """Every data row in order, with the cells as the user wrote them."""
        columns = {name: self._load(name) for name in self.columns}
        return pa.table(columns).to_pandas(integer_object_nulls=True)

    def _load(self, name: str) -> pa.Array:
        return self._contents.load_column(self._positions[caseless(self.find(name))])

    def _text(self, name: str, stored: pa.Array) -> pa.Array:
        try:
            text = pc.utf8_trim_whitespace(stored.cast(pa.large_string()))
        except pa.ArrowException as error:
            raise ToolkitError(
                f"{self.name}: column {quote(name)} holds {stored.type}, "
                "which is not numbers, text or dates. Leave it out."
            ) from error
        words = [*values.MISSING_WORDS, *(word.strip().lower() for word in self._options.missing)]
        return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(words)), None, text)

    def _stored_numbers(self, stored: pa.Array) -> np.ndarray:
        if stored.type == pa.float32() or pa.types.is_decimal(stored.type):
            stored = stored.cast(pa.large_string())
        numbers = stored.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return self._without_missing_codes(numbers)

    def _without_missing_codes(self, numbers: np.ndarray) -> np.ndarray:
        """`--missing -999` also covers -999.0."""
        codes = pd.to_numeric(list(self._options.missing), errors="coerce")
        return np.where(np.isin(numbers, codes), np.nan, numbers)

    def _sample_decimal_marks(self) -> list[str]:
        if self._contents.sep is None:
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
        if self._options.decimal or self._contents.sep is None:
            return values.parse_numbers(text, self._options.decimal)
        if marks := values.decimal_marks(text) or (self._marks if len(self._marks) == 1 else []):
            return values.parse_numbers(text, marks[0])
        ambiguous = values.matches(text, r"[-+−]?\d+,\d{3}" if point_is_usual else r".*[.,]\d{3}")
        if ambiguous.any():
            advice = "may have a decimal or a thousands mark. Give --decimal '.' or ','"
            raise self._cell_error(name, ambiguous, advice)
        return values.parse_numbers(text, ".")

    def _kind_of_numbers(self, name: str, numbers: np.ndarray) -> Kind:
        numbers = numbers[~np.isnan(numbers)]
        if not len(numbers):
            return "empty"
        if np.isinf(numbers).any() or (numbers != np.round(numbers)).any():
            return "number"
        counts_rows = (
            name == self.columns[0]
            and len(numbers) >= MIN_ROWS_TO_INFER_IDENTIFIER
            and numbers[0] in (0, 1)
            and (np.diff(numbers) == 1).all()
        )
        names_rows = _ROW_NAME.fullmatch(caseless(name)) and len(np.unique(numbers)) == len(numbers)
        return "identifier" if counts_rows or names_rows or _ID_NAME.search(name) else "number"

    def _cell_error(self, name: str, bad: np.ndarray, problem: str) -> ToolkitError:
        index, others = int(bad.argmax()), int(bad.sum()) - 1
        cell = quote(str(self._load(name)[index].as_py()).strip())
        return ToolkitError(
            f"{self.name}, row {self.row_number(index)}, column {quote(self.find(name))}: "
            f"{cell}{f' (and {others:,} more)' if others else ''} {problem}."
        )


def _is_numeric(stored: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(stored.type) for test in tests)


def _is_time(stored: pa.Array) -> bool:
    return pa.types.is_timestamp(stored.type) or pa.types.is_date(stored.type)


def _kind_of_text(name: str, text: pa.Array) -> Kind:
    distinct, counts = text.value_counts().flatten()
    counts = counts.to_numpy()
    if 2 * counts[values.matches(distinct, values.DATE)].sum() > len(text):
        return "date"
    named = _ID_NAME.search(name) or _ROW_NAME.fullmatch(caseless(name))
    if named and len(distinct) == len(text):
        return "identifier"
    numeric = values.matches(distinct, values.NUMBER_LIKE)
    # Rainfall that is "trace" on most days still has more distinct numbers than words.
    if 2 * counts[numeric].sum() >= len(text) or numeric.mean() > 0.5:
        return "number"
    unique = len(text) >= MIN_ROWS_TO_INFER_IDENTIFIER and len(distinct) >= 0.95 * len(text)
    return "identifier" if unique else "category"
