"""A simulation's record: its inputs and observations in time, and the table that it writes."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias, cast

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

# Fortran writes 1.5D-03, and drops the letter from an exponent of three digits: 1.5-103.
_FORTRAN_NUMBER = re.compile(rb"(?<![\w.])(\d*\.\d*)(?:[dD]|(?=[-+]\d{3}\b))([-+]?\d+)(?![\w.])")

PASSED_OVER = "passed_over"
"""In the `attrs` of an output whose columns were not named by the user: its other columns."""

_LAGS = sorted(range(-7, 8), key=abs)
_LEAST_CORRELATION = 0.999  # of the changes from row to row, which allows for rounding
_LEAST_SHARE_ALIKE = 0.8
_FEWEST_CHANGES, _MOST_CHANGES = 30, 5000


class Copy(NamedTuple):
    """A column that holds an observed series, in any unit, `lag` rows late."""

    name: str
    values: Array
    lag: int = 0

    def places(self, rows: Array) -> Array:
        """Find where it has the observations of `rows`."""
        return np.intersect1d(rows + self.lag, np.arange(len(self.values)))

    def without(self, rows: Array) -> Array:
        values = self.values.astype(np.float64)
        values[self.places(rows)] = np.nan
        return values


class Inputs(NamedTuple):
    """What a simulation is given."""

    frame: Frame
    copies: list[Copy]
    """The observed columns, and then any others that repeat them."""
    notes: list[str]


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

    def inputs(self, observed: Sequence[Outcomes]) -> Inputs:
        """Give a file's columns in their types, or the user's own data frame.

        Either way, a code for a missing value becomes NaN.
        """
        table, source = self.table, self.source
        outcomes = {column.name: column for column in observed}
        copies = [Copy(column.name, column.values) for column in observed]
        columns: dict[str, ArrayLike] = {}
        codes, notes = {}, []
        is_frame = isinstance(source, pd.DataFrame | ArrowFrame)
        for name in table.distinct_columns:
            try:
                if name in outcomes:
                    columns[name], codes[name] = outcomes[name].values, outcomes[name].codes
                else:
                    columns[name], codes[name] = read_column(table, describe(table, name))
                    copies += _as_copies(name, np.asarray(columns[name]), observed)
            except ToolkitError as error:  # the simulation may not need this column
                if not is_frame:
                    columns[name] = table.labels(name)
                    notes.append(f"The simulation gets {name!r} as text. {error}")
        notes += note_codes(codes)
        if not is_frame:
            return Inputs(pd.DataFrame(columns), copies, notes)
        is_declared = table.options.missing or table.options.read_as
        changed = {
            name: np.asarray(column)
            for name, column in columns.items()
            if codes[name] or (is_declared and table.kind(name) == "number")
        }
        return Inputs(with_columns(source, changed), copies, notes)

    def text_without(self, rows: Array, copies: Sequence[Copy]) -> str | None:
        """Give the file's text with one typical cell in the place of each observation in `rows`.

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
        for copy in copies:
            place = table.columns.index(copy.name)
            shown = np.flatnonzero(np.isfinite(copy.without(rows)))
            if not len(shown):  # it has values only in these rows
                shown = np.flatnonzero(np.isfinite(copy.values))
            typical = shown[copy.values[shown].argsort()[len(shown) // 2]]
            stand_in = ""
            for row in [typical, *copy.places(rows)]:
                number = table.row_number(row) - 1
                cells = list(cell.finditer(lines[number]))
                if place < len(cells):
                    stand_in = stand_in or cells[place][0].strip()
                    start, end = cells[place].span()
                    line = lines[number]
                    lines[number] = line[:start] + stand_in.rjust(end - start) + line[end:]
        return "".join(lines)


def _as_copies(name: str, values: Array, observed: Sequence[Outcomes]) -> list[Copy]:
    """Give a column as a copy, if it changes from row to row just as an observed one does."""
    if values.dtype.kind not in "fiu":
        return []
    changes = np.pad(np.diff(values.astype(np.float64)), max(_LAGS), constant_values=np.nan)
    for column in observed:
        observed_changes = np.diff(column.values)
        for lag in _LAGS:
            shifted = changes[max(_LAGS) + lag :][: len(observed_changes)]
            rows = np.flatnonzero(np.isfinite(shifted + observed_changes))[-_MOST_CHANGES:]
            if (
                min(map(np.count_nonzero, (shifted[rows], observed_changes[rows])))
                < _FEWEST_CHANGES
            ):
                continue
            with np.errstate(all="ignore"):  # steady changes have no correlation
                correlation = np.corrcoef(shifted[rows], observed_changes[rows])[0, 1]
            is_mostly_exact = _are_mostly_in_proportion(shifted[rows], observed_changes[rows])
            if abs(correlation) >= _LEAST_CORRELATION or is_mostly_exact:
                return [Copy(name, values, lag)]
    return []


def _are_mostly_in_proportion(changes: Array, observed_changes: Array) -> bool:
    """A few corrected cells spoil a correlation, and leave the other rows exactly alike."""
    has_changed = observed_changes != 0
    ratios = changes[has_changed] / observed_changes[has_changed]
    usual = np.median(ratios)
    return bool(usual and np.isclose(ratios, usual, rtol=1e-3, atol=0).mean() >= _LEAST_SHARE_ALIKE)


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


def read_series(
    names: Sequence[str], observed: Sequence[str], path: Path, reading: ReadOptions | None = None
) -> pd.DataFrame:
    """Read the table that a program wrote: a column for each observed series, by any dates.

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
            return _series_in(read_table(piece, plain), names, observed)
    return _series_in(read_table(piece, declared), names, observed)


def _series_in(table: Table, names: Sequence[str], observed: Sequence[str]) -> pd.DataFrame:
    of_time: list[str] = []
    times: pd.DatetimeIndex | None = None
    if time := find_time(table):
        of_time, times = [time.name, *time.parts.values()], read_times(table, time)
    elif len(table.columns) > 1 and (dates := find_bare_dates(table)):
        of_time, times = dates
    passed_over = []
    if not names:
        others = [name for name in table.columns if name not in of_time]
        names = others if len(others) == 1 and len(observed) <= 1 else observed
        if not (names and all(map(table.has, names))):
            wanted = "one" if len(observed) <= 1 else "one for each observed series"
            raise ToolkitError(
                f"{table.name} has {listed(table.columns)}. Name {wanted} with `simulated`."
            )
        chosen = [table.find(name) for name in names]
        passed_over = [name for name in others if name not in chosen]
    columns = [read_column(table, describe(table, table.find(name), "number"))[0] for name in names]
    output = pd.DataFrame(np.transpose(columns), times)
    output.attrs[PASSED_OVER] = passed_over
    return output
