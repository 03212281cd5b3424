"""Each station's rows in time: which row is a lead later, and which a lag earlier."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import as_code, counted, listed
from toolkit.data.clocks import known_until
from toolkit.data.columns import Cells, category_codes, read_column
from toolkit.data.files.table import Table
from toolkit.data.schema import Column, Schema
from toolkit.data.times import DAY, Span, lead_labels, naive_times

_LEEWAY = 0.25  # of the step between rows, or of the span if that is shorter
_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class History:
    """How the rows of one table follow each other."""

    times: Array
    """In UTC, if they have a zone."""
    series: pd.DataFrame
    """The `row`, `station` and `time` of each row that has both, in order of time.

    Where rows have leads, each lead of a station counts as a station.
    """
    is_repeat: Array
    """Whether each row only repeats an earlier one."""
    step: float
    """The usual seconds from one of a station's rows to the next."""
    lead: str | None
    is_utc: bool
    known_until: Array
    """The time of the newest observation that each row may use."""

    @classmethod
    def read(cls, table: Table, schema: Schema) -> Self:
        """Line the rows up by the schema's time and station. A step of 0 is found from them."""
        time, station = schema.with_role("time"), schema.with_role("station")
        assert time
        times = naive_times(table, time)
        stations = station_codes(table, station) if station else np.zeros(len(table), int)
        leads = pd.factorize(lead_labels(table, schema))[0]
        stations = np.where(np.minimum(stations, leads) < 0, -1, stations * len(table) + leads)
        series = pd.DataFrame({"row": np.arange(len(table)), "station": stations, "time": times})
        series = series[(stations >= 0) & ~np.isnat(times)].sort_values("time", kind="stable")
        keys = [*time.made_from, *(station.made_from if station else [])]
        twins = series[series.duplicated(["station", "time"], keep=False)]
        _refuse_clashes(table, keys, station, twins)
        is_repeat = np.zeros(len(table), bool)
        is_repeat[series["row"][series.duplicated(["station", "time"])]] = True
        step = schema.step
        if not step:
            steps = series[~is_repeat[series["row"]]].groupby("station")["time"].diff().dropna()
            if steps.empty:
                raise ToolkitError(
                    f"{table.name} has no station with rows at two times: see {listed(keys)}."
                )
            step = float(steps.dt.total_seconds().quantile(0.5, "lower"))
        is_utc = time.zone is not None and (
            time.zone != "UTC" or not np.isnan(table.utc_offsets(keys[0])).all()
        )
        return cls(times, series, is_repeat, step, schema.lead, is_utc, known_until(table, schema))

    @cached_property
    def later(self) -> Array:
        """The row that holds each row's outcome, or -1. Without a lead, that is its own."""
        return self._rows_at(self.lead, 1) if self.lead else np.arange(len(self.times))

    @cached_property
    def _earlier(self) -> dict[str, Array]:
        return {}

    def earlier(self, lag: str) -> Array:
        """Find the row that is `lag` before each row, or -1."""
        if lag not in self._earlier:
            self._earlier[lag] = self._rows_at(lag, -1)
        return self._earlier[lag]

    def lagged(self, column: Column, source: Cells, is_observed: bool) -> Cells:
        """Make a predictor from the earlier values of its source, as far as they were known."""
        rows = self.earlier(column.lag or "")
        if is_observed:
            rows = np.where(self.times[rows] <= self.known_until, rows, -1)
        before = at_rows(source, rows)
        return source - before if column.is_change else before

    @property
    def gap(self) -> int:
        """The most seconds by which an outcome follows its row."""
        return _span(self.lead).seconds + self._leeway(self.lead) if self.lead else 0

    def valid_times(self) -> Array:
        """Give the time that each row's forecast is for, in ISO 8601, or None."""
        times = self._wanted(self.lead or "", 1)
        known = ~np.isnat(times)
        are_days = (times == times.astype("datetime64[D]"))[known].all() and self.step >= DAY
        text = np.datetime_as_string(
            times, "D" if are_days else "s", "UTC" if self.is_utc else "naive"
        )
        return np.where(known, text.astype(object), np.array(None))

    def _leeway(self, span: str) -> int:
        return int(_LEEWAY * min(self.step, _span(span).seconds))

    def _wanted(self, span: str, sign: int) -> Array:
        return _span(span).added_to(self.times, sign, is_monthly=self.step >= 28 * DAY)

    def _rows_at(self, span: str, sign: int) -> Array:
        asking = self.series.assign(time=self._wanted(span, sign)[self.series["row"]])
        matched = pd.merge_asof(
            asking.sort_values("time"),
            self.series[~self.is_repeat[self.series["row"]]].rename(columns={"row": "match"}),
            on="time",
            by="station",
            direction="nearest",
            tolerance=pd.Timedelta(seconds=self._leeway(span)),
        )
        rows = np.full(len(self.times), -1)
        rows[matched["row"]] = matched["match"].fillna(-1)
        return rows

    def describe(self, lags: Iterable[str]) -> list[str]:
        """Say what was matched. A lead or a lag that falls between the rows is refused."""
        notes = []
        spans = [(self.lead, 1, self.later)] if self.lead else []
        spans += [(lag, -1, self.earlier(lag)) for lag in lags]
        for span, sign, rows in spans:
            side = "later" if sign > 0 else "earlier"
            off = np.sign((self.times[rows] - self._wanted(span, sign))[rows >= 0].astype(int))
            if not len(off) or abs(off.mean()) > _NEARLY_ALL:
                raise ToolkitError(
                    f"Hardly any row has another {span} {side}. The rows are usually "
                    f"{Span.of_seconds(self.step)} apart, from {self.series['time'].min()} to "
                    f"{self.series['time'].max()}."
                )
            if inexact := int(np.count_nonzero(off)):
                notes.append(
                    f"For {counted(inexact, 'row')}, {span} {side} is the nearest row within "
                    f"{Span.of_seconds(self._leeway(span))} of that time."
                )
        if repeats := int(self.is_repeat.sum()):
            notes.append(f"Left out {counted(repeats, 'row')} as a repeat of another.")
        return notes

    def varies(self, values: Array) -> bool:
        """Tell whether a number changes in time at any station."""
        by_station = pd.Series(values[self.series["row"]]).groupby(self.series["station"].values)
        return bool((by_station.max() > by_station.min()).any())


