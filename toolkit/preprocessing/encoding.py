"""Encoders of numbers and categories: from a typed column to the features that a model sees."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.files.tagged import Tagged
from toolkit.metrics.labels import plain_text
from toolkit.schema.columns import Column
from toolkit.text import as_code, caseless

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
        return (
            np.where(np.isin(values, self.as_missing), np.nan, values)
            if self.as_missing
            else values
        )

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
class Number(Raw):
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
        return np.array([places.get(each, places.get(as_code(each), -1)) for each in labels], int)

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


def category_codes(column: pd.Series) -> tuple[Array, Array]:
    """Give each row's index into the distinct labels, and those. Missing is the label ""."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    labels = ["" if pd.isna(label) else caseless(plain_text(label)) for label in distinct]
    return codes, np.array(labels, dtype=object)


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
        if len(shares) > 1 and any(shares) and (is_mix := X[:, span.start] == shares[0]).any():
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
    below, above = (min(each.min() / 2, high - low) if len(each) else math.inf for each in gaps)
    return low - float(below), high + float(above)


def _rounding(values: Array) -> float:
    """How much values may differ by rounding alone."""
    ends = np.array([values.min(), values.max()])
    with np.errstate(over="ignore"):
        is_single = (ends == ends.astype(np.float32)).all() and (ends % 1).any()
    return float((_ROUNDING if is_single else 1e-13) * np.abs(ends).max())
