"""Encoders: from a typed column to the features that a model sees."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from toolkit.core.arrays import Array, State
from toolkit.core.errors import ToolkitError
from toolkit.core.models.folds import FEWEST_BLOCKS, time_blocks
from toolkit.core.models.task import Effects
from toolkit.core.runs.archive import Tagged
from toolkit.core.text import as_code, counted
from toolkit.data.columns import category_codes
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import forecast_numbers
from toolkit.data.schema import Column
from toolkit.data.times import days_since_1970

MOST_LEVELS = 64
_ROUNDING = 4e-7  # of float32, in which 0.3 and 0.1 + 0.2 differ


@dataclass(frozen=True)
class Encoder(Tagged):
    """What was learned about one predictor, from the training rows alone."""

    name: str

    @property
    def features(self) -> list[str]:
        return [self.name]

    @property
    def columns(self) -> list[str]:
        """The columns that its features depend on."""
        return [self.name] if self.features else []

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        """Fill in its `features`, which start as zeros."""
        raise NotImplementedError


@dataclass(frozen=True)
class Raw(Encoder):
    """A number as it is, with NaN for a missing one."""

    kind = "raw"

    as_missing: list[float] = field(default_factory=list)
    """Values that the model gets as missing, so that it learns what they mean."""

    def values(self, frame: pd.DataFrame) -> Array:
        values = np.asarray(frame[self.name], np.float64)
        if not self.as_missing:
            return values
        return np.where(np.isin(values, self.as_missing), np.nan, values)

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        features[:, 0] = self.values(frame)


@dataclass(frozen=True)
class Filled(Raw):
    """A number as it is, with the training median for a missing one."""

    kind = "filled"

    median: float = 0.0

    @classmethod
    def learn(cls, name: str, values: Array, weights: Array | None) -> Self:
        values = values if weights is None else values[weights > 0]
        if np.isnan(values).all():
            raise ToolkitError(f"The model reads column {name!r}, which is empty.")
        return cls(name, median=float(np.nanmedian(values)))

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        features[:, 0] = np.nan_to_num(self.values(frame), nan=self.median)


@dataclass(frozen=True)
class Standardised(Raw):
    """A standardised number. A missing one becomes the mean, with a flag if training had any.

    Outliers are drawn in to `limits` and flagged too. A record then still counts as extreme, and a
    code such as 9999 gets an effect of its own, so neither reading loses anything.
    """

    kind = "number"

    centre: float = 0.0
    scale: float = 0.0
    """Zero for a column that never varied in training, and so says nothing."""
    flag_missing: bool = False
    limits: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def learn(cls, column: Column, values: Array, weights: Array | None) -> Self:
        known = ~np.isnan(values)
        flag_missing = not known.all()
        if weights is not None:
            known &= weights > 0
            weights = weights[known]
        values = values if known.all() else values[known]
        if not len(values) or np.ptp(values) <= _rounding(values):
            return cls(column.name, flag_missing=flag_missing)
        limits = _limits(values, column.outliers)
        values = np.clip(values, *limits) if column.outliers else values
        centre = float(np.average(values, weights=weights))
        scale = float(np.sqrt(np.average((values - centre) ** 2, weights=weights)))
        return cls(column.name, [], centre, scale, flag_missing, limits)

    @property
    def flag_outliers(self) -> bool:
        return any(map(math.isfinite, self.limits))

    @property
    def features(self) -> list[str]:
        flags = {"missing": self.flag_missing, "outlier": self.flag_outliers}
        return [self.name, *(f"{self.name} {flag}" for flag, is_set in flags.items() if is_set)]

    @property
    def columns(self) -> list[str]:
        return [self.name] if self.scale or self.flag_missing else []

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        values = self.values(frame)
        missing = np.isnan(values)
        if self.flag_outliers:
            features[:, -1] = (values < self.limits[0]) | (values > self.limits[1])
            values = np.clip(values, *self.limits)
        if self.scale:
            np.divide(values - self.centre, self.scale, out=features[:, 0], where=~missing)
        if self.flag_missing:
            features[:, 1] = missing


@dataclass(frozen=True)
class Category(Encoder):
    """A 0/1 column for each of the commonest levels. A missing value is the level ""."""

    kind = "category"

    levels: list[str]
    shares: list[float]
    """Of the training rows. A level that training never saw is this mix of the others."""

    @classmethod
    def learn(cls, name: str, column: pd.Series, weights: Array | None) -> Self:
        counts = level_counts(column, weights)
        commonest = counts.nlargest(MOST_LEVELS).sort_index()
        return cls(name, commonest.index.tolist(), (commonest / counts.sum()).tolist())

    @property
    def features(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]

    def _places(self, labels: Array) -> Array:
        """Each label's level, or -1. A code is matched as it is written, or else by its value."""
        places = {as_code(level): place for place, level in enumerate(self.levels)}
        places |= {level: place for place, level in enumerate(self.levels)}
        return np.array(
            [places.get(label, places.get(as_code(label), -1)) for label in labels], int
        )

    def unseen(self, frame: pd.DataFrame) -> list[str]:
        labels = category_codes(frame[self.name])[1]
        return sorted(set(labels[self._places(labels) < 0]) - {""})

    def places(self, frame: pd.DataFrame) -> Array:
        """Give each row's level, or -1."""
        codes, labels = category_codes(frame[self.name])
        return np.asarray(self._places(labels)[codes])

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        places = self.places(frame)
        rows = np.flatnonzero(places >= 0)
        features[rows, places[rows]] = 1
        features[places < 0] = self.shares


