"""The user's simulation: what it is given, what it may not see, and how its output is read."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from toolkit.calibration.criteria import Criteria
from toolkit.calibration.periods import Timeline
from toolkit.core.arrays import Array, unmasked
from toolkit.core.errors import ToolkitError
from toolkit.core.runs.executor import Aborted, Executor
from toolkit.core.text import listed
from toolkit.data.columns import describe, read_column
from toolkit.data.files.contents import Piece
from toolkit.data.files.sources import ArrowFrame, Source, read_table
from toolkit.data.files.table import Table
from toolkit.data.schema import note_codes
from toolkit.data.times import find_time, read_times
from toolkit.optimization.programs import Program
from toolkit.optimization.space import Params
from toolkit.optimization.trials import trial_number

Output: TypeAlias = ArrayLike | pd.DataFrame | Mapping[str, ArrayLike]
Simulate = Callable[[Params, pd.DataFrame], Output] | Program[pd.DataFrame]
Frame: TypeAlias = pd.DataFrame | ArrowFrame

# Fortran writes 1.5D-03, and drops the letter from an exponent of three digits: 1.5-103.
_FORTRAN_NUMBER = re.compile(rb"(?<![\w.])(\d*\.\d*)(?:[dD]|(?=[-+]\d{3}\b))([-+]?\d+)(?![\w.])")


class NoValueError(ToolkitError):
    """The simulation has no value for a row that is scored."""


def read_inputs(
    source: Source, table: Table, observed: Sequence[Criteria]
) -> tuple[Frame, list[str]]:
    """Give a file's columns in their types, or the user's own data frame. Also give notes.

    Either way, a code for a missing value becomes NaN.
    """
    outcomes = {criteria.name: criteria.leading.column for criteria in observed}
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
    if not is_frame:
        return pd.DataFrame(columns), notes
    is_declared = table.options.missing or table.options.read_as
    changed = {
        name: np.asarray(column)
        for name, column in columns.items()
        if codes[name] or (is_declared and table.kind(name) == "number")
    }
    return _with_columns(source, changed), notes


def _with_columns(frame: Frame, columns: Mapping[str, Array]) -> Frame:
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


def read_series(names: Sequence[str], observed: Sequence[str], path: Path) -> pd.DataFrame:
    """Read the table that a program wrote: a column for each observed series, by any dates.

    Without `names`, the columns are called as the `observed` ones, or there is only one.
    """
    content = path.read_bytes()
    if b"\0" not in content:  # which is in every binary format
        content = _FORTRAN_NUMBER.sub(rb"\1e\2", content)
    table = read_table(Piece(path.name, content))
    time = find_time(table)
    if not names:
        of_time = [time.name, *time.parts.values()] if time else []
        others = [name for name in table.columns if name not in of_time]
        names = others if len(others) == 1 and len(observed) <= 1 else observed
        if not (names and all(map(table.has, names))):
            wanted = "one" if len(observed) <= 1 else "one for each observed series"
            raise ToolkitError(
                f"{path.name} has {listed(table.columns)}. Name {wanted} with `simulated`."
            )
    columns = [read_column(table, describe(table, table.find(name), "number"))[0] for name in names]
    return pd.DataFrame(np.transpose(columns), read_times(table, time) if time else None)


def _hidden_in_text(
    path: Path, table: Table, observed: Sequence[Criteria], rows: Array
) -> str | None:
    """Give a file's text with one typical cell in the place of each observation in `rows`.

    A program may be unable to read a blank. Give None for a file that is not such text.
    """
    content = path.read_bytes()
    if b"\0" in content:
        return None
    lines = [line.decode(errors="surrogateescape") for line in content.splitlines(keepends=True)]
    sep = re.escape(table.sep)
    is_spaced = table.sep not in ",;|\t"
    cell = re.compile(
        r'"[^"]*"|\S+' if is_spaced else rf'(?:^|(?<={sep}))(?:"[^"]*"|[^{sep}\r\n]*)'
    )
    for criteria in observed:
        place = table.columns.index(criteria.name)
        shown = np.setdiff1d(criteria.leading.rows, rows)
        typical = shown[criteria.observed[shown].argsort()[len(shown) // 2]]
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


@dataclass(frozen=True, eq=False)
class Simulation:
    """From parameters to a row of values for each observed series, over the whole record."""

    simulate: Simulate
    frame: Frame
    timeline: Timeline
    scored: Mapping[str, Array]
    """For each series, the rows that must have a value."""

    def __call__(self, params: Params) -> Array:
        returned: Output
        if isinstance(self.simulate, Program):
            returned = self.simulate(params)
        else:  # a shallow copy, so that one run's edits do not reach the next
            frame = self.frame.copy(deep=False) if hasattr(self.frame, "copy") else self.frame
            returned = self.simulate(params, frame)
        values = self._one_for_each_row(self._matched_by_date(self._observed_columns(returned)))
        for series, (name, rows) in zip(values, self.scored.items(), strict=True):
            is_finite = np.isfinite(series[rows])
            if not is_finite.all():
                row = rows[is_finite.argmin()]
                which = f" for {name!r}" if len(values) > 1 else ""
                raise NoValueError(
                    f"The simulation gave {series[row]}{which} at {self.timeline.text(row)}. Look "
                    "for a missing input, or for parameters that make it unstable."
                )
        return values

    def _observed_columns(self, returned: object) -> object:
        """Pick the observed series, in their order, from columns that have names."""
        if not isinstance(returned, Mapping | pd.DataFrame | pd.Series) and hasattr(
            returned, "columns"
        ):
            returned = pa.table(returned).to_pandas()
        if not isinstance(returned, Mapping | pd.DataFrame):
            return returned
        frame = pd.DataFrame(returned)
        given = {str(name).strip().casefold(): name for name in frame}
        names = [name if name in frame else given.get(name.casefold()) for name in self.scored]
        if None not in names:
            return frame[names]
        if isinstance(frame.columns, pd.RangeIndex) or frame.shape[1] == len(names) == 1:
            return frame
        raise ToolkitError(
            f"The simulation must return a column for each observed series, "
            f"{listed(list(self.scored))}, and gave {listed(list(map(str, frame)))}."
        )

    def _matched_by_date(self, returned: object) -> object:
        dates, timeline = getattr(returned, "index", None), self.timeline
        is_dated = isinstance(returned, pd.Series | pd.DataFrame) and timeline.has_dates
        if not (is_dated and isinstance(dates, pd.DatetimeIndex)):
            return returned
        if dates.tz and timeline.moments is not None:
            wanted = timeline.moments
        else:
            dates, wanted = dates.tz_localize(None), timeline.times
        if len(dates) == len(wanted) and (dates == wanted).all():
            return returned
        if dates.has_duplicates:
            repeated = dates[dates.duplicated()][0]
            raise ToolkitError(f"The simulation's output has {repeated} more than once.")
        places = dates.get_indexer(wanted)
        scored = np.concatenate(list(self.scored.values()))
        if len(lacking := scored[places[scored] < 0]):
            raise ToolkitError(
                f"The simulation's output is matched by its dates, which run from {dates.min()} to "
                f"{dates.max()}. It lacks {timeline.text(lacking.min())}, which is to be scored."
            )
        values = np.array(returned, np.float64)[places]
        values[places < 0] = np.nan
        return values

    def _one_for_each_row(self, returned: object) -> Array:
        count, rows = len(self.scored), len(self.timeline.times)
        try:
            values = np.array(unmasked(cast(ArrayLike, returned)), np.float64)
            if values.shape == (rows, count):
                return values.T
            if values.shape == (count, rows) or (values.shape, count) == ((rows,), 1):
                return values.reshape(count, rows)
            given = f"{len(values):,} values" if values.ndim == 1 else f"the shape {values.shape}"
        except (TypeError, ValueError):
            given = f"a {type(returned).__name__} that is not all numbers"
        wanted = "one value" if count == 1 else f"values of {listed(list(self.scored))}"
        raise ToolkitError(
            f"The simulation must return {wanted} for each of the table's {rows:,} rows, the "
            f"warm-up included, and gave {'None' if returned is None else given}."
        )

    def hiding(
        self, rows: Array, observed: Sequence[Criteria], table: Table, source: Source
    ) -> Self:
        """Keep the observations in `rows` from it. It is returned as it is if that cannot be."""
        if not isinstance(self.simulate, Program):
            is_hidden = np.isin(np.arange(len(table)), rows)
            blanked = {
                criteria.name: np.where(is_hidden, np.nan, criteria.observed)
                for criteria in observed
            }
            return replace(self, frame=_with_columns(self.frame, blanked))
        path = Path(str(source)).resolve()
        copies = [
            str(name / path.relative_to(original.resolve()))
            for name, original in self.simulate.files
            if path.is_relative_to(original.resolve())
        ]
        if not copies or (text := _hidden_in_text(path, table, observed, rows)) is None:
            return self
        templates = (*self.simulate.templates, *((name, text) for name in copies))
        return replace(self, simulate=replace(self.simulate, templates=templates))

    def for_stage(self, stage: str) -> Self:
        """Give an outside program's trials their own folder, as each stage counts them from 0."""
        if not isinstance(self.simulate, Program):
            return self
        folder = self.simulate.trials.with_name(f"{self.simulate.trials.name}-{stage}")
        return replace(self, simulate=replace(self.simulate, trials=folder))

    def run_once(self, params: Params, executor: Executor) -> Array:
        """Simulate one point, for its whole series, where the search's trials would be made."""
        with closing(replace(executor, n_jobs=1).start(self._as_only_trial)) as pool:
            pool.submit(params)
            _, outcome = pool.next_finished()
        if isinstance(outcome, Aborted):
            raise NoValueError(outcome.reason)
        return outcome

    def _as_only_trial(self, params: Params) -> Array:
        trial_number.set(0)
        return self(params)