def lag_columns(
    sources: Mapping[str, Column], lags: Sequence[str], changing: set[str]
) -> list[Column]:
    """Describe each source's earlier values, and for those `changing` the changes since."""
    columns = []
    for name, source in sources.items():
        for lag in lags:
            earlier = replace(source, roles=("predictor",), source=name, lag=lag)
            columns.append(replace(earlier, name=f"{name} {lag} ago"))
            if name in changing:
                change = Column(f"{name} change in {lag}", source=name, lag=lag, is_change=True)
                columns.append(replace(change, direction=source.direction))
    return columns


def at_rows(column: Cells, rows: Array) -> Cells:
    """Take a column's values from other rows, with a missing one where the row is -1."""
    return pd.api.extensions.take(column, rows, allow_fill=True)


def station_codes(table: Table, station: Column) -> Array:
    """Number each row's station, with -1 for none. Stations match as a model's categories do."""
    codes, labels = category_codes(pd.Series(read_column(table, station)[0]))
    stations = pd.Series([as_code(label) or None for label in labels], dtype=object)
    return np.asarray(pd.factorize(stations)[0][codes])


def _span(text: str) -> Span:
    return Span.parse(text, "A lead or a lag")


def _refuse_clashes(
    table: Table, keys: Sequence[str], station: Column | None, twins: pd.DataFrame
) -> None:
    """Rows of one station and time must agree, or nothing says which holds the value."""
    if twins.empty:
        return
    rows = twins["row"].to_numpy()
    firsts = twins.groupby(["station", "time"])["row"].transform("first").to_numpy()
    for name in table.distinct_columns:
        if name in keys or table.kind(name) in ("identifier", "other"):
            continue
        cells = table.labels(name)
        if len(clashes := np.flatnonzero(cells[rows] != cells[firsts])):
            first, second = firsts[clashes[0]], rows[clashes[0]]
            same, advice = "time", "Name the column of stations with --station, or keep one row."
            if station:
                same = f"{station.name!r} and time"
                advice = "Keep one of them. If the clocks went back, give the times in UTC."
            raise ToolkitError(
                f"{table.name}, rows {table.row_number(first)} and {table.row_number(second)} have "
                f"the same {same} ({twins['time'].iloc[clashes[0]]}), and differ in {name!r}. "
                f"{advice}"
            )
