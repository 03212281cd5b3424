"""Columns that are one ensemble's members, which count together and not one by one."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.models.model import Inputs
from toolkit.preprocessing.encoding import Encoder, Number, Raw
from toolkit.text import caseless, matching

_ORDER = {"lowest": 0, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "highest": 1}
_STATISTICS = [f"ensemble {name}" for name in ("mean", "spread", *_ORDER)]


@dataclass(frozen=True)
class Member(Raw):
    kind = "member"

    @property
    def features(self) -> list[str]:
        return []

    def write(self, column: pd.Series, features: Array) -> None:
        pass


@dataclass(frozen=True)
class Ensemble(Member):
    """The first member, which writes the statistics of them all."""

    kind = "ensemble"

    places: list[int] = field(default_factory=list)
    centres: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)
    keeps_gaps: bool = False
    """For a model that reads raw numbers, to which a zero is no average."""

    @property
    def features(self) -> list[str]:
        return _STATISTICS

    def read(self, frame: pd.DataFrame, column: pd.Series) -> pd.DataFrame:
        return frame.iloc[:, self.places]

    def write(self, column: pd.DataFrame, features: Array) -> None:
        scales = np.where(self.scales, self.scales, np.inf)
        features[:] = (self.statistics(column) - self.centres) / scales
        if not self.keeps_gaps:
            np.nan_to_num(features, copy=False)

    def statistics(self, members: pd.DataFrame) -> Array:
        """Over the members that a row has."""
        ranked = np.sort(np.column_stack([self.values(each) for _, each in members.items()]))
        present = np.maximum((~np.isnan(ranked)).sum(axis=1, keepdims=True), 1)
        places = (present - 1) * np.array(list(_ORDER.values()))
        low, high = (
            np.take_along_axis(ranked, to(places).astype(int), 1) for to in (np.floor, np.ceil)
        )
        with warnings.catch_warnings(action="ignore"):  # of rows with one member or none
            moments = np.nanmean(ranked, axis=1), np.nanstd(ranked, axis=1, ddof=1)
        return np.column_stack([*moments, low + (places % 1) * (high - low)])


def with_ensemble(
    encoding: list[Encoder], frame: pd.DataFrame, named: Any, weights: Array | None, inputs: Inputs
) -> list[Encoder]:
    """`named` has names, patterns such as "P*", or an array's column numbers."""
    if inputs not in (Inputs.STANDARDISED, Inputs.RAW):
        raise ToolkitError("This model reads its columns one by one, and so takes no ensemble.")
    scaled = inputs is Inputs.STANDARDISED
    places = sorted({place for each in _listed(named) for place in _places(each, frame)})
    if len(places) < 2:
        raise ToolkitError(f"An ensemble needs two members or more, and {named!r} gives fewer.")
    members, own = frame.iloc[:, places], {}
    for place, (name, column) in zip(places, members.items(), strict=True):
        own[place] = Member.learn(str(name), column, weights)
    known = [each for each in own.values() if np.isfinite(each.low)] or list(own.values())
    shared: dict[str, Any] = {
        "name": own[places[0]].name,
        "low": min(each.low for each in known),
        "high": max(each.high for each in known),
        "wild": sorted({value for each in known for value in each.wild}),
    }
    statistics = Ensemble(**shared).statistics(members).T
    learned = [Number.learn("", pd.Series(each), weights) for each in statistics]
    own[places[0]] = Ensemble(
        **shared,
        places=places,
        keeps_gaps=not scaled,
        centres=[each.centre if scaled else 0.0 for each in learned],
        scales=[each.scale if scaled else 1.0 for each in learned],
    )
    return [own.get(place, encoder) for place, encoder in enumerate(encoding)]


def member_names(encoding: list[Encoder]) -> list[str]:
    return [each.name for each in encoding if isinstance(each, Member)]


def _listed(named: Any) -> list[Any]:
    return named.split(",") if isinstance(named, str) else list(named)


def _places(wanted: Any, frame: pd.DataFrame) -> list[int]:
    names = [caseless(str(name)) for name in frame.columns]
    if (text := caseless(str(wanted))) in names:
        return [names.index(text)]
    if not isinstance(wanted, str) and 0 <= wanted < len(names):
        return [int(wanted)]
    if matches := matching(str(wanted), list(map(str, frame.columns))):
        return [place for place, name in enumerate(frame.columns) if str(name) in matches]
    raise ToolkitError(f"The ensemble's member {wanted!r} is not among the predictors.")
