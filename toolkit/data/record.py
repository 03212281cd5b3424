"""A simulation's record: its inputs and observations in time, and the table that it writes."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Requirements
from toolkit.core.fitness.scores import FitnessSpec
from toolkit.core.text import listed
from toolkit.data.bare_dates import find_bare_dates
from toolkit.data.cases import Cases, read_observations
from toolkit.data.columns import describe, read_column, with_dataset_roles
from toolkit.data.files.contents import Piece, ReadOptions
from toolkit.data.files.sources import ArrowFrame, Source, read_table
from toolkit.data.files.table import Table
from toolkit.data.outcomes import Outcomes
from toolkit.data.schema import note_codes
from toolkit.data.selection import Selection
from toolkit.data.times import find_time, read_times

Frame: TypeAlias = pd.DataFrame | ArrowFrame
ENDS_DAYS = "ends_days"
"""The key in an output's `attrs` that is true if each of its times was written as 24:00."""

_END_OF_DAY = re.compile(r"(.*[ t_]|\d{8})24((:?00){1,2}| 0+)?\D*", re.IGNORECASE)
# Fortran writes 1.5D-03, and drops the letter from an exponent of three digits: 1.5-103.
_FORTRAN_NUMBER = re.compile(rb"(?<![\w.])(\d*\.\d*)(?:[dD]|(?=[-+]\d{3}\b))([-+]?\d+)(?![\w.])")
_TIME_NAME = re.compile(r"(date_?time|time_?stamp|date|time|(?-i:t)|j?day|year)( ?[(\[].*)?", re.I)
_DATE_TEXT = re.compile(r"\d+([-/. ])\w+\1\d+|\d{4}-\d\d$|\d+[a-zA-Z]{3}\d+")


