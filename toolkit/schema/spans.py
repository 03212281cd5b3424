"""Lengths of time as people write them, such as 90min, 3h or 1mo."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.errors import ToolkitError

DAY = 86_400
_UNITS = {
    "s": (r"s|secs?|seconds?", 1),
    "min": (r"mins?|minutes?", 60),
    "h": (r"h|hrs?|hours?", 3_600),
    "d": (r"d|days?", DAY),
    "w": (r"w|weeks?", 7 * DAY),
    "mo": (r"mo|months?", 31 * DAY),
    "y": (r"y|yrs?|years?", 366 * DAY),
}
_MONTHS_IN = {"mo": 1, "y": 12}
_LONGEST = 100 * _UNITS["y"][1]
# As Python and pandas print a timedelta.
_TIMEDELTA = re.compile(r"(\d+ days?,? )?\d+:\d\d:\d\d")


@dataclass(frozen=True)
class Span:
    count: float
    unit: str

    @classmethod
    def parse(cls, given: object, option: str) -> Self:
        text, span = str(given).strip().lower(), None
        if _TIMEDELTA.fullmatch(text):
            span = cls.of_seconds(pd.Timedelta(text).total_seconds())
        for unit, (spellings, _) in _UNITS.items():
            if found := re.fullmatch(rf"(\d*\.?\d+) ?(?:{spellings})", text):
                span = cls(float(found[1]), unit)
        if span is None or not 1 <= span.seconds <= _LONGEST or span.months % 1:
            raise ToolkitError(
                f"{option} takes a length of time such as 30min, 3h, 2d, 1w, 1mo or 1y, "
                f"not {str(given)!r}."
            )
        return span

    @classmethod
    def of_seconds(cls, seconds: float) -> Self:
        unit = next((each for each in ("d", "h", "min") if not seconds % _UNITS[each][1]), "s")
        return cls(seconds / _UNITS[unit][1], unit)

    def __str__(self) -> str:
        return f"{self.count:.10g}{self.unit}"

    @property
    def seconds(self) -> int:
        """At most, as months and years vary."""
        return round(self.count * _UNITS[self.unit][1])

    @property
    def months(self) -> float:
        """Zero for a span of fixed length."""
        return self.count * _MONTHS_IN.get(self.unit, 0)

    def added_to(self, times: Array, sign: int, is_monthly: bool) -> Array:
        """In a series that `is_monthly`, a month after 28 February is 31 March."""
        if not self.months:
            return np.asarray(times + np.timedelta64(sign * self.seconds, "s"))
        start = pd.DatetimeIndex(times)
        moved = start + pd.DateOffset(months=sign * int(self.months))
        if is_monthly:
            moved = moved.where(~start.is_month_end, moved + pd.offsets.MonthEnd(0))
        return moved.to_numpy("datetime64[us]")


def parse_lags(lists: Iterable[str]) -> list[str]:
    """Read what `--lags` was given, shortest first."""
    # A timedelta such as "1 day, 0:00:00" has a comma of its own.
    texts = [part for text in lists for part in ([text] if ":" in text else text.split(","))]
    spans = [Span.parse(text, "--lags") for text in texts if text.strip()]
    return [text for _, text in sorted({span.seconds: str(span) for span in spans}.items())]
