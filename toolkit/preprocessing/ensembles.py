"""Columns that are one ensemble's members, which count together and not one by one."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.preprocessing.encoding import Encoder, Number
from toolkit.schema.columns import Column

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
        learned = [Number.learn(Column(""), each, weights) for each in self.statistics(frame).T]
        centres, scales = [each.centre for each in learned], [each.scale for each in learned]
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
