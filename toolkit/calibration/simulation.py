"""The user's simulation: what it is given, what it may not see, and how its output is read."""

import re
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, unmasked
from toolkit.core.errors import ToolkitError
from toolkit.core.runs.executor import Aborted, Executor
from toolkit.core.text import listed
from toolkit.data.record import ENDS_DAYS, Frame, Record, is_like_time, with_columns
from toolkit.data.schema import is_customary
from toolkit.data.timeline import Timeline
from toolkit.optimization.programs import Program
from toolkit.optimization.space import Params
from toolkit.optimization.trials import fresh, trial_number

Output: TypeAlias = ArrayLike | pd.DataFrame | Mapping[str, ArrayLike]
Simulate = Callable[[Params, pd.DataFrame], Output] | Program[pd.DataFrame]
_DATE_PARTS = ("year", "month", "day")
_HIGHEST_CODE = -999  # a simulation may well give -9 or 99
_FILLS = np.array([1e20, 1e30, 9.96921e36])  # of either sign: CMIP's, MODFLOW's and NetCDF's
_ROUNDING = 0.05  # of a step, as a program prints a time such as 1/24 with few digits


class NoValueError(ToolkitError):
    """The simulation has no value for a row that is scored."""


def _in_pandas(returned: object, times: pd.Index) -> object:
    """Convert an output that has labels, and keep them, as dates like `times` if they are."""
    if isinstance(returned, pd.DataFrame | pd.Series):
        index = returned.index
        if isinstance(index, pd.PeriodIndex):
            starts, last_days = index.to_timestamp(), index.to_timestamp(how="end").normalize()
            is_ended = last_days.isin(times).any() and not starts.isin(times).any()
            return returned.set_axis(last_days if is_ended else starts)
        for level in range(0 if isinstance(index, pd.DatetimeIndex) else index.nlevels):
            if (dates := _distinct_dates(index.get_level_values(level))) is not None:
                return returned.set_axis(dates)
        return returned
    if hasattr(returned, "to_pandas") and len(getattr(returned, "dims", ())) in (1, 2):  # xarray
        table = returned.to_pandas()
        return _in_pandas(table.T if len(table) < table.shape[-1] else table, times)  # in rows
    if isinstance(returned, Mapping):
        columns = {name: _in_pandas(returned[name], times) for name in returned}
        return _in_pandas(pd.DataFrame(columns), times)
    if hasattr(returned, "columns"):
        return pa.table(returned).to_pandas()
    return returned


def _distinct_dates(column: pd.Series | pd.Index) -> pd.DatetimeIndex | None:
    """Read a column that has another date in each row. Text must be as in 2001-01-31."""
    if column.empty or not re.match(r"\d{4}-\d\d-\d\d", str(column.array[0])):
        return None
    try:
        dates = pd.DatetimeIndex(pd.to_datetime(column, format="ISO8601"))
    except (TypeError, ValueError):
        return None
    return dates if dates.is_unique else None


def _comparable(column: pd.Series | pd.Index) -> Array:
    """Give times as numbers wherever they are dates or numbers, and otherwise as text."""
    if (dates := _distinct_dates(column)) is not None:
        return np.asarray((dates.tz_localize(None) - pd.Timestamp(0)).total_seconds())
    try:
        return np.asarray(column, np.float64)
    except (TypeError, ValueError):
        return np.asarray(column, str)


def _agree(times: Array, others: Array) -> bool:
    if times.dtype.kind == others.dtype.kind == "f":
        return np.allclose(times, others, rtol=0, atol=_ROUNDING * np.abs(np.diff(times)).min())
    return np.array_equal(times, others)


def _real(returned: ArrayLike) -> Array:
    """Give NaN for a complex number, as NumPy does for the power of a negative one."""
    values = np.asarray(returned)
    if np.iscomplexobj(values):
        # A Fourier transform leaves an imaginary part that is only rounding.
        returned = np.where(np.isclose(values, values.real), values.real, np.nan)
    return np.array(unmasked(returned), np.float64)