@dataclass(frozen=True, eq=False)
class Record:
    """A table of inputs and observations, and where it came from."""

    source: Source
    table: Table

    def observations(
        self, selection: Selection, fitness: FitnessSpec | None, require: Requirements
    ) -> Cases:
        return read_observations(self.table, selection, fitness, require)

    def with_roles(self, selection: Selection) -> Selection:
        return with_dataset_roles(self.table, selection)

    def inputs(self, observed: Sequence[Outcomes]) -> tuple[Frame, dict[str, Array], list[str]]:
        """Give a file's columns in their types, or the user's own data frame.

        Either way, a code for a missing value becomes NaN. Also give its numbers, and notes.
        """
        table, source = self.table, self.source
        outcomes = {column.name: column for column in observed}
        columns: dict[str, ArrayLike] = {}
        codes, notes = {}, []
        is_frame = isinstance(source, pd.DataFrame | ArrowFrame)
        for name in table.distinct_columns:
            try:
                if name in outcomes:
                    columns[name], codes[name] = outcomes[name].values, outcomes[name].codes
                else:
                    columns[name], codes[name] = read_column(table, describe(table, name))
            except ToolkitError as error:  # the simulation may not need this column
                if not is_frame:
                    columns[name] = table.labels(name)
                    notes.append(f"The simulation gets {name!r} as text. {error}")
        notes += note_codes(codes)
        arrays = {name: np.asarray(column) for name, column in columns.items()}
        numbers = {
            name: values.astype(np.float64)
            for name, values in arrays.items()
            if values.dtype.kind in "fiu"
        }
        if not is_frame:
            return pd.DataFrame(columns), numbers, notes
        is_declared = table.options.missing or table.options.read_as
        changed = {
            name: values
            for name, values in arrays.items()
            if codes[name] or (is_declared and table.kind(name) == "number")
        }
        return with_columns(source, changed), numbers, notes

    def text_without(self, rows: Array, columns: Mapping[str, Array]) -> str | None:
        """Give the file's text with one typical cell in `rows` of each of the `columns`.

        A program may be unable to read a blank. Give None for a file that is not such text.
        """
        table, content = self.table, Path(str(self.source)).read_bytes()
        if b"\0" in content:
            return None
        lines = [line.decode(errors="surrogateescape") for line in content.splitlines(True)]
        sep = re.escape(table.sep)
        is_spaced = table.sep not in ",;|\t"
        cell = re.compile(
            r'"[^"]*"|\S+' if is_spaced else rf'(?:^|(?<={sep}))(?:"[^"]*"|[^{sep}\r\n]*)'
        )
        for name, values in columns.items():
            place, known = table.columns.index(name), np.flatnonzero(np.isfinite(values))
            shown = np.setdiff1d(known, rows)
            if not len(shown):  # it has values only in these rows
                shown = known
            typical = shown[values[shown].argsort()[len(shown) // 2]]
            stand_in = ""
            for row in [typical, *rows]:
                number = table.row_number(row) - 1
                cells = list(cell.finditer(lines[number]))
                if place < len(cells):
                    stand_in = stand_in or cells[place][0].strip()
                    start, end = cells[place].span()
                    line = lines[number]
                    lines[number] = line[:start] + stand_in.rjust(end - start) + line[end:]
        return "".join(lines)


def with_columns(frame: Frame, columns: Mapping[str, Array]) -> Frame:
    """Copy a data frame of any make, with other values in some columns."""
    if not columns:
        return frame
    if isinstance(frame, pd.DataFrame):
        copy = frame.copy(deep=False)
        for place, name in enumerate(frame.columns):
            if str(name).strip() in columns:
                copy.isetitem(place, columns[str(name).strip()])
        return copy
    table = pa.table(frame)
    for place, name in enumerate(table.column_names):
        if name.strip() in columns:
            table = table.set_column(place, name, pa.array(columns[name.strip()], from_pandas=True))
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return table
    return cast(Callable[[pa.Table], Frame], type(frame))(table)


def is_like_time(column: pd.Series | pd.Index) -> bool:
    """Tell whether a column gives each row its own time, as text or as named numbers in order."""
    if len(column) <= 1:
        return False
    if _DATE_TEXT.match(str(column.array[0])):
        return bool(column.is_unique)
    if not _TIME_NAME.fullmatch(str(column.name)):
        return False
    steps = np.diff(np.asarray(pd.to_numeric(column, errors="coerce"), np.float64))
    return bool((steps > 0).all() or (steps < 0).all())


def read_series(
    names: Sequence[str],
    observed: Sequence[str],
    path: Path,
    reading: ReadOptions | None = None,
    step: str | None = None,
) -> pd.DataFrame:
    """Read the table that a program wrote: a column for each observed series, by any dates.

    Without dates, its index is any column of numbers that is called `step`, or one like a time.
    Without `names`, the columns are called as the `observed` ones, or there is only one.
    `reading` describes another file, in which a code or a comma may mean something else. So what
    it says of cells applies only to an output that cannot be read without it.
    """
    content = path.read_bytes()
    if b"\0" not in content:  # which is in every binary format
        content = _FORTRAN_NUMBER.sub(rb"\1e\2", content)
    piece, reading = Piece(path.name, content), reading or ReadOptions()
    plain = ReadOptions(date_order=reading.date_order)
    declared = replace(
        plain,
        missing=reading.missing,
        not_missing=reading.not_missing,
        read_as=reading.read_as,
        decimal=reading.decimal,
    )
    if declared != plain:
        with suppress(ToolkitError):
            return _series_in(read_table(piece, plain), names, observed, step)
    return _series_in(read_table(piece, declared), names, observed, step)


def _series_in(
    table: Table, names: Sequence[str], observed: Sequence[str], step: str | None
) -> pd.DataFrame:
    of_time: list[str] = []
    times: pd.Index | None = None
    if time := find_time(table):
        of_time, times = [time.name, *time.parts.values()], read_times(table, time)
    elif len(table.columns) > 1 and (dates := find_bare_dates(table)):
        of_time, times = dates
    elif step and table.has(step) and table.kind(table.find(step)) in ("number", "identifier"):
        of_time, times = [table.find(step)], pd.Index(table.hours(table.find(step)), name=step)
    else:
        for name in table.distinct_columns if len(table.columns) > 1 else ():
            labels = pd.Index(table.labels(name), name=name)
            if name not in [*names, *observed] and is_like_time(labels):
                of_time, times = [name], labels
                break
    if not names:
        others = [name for name in table.columns if name not in of_time]
        names = others if len(others) == 1 and len(observed) <= 1 else observed
        if not (names and all(map(table.has, names))):
            wanted = "one" if len(observed) <= 1 else "one for each observed series"
            raise ToolkitError(
                f"{table.name} has {listed(table.columns)}. Name {wanted} with `simulated`."
            )
    columns = [read_column(table, describe(table, table.find(name), "number"))[0] for name in names]
    series = pd.DataFrame(np.transpose(columns), times)
    series.attrs[ENDS_DAYS] = _ends_days(table, of_time)
    return series


def _ends_days(table: Table, of_time: Sequence[str]) -> bool:
    """Tell whether each row's time of day is 24:00, in however many columns it is written."""
    rows = zip(*map(table.labels, filter(table.has, of_time)), strict=True)
    stamps = [" ".join(map(str, cells)) for cells in rows]
    return bool(stamps) and all(map(_END_OF_DAY.fullmatch, stamps))