def note_rare_levels(encoding: Sequence[Encoder]) -> list[str]:
    """Name each category that has more levels than it has indicators."""
    return [
        f"The model learns only the {MOST_LEVELS} commonest levels of {encoder.name!r}, and takes "
        f"the rest ({rest:.1%} of the rows) for new ones."
        for encoder in encoding
        if isinstance(encoder, Category) and len(encoder.shares) == MOST_LEVELS
        if (rest := 1 - sum(encoder.shares)) > _ROUNDING
    ]


def level_counts(column: pd.Series, weights: Array | None) -> pd.Series:
    """Weigh each level that has any weight, in the order of the levels."""
    codes, labels = category_codes(column)
    counts = pd.Series(np.bincount(codes, weights, len(labels)), list(map(as_code, labels)))
    return counts[counts > 0].groupby(level=0).sum()


def feature_names(encoding: Sequence[Encoder]) -> list[str]:
    return [feature for encoder in encoding for feature in encoder.features]


def feature_spans(encoding: Sequence[Encoder]) -> list[slice]:
    """Give each encoder's place among the features."""
    ends = np.cumsum([0, *(len(encoder.features) for encoder in encoding)]).tolist()
    return list(map(slice, ends[:-1], ends[1:]))


def encode(encoding: Sequence[Encoder], frame: pd.DataFrame) -> Array:
    """Make float64 features, in column-major order."""
    features = np.zeros((len(frame), len(feature_names(encoding))), order="F")
    for encoder, span in zip(encoding, feature_spans(encoding), strict=True):
        if encoder.columns:
            encoder.write(frame, features[:, span])
    return features


def over_known_levels(
    encoding: Sequence[Encoder], X: Array, predict: Callable[[Array], Array]
) -> Array:
    """Predict, averaging over a category's levels in the rows that have a mix of them."""
    values = predict(X)
    totals, counts = np.zeros(values.shape), np.zeros(len(X))
    for encoder, span in zip(encoding, feature_spans(encoding), strict=True):
        shares = encoder.shares if isinstance(encoder, Category) else []
        if len(shares) < 2 or not any(shares):
            continue
        is_mix = X[:, span.start] == shares[0]
        if is_mix.any():
            rows = np.asfortranarray(X[is_mix])
            for indicators, share in zip(np.eye(len(shares)), shares, strict=True):
                rows[:, span] = indicators
                totals[is_mix] += share / sum(shares) * predict(rows)
            counts += is_mix
    if not counts.any():
        return values
    return np.where(counts > 0, totals.T / np.maximum(counts, 1), values.T).T


