"""`Target`, the one class that a kind of target subclasses, and `Number`, the plainest kind."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import scipy

from toolkit.core.arrays import Array, Bounds
from toolkit.core.fitness.scores import Fitness, Pinball
from toolkit.core.models.model import Decision
from toolkit.core.models.task import Task
from toolkit.core.text import counted
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import (
    Forecast,
    Issued,
    Outputs,
    ensemble_mean,
    stacked,
)
from toolkit.data.outcomes import Outcomes
from toolkit.data.schema import Column, find_bounds, in_words
from toolkit.data.selection import Selection
from toolkit.reports.report import Section
from toolkit.verification.bootstrap import Resampled, Statistic, Total, mean_of
from toolkit.verification.target import Sample, TargetVerification

_DECIDING_CORRELATION = 0.99


@dataclass(frozen=True)
class Target(TargetVerification):
    """A kind of target: how it is read, scored, trained for and verified.

    Every default is that of one number a row, so a subclass overrides only what differs. It needs
    a `name` and a `default_fitness`, and a score selects it by that name. Its fields hold what was
    learned from the user's column, such as the classes, and are saved with a model.

    Scoring and training come from `TargetTraining`, reading from `TargetReading`, and verifying
    from `TargetVerification`. This class adds what a fitted model needs.
    """

    default_methods: ClassVar[tuple[str, ...]] = ("auto", "ridge", "forest", "boosted-trees")
    """What `compare` ranks."""

    def for_column(
        self, column: Outcomes, selection: Selection, forecasts: Sequence[Outcomes] = ()
    ) -> "Target":
        """Check a user's column, and give the target with whatever it takes from that."""
        super().for_column(column, selection, forecasts)
        return self

    def outputs(self, values: Array, decision: Decision, probabilities: Array | None) -> Outputs:
        """Choose what to keep of a model's forecasts for held-out rows."""
        return {"prediction": decision.forecast(values)}

    def as_columns(self, outputs: Outputs) -> Outputs:
        """Make observations and outputs the columns of a file."""
        return outputs

    def blend_cost(self, task: Task, values: Array) -> float:
        """Judge a blend. Probabilities go by their squared error, as a table's score is jagged."""
        if not self.has_decision:
            decision = self.expected_decision(task, values) or self.decide(task, values, None)
            return float(task.objective.cost(task.summary(decision.forecast(values))))
        outcomes = np.eye(values.shape[1])[self.classes(task.y)] if values.ndim > 1 else task.y
        return float(np.sum(task.relative_weights @ (values - outcomes) ** 2))

    def is_offset_free(self, fitness: Fitness) -> bool:
        """Tell whether only the errors matter to a score, and not where the target lies."""
        if self.has_decision or np.isfinite(self.bounds).any():
            return False
        loss = fitness.implied_loss
        return bool(fitness.forecast_axes or (loss and loss != Pinball(relative=True)))

    def about_decision(self, decision: Decision) -> Section:
        """Say what a fitted model predicts."""
        return Section()

    def nearly_decides(self, values: Array, y: Array) -> bool:
        """Tell whether one column, with nothing missing, gives the target away."""
        if not (np.ptp(values) and np.ptp(y)):
            return False
        return bool(abs(scipy.stats.spearmanr(values, y).statistic) >= _DECIDING_CORRELATION)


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

    def issued(self, baseline: ForecastColumn, numbers: Array) -> Issued:
        mean = ensemble_mean(numbers)
        return Issued({"baseline": mean}, mean)

    def needed(self, column: ForecastColumn, cells: Sequence[Outcomes]) -> list[Outcomes]:
        """An ensemble forecasts its mean."""
        if column.levels or not column.is_list:
            return super().needed(column, cells)
        return [Outcomes(Column(column.name), ensemble_mean(stacked(cells)))]

    def about_decision(self, decision: Decision) -> Section:
        if not (bounds := in_words(self.bounds)):
            return Section()
        return Section(conclusions=[f"Its forecasts are {bounds}. --bounds sets other limits."])

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        statistics = self.statistics(sample.y, forecast, sample.y.mean())
        return {
            name: sample.bootstrap.statistic(*statistic) for name, statistic in statistics.items()
        }

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        # About the centre, so that the sums of squares lose no digits.
        predicted, observed, ones = forecast.scored - centre, y - centre, np.ones(len(y))

        def correlation(total: Total) -> Array:
            def covariance(a: Array, b: Array) -> Array:
                products = total(a * b)
                moment = products - total(a) * total(b) / total(ones)
                return np.where(np.abs(moment) > _ROUNDING * np.abs(products), moment, 0)

            spreads = np.sqrt(covariance(predicted, predicted) * covariance(observed, observed))
            return np.asarray(covariance(predicted, observed) / spreads)

        return {"mean_error": mean_of(forecast.scored - y), "correlation": (correlation, (-1, 1))}
