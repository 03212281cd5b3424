"""The rows that a target is asked to read forecasts for, or to score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.scores import Fitness
from toolkit.data.layouts import Layout
from toolkit.data.strata import FEWEST_FOR_A_CLIMATOLOGY
from toolkit.verification.bootstrap import Bootstrap

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that are being scored.

    Attributes
    ----------
    y, weights : ndarray
        The observations, as the target encodes them, and any case weights.
    objective : Objective
        The score and the requirements.
    bootstrap : Bootstrap
        The draws behind every interval.
    climates : ndarray
        A number for each row's station or stratum, which has a climatology of its own.
    are_cells : bool
        Whether those are the cells of a grid.
    """

    y: Array
    weights: Array | None
    objective: Objective
    bootstrap: Bootstrap
    climates: Array
    are_cells: bool = False

    @property
    def own_climatology(self) -> str:
        """What a report calls the forecast that `climatology` makes, where it is not pooled."""
        unit = "cell" if self.are_cells else "station or group"
        return f"the best constant forecast for each {unit}"

    @property
    def is_pooled(self) -> bool:
        """Whether all rows share one climatology."""
        return not self.climates.any()

    def climatology(self, statistic: Callable[[Array, Array | None], Array | float]) -> Array:
        """Give each row `statistic(y, weights)` of its own station or stratum."""
        strata = pd.Series(self.climates).groupby(self.climates).indices
        by_stratum = [
            statistic(self.y[rows], None if self.weights is None else self.weights[rows])
            for _, rows in sorted(strata.items())
        ]
        if self.is_pooled:
            return np.broadcast_to(by_stratum[0], (len(self.y), *np.shape(by_stratum[0])))
        return np.asarray(np.array(by_stratum)[self.climates])

    def means(self, values: Array) -> Array:
        """Give each row its climatological mean of `values`, quickly even for many cells."""
        weights, left_out = self._weights
        sums, masses = (np.bincount(self.climates, weights * terms) for terms in (values, 1))
        others = masses[self.climates] - left_out
        return np.asarray(
            (sums[self.climates] - left_out * values) / np.where(others > 0, others, 1)
        )

    def quantiles(self, levels: Sequence[float]) -> Array:
        """Give each row its climatological quantiles of `y`, likewise."""
        if not self.are_cells:
            return self.climatology(
                lambda y, weights: np.quantile(y, levels, weights=weights, method="inverted_cdf")
            )
        (weights, left_out), order = self._weights, np.lexsort((self.y, self.climates))
        weights, left_out, climates = weights[order], left_out[order], self.climates[order]
        reached, masses = np.cumsum(weights), np.bincount(climates, weights)
        start, mass = (np.cumsum(masses) - masses)[climates], masses[climates] - left_out
        quantiles = np.empty((len(order), len(levels)))
        for place, level in enumerate(levels):
            wanted = start + (level - _ROUNDING) * mass
            wanted += left_out * (wanted > reached - weights)
            quantiles[order, place] = self.y[order][np.searchsorted(reached[:-1], wanted)]
        return quantiles

    @cached_property
    def _weights(self) -> tuple[Array, Array]:
        """Each row's weight, and how much of it its own climatology leaves out.

        A cell with few fields would otherwise forecast them from themselves.
        """
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        if not self.are_cells:
            return weights, np.zeros(len(weights))
        counts = np.bincount(self.climates, weights > 0)[self.climates]
        weights = weights / np.bincount(self.climates, weights)[self.climates].clip(1e-300)
        return weights, weights * ((counts > 1) & (counts < FEWEST_FOR_A_CLIMATOLOGY))


@dataclass(frozen=True, eq=False)
class ReferenceForecast:
    """What anyone could forecast without looking at the case, such as climatology.

    Parameters
    ----------
    name, phrase : str
        What it is called in a table, and in a sentence.
    scored : array
        As for `Forecast`.
    """

    name: str
    phrase: str
    scored: Array
    more_scores: Mapping[str, float] = field(default_factory=dict)
    adapt: Callable[[Fitness], Fitness] = lambda fitness: fitness
    """Changes a score, for a reference that no one column of forecasts stands for."""
    layout: Layout | None = None
