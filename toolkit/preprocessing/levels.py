"""Target encoding: a category with many levels as a few numbers, whose cost does not grow."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.preprocessing.effects import Effects
from toolkit.preprocessing.encoding import Category, Encoder, encode, feature_names, level_counts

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
    encoding: list[Encoder], frame: pd.DataFrame, outcomes: Array, weights: Array, units: Array
) -> tuple[list[Encoder], Effects]:
    """Complete the `Levels`, for new rows. Training rows take the `Effects` out of fold instead."""
    own = {place: each for place, each in enumerate(encoding) if isinstance(each, Levels)}
    width, sizes = outcomes.shape[1], [len(each.table) for each in own.values()]
    codes = [each.places(frame) % len(each.table) for each in own.values()]
    unplaced = np.ones(width * len(own))
    others = encode(encoding, frame).clip(-4, 4)[:, :_MOST_OTHERS]
    effects = Effects(np.array(codes), sizes, outcomes, others, weights, units, unplaced, unplaced)
    # Out of fold, a column whose levels each lie in one unit is all zeros, and must stay so.
    spreads = np.sqrt(np.average(effects.out_of_fold() ** 2, axis=0, weights=weights))
    scales = np.where(spreads > 0, 1 / np.maximum(spreads, 0.02), 0)
    complete, places = list(encoding), []
    parts = zip(own.items(), effects.tables(), np.split(scales, len(own)), strict=True)
    for (place, encoder), table, scale in parts:
        complete[place] = replace(encoder, table=table * scale)
        places += list(len(feature_names(complete[:place])) + np.arange(width))
    return complete, replace(effects, places=np.array(places), scales=scales)
