"""From a user's columns to the numbers a model sees, learned from the training rows alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.estimators.columns import as_code, category_codes, numbers
from toolkit.files.tagged import Tagged
from toolkit.models.model import Inputs

MOST_LEVELS = 64
NEVER_WILD = "never_wild"
"""In a data frame's `attrs`: the columns whose every number is meant."""
_WILD_GAP = 5  # times the range of the column's other values
_ABSURD_GAP = 1e4
_MOST_WILD_VALUES = 3
_LEAST_TAME_VALUES = 8


@dataclass(frozen=True)
class Encoder(Tagged):
    """What was learned about one column."""

    kinds: ClassVar[dict[str, type]] = {}

    name: str

    @property
    def features(self) -> list[str]:
        return [self.name]

    def read(self, frame: pd.DataFrame, column: pd.Series) -> Any:
        """What `write` gets, of a table and its own column in it."""
        return column

    def write(self, column: Any, features: Array) -> None:
        """Fill in this column's `features`, which start as zeros."""
        raise NotImplementedError


@dataclass(frozen=True)
class Raw(Encoder):
    """A number as it is, with NaN for a gap or a wild cell."""

    kind = "raw"

    low: float = -math.inf
    high: float = math.inf
    """With `low`, the range in training, without the wild cells."""
    wild: list[float] = field(default_factory=list)
    """Values that stood far apart from the rest in training."""

    @classmethod
    def learn(cls, name: str, column: pd.Series, weights: Array | None) -> Self:
        values = numbers(name, column)
        known = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
        if not known.any():
            return cls(name)
        if name in column.attrs.get(NEVER_WILD, ()):
            return cls(name, float(values[known].min()), float(values[known].max()))
        return cls(name, *_tame_range(values[known]))

    def values(self, column: pd.Series) -> Array:
        values = numbers(self.name, column)
        reach = _ABSURD_GAP * (self.high - self.low) or math.inf
        lost = (values < self.low - reach) | (values > self.high + reach)
        if self.wild:
            lost |= np.isin(values, self.wild)
        return np.where(lost, np.nan, values) if lost.any() else values

    def write(self, column: pd.Series, features: Array) -> None:
        features[:, 0] = self.values(column)


@dataclass(frozen=True)
class Filled(Raw):
    """A number as it is, with the training median for a gap."""

    kind = "filled"

    median: float = 0.0

    @classmethod
    def learn(cls, name: str, column: pd.Series, weights: Array | None) -> Self:
        raw = Raw.learn(name, column, weights)
        if math.isinf(raw.low):
            raise ToolkitError(f"The model reads column {name!r}, which is empty.")
        values = raw.values(column)
        return cls(
            **vars(raw),
            median=float(np.nanmedian(values if weights is None else values[weights > 0])),
        )

    def write(self, column: pd.Series, features: Array) -> None:
        features[:, 0] = np.nan_to_num(self.values(column), nan=self.median)


@dataclass(frozen=True)
class Number(Raw):
    """A standardised number. A gap becomes the mean, and is flagged if training had any."""

    kind = "number"

    centre: float = 0.0
    scale: float = 0.0
    """Zero for a column that never varied in training, and so says nothing."""
    flag_missing: bool = False

    @classmethod
    def learn(cls, name: str, column: pd.Series, weights: Array | None) -> Self:
        raw = Raw.learn(name, column, weights)
        values = raw.values(column)
        known = ~np.isnan(values)
        has_gaps = not known.all()
        if weights is not None:
            known &= weights > 0
            weights = weights[known]
        values = values if known.all() else values[known]
        if not len(values) or _is_rounding(raw.low, raw.high, column):
            return cls(**vars(raw), flag_missing=has_gaps)
        centre = float(np.average(values, weights=weights))
        scale = float(np.sqrt(np.average((values - centre) ** 2, weights=weights)))
        return cls(**vars(raw), centre=centre, scale=scale, flag_missing=has_gaps)

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} missing"] if self.flag_missing else [self.name]

    def write(self, column: pd.Series, features: Array) -> None:
        values = self.values(column)
        missing = np.isnan(values)
        if self.scale:
            np.divide(values - self.centre, self.scale, out=features[:, 0], where=~missing)
        if self.flag_missing:
            features[:, 1] = missing


