"""A date as what comes round again: the season, the time of day and the weekday."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.preprocessing.encoding import Encoder

_YEAR = 365.2425
_LEAST_DAYS_FOR_SEASONS = 270  # over fewer, the season would be a trend under another name
_LEAST_DAYS_FOR_WEEKDAYS = 28
_ORIGINS = (0.5, 0.65, 0.8)
_LEAST_GAIN = 0.01
_MOST_ROWS = 50_000

_CYCLES = {"season": "the season", "hour": "the time of day", "weekday": "the weekday"}

PARTS: dict[str, Callable[[Array], Array]] = {
    "season sine": lambda days: np.sin(2 * np.pi * days / _YEAR),
    "season cosine": lambda days: np.cos(2 * np.pi * days / _YEAR),
    "hour sine": lambda days: np.sin(2 * np.pi * (days % 1)),
    "hour cosine": lambda days: np.cos(2 * np.pi * (days % 1)),
    "hour": lambda days: 24 * (days % 1),
    "weekday": lambda days: (np.floor(days) + 3) % 7,  # from Monday, as 0
    "trend": lambda days: days / _YEAR + 1970,
}


@dataclass(frozen=True)
class Calendar(Encoder):
    """The parts of a time that varied in training. A missing one becomes each part's mean."""

    kind = "calendar"

    parts: list[str]
    centres: list[float]
    scales: list[float]

    def __post_init__(self) -> None:
        lengths = {len(each) for each in (self.parts, self.centres, self.scales)}
        if len(lengths) > 1 or not set(self.parts) <= PARTS.keys():
            raise TypeError("its parts are unknown")

    @classmethod
    def learn(cls, name: str, column: pd.Series) -> Self:
        days = days_since_1970(column)
        days = days[~np.isnan(days)]
        span = np.ptp(days) if len(days) else 0
        least = {"season": _LEAST_DAYS_FOR_SEASONS, "weekday": _LEAST_DAYS_FOR_WEEKDAYS, "hour": 2}
        wanted = [part for part in PARTS if span > least.get(part.split()[0], 0)]
        values = {part: PARTS[part](days) for part in wanted}
        # One time of day varies only by rounding, or by an hour of summer time.
        if (
            len(np.unique(np.round(24 * (days % 1), 2))) <= 2
            and np.ptp(values.get("hour", 0)) < 1.1
        ):
            values = {part: each for part, each in values.items() if not part.startswith("hour")}
        values = {part: each for part, each in values.items() if np.ptp(each) > 1e-6}
        centres = [float(each.mean()) for each in values.values()]
        return cls(name, list(values), centres, [float(each.std()) for each in values.values()])

    @property
    def features(self) -> list[str]:
        return [f"{self.name} {part}" for part in self.parts]

    @property
    def cycles(self) -> list[str]:
        """In words, what it takes from the date beside any trend."""
        used = {part.split()[0] for part in self.parts}
        return [words for cycle, words in _CYCLES.items() if cycle in used]

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        days = days_since_1970(frame[self.name])
        for place, part in enumerate(self.parts):
            values = (PARTS[part](days) - self.centres[place]) / self.scales[place]
            features[:, place] = np.nan_to_num(values)

    def without_trend(self) -> Self:
        kept = len(self.parts) - ("trend" in self.parts)
        return replace(
            self, parts=self.parts[:kept], centres=self.centres[:kept], scales=self.scales[:kept]
        )

    def in_own_units(self) -> Self:
        return replace(self, centres=[0.0] * len(self.parts), scales=[1.0] * len(self.parts))


def days_since_1970(column: pd.Series) -> Array:
    """Count days, in UTC for times with a zone. NaN is missing."""
    times = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.asarray((times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


def note_trends(encoding: Sequence[Encoder]) -> list[str]:
    return [
        f"The model follows a trend in {each.name!r}, as that improved later forecasts."
        if "trend" in each.parts
        else f"The model follows no trend in {each.name!r}."
        for each in encoding
        if isinstance(each, Calendar)
    ]


def helps_forward(trend: Array, others: Array, outcomes: Array) -> bool:
    """Whether a line with the trend predicts the next stretch better, from each of several dates.

    A trend always fits the past: it learns even how the cases were selected in each year.
    """
    rows = np.argsort(trend, kind="stable")[:: len(trend) // _MOST_ROWS + 1]
    trend, outcomes, others = trend[rows], outcomes[rows], pd.DataFrame(others[rows])
    others = ((others - others.mean()) / others.std()).fillna(0).clip(-5, 5)
    design = np.column_stack([np.full(len(rows), 1e3), others, trend])  # the constant goes free
    ends = np.searchsorted(trend, np.quantile(trend, _ORIGINS), side="right")
    errors = []
    for start, end in zip(ends, [*ends[1:], len(rows)], strict=True):
        if end - start < 10:
            return False
        pair = []
        for columns in (design[:, :-1], design):
            past = columns[:start]
            line = np.linalg.solve(past.T @ past + np.eye(past.shape[1]), past.T @ outcomes[:start])
            pair.append(np.sum((columns[start:end] @ line - outcomes[start:end]) ** 2))
        errors.append(pair)
    without, with_trend = np.transpose(errors)
    return bool(
        (with_trend < without).all() and with_trend.sum() < (1 - _LEAST_GAIN) * without.sum()
    )
