"""A record's unbroken time, in equal steps."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.models.folds import FEWEST_BLOCKS, time_blocks
from toolkit.core.text import as_number
from toolkit.data.bare_dates import find_bare_dates
from toolkit.data.files.table import Table
from toolkit.data.times import Span, clock_times, find_time, read_times

_LEEWAY = 0.25  # of the usual step, since months differ in length, and days when clocks change
_YEAR = pd.Timedelta(days=365.25)
_MONTH = pd.Timedelta(days=31)
_HALF_WINDOW = 15  # days


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each row's time: a date by the table's own clock, a number, or else its place from 1."""

    times: pd.Index
    moments: pd.DatetimeIndex | None = None
    """The same in UTC, if the table states a zone."""

    @classmethod
    def read(cls, table: Table, name: str | None) -> Self:
        """Read the time, and refuse rows that are out of order or leave a gap."""
        if column := find_time(table, name):
            moments = read_times(table, column)
            times = pd.DatetimeIndex(clock_times(table, column), name=column.name)
            timeline = cls(times, moments if column.zone else None)
            elapsed = (moments - moments.min()).total_seconds().to_numpy()
        # In longer steps, any small count after the year would pass for a month or a day.
        elif not name and (bare := find_bare_dates(table)) and bare.times.diff().min() <= _MONTH:
            timeline = cls(bare.times.rename(bare.columns[0]))
            elapsed = (bare.times - bare.times[0]).total_seconds().to_numpy()
        else:
            elapsed = table.hours(name) if name else np.arange(1, len(table) + 1)
            rows = pd.RangeIndex(1, len(table) + 1, name="row")
            timeline = cls(pd.Index(elapsed, name=table.find(name)) if name else rows)
        timeline._refuse_breaks(table, elapsed)
        return timeline

    def _refuse_breaks(self, table: Table, elapsed: Array) -> None:
        def where(row: int) -> str:
            return f"{table.name}, row {table.row_number(row)}, column {self.times.name!r}"

        def refuse(is_bad: Array, problem: str) -> None:
            if is_bad.any():
                row = int(is_bad.argmax()) + 1
                raise ToolkitError(
                    f"{where(row)}: {self.text(row)} follows {self.text(row - 1)}. {problem}"
                )

        if np.isnan(elapsed).any():
            raise ToolkitError(f"{where(int(np.isnan(elapsed).argmax()))}: the row has no time.")
        steps = np.diff(elapsed)
        refuse(steps < 0, "Sort the rows by time, and give one place at a time.")
        refuse(steps == 0, "Give each time once, and one place at a time.")
        refuse(
            np.abs(steps / np.median(steps if len(steps) else 1) - 1) > _LEEWAY,
            "A simulation needs equal steps with no gap. Add any missing rows with their inputs, "
            "and leave the observation blank.",
        )

    @property
    def has_dates(self) -> bool:
        return isinstance(self.times, pd.DatetimeIndex)

    def text(self, row: int) -> str:
        time = self.times[row]
        if self.has_dates:
            return str(time).removesuffix(":00").removesuffix(" 00:00")
        return f"{self.times.name} {time:.10g}"

    def stretch(self, rows: Array) -> str:
        return f"{self.text(rows[0])} to {self.text(rows[-1])}"

    def warm_up_rows(self, given: object) -> int:
        """Count the rows of the warm-up. By default it is a year, or a fifth of a short record."""
        if given is None:
            fifth = len(self.times) // 5
            return min(self.warm_up_rows("1y"), fifth) if self.has_dates else fifth
        if isinstance(given, Integral | str) and str(given).isdecimal():
            return int(given)
        if not self.has_dates:
            raise ToolkitError(f"Without dates, warm_up is a count of rows, and not {given!r}.")
        end = Span.parse(given, "warm_up").added_to(self.times[:1].to_numpy(), 1, False)[0]
        return int((self.times < end).sum())

    def rows_before(self, given: object) -> int:
        if self.has_dates:
            time = pd.to_datetime(str(given), format="ISO8601", errors="coerce").tz_localize(None)
        else:
            time = as_number(str(given))
        if pd.isna(time):
            wanted = "a date such as 2009-01-01" if self.has_dates else "a number, without dates"
            raise ToolkitError(f"test_from must be {wanted}, and not {given!r}.")
        return int((self.times < time).sum())

    def blocks(self, rows: Array) -> Array:
        """Number the blocks to resample. A wet year's errors go together, so each is a year."""
        years = (self.times[rows[-1]] - self.times[rows[0]]) / _YEAR if self.has_dates else 0
        return time_blocks(rows, max(round(years), FEWEST_BLOCKS))

    def seasonal_mean(self, rows: Array, values: Array) -> Array:
        """Give every row the mean of the `values`, known at `rows`, for its season and hour."""
        days = self.times.day_of_year.to_numpy() - 1
        hours = pd.factorize(self.times.hour)[0]
        sums, counts = np.zeros((2, 366, hours.max() + 1))
        np.add.at(sums, (days[rows], hours[rows]), values)
        np.add.at(counts, (days[rows], hours[rows]), 1)
        window = range(-_HALF_WINDOW, _HALF_WINDOW + 1)
        sums, counts = (
            sum(np.roll(daily, day, axis=0) for day in window) for daily in (sums, counts)
        )
        means = np.divide(
            sums, counts, out=np.full(np.shape(sums), values.mean()), where=counts > 0
        )
        return np.asarray(means[days, hours])