def _has_value(series: Array) -> Array:
    """Mark the numbers that are finite, and are no code for missing such as -9999."""
    has_value = np.isfinite(series)
    if (np.abs(series) > _FILLS[0] / 2).any():
        has_value &= ~np.isclose(np.abs(series)[:, np.newaxis], _FILLS).any(axis=1)
    is_low = series <= _HIGHEST_CODE
    if is_low.any():
        has_value &= ~(is_low & is_customary(series))
    return np.asarray(has_value)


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
        else:  # copies, so that a run's edits reach neither the next run nor the result
            frame = self.frame.copy(deep=False) if hasattr(self.frame, "copy") else self.frame
            returned = self.simulate(fresh(params), frame)
        values = self._one_for_each_row(self._matched(returned))
        for series, (name, rows) in zip(values, self.scored.items(), strict=True):
            has_value = _has_value(series)
            if not has_value[rows].all():
                row = rows[has_value[rows].argmin()]
                which = f" for {name!r}" if len(values) > 1 else ""
                raise NoValueError(
                    f"The simulation gave {series[row]}{which} at {self.timeline.text(row)}. Look "
                    "for a missing input, or for parameters that make it unstable."
                )
            series[~has_value] = np.nan
        return values

    def _matched(self, returned: object) -> object:
        """Order the output as the observed series and the table's rows, by any labels it has."""
        if isinstance(returned, list | tuple) and len(returned) == len(self.scored):
            named = {getattr(series, "name", None): series for series in returned}
            if named.keys() == self.scored.keys():
                returned = [named[name] for name in self.scored]
            return [self._matched(series) for series in returned]
        index_by_time = self._indexed_by_date if self.timeline.has_dates else self._indexed_by_step
        output = index_by_time(_in_pandas(returned, self.timeline.times))
        matched = self._matched_by_time(self._observed_columns(output))
        if isinstance(matched, pd.Series | pd.DataFrame):  # so its rows are taken in order
            self._refuse_other_times(output)
            self._refuse_reordered(matched)
        return matched

    @property
    def _inputs(self) -> pd.DataFrame:
        frame = self.frame
        return frame if isinstance(frame, pd.DataFrame) else pa.table(frame).to_pandas()

    def _indexed_by_date(self, returned: object) -> object:
        """Make the output's column of dates its index, unless it only repeats the table's."""
        if not isinstance(returned, pd.DataFrame) or isinstance(returned.index, pd.DatetimeIndex):
            return returned
        dated = {
            name: dates
            for name, column in returned.items()
            if (dates := _distinct_dates(column)) is not None
        }
        parts = [name for name in returned if str(name).casefold() in _DATE_PARTS]
        if not dated and len(parts) == len(_DATE_PARTS):
            days = pd.DatetimeIndex(pd.to_datetime(returned[parts], errors="coerce"))
            if days.is_unique:
                return returned.drop(columns=parts).set_axis(days)
        name = next(iter(dated)) if len(dated) == 1 else self.timeline.times.name
        if name not in dated:
            return returned
        inputs = self._inputs
        if name in inputs and np.array_equal(inputs[name], returned[name]):
            return returned
        return returned.drop(columns=name).set_axis(dated[name])

    def _indexed_by_step(self, returned: object) -> object:
        """Make a column that is named as the table's step numbers the output's index."""
        name = self.timeline.times.name
        if isinstance(returned, pd.DataFrame) and name in returned:
            return returned.set_index(name)
        return self._indexed_by_date(returned)

    def _observed_columns(self, frame: object) -> object:
        """Pick the observed series, in their order, from columns that have names."""
        if not isinstance(frame, pd.DataFrame):
            return frame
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

    def _matched_by_time(self, returned: object) -> object:
        if not isinstance(returned, pd.Series | pd.DataFrame):
            return returned
        given, wanted = returned.index, self.timeline.times
        if self.timeline.has_dates:
            is_dated = isinstance(given, pd.DatetimeIndex)
            return self._matched_by_date(returned) if is_dated else returned
        is_named = str(given.name).casefold() == str(wanted.name).casefold()
        if isinstance(wanted, pd.RangeIndex) or not is_named or given.dtype.kind not in "fiu":
            return returned
        tolerance = _ROUNDING * (wanted[1] - wanted[0])
        nearest = wanted.get_indexer(given, "nearest", tolerance=tolerance)
        return self._rows_at(returned, given.where(nearest < 0, wanted[nearest]), wanted, "steps")

    def _matched_by_date(self, returned: pd.Series | pd.DataFrame) -> object:
        dates, timeline = returned.index, self.timeline
        has_zones = {dates.tz is not None, timeline.moments is not None}
        is_days = dates.tz is None and dates.is_normalized
        if dates.tz and timeline.moments is not None:
            wanted = timeline.moments
        else:
            dates, wanted = dates.tz_localize(None), timeline.times
        if len(dates) == len(wanted) and (dates == wanted).all():
            return _real(returned)
        if len(has_zones) > 1 and not is_days:
            raise ToolkitError(
                "Of the simulation's output and the table, only one states its zone, so their "
                "times cannot be matched. Write the offset in both, as in 06:00+01:00 for local "
                "time or 06:00Z for UTC, or in neither."
            )
        if returned.attrs.get(ENDS_DAYS):
            raise ToolkitError(
                "Each time in the simulation's output is 24:00, which may stand for that day or "
                "for the start of the next. Write the dates as the table does, or leave them out "
                "and give a row for each of the table's."
            )
        return self._rows_at(returned, dates, wanted, "dates")

    def _rows_at(self, returned: ArrayLike, times: pd.Index, wanted: pd.Index, kind: str) -> Array:
        """Pick the rows that are `wanted`, from an output whose own are at `times`."""
        if times.has_duplicates:
            repeated = times[times.duplicated()][0]
            raise ToolkitError(f"The simulation's output has {repeated} more than once.")
        places = times.get_indexer(wanted)
        scored = np.concatenate(list(self.scored.values()))
        if len(lacking := scored[places[scored] < 0]):
            raise ToolkitError(
                f"The simulation's output is matched by its {kind}, which run from {times.min()} "
                f"to {times.max()}. It lacks {self.timeline.text(lacking.min())}, which is to be "
                "scored."
            )
        between = times[(times > wanted[0]) & (times < wanted[-1])].difference(wanted)
        if len(between):
            raise ToolkitError(
                f"The simulation's output has shorter steps than the table, which lacks "
                f"{between[0]}. An observation may be a step's mean, its total or its value at an "
                "instant, so make the simulation give that, once for each row."
            )
        values = _real(returned)[places]
        values[places < 0] = np.nan
        return values

    def _refuse_other_times(self, output: pd.Series | pd.DataFrame) -> None:
        """Times that were not matched must count from the start, or repeat the table's own."""
        if len(output) != len(self.timeline.times):
            return
        columns = output.items() if isinstance(output, pd.DataFrame) else ()
        others = [column for name, column in columns if name not in self.scored]
        for column in filter(is_like_time, [output.index, *others]):
            times, inputs = _comparable(column), self._inputs
            is_rising = times.dtype.kind == "f" and (np.diff(times) > 0).all()
            if (
                is_rising
                and np.isclose(times[0] / (times[1] - times[0]), [0, 1], atol=_ROUNDING).any()
            ):
                continue  # a model's own clock, which begins at 0 or after one step
            ours = [inputs.index, self.timeline.times, *(our for _, our in inputs.items())]
            if not any(_agree(times, _comparable(our)) for our in ours):
                kind = "dates" if self.timeline.has_dates else "no dates that are recognised"
                raise ToolkitError(
                    f"The simulation's output has times from {column.array[0]} to "
                    f"{column.array[-1]}, which cannot be matched: the table has {kind}, and no "
                    "column with those times. To match by date, write the dates in both as in "
                    "2001-01-31. To match row for row, leave the output's times out, or add them "
                    "to the table as a column."
                )

    def _refuse_reordered(self, returned: pd.Series | pd.DataFrame) -> None:
        """The table's own row labels in another order could be matched by label or by position."""
        if not isinstance(self.frame, pd.DataFrame):
            return
        labels, inputs = returned.index, self.frame.index
        if labels.equals(inputs) or labels.equals(pd.RangeIndex(len(labels))):
            return
        if len(labels) == len(inputs) and set(labels) == set(inputs):
            raise ToolkitError(
                "The simulation's output has the table's row labels in another order. Return "
                "output.loc[table.index] to match it by label, or output.to_numpy() by position."
            )

    def _one_for_each_row(self, returned: object) -> Array:
        count, rows = len(self.scored), len(self.timeline.times)
        try:
            values = _real(cast(ArrayLike, returned))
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

    def hiding(self, rows: Array, record: Record, columns: Mapping[str, Array]) -> Self:
        """Keep the `columns` from it, for the span of `rows`. It is unchanged if that cannot be."""
        span = np.arange(rows[0], rows[-1] + 1)
        if not isinstance(self.simulate, Program):
            is_hidden = np.isin(np.arange(len(self.timeline.times)), span)
            blank = {name: np.where(is_hidden, np.nan, values) for name, values in columns.items()}
            return replace(self, frame=with_columns(self.frame, blank))
        path = Path(str(record.source)).resolve()
        files = [
            str(name / path.relative_to(original.resolve()))
            for name, original in self.simulate.files
            if path.is_relative_to(original.resolve())
        ]
        if not files or (text := record.text_without(span, columns)) is None:
            return self
        templates = (*self.simulate.templates, *((name, text) for name in files))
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
