"""A category with many levels, as a few numbers: its cost does not grow with them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.estimators.columns import as_code, category_codes
from toolkit.models.model import Inputs
from toolkit.preprocessing.effects import Effects
from toolkit.preprocessing.encoding import Category, Encoder, encode, feature_names

_MOST_OTHERS = 100


@dataclass(frozen=True, eq=False)
class Levels(Category):
    """How common each level is, and then its shrunken effect on each number of the target."""

    kind = "levels"

    table: np.ndarray
    """Levels by features. The last row is for a level that training never saw."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.table.ndim != 2 or len(self.table) != len(self.levels) + 1:
            raise TypeError("table must have a row for each level")

    @classmethod
    def learn(cls, name: str, column: pd.Series, weights: Array | None) -> Self:
        codes, labels = category_codes(column)
        counts = pd.Series(np.bincount(codes, weights, len(labels)), list(map(as_code, labels)))
        counts = counts[counts > 0].groupby(level=0).sum()
        # An unseen level is as common as the rarest, so that a model never extrapolates for it.
        logs = np.log(np.append(counts, counts.min()))
        centred = logs - np.average(logs[:-1], weights=counts)
        spread = np.sqrt(np.average(centred[:-1] ** 2, weights=counts))
        return cls(name, counts.index.tolist(), centred[:, np.newaxis] / max(spread, 0.3))

    @property
    def features(self) -> list[str]:
        effects = [f"{self.name} effect {number}" for number in range(1, self.table.shape[1])]
        return [f"{self.name} frequency", *effects]

    def write(self, column: pd.Series, features: Array) -> None:
        features[:] = self.table[self.places(column)]


def with_effects(
    encoding: list[Encoder], frame: pd.DataFrame, outcomes: Array, weights: Array, units: Array
) -> tuple[list[Encoder], Effects | None]:
    """Complete the `Levels`, for new rows. Training rows take the `Effects` out of fold instead."""
    own = {place: each for place, each in enumerate(encoding) if isinstance(each, Levels)}
    if not own:
        return encoding, None
    width, sizes = outcomes.shape[1], [len(each.table) for each in own.values()]
    codes = [each.places(frame.iloc[:, place]) % len(each.table) for place, each in own.items()]
    unplaced = np.ones(width * len(own))
    others = encode(encoding, frame, Inputs.STANDARDISED).clip(-4, 4)[:, :_MOST_OTHERS]
    effects = Effects(np.array(codes), sizes, outcomes, others, weights, units, unplaced, unplaced)
    # Out of fold, a column whose levels each lie in one unit is all zeros, and must stay so.
    spreads = np.sqrt(np.average(effects.out_of_fold() ** 2, axis=0, weights=weights))
    scales = np.where(spreads > 0, 1 / np.maximum(spreads, 0.02), 0)
    complete, places = list(encoding), []
    parts = zip(own.items(), effects.tables(), np.split(scales, len(own)), strict=True)
    for (place, encoder), table, scale in parts:
        complete[place] = replace(encoder, table=np.hstack([encoder.table, table * scale]))
        places += list(len(feature_names(complete[:place])) + 1 + np.arange(width))
    return complete, replace(effects, places=np.array(places), scales=scales)
