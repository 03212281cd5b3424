"""A number, judged by its errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from toolkit.arrays import Array
from toolkit.model_selection.intervals import Resampled, Statistic, Total, mean_of
from toolkit.models.decision import Decision
from toolkit.models.from_baseline import Issued
from toolkit.reports.report import Section
from toolkit.schema.baseline import Baseline
from toolkit.schema.bounds import Bounds, find_bounds, in_words
from toolkit.schema.columns import Column
from toolkit.schema.outcomes import Outcomes
from toolkit.schema.selection import Selection
from toolkit.tables import Table
from toolkit.targets.base import Target
from toolkit.targets.forecasts import Forecast, Request
from toolkit.targets.members import ensemble_mean, read_members
from toolkit.targets.sample import Sample
from toolkit.text import counted

_ROUNDING = 1e-10  # which is all the variance that a constant has


@dataclass(frozen=True)
class Number(Target):
    """A number, such as a temperature."""

    name = "number"
    default_fitness = "se"
    default_methods: ClassVar[tuple[str, ...]] = (
        "auto",
        "linear",
        "bagged-mlp",
        "bagged-trees",
        "boosted-trees",
    )
    default_regression: ClassVar[str] = "ridge:penalty=0.01"
    headline: ClassVar[tuple[str, ...]] = ("mean_error", "correlation")

    low: float = -math.inf
    high: float = math.inf

    @property
    def bounds(self) -> Bounds:
        return self.low, self.high

    def for_column(
        self, column: Outcomes, selection: Selection, forecasts: Sequence[Outcomes] = ()
    ) -> Target:
        super().for_column(column, selection, forecasts)
        values = self.encode(column)
        low, high = find_bounds(values[~np.isnan(values)], selection.bounds)
        return replace(self, low=low, high=high)

    def describe(self, name: str, y: Array) -> list[str]:
        return [f"The target is {name!r}, a number, in {counted(len(y), 'row')}."]

    def issued(self, baseline: Baseline, numbers: Array) -> Issued:
        mean = ensemble_mean(numbers)
        return Issued({"baseline": mean}, mean)

    def needed(self, table: Table, request: Request, selection: Selection) -> list[Outcomes]:
        """An ensemble forecasts its mean."""
        if request.levels or not request.more_columns:
            return super().needed(table, request, selection)
        return [Outcomes(Column(request.name), ensemble_mean(read_members(table, request)[0]))]

    def about_decision(self, decision: Decision) -> Section:
        if not (bounds := in_words(self.bounds)):
            return Section()
        return Section(conclusions=[f"Its forecasts are {bounds}. --bounds sets other limits."])

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        found = self.statistics(sample.y, forecast, sample.y.mean())
        return {name: sample.bootstrap.statistic(*each) for name, each in found.items()}

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        # About the centre, so that the sums of squares lose no digits.
        said, seen, ones = forecast.scored - centre, y - centre, np.ones(len(y))

        def correlation(total: Total) -> Array:
            def covariance(a: Array, b: Array) -> Array:
                products = total(a * b)
                found = products - total(a) * total(b) / total(ones)
                return np.where(np.abs(found) > _ROUNDING * np.abs(products), found, 0)

            spreads = np.sqrt(covariance(said, said) * covariance(seen, seen))
            return np.asarray(covariance(said, seen) / spreads)

        return {"mean_error": mean_of(forecast.scored - y), "correlation": (correlation, (-1, 1))}
