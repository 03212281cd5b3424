"""A table that has been read. Each column is typed when it is asked for."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolkit.core.errors import ToolkitError
from toolkit.core.text import as_number, caseless
from toolkit.data.files import cells
from toolkit.data.files.cells import Kind
from toolkit.data.files.contents import Contents, ReadOptions, quote
from toolkit.data.units import conversion, convert, names_anomaly

DECIMAL_SAMPLE_ROWS = 1000
_LARGEST = 1e150  # squares stay finite
_DIGITS_KEPT = 9  # of a number that is converted and converted back
_TRUTHS = {"true": 1.0, "false": 0.0}
_TRACE = ("t", "tr", "trace")


class CellTypeError(ToolkitError, TypeError):
    """A column holds lists, bytes or the like."""


class Table:
    """Rows and named columns. Every method takes a name in any letter case or spacing.

    A table that `infers` lets some cells show how others are written: 13/01 says that 01/07 is in
    July. Rows to forecast must not depend on each other, so there such a cell is refused.
    """

    def __init__(
        self, name: str, contents: Contents, options: ReadOptions, infers: bool = True
    ) -> None:
        self.name = name
        self.columns = contents.columns
        self.notes = contents.notes
        self.grid = contents.grid
        self.dataset = contents.dataset
        self.families = contents.families
        self.observed_too = contents.observed_too
        self.observed_by = contents.observed_by
        self.units = contents.units
        self.converted_from: Mapping[str, str] = {}
        """The unit in which a later command would read a converted column, were it written out."""
        self._contents = contents
        self._infers = infers
        self.options = options
        self._positions: dict[str, list[int]] = {}
        self._spellings: dict[str, list[str]] = {}
        for position, column in enumerate(self.columns):
            self._positions.setdefault(column, []).append(position)
        for column in self._positions:
            self._spellings.setdefault(caseless(column), []).append(column)
        self._spellings = {key: [name] for key, name in contents.aliases.items()} | self._spellings
        self._last: tuple[int, pa.Array | np.ndarray] | None = None
        self._categorical = {
            self.find(column) for column in options.categorical if self.has(column)
        }
        self._marks = self._sample_decimal_marks()
        self.decimal = options.decimal or (self._marks or ["."])[0]
        self.sep = contents.sep or (";" if self.decimal == "," else ",")
        self.dialect = (contents.sep, options.decimal or next(iter(self._marks), None))
        """The separator and the decimal mark, each None unless the file or the user showed it."""
        self._kinds: dict[str, Kind] = {}
        self._parsed_numbers: dict[str, np.ndarray] = {}
        self._parsed_dates: dict[tuple[str, str], np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._contents.row_numbers)

    @cached_property
    def row_numbers(self) -> np.ndarray:
        lines = self._contents.row_numbers
        return np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.asarray(lines)

    def row_number(self, index: int) -> int:
        """The file's line, or the sheet's row, on which data row `index` starts."""
        return int(self.row_numbers[index])

    def origin(self, name: str, index: int) -> tuple[str, int]:
        """The file and the line that a cell came from."""
        if self._contents.origin:
            return self._contents.origin(self._positions[self.find(name)][0], index)
        return self.name, self.row_number(index)

    def derived(self, name: str, contents: Contents) -> "Table":
        """A table that is made of this one's cells, and perhaps others', and is read alike."""
        contents = replace(contents, is_typed=self._contents.is_typed)
        return Table(name, contents, replace(self.options, decimal=None), self._infers)

    def head(self, count: int) -> "Table":
        """The table's first rows."""
        shorter = self._contents.shortened and self._contents.shortened(count)
        load, lines = (shorter or self._contents).load_column, self._contents.row_numbers[:count]
        contents = replace(self._contents, load_column=lambda at: load(at)[:count], load_some=None)
        return Table(self.name, replace(contents, row_numbers=lines), self.options, self._infers)

    def has_cell(self, text: str) -> bool:
        """Whether any column of text has a cell that is written so, in any letter case."""
        for position in range(len(self.columns)):
            raw = self._contents.load_column(position)
            if isinstance(raw, pa.DictionaryArray):
                raw = raw.dictionary
            if isinstance(raw, pa.Array) and raw.type in (pa.string(), pa.large_string()):
                written = pc.utf8_lower(cells.as_text(raw))
                if pc.any(pc.equal(written, text.strip().lower())).as_py():
                    return True
        return False

    def stored(self, name: str) -> pa.Array:
        """The column's cells as its source holds them."""
        raw = self._raw(name)
        return pa.array(raw, from_pandas=True) if isinstance(raw, np.ndarray) else raw

    def find(self, name: str) -> str:
        """The column's name as the file has it. Case counts only between names that are alike."""
        if name in self._positions:
            return name
        alike = self._spellings.get(caseless(name)) or [
            column for column in self._positions if _bare(column) and _bare(column) == _bare(name)
        ]
        if len(alike) == 1 and name not in (self.grid.families if self.grid else ()):
            return alike[0]
        near = difflib.get_close_matches(caseless(name), self._spellings)
        near = near or [column for column in self._spellings if caseless(name) in column]
        similar = list(dict.fromkeys(column for key in near for column in self._spellings[key]))
        offered = alike or similar or self.columns
        listed = ", ".join(map(quote, offered[:12])) + (", ..." if len(offered) > 12 else "")
        advice = f"Did you mean {listed}?" if near else f"Its columns are {listed}."
        source, _, rest = name.rpartition(".")
        if source and rest in self._positions:
            advice += f" It has that name in a file whose own name or folder says {quote(source)}."
        advice += self.encoding_advice(self.columns)
        raise ToolkitError(f"{self.name} has no column {quote(name)}. {advice}")

    def has(self, name: str) -> bool:
        """Whether `find` would find the column."""
        try:
            self.find(name)
        except ToolkitError:
            return False
        return True

    @property
    def distinct_columns(self) -> list[str]:
        """The columns that have a name to themselves."""
        return [name for name, positions in self._positions.items() if len(positions) == 1]

    def unit(self, name: str) -> str | None:
        """The column's unit, if a file or the user states one."""
        return self.grid.units(self.find(name)) if self.grid else self.units.get(self.find(name))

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

    def is_date(self, name: str) -> bool:
        """Whether its `kind` is "date". Most other columns need not be loaded to tell."""
        if self._contents.load_some and self.find(name) not in self._kinds:
            return self._some_rows.kind(name) in ("date", "empty") and self.kind(name) == "date"
        return self.kind(name) == "date"

    @cached_property
    def _some_rows(self) -> "Table":
        load = self._contents.load_some or self._contents.load_column
        return Table(self.name, replace(self._contents, load_column=load), self.options)

    def numbers(self, name: str, as_written: bool = True) -> np.ndarray:
        """The column as float64, with NaN for missing. True is 1, and false 0.

        A float32 25.4 is 25.4 `as_written`, and otherwise the 25.399999619 that was stored.
        """
        name = self.find(name)
        if name in self._parsed_numbers:
            return self._parsed_numbers[name]
        numbers = self._read_numbers(name, as_written)
        if not self._contents.is_typed:  # stored numbers are quicker to convert than to keep
            self._parsed_numbers[name] = numbers
        return numbers

    def hours(self, name: str) -> np.ndarray:
        """A column of durations in hours, with NaN for missing. Plain numbers are hours already."""
        if self.kind(name) != "duration":
            return self.numbers(name)
        stored = self._load(name)
        durations = stored if pa.types.is_duration(stored.type) else self._text(name, stored)
        return np.asarray(pd.to_timedelta(durations.to_pandas()) / pd.Timedelta(hours=1))

    def labels(self, name: str, kept: Collection[str] | None = None) -> np.ndarray:
        """The column as trimmed text, with None for missing.

        `kept` has the words, such as NA, that are labels here and do not mean missing. By default
        they are those that the source declares.
        """
        if kept is None:
            kept = self.declared_categories(name) or (["NA"] if self._contents.is_typed else [])
        text = self._text(name, self._load(name), kept)
        encoded = text.dictionary_encode(null_encoding="encode")
        # Rows with the same label share one Python string.
        return encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]

    def declared_categories(self, name: str) -> list[str]:
        """The categories of a column whose type lists them, in that order."""
        raw = self._raw(name)
        if not isinstance(raw, pa.DictionaryArray):
            return []
        return list(cells.as_text(raw.dictionary).to_pylist())

    def is_boolean(self, name: str) -> bool:
        """Whether the column's type is true or false."""
        return bool(pa.types.is_boolean(self._load(name).type))

    def is_ordered(self, name: str) -> bool:
        """Whether the column's type says that its categories run from least to most."""
        raw = self._raw(name)
        return isinstance(raw, pa.DictionaryArray) and bool(raw.type.ordered)

    def times(self, name: str, order: str | None = None) -> np.ndarray:
        """The column as datetime64, with NaT for missing. Times with a zone become UTC.

        `order` is "dmy" or "mdy", where that is known beforehand.
        """
        stored = self._load(name)
        if _is_time(stored):
            return stored.to_numpy(zero_copy_only=False).astype("datetime64[us]")
        text = self._text(name, stored)
        order = self.options.date_order or order or self.date_order(name)
        times = self._dates(name, order or "dmy")
        if not order and np.isnat(times).any():  # no cell reads both ways
            times = np.where(np.isnat(times), self._dates(name, "mdy"), times)
        bad = np.isnat(times) & text.is_valid().to_numpy(zero_copy_only=False)
        if bad.any():
            advice = "is not a date. Write it as 2024-01-31, or see --date-order and --missing"
            raise self.cell_error(name, bad, advice)
        return times

    def utc_offsets(self, name: str) -> np.ndarray:
        """How many minutes each time's clock is ahead of UTC, or NaN where it does not say."""
        stored = self._load(name)
        if not _is_time(stored):
            return cells.utc_offsets(self._text(name, stored))
        if not self.declared_zone(name):
            return np.full(len(self), np.nan)
        times = pd.DatetimeIndex(stored.to_pandas())
        ahead = times.tz_localize(None) - times.tz_convert(None)
        return np.asarray(ahead / pd.Timedelta(minutes=1))

    def declared_zone(self, name: str) -> str | None:
        """The time zone in the column's type."""
        return getattr(self._load(name).type, "tz", None)

    def date_order(self, name: str) -> str | None:
        """Whether a column's dates are "dmy" or "mdy". None if it makes no difference."""
        if self.options.date_order:
            return self.options.date_order
        stored = self._load(name)
        if _is_time(stored) or not cells.has_year_last(self._text(name, stored)):
            return None
        day_first, month_first = self._dates(name, "dmy"), self._dates(name, "mdy")
        self._refuse_year_first(name, day_first)
        lead = np.isnat(day_first).sum() - np.isnat(month_first).sum()
        if lead and self._infers:
            return "mdy" if lead > 0 else "dmy"
        differ = day_first.view(np.int64) != month_first.view(np.int64)
        if not self._infers:
            differ &= ~np.isnat(day_first) & ~np.isnat(month_first)
        if differ.any():
            advice = "may have the day or the month first. Give --date-order dmy or mdy"
            raise self.cell_error(name, differ, advice)
        return None

    def cells(self) -> pd.DataFrame:
        """Every data row in order, with the cells as the user wrote them."""
        columns = map(self._contents.load_column, range(len(self.columns)))
        numbered = pa.table({str(position): column for position, column in enumerate(columns)})
        frame = numbered.to_pandas(integer_object_nulls=True).set_axis(self.columns, axis=1)
        for name, unit in self.converted_from.items():
            if scale := conversion(self.units[name], unit):
                offset = 0 if names_anomaly(name) else scale[1]
                frame[name] = convert(self.numbers(name), scale[0], offset, _DIGITS_KEPT)
        return frame

    def cell_error(self, name: str, bad: np.ndarray, problem: str) -> ToolkitError:
        """An error that names the first of the cells that are marked `bad`."""
        index, others = int(bad.argmax()), int(bad.sum()) - 1
        cell = quote(str(self._load(name)[index].as_py()).strip())
        file, line = self.origin(name, index)
        return ToolkitError(
            f"{file}, row {line}, column {quote(self.find(name))}: "
            f"{cell}{f' (and {others:,} more)' if others else ''} {problem}."
        )

    def _read_numbers(self, name: str, as_written: bool) -> np.ndarray:
        raw = self._raw(name)
        is_unreadable: np.ndarray | bool = False
        if isinstance(raw, np.ndarray) and (raw.dtype.itemsize == 8 or not as_written):
            numbers = np.asarray(raw, np.float64)
        else:
            numbers, is_unreadable = self._convert_to_numbers(name, as_written)
        bad = (np.abs(numbers) > _LARGEST) | is_unreadable
        declared = self._as_declared(numbers)
        if bad.any():
            bad &= np.isnan(numbers) | (declared == numbers)
        if bad.any():
            cell = self._load(name)[int(bad.argmax())]
            raise self.cell_error(name, bad, _advice_on(str(cell.as_py())))
        return declared

    def _convert_to_numbers(
        self, name: str, as_written: bool
    ) -> tuple[np.ndarray, np.ndarray | bool]:
        """Each cell's number, and which cells have text that is none."""
        stored = self._load(name)
        if _is_numeric(stored) or pa.types.is_boolean(stored.type):
            return cells.as_floats(stored, as_written), False
        plain = self._plain_numbers(stored)
        if plain is not None and not np.isnan(plain).any():
            return plain, False
        text, words = self._text(name, stored), self.options.replacements()
        if cells.matches(text.drop_null()[:100], "|".join(_TRUTHS)).any():
            words = _TRUTHS | words
        text, replaced = self._split_replaced(text, words)
        numbers = self._parse_numbers(name, text)
        is_unreadable = np.isnan(numbers) & text.is_valid().to_numpy(zero_copy_only=False)
        if replaced is not None:
            numbers = np.where(np.isnan(replaced), numbers, replaced)
        return numbers, is_unreadable

    def _refuse_year_first(self, name: str, day_first: np.ndarray) -> None:
        """Stop where 24-01-31 may be in 2024, since it would be read as a day of 2031."""
        text = self._text(name, self._load(name))
        year_first = cells.parse_year_first(text)
        if year_first is None:
            return
        is_read = ~np.isnat(year_first)
        if self._infers:
            # Taking the days for years scatters a record over three decades.
            is_closer = 2 * _span(year_first) < _span(day_first)
            if not is_closer or is_read.sum() < (~np.isnat(day_first)).sum():
                return
        if (differ := is_read & (year_first != day_first)).any():
            advice = (
                "may have the year first. If so, write it with four digits. "
                "If it is last, give --date-order dmy or mdy"
            )
            raise self.cell_error(name, differ, advice)

    def _dates(self, name: str, order: str) -> np.ndarray:
        key = self.find(name), order
        if key not in self._parsed_dates:
            self._parsed_dates[key] = cells.parse_dates(self._text(name, self._load(name)), order)
        return self._parsed_dates[key].copy()

    def _raw(self, name: str) -> pa.Array | np.ndarray:
        position, *others = self._positions[self.find(name)]
        if others:
            raise ToolkitError(
                f"{self.name}: columns {position + 1} and {others[0] + 1} are both named "
                f"{quote(self.find(name))}. Rename one, leave them out with --drop, or give the "
                "line of the names with --header."
            )
        last = self._last  # a column is asked several things in a row
        if last is None or last[0] != position:
            last = self._last = position, self._contents.load_column(position)
        return last[1]

    def _load(self, name: str) -> pa.Array:
        raw = self.stored(name)
        return raw.dictionary_decode() if isinstance(raw, pa.DictionaryArray) else raw

    def _kind_of_cells(self, name: str) -> Kind:
        raw, is_first = self._raw(name), name == self.columns[0]
        if isinstance(raw, pa.Array) and pa.types.is_nested(raw.type):
            return "other"
        sample = cells.spread_sample(raw)
        if isinstance(raw, pa.DictionaryArray):
            sample = sample.dictionary_decode()
        if len(sample) and _is_time(sample):
            return "date"
        if len(sample) and pa.types.is_duration(sample.type):
            return "duration"
        try:
            # No date is so small, and most columns are spared being written out as text.
            is_small = _is_numeric(sample) and not (cells.as_floats(sample, False) > 1e4).any()
            written = sample[:0] if is_small else self._text(name, sample).drop_null()
            if cells.is_numbered_date(name, written):
                return "date"
            if isinstance(raw, pa.DictionaryArray):
                are_dates = len(written) and cells.matches(written, cells.DATE).all()
                if are_dates:
                    return "date"
                return "category" if len(sample) else "empty"
            if _is_numeric(sample):
                numbers = raw if isinstance(raw, np.ndarray) else cells.as_floats(raw, False)
                return cells.kind_of_numbers(name, self._as_declared(numbers), is_first)
            # Plain numbers are spared a search for the words that mean missing.
            if not self.options.missing and (plain := self._plain_numbers(raw)) is not None:
                return cells.kind_of_numbers(name, plain, is_first)
            text = self._text(name, self._load(name)).drop_null()
        except CellTypeError:
            return "other"
        if (plain := cells.plain_numbers(text)) is not None:
            return cells.kind_of_numbers(name, plain, is_first)
        rest, replaced = self._split_replaced(text, self.options.replacements())
        if replaced is not None and cells.matches(rest.drop_null(), cells.NUMBER_LIKE).all():
            return "number"
        return cells.kind_of_text(name, text)

    def _text(self, name: str, stored: pa.Array, kept: Collection[str] = ()) -> pa.Array:
        try:
            text = cells.as_text(stored)
        except pa.ArrowException as error:
            raise CellTypeError(
                f"{self.name}: column {quote(name)} holds {stored.type}, "
                "which is not numbers, text or dates. Leave it out."
            ) from error
        labels = {word.strip().lower() for word in (*kept, *self.options.not_missing)} - {""}
        words = [word for word in cells.MISSING_WORDS if word not in labels]
        words += [word.strip().lower() for word in self.options.missing]
        return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(words)), None, text)

    def _split_replaced(
        self, text: pa.Array, replacements: Mapping[str, float]
    ) -> tuple[pa.Array, np.ndarray | None]:
        """The cells without the words that stand for numbers, and those numbers."""
        words = pa.array([word for word in replacements if np.isnan(as_number(word))], text.type)
        if not len(words):
            return text, None
        places = pc.index_in(pc.utf8_lower(text), words)
        numbers = pa.array([replacements[word] for word in words.to_pylist()], pa.float64())
        replaced = numbers.take(places).to_numpy(zero_copy_only=False)
        return pc.if_else(places.is_valid(), None, text), replaced

    def _as_declared(self, numbers: np.ndarray) -> np.ndarray:
        """`--missing -999` also covers -999.0, and so does `--read-as`."""
        changes = dict.fromkeys(self.options.missing, np.nan) | self.options.replacements()
        changed = numbers
        for word, number in changes.items():
            if (is_code := cells.equal_to(numbers, as_number(word))).any():
                changed = np.where(is_code, number, changed)
        return changed

    def _sample_decimal_marks(self) -> list[str]:
        if self._contents.sep is None or not len(self):
            return []
        load = self._contents.load_some or self._contents.load_column
        samples = [load(position)[:DECIMAL_SAMPLE_ROWS] for position in range(len(self.columns))]
        texts = [pc.utf8_trim_whitespace(sample) for sample in samples]
        # A code such as "1,2" among words says nothing about how numbers are written.
        numeric = [
            text for text in texts if cells.matches(text, f"{cells.NUMBER_LIKE}|").mean() >= 0.5
        ]
        return cells.decimal_marks(pa.concat_arrays(numeric)) if numeric else []

    @property
    def _point_is_usual(self) -> bool:
        return self._contents.sep != ";" and "," not in self._marks

    def _plain_numbers(self, stored: pa.Array) -> np.ndarray | None:
        is_point_shown = self._infers and self._marks == ["."]
        expects_point = self.decimal == "." and (self._point_is_usual or is_point_shown)
        is_text = pa.types.is_large_string(stored.type)
        return cells.plain_numbers(stored) if is_text and expects_point else None

    def _parse_numbers(self, name: str, text: pa.Array) -> np.ndarray:
        if (numbers := self._plain_numbers(text)) is not None:
            return numbers
        if self.options.decimal or self._contents.sep is None:
            return cells.parse_numbers(text, self.options.decimal)
        marks = cells.decimal_marks(text) or (self._marks if len(self._marks) == 1 else [])
        if not (marks and self._infers):
            ambiguous = cells.reads_both_ways(text)
            if self._point_is_usual and "," not in marks:
                ambiguous &= cells.matches(text, ".*,.*")
            if ambiguous.any():
                advice = "may have a decimal or a thousands mark. Give --decimal '.' or ','"
                raise self.cell_error(name, ambiguous, advice)
        return cells.parse_numbers(text, marks[0] if marks else ".")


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


def _span(times: np.ndarray) -> pd.Timedelta:
    index = pd.DatetimeIndex(times)
    return index.max() - index.min()


def _is_numeric(stored: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(stored.type) for test in tests)


def _is_time(stored: pa.Array) -> bool:
    return pa.types.is_timestamp(stored.type) or pa.types.is_date(stored.type)