@dataclass(frozen=True)
class Category(Encoder):
    """A 0/1 column for each of the commonest levels. A missing value is the level ""."""

    kind = "category"

    levels: list[str]

    def __post_init__(self) -> None:
        if not all(isinstance(level, str) for level in self.levels):
            raise TypeError("levels must be text")

    @classmethod
    def learn(cls, name: str, column: pd.Series, weights: Array | None) -> Self:
        codes, labels = category_codes(column)
        counts = pd.Series(np.bincount(codes, weights, len(labels)), list(map(as_code, labels)))
        counts = counts.groupby(level=0).sum()
        return cls(name, sorted(counts[counts > 0].nlargest(MOST_LEVELS).index))

    @property
    def features(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]

    def _places(self, labels: Array) -> Array:
        """Each label's level, or -1. A code is matched as it is written, or else by its value."""
        places = {as_code(level): place for place, level in enumerate(self.levels)}
        places |= {level: place for place, level in enumerate(self.levels)}
        return np.array([places.get(each, places.get(as_code(each), -1)) for each in labels], int)

    def unseen(self, column: pd.Series) -> list[str]:
        labels = category_codes(column)[1]
        return sorted(set(labels[self._places(labels) < 0]) - {""})

    def places(self, column: pd.Series) -> Array:
        """Each row's level, or -1."""
        codes, labels = category_codes(column)
        return np.asarray(self._places(labels)[codes])

    def write(self, column: pd.Series, features: Array) -> None:
        places = self.places(column)
        rows = np.flatnonzero(places >= 0)
        features[rows, places[rows]] = 1


def feature_names(encoding: Sequence[Encoder]) -> list[str]:
    return [feature for encoder in encoding for feature in encoder.features]


def encode(encoding: Sequence[Encoder], frame: pd.DataFrame, inputs: Inputs) -> Array:
    """Float64 features in column-major order."""
    features, start = np.zeros((len(frame), len(feature_names(encoding))), order="F"), 0
    for encoder, (_, column) in zip(encoding, frame.items(), strict=True):
        end = start + len(encoder.features)
        encoder.write(encoder.read(frame, column), features[:, start:end])
        start = end
    if inputs is Inputs.PREDICTIONS:
        _fill_from_other_members(features, frame.index)
    return features


def _fill_from_other_members(predictions: Array, index: pd.Index) -> None:
    gaps = np.isnan(predictions)
    rows = np.flatnonzero(gaps.any(axis=1))
    if (empty := gaps[rows].all(axis=1)).any():
        raise ToolkitError(f"Row {index[rows[empty.argmax()]]} has no prediction to blend.")
    means = np.nanmean(predictions[rows], axis=1, keepdims=True)
    predictions[rows] = np.where(gaps[rows], means, predictions[rows])


def _tame_range(values: Array) -> tuple[float, float, list[float]]:
    """The lowest and highest value but for the wild ones, and those: a few, across a wide gap."""
    least, most = float(values.min()), float(values.max())
    sample = np.unique(values[:: len(values) // 1000 + 1])[_MOST_WILD_VALUES:-_MOST_WILD_VALUES]
    if len(sample) and most - least < _WILD_GAP * np.ptp(sample):
        return least, most, []  # as for most columns, which are then spared a sort
    distinct, few = np.unique(values), range(_MOST_WILD_VALUES + 1)
    # The most that can go are tried first, as one wild value would hide a less wild one.
    for below, above in sorted(((b, a) for b in few for a in few), key=sum, reverse=True):
        tame = distinct[below : max(len(distinct) - above, 0)]
        if len(tame) >= _LEAST_TAME_VALUES:
            wild = np.concatenate([distinct[:below], distinct[below + len(tame) :]])
            gaps = np.maximum(tame[0] - wild, wild - tame[-1])
            if (gaps > _WILD_GAP * np.ptp(tame)).all():
                return float(tame[0]), float(tame[-1]), wild.tolist()
    return least, most, []


def _is_rounding(low: float, high: float, column: pd.Series) -> bool:
    """Whether the values differ only as 0.3 and 0.1 + 0.2 do."""
    is_single = "float32" in str(column.dtype).lower()
    return high - low <= (4e-7 if is_single else 1e-13) * max(abs(low), abs(high))
