"""Dates that a program writes as bare numbers, in columns whose names do not say so."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.core.errors import ToolkitError
from toolkit.data.files.table import Table
from toolkit.data.times import LIMITS

_YEAR_FIRST = [["%Y", "%m", "%d"], ["%Y%m%d"], ["%Y%j"], ["%Y", "%m"], ["%Y", "%j"]]
_YEAR_LAST = {"dmy": ["%d", "%m", "%Y"], "mdy": ["%m", "%d", "%Y"]}
_CLOCKS = [[], ["%H"], ["%H", "%M"], ["%H%M"]]
_YEARS = LIMITS["year"]
_RANGES = {
    "%Y": _YEARS,
    "%m": LIMITS["month"],
    "%d": LIMITS["day"],
    "%j": LIMITS["day of year"],
    "%H": LIMITS["hour"],
    "%M": LIMITS["minute"],
    "%H%M": LIMITS["hhmm"],
    "%Y%j": (1_000 * _YEARS[0], 1_000 * _YEARS[1]),
    "%Y%m%d": (10_000 * _YEARS[0], 10_000 * _YEARS[1]),
}


class BareDates(NamedTuple):
    columns: list[str]
    times: pd.DatetimeIndex


def find_bare_dates(table: Table) -> BareDates | None:
    """Find columns of whole numbers that spell a later time in each row."""
    numbers = pd.DataFrame(
        {
            name: pd.to_numeric(table.labels(name), errors="coerce")
            for name in table.distinct_columns
        }
    )
    whole = numbers.loc[:, (numbers % 1 == 0).all()].astype(np.int64)
    order = table.options.date_order
    year_last = [_YEAR_LAST[order]] if order else list(_YEAR_LAST.values())
    if year_first := next(_readings(whole, _YEAR_FIRST), None):
        return year_first
    readings = list(_readings(whole, year_last))
    if len(readings) > 1 and readings[0].columns == readings[1].columns:
        raise ToolkitError(
            f"In {table.name}, either the day or the month may come first. Give --date-order dmy "
            "or --date-order mdy."
        )
    return readings[0] if readings else None


def _readings(whole: pd.DataFrame, layouts: Sequence[list[str]]) -> Iterator[BareDates]:
    """Yield each way in which a layout, with no more of a clock than it needs, orders the rows."""
    for layout, first in product(layouts, range(whole.shape[1])):
        for clock in [[]] if layout == ["%Y", "%m"] else _CLOCKS:
            fields = [*layout, *clock]
            columns = whole.iloc[:, first : first + len(fields)]
            if columns.shape[1] < len(fields):
                continue
            parts = {field: columns.iloc[:, place] for place, field in enumerate(fields)}
            if not all(part.between(*_RANGES[field]).all() for field, part in parts.items()):
                continue
            times = _times(parts)
            if len(times) > 1 and times.is_monotonic_increasing and times.is_unique:
                yield BareDates(list(columns), times)
                break


def _times(parts: dict[str, pd.Series]) -> pd.DatetimeIndex:
    """Join the parts. An impossible date is NaT, and hour 24 is the next midnight."""
    hhmm, hours, minutes = (np.asarray(parts.get(field, 0)) for field in ("%H%M", "%H", "%M"))
    clock = 60 * (hhmm // 100 + hours) + hhmm % 100 + minutes
    fields = [field for field in parts if not field.startswith(("%H", "%M"))]
    texts = pd.Series(map(" ".join, zip(*(parts[f].astype(str) for f in fields), strict=True)))
    days = pd.to_datetime(texts, format=" ".join(fields), errors="coerce")
    return pd.DatetimeIndex(days + pd.to_timedelta(clock, "min"))
