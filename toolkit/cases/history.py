"""Each station's rows in time: which row is a lead later, and which a lag earlier."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.ahead import Ahead
from toolkit.cases.selection import counted, listed
from toolkit.cases.spans import DAY, Span
from toolkit.cases.times import is_cyclic_part, read_timeline
from toolkit.errors import ToolkitError
from toolkit.estimators.columns import as_code, category_codes
from toolkit.tables import Table

_LEEWAY = 0.25  # of the step between rows, or of the span if that is shorter
_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class History:
    ahead: Ahead
    times: Array
    series: pd.DataFrame
    """The `row`, `station` and `time` of each row that has both, in order of time."""
    is_repeat: Array
    """Whether each row only repeats an earlier one."""
    is_utc: bool

    @classmethod
    def read(cls, table: Table, ahead: Ahead) -> Self:
        times = read_timeline(table, ahead.time, ahead.date_order).times
        stations = _stations(table, ahead.station)
        series = pd.DataFrame({"row": np.arange(len(table)), "station": stations, "time": times})
        series = series[(stations >= 0) & ~np.isnat(times)].sort_values("time", kind="stable")
        _refuse_clashes(table, ahead, series[series.duplicated(["station", "time"], keep=False)])
        is_repeat = np.zeros(len(table), bool)
        is_repeat[series["row"][series.duplicated(["station", "time"])]] = True
        if not ahead.step:
            steps = series[~is_repeat[series["row"]]].groupby("station")["time"].diff().dropna()
            if steps.empty:
                raise ToolkitError(
                    f"{table.name} has no station with rows at two times: see {listed(ahead.keys)}."
                )
            ahead = replace(ahead, step=float(steps.dt.total_seconds().quantile(0.5, "lower")))
        is_utc = "date" in ahead.time and table.has_zone(ahead.time["date"])
        return cls(ahead, times, series, is_repeat, is_utc)

    @cached_property
    def later(self) -> Array:
        """The row that holds each row's outcome, or -1. Without a lead, that is its own."""
        return self._rows_at(self.ahead.lead, 1) if self.ahead.lead else np.arange(len(self.times))

    @cached_property
    def earlier(self) -> dict[str, Array]:
        """For each lag, the row that long before each row, or -1."""
        return {lag: self._rows_at(lag, -1) for lag in self.ahead.lags}

    @property
    def gap(self) -> int:
        """The most seconds by which an outcome follows its row."""
        lead = self.ahead.lead
        return _span(lead).seconds + self._leeway(lead) if lead else 0

    def valid_times(self) -> Array:
        """The time that each row's forecast is for, in ISO 8601, or None."""
        times = self._wanted(self.ahead.lead or "", 1)
        known = ~np.isnat(times)
        are_days = (times == times.astype("datetime64[D]"))[known].all()
        unit: Any = "D" if are_days and self.ahead.step >= DAY else "s"
        text = np.datetime_as_string(times, unit, "UTC" if self.is_utc else "naive")
        return np.where(known, text.astype(object), np.array(None))

    def _leeway(self, span: str) -> int:
        return int(_LEEWAY * min(self.ahead.step, _span(span).seconds))

    def _wanted(self, span: str, sign: int) -> Array:
        return _span(span).added_to(self.times, sign, is_monthly=self.ahead.step >= 28 * DAY)

    def _rows_at(self, span: str, sign: int) -> Array:
        asking = self.series.assign(time=self._wanted(span, sign)[self.series["row"]])
        matched = pd.merge_asof(
            asking.sort_values("time"),
            self.series[~self.is_repeat[self.series["row"]]].rename(columns={"row": "found"}),
            on="time",
            by="station",
            direction="nearest",
            tolerance=pd.Timedelta(seconds=self._leeway(span)),
        )
        rows = np.full(len(self.times), -1)
        rows[matched["row"]] = matched["found"].fillna(-1)
        return rows

    def describe(self) -> list[str]:
        """What was matched. It refuses a lead or a lag that falls between the rows."""
        ahead, notes = self.ahead, []
        spans = [(ahead.lead, 1, self.later)] if ahead.lead else []
        for span, sign, rows in [*spans, *((lag, -1, r) for lag, r in self.earlier.items())]:
            side = "later" if sign > 0 else "earlier"
            off = np.sign((self.times[rows] - self._wanted(span, sign))[rows >= 0].astype(int))
            if not len(off) or abs(off.mean()) > _NEARLY_ALL:
                raise ToolkitError(
                    f"Hardly any row has another {span} {side}. The rows are usually "
                    f"{Span.of_seconds(ahead.step)} apart, from {self.series['time'].min()} to "
                    f"{self.series['time'].max()}."
                )
            if inexact := int(np.count_nonzero(off)):
                notes.append(
                    f"For {counted(inexact, 'row')}, {span} {side} is the nearest row within "
                    f"{Span.of_seconds(self._leeway(span))} of that time."
                )
        if ahead.lead:
            where = f", at the same {ahead.station!r}" if ahead.station else ""
            notes.insert(0, f"The forecast is of {ahead.target!r} {ahead.lead} later{where}.")
        if repeats := int(self.is_repeat.sum()):
            notes.append(f"Left out {counted(repeats, 'row')} as a repeat of another.")
        return notes

    def recalling(self, columns: Mapping[str, Any]) -> Self:
        """With lags for the target, and for each measurement that changes at a station."""
        ahead = self.ahead
        measured = [
            name
            for name, column in columns.items()
            if column.dtype.kind == "f" and not is_cyclic_part(name) and name not in ahead.keys
        ]
        by_station = pd.DataFrame({name: columns[name][self.series["row"]] for name in measured})
        varying = []
        if measured and ahead.lags:
            grouped = by_station.groupby(self.series["station"].to_numpy())
            varying = list(by_station.columns[(grouped.max() > grouped.min()).any()])
        recalled = [name for name in columns if name in varying or name == ahead.target]
        # Without a lead, the target's present value is the answer.
        changing = [name for name in varying if ahead.lead or name != ahead.target]
        ahead = replace(ahead, recalled=recalled if ahead.lags else [], changing=changing)
        if taken := ahead.lagged.keys() & columns.keys():
            raise ToolkitError(f"--lags would make {listed(sorted(taken))}, which the table has.")
        return replace(self, ahead=ahead)

    def lagged_columns(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The predictors that earlier rows give, for those of the columns that are at hand."""
        made = {}
        for name, (source, lag, is_change) in self.ahead.lagged.items():
            if source in columns:
                before = at_rows(columns[source], self.earlier[lag])
                made[name] = columns[source] - before if is_change else before
        return made


def at_rows(column: Any, rows: Array) -> Any:
    """A column's values in other rows, and missing where the row is -1."""
    return pd.api.extensions.take(column, rows, allow_fill=True)


def _span(text: str) -> Span:
    return Span.parse(text, "A lead or a lag")


def _stations(table: Table, name: str | None) -> Array:
    """A number for each row's station, or -1. Stations match as a model's categories do."""
    if name is None:
        return np.zeros(len(table), int)
    codes, labels = category_codes(pd.Series(table.labels(name)))
    stations = pd.Series([as_code(label) or None for label in labels], dtype=object)
    return np.asarray(pd.factorize(stations)[0][codes])


def _refuse_clashes(table: Table, ahead: Ahead, twins: pd.DataFrame) -> None:
    """Rows of one station and time must agree, or nothing says which holds the value."""
    if twins.empty:
        return
    rows = twins["row"].to_numpy()
    firsts = twins.groupby(["station", "time"])["row"].transform("first").to_numpy()
    for name in table.columns:
        if name in ahead.keys or table.kind(name) in ("identifier", "other"):
            continue
        cells = table.labels(name)
        if len(clashes := np.flatnonzero(cells[rows] != cells[firsts])):
            first, second = firsts[clashes[0]], rows[clashes[0]]
            same, advice = "time", "Name the column of stations with --station, or keep one row."
            if ahead.station:
                same = f"{ahead.station!r} and time"
                advice = "Keep one of them. If the clocks went back, give the times in UTC."
            raise ToolkitError(
                f"{table.name}, rows {table.row_number(first)} and {table.row_number(second)} have "
                f"the same {same} ({twins['time'].iloc[clashes[0]]}), and differ in {name!r}. "
                f"{advice}"
            )