def _limits(values: Array, outliers: Sequence[float]) -> tuple[float, float]:
    """Halfway to the nearest outlier on each side, and at most one range beyond the rest."""
    usual = values[~np.isin(values, outliers)] if outliers else values
    if not 0 < len(usual) < len(values) or not np.ptp(usual):
        return -math.inf, math.inf
    low, high = float(usual.min()), float(usual.max())
    gaps = low - values[values < low], values[values > high] - high
    below, above = (min(gap.min() / 2, high - low) if len(gap) else math.inf for gap in gaps)
    return low - float(below), high + float(above)


def _rounding(values: Array) -> float:
    """How much values may differ by rounding alone."""
    ends = np.array([values.min(), values.max()])
    with np.errstate(over="ignore"):
        is_single = (ends == ends.astype(np.float32)).all() and (ends % 1).any()
    return float((_ROUNDING if is_single else 1e-13) * np.abs(ends).max())


_MOST_OTHERS = 100


@dataclass(frozen=True, eq=False)
class Levels(Category):
    """Each level's shrunken effect on each number that stands for the target."""

    kind = "levels"

    table: np.ndarray
    """Levels by features. The last row is for a level that training never saw."""

    def __post_init__(self) -> None:
        if self.table.ndim != 2 or len(self.table) != len(self.levels) + 1:
            raise TypeError("table must have a row for each level")

    @classmethod
    def learn(cls, name: str, column: pd.Series, weights: Array | None) -> Self:
        """List the levels. `with_effects` then fills in the table."""
        levels = level_counts(column, weights).index.tolist()
        return cls(name, levels, [], np.empty((len(levels) + 1, 0)))

    @property
    def features(self) -> list[str]:
        return [f"{self.name} effect {number + 1}" for number in range(self.table.shape[1])]

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        features[:] = self.table[self.places(frame)]


def with_effects(
    encoding: list[Encoder],
    frame: pd.DataFrame,
    outcomes: Array,
    weights: Array,
    units: Array,
    are_standardised: bool,
) -> tuple[list[Encoder], Effects]:
    """Complete the `Levels`, for new rows. Training rows take the `Effects` out of fold instead."""
    encoders = {
        place: encoder for place, encoder in enumerate(encoding) if isinstance(encoder, Levels)
    }
    width, sizes = outcomes.shape[1], [len(encoder.table) for encoder in encoders.values()]
    codes = [encoder.places(frame) % len(encoder.table) for encoder in encoders.values()]
    unplaced = np.ones(width * len(encoders))
    others = encode(encoding, frame)[:, :_MOST_OTHERS]
    others = (others if are_standardised else _standardise(others)).clip(-4, 4)
    effects = Effects(np.array(codes), sizes, outcomes, others, weights, units, unplaced, unplaced)
    # Out of fold, a column whose levels each lie in one unit is all zeros, and must stay so.
    spreads = np.sqrt(np.average(effects.out_of_fold() ** 2, axis=0, weights=weights))
    scales = np.where(spreads > 0, 1 / np.maximum(spreads, 0.02), 0)
    complete, places = list(encoding), []
    parts = zip(encoders.items(), effects.tables(), np.split(scales, len(encoders)), strict=True)
    for (place, encoder), table, scale in parts:
        complete[place] = replace(encoder, table=table * scale)
        places += list(len(feature_names(complete[:place])) + np.arange(width))
    return complete, replace(effects, places=np.array(places), scales=scales)


def _standardise(columns: Array) -> Array:
    """Give each column a mean of 0 and a deviation of 1. What is missing becomes 0."""
    frame = pd.DataFrame(columns)
    return np.asarray(((frame - frame.mean()) / frame.std()).fillna(0))


