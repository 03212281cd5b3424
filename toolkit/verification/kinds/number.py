"""Verification of a number."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import scipy

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.metrics.residuals import Errors
from toolkit.model_selection.intervals import Resampled
from toolkit.models.learner import Learner
from toolkit.reports.diagrams.scatter import scatter_diagram
from toolkit.reports.report import Chart, Sheet
from toolkit.verification.forecasts import Forecast, Request
from toolkit.verification.kinds.kind import Kind, Sample, Unskilled

_DECIDING_CORRELATION = 0.99


class Numbers(Kind):
    methods: ClassVar[Sequence[str]] = (
        "auto",
        "linear",
        "bagged-mlp",
        "bagged-trees",
        "boosted-trees",
    )
    headline: ClassVar[Sequence[str]] = ("mean_error", "correlation")

    def read(self, asked: Sequence[Request]) -> list[Forecast]:
        forecasts = []
        for request, column in zip(asked, self.cases.forecasts, strict=True):
            if column.words is not None:
                raise ToolkitError(
                    f"The observations are numbers, and column {column.name!r} is text."
                )
            if request.cut or request.spare_cut or request.is_probability:
                raise ToolkitError(
                    f"Thresholds and probabilities are for events, and "
                    f"{self.objective.fitness.name} scores numbers. Name the event, as in "
                    "--event '>=2'."
                )
            forecasts.append(Forecast(request.name, column.values))
        return forecasts

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        y, ones = sample.data.y, np.ones(len(forecast.scored))
        # About their means, so that the sums of squares lose no digits.
        said, seen = (_centred(values) for values in (forecast.scored, y))

        def correlation(total: Any) -> Any:
            def covariance(a: Array, b: Array) -> Any:
                return total(a * b) - total(a) * total(b) / total(ones)

            return covariance(said, seen) / np.sqrt(covariance(said, said) * covariance(seen, seen))

        errors, statistic = forecast.scored - y, sample.bootstrap.statistic
        return {
            "mean_error": statistic(lambda total: total(errors) / total(ones)),
            "correlation": statistic(correlation, (-1, 1)),
        }

    def without_skill(self, sample: Sample, forecast: Forecast) -> list[Unskilled]:
        """The one number that scores best, which is the mean or a quantile."""
        y, weights = sample.data.y, sample.data.weights
        quantiles = np.quantile(y, np.arange(1, 20) / 20, weights=weights, method="inverted_cdf")
        best = min(
            [np.average(y, weights=weights), *quantiles],
            key=lambda value: self.objective.cost(Errors(y, np.full(len(y), value), weights)),
        )
        return [Unskilled("climatology", f"always forecasting {best:.4g}", np.full(len(y), best))]

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        return [
            scatter_diagram(f"Forecast: {forecasts[0].name}", forecasts[0].scored, sample.data.y)
        ]

    def is_tuned_out_of_fold(self, final: Any) -> bool:
        # With no decision to make, a learner weights its members on their own training rows.
        return super().is_tuned_out_of_fold(final) and not isinstance(final.model_, Learner)

    def nearly_decides(self, values: Array, y: Array) -> bool:
        if not (np.ptp(values) and np.ptp(y)):
            return False
        return bool(abs(scipy.stats.spearmanr(values, y).statistic) >= _DECIDING_CORRELATION)


def _centred(values: Array) -> Array:
    return values - values.mean() if np.ptp(values) else np.zeros(len(values))


KIND = Numbers
