"""The rows that a target is asked to read forecasts for, or to score."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.metrics.fitness import Fitness
from toolkit.metrics.layouts import Layout
from toolkit.metrics.objective import Objective
from toolkit.model_selection.intervals import Bootstrap
from toolkit.schema.outcomes import Outcomes
from toolkit.tables import Table


@dataclass(frozen=True, eq=False)
class Observed:
    """The rows of a user's table that have an observation and every forecast."""

    table: Table
    rows: Array
    column: Outcomes
    """The observations as they were read."""
    y: Array
    """The same, as the target encodes them."""
    weights: Array | None
    forecasts: Mapping[str, Outcomes]
    """By the names of their columns."""
    objective: Objective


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
    """

    y: Array
    weights: Array | None
    objective: Objective
    bootstrap: Bootstrap
    climates: Array

    @property
    def is_pooled(self) -> bool:
        """Whether all rows share one climatology."""
        return not self.climates.any()

    def climatology(self, statistic: Callable[[Array, Array | None], Array | float]) -> Array:
        """Give each row `statistic(y, weights)` of its own station or stratum."""
        strata = pd.Series(self.climates).groupby(self.climates).indices
        found = [
            statistic(self.y[rows], None if self.weights is None else self.weights[rows])
            for _, rows in sorted(strata.items())
        ]
        if self.is_pooled:
            return np.broadcast_to(found[0], (len(self.y), *np.shape(found[0])))
        return np.asarray(np.array(found)[self.climates])


@dataclass(frozen=True, eq=False)
class ReferenceForecast:
    """What anyone could forecast without looking at the case, such as climatology."""

    name: str
    phrase: str
    scored: Array
    more_scores: Mapping[str, float] = field(default_factory=dict)
    adapt: Callable[[Fitness], Fitness] = lambda fitness: fitness
    """Changes a score, for a reference that no one column of forecasts stands for."""
    layout: Layout | None = None


OWN_CLIMATOLOGY = "forecasting each station's or stratum's own climatology"