_YEAR = 365.2425
# Over fewer days, part of a season and a trend cannot be told apart.
_LEAST_DAYS = {"season": 270, "trend": 270, "weekday": 28, "hour": 2}
_DAYS_ALIKE = 45  # half a season
_ORIGINS = (0.5, 0.65, 0.8)
_LEAST_GAIN = 0.01
_SURE = 0.99865  # three standard errors, where cases are many
_TREND_REACH = 0.5  # of the training period: a line says little about times further from it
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
    trend_limits: tuple[float, float] = (-math.inf, math.inf)
    """The years beyond which the trend stays level."""

    def __post_init__(self) -> None:
        lengths = {len(field_values) for field_values in (self.parts, self.centres, self.scales)}
        if len(lengths) > 1 or not set(self.parts) <= PARTS.keys():
            raise TypeError("its parts are unknown")

    @classmethod
    def learn(cls, column: Column, cells: pd.Series) -> Self:
        name, days = column.name, days_since_1970(cells)
        days = days[~np.isnan(days)]
        span = np.ptp(days) if len(days) else 0
        # A fold's model takes the cycles that the final one does, or it would test another method.
        whole = max(span, np.ptp(column.period))
        wanted = [part for part in PARTS if whole > _LEAST_DAYS[part.split()[0]]]
        values = {part: PARTS[part](days) for part in wanted}
        # One time of day varies only by rounding, or by an hour of summer time.
        hours = np.unique(np.round(24 * (days % 1), 2))
        if len(hours) <= 2 and np.ptp(values.get("hour", 0)) < 1.1:
            values = {
                part: series for part, series in values.items() if not part.startswith("hour")
            }
        values = {part: series for part, series in values.items() if np.ptp(series) > 1e-6}
        centres = [float(series.mean()) for series in values.values()]
        scales = [float(series.std()) for series in values.values()]
        if "trend" not in values:
            return cls(name, list(values), centres, scales)
        years, reach = values["trend"], _TREND_REACH * span / _YEAR
        limits = float(years.min() - reach), float(years.max() + reach)
        return cls(name, list(values), centres, scales, limits)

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
            values = PARTS[part](days)
            if part == "trend":
                values = np.clip(values, *self.trend_limits)
            features[:, place] = np.nan_to_num((values - self.centres[place]) / self.scales[place])

    def without_trend(self) -> Self:
        if "trend" not in self.parts:  # which is otherwise the last
            return self
        return replace(
            self, parts=self.parts[:-1], centres=self.centres[:-1], scales=self.scales[:-1]
        )

    def in_own_units(self) -> Self:
        return replace(self, centres=[0.0] * len(self.parts), scales=[1.0] * len(self.parts))


def note_other_seasons(column: Column, cells: pd.Series) -> list[str]:
    """A short record cannot tell the season from a trend, and says little about later months."""
    first, last = column.period
    if not 0 < last - first <= _LEAST_DAYS["season"]:
        return []
    days = days_since_1970(cells)
    if not (np.maximum(first - days, days - last) > _DAYS_ALIKE).any():
        return []
    return [
        f"Training spanned {counted(math.ceil(last - first), 'day')}, too few to learn the season, "
        f"and {column.name!r} goes over {_DAYS_ALIKE} days beyond them. Errors there may be far "
        "larger than the held-out ones."
    ]


def note_trends(encoding: Sequence[Encoder]) -> list[str]:
    return [
        f"The model follows a trend in {encoder.name!r}, as that improved later forecasts."
        for encoder in encoding
        if isinstance(encoder, Calendar) and "trend" in encoder.parts
    ]


