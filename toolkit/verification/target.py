"""How a kind of target is verified, and the rows that it is given. Defaults are a number's."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness, Pinball, Squared
from toolkit.core.models.model import Decision
from toolkit.data.cases import FEWEST_FOR_A_CLIMATOLOGY
from toolkit.data.forecasts import (
    Forecast,
    Outputs,
)
from toolkit.data.layouts import Layout
from toolkit.data.target import TargetReading
from toolkit.reports.estimate_charts import scatter_diagram
from toolkit.reports.maps import Panel
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.verification.bootstrap import Bootstrap, Resampled, Statistic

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


@dataclass(frozen=True)
class TargetVerification(TargetReading):
    """The part of `toolkit.Target` that gives references, further scores, tables and diagrams."""

    headline: ClassVar[tuple[str, ...]] = ()
    """Those of `more_scores` that lead a report."""

    def as_forecast(
        self, name: str, outputs: Outputs, decision: Decision | None = None
    ) -> Forecast:
        """Make `outputs` a forecast. `decision` is that of the model fitted on all rows."""
        return Forecast(name, outputs["prediction"], probabilities=outputs.get("probability"))

    # Scores

    def scores_among(self, known: Iterable[Fitness]) -> list[Fitness]:
        """Choose those of the registered scores that a report gives."""
        return [score for score in known if score.target == self.name]

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        """Work out what is worth knowing beside the registered scores."""
        return {}

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        """Give those of `more_scores` that are functions of sums, which add up field by field.

        `centre` is a typical observation, and the same for every field.
        """
        return {}

    def shown_apart(self) -> Collection[str]:
        """List those of `more_scores` that the main table leaves out."""
        return ()

    def references(self, sample: Sample, forecast: Forecast) -> list[ReferenceForecast]:
        """Give climatology, which here is the best constant, and any other way without skill."""

        def best_constant(y: Array, weights: Array | None) -> float:
            levels = np.arange(1, 20) / 20
            quantiles = np.quantile(y, levels, weights=weights, method="inverted_cdf")
            constants = np.append(np.average(y, weights=weights), quantiles)
            summaries = (
                self.summarise(y, np.full(len(y), constant), weights) for constant in constants
            )
            return float(constants[np.argmin(list(map(sample.objective.cost, summaries)))])

        loss = sample.objective.fitness.implied_loss
        if sample.are_cells and loss == Squared():  # cells are too many to search one by one
            best = sample.means(sample.y)
        elif sample.are_cells and isinstance(loss, Pinball) and not loss.relative:
            best = sample.quantiles([loss.level])[:, 0]
        else:
            best = sample.climatology(best_constant)
        phrase = f"always forecasting {best[0]:.4g}" if sample.is_pooled else sample.own_climatology
        return [ReferenceForecast("climatology", phrase, best)]

    @property
    def table_size(self) -> int:
        """How many classes its table of forecasts by observations has. 0 if it has none."""
        return len(self.class_names) if self.has_decision else 0

    def error_sizes(self, errors: Array) -> Array:
        """Say how wrong each forecast is, from its `difference`."""
        return np.asarray(errors != 0) if self.has_decision else np.abs(errors)

    # Reports

    def section(
        self, sample: Sample, forecast: Forecast, scores: Mapping[str, Estimate]
    ) -> Section:
        """Give the tables that come before the scores, and what to conclude from `more_scores`."""
        return Section()

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        return [scatter_diagram(f"Forecast: {forecasts[0].name}", forecasts[0].scored, sample.y)]

    def field_unit(self, observed_unit: str) -> str:
        """Give the unit of a map of forecasts."""
        return "" if self.has_decision else observed_unit

    def error_panels(self, errors: Array, sizes: Array, unit: str) -> list[Panel]:
        """Map each cell's mean `difference`, and its mean of `error_sizes`."""
        if self.has_decision:
            return [Panel("share of forecasts wrong", sizes, "")]
        return [Panel("mean error", errors, unit, True), Panel("mean absolute error", sizes, unit)]

    def subject(self, name: str) -> str:
        """Say what is forecast of the column `name`."""
        return repr(name)

    def commonest_error(self, sample: Sample, forecast: Forecast) -> str:
        """Say in one plain sentence how the forecast tends to be wrong."""
        errors = self.difference(forecast.scored, sample.y)
        size, high, low = np.average(
            np.array([abs(errors), errors > 0, errors < 0]), 1, sample.weights
        )
        side = "high" if high >= low else "low"
        return (
            f"It is off by {size:.3g} on average, and too {side} in {max(high, low):.0%} of cases."
        )
