"""How a kind of target is verified and reported. The defaults are those of a number."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.fitness.losses import Pinball, Squared
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness
from toolkit.core.models.decision import Decision
from toolkit.data.forecasts import (
    Forecast,
    Outputs,
)
from toolkit.data.target import TargetReading
from toolkit.reports.estimate_charts import scatter_diagram
from toolkit.reports.maps import Panel
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.verification.bootstrap import Resampled, Statistic
from toolkit.verification.sample import ReferenceForecast, Sample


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