def helps_forward(trend: Array, others: Array, outcomes: Array) -> bool:
    """Whether a trend is clear, and helps to predict the next stretch from each of some dates.

    A trend always fits the past: it learns even how the cases were selected in each year.
    """
    rows = np.argsort(trend, kind="stable")[:: len(trend) // _MOST_ROWS + 1]
    trend, outcomes, others = trend[rows], outcomes[rows], _standardise(others[rows]).clip(-5, 5)
    design = np.column_stack([np.full(len(rows), 1e3), others, trend])  # the constant goes free
    ends = np.searchsorted(trend, np.quantile(trend, _ORIGINS), side="right")
    stretches = list(zip(ends, [*ends[1:], len(rows)], strict=True))
    if any(end - start < 10 for start, end in stretches):
        return False

    def errors(fitted: slice, scored: slice) -> Array:
        """Without the trend, and with it."""
        both = []
        for columns in (design[:, :-1], design):
            past = columns[fitted]
            penalised = past.T @ past + np.eye(past.shape[1])
            line = np.linalg.solve(penalised, past.T @ outcomes[fitted])
            both.append(columns[scored] @ line - outcomes[scored])
        return np.array(both)

    # Where errors persist, the rows overstate the evidence, and the sums of blocks do not.
    by_row, blocks = errors(slice(None), slice(None)), time_blocks(trend, FEWEST_BLOCKS)
    by_block = np.add.reduceat(by_row, np.unique(blocks, return_index=True)[1], axis=1)
    for cases in (by_row, by_block):
        without, with_trend = np.sum(cases**2, axis=(1, 2))
        freedom = cases.shape[1] - 2
        if (without - with_trend) * freedom <= special.stdtrit(freedom, _SURE) ** 2 * with_trend:
            return False
    later = [errors(slice(start), slice(start, end)) for start, end in stretches]
    level, sloping = np.transpose([np.sum(both**2, axis=(1, 2)) for both in later])
    return bool((sloping < level).all() and sloping.sum() < (1 - _LEAST_GAIN) * level.sum())


_ORDER = {"lowest": 0, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "highest": 1}
_STATISTICS = [f"ensemble {name}" for name in ("mean", "spread", *_ORDER)]


@dataclass(frozen=True)
class Ensemble(Encoder):
    """The mean, spread, extremes and quartiles of the members that a row has."""

    kind = "ensemble"

    members: list[str]
    centres: list[float] = field(default_factory=lambda: [0.0] * len(_STATISTICS))
    scales: list[float] = field(default_factory=lambda: [1.0] * len(_STATISTICS))
    keeps_missing: bool = True
    """For a model that reads raw numbers, to which a zero is no average."""

    @classmethod
    def of(cls, members: list[str]) -> Self:
        return cls(f"ensemble ({members[0]} to {members[-1]})", members)

    def standardised(self, frame: pd.DataFrame, weights: Array | None) -> Self:
        learned = [
            Standardised.learn(Column(""), statistic, weights)
            for statistic in self.statistics(frame).T
        ]
        centres, scales = (
            [encoder.centre for encoder in learned],
            [encoder.scale for encoder in learned],
        )
        return replace(self, centres=centres, scales=scales, keeps_missing=False)

    @property
    def features(self) -> list[str]:
        return _STATISTICS

    @property
    def columns(self) -> list[str]:
        return self.members

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        scales = np.where(self.scales, self.scales, np.inf)
        features[:] = (self.statistics(frame) - self.centres) / scales
        if not self.keeps_missing:
            np.nan_to_num(features, copy=False)

    def statistics(self, frame: pd.DataFrame) -> Array:
        ranked = np.sort(frame[self.members].to_numpy(np.float64))
        present = np.maximum((~np.isnan(ranked)).sum(axis=1, keepdims=True), 1)
        places = (present - 1) * np.array(list(_ORDER.values()))
        low, high = (
            np.take_along_axis(ranked, to(places).astype(int), 1) for to in (np.floor, np.ceil)
        )
        with warnings.catch_warnings(action="ignore"):  # of rows with one member or none
            moments = np.nanmean(ranked, axis=1), np.nanstd(ranked, axis=1, ddof=1)
        return np.column_stack([*moments, low + (places % 1) * (high - low)])


@dataclass(frozen=True)
class AsIssued(Encoder):
    """The baseline in its own units. A row that lacks it gets the training medians."""

    kind = "as issued"

    baseline: ForecastColumn
    medians: list[float]

    @classmethod
    def learn(cls, baseline: ForecastColumn, frame: pd.DataFrame) -> Self:
        medians = pd.DataFrame(forecast_numbers(baseline, frame)).quantile(interpolation="lower")
        return cls(baseline.name, baseline, medians.tolist())

    @property
    def features(self) -> list[str]:
        return [f"{name} as issued" for name in self.baseline.columns]

    @property
    def columns(self) -> list[str]:
        return list(self.baseline.columns)

    def stored(self) -> State:
        return {"kind": self.kind, **asdict(self)}

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        features[:] = forecast_numbers(self.baseline, frame)
        features[self.baseline.is_lacking(features)] = self.medians
