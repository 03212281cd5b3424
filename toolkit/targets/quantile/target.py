"""A predictive distribution as a `Target`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from toolkit.arrays import Array
from toolkit.metrics.layouts import AtLevels, Layout, Members
from toolkit.metrics.quantiles import LEVELS, Quantiles, QuantileScore, quantile_name, quantiles_at
from toolkit.model_selection.folds import Fold
from toolkit.model_selection.intervals import Estimate, Resampled, Statistic, mean_of
from toolkit.models.decision import Decision
from toolkit.models.from_baseline import Issued
from toolkit.reports.diagrams.ranges import range_diagram, rank_diagram
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.schema.baseline import Baseline
from toolkit.schema.outcomes import Outcomes
from toolkit.schema.selection import Selection
from toolkit.tables import Table
from toolkit.targets.continuous import Number
from toolkit.targets.forecasts import Forecast, Outputs, Request
from toolkit.targets.quantile import columns, coverage
from toolkit.targets.sample import Observed, ReferenceForecast, Sample

_KEPT = AtLevels((0.001, 0.01, 0.02, *(step / 20 for step in range(1, 20)), 0.98, 0.99, 0.999))
"""Of a held-out forecast. They give nearly the CRPS of all the levels, in a quarter of the room."""
_MOST_HISTOGRAMS = 6


@dataclass(frozen=True)
class Distribution(Number):
    """A number's whole distribution. A model gives its quantiles at `LEVELS`."""

    name = trained_as = "range"
    default_fitness = "crps"
    default_quantile_fitness = "pinball:q={:g}"
    default_methods = ("auto", "auto:members=ridge", "auto:members=boosted-trees")
    default_regression = "emos"
    score_class = QuantileScore
    headline = ("crps_skill", "coverage_80", "width_80", "coverage_90", "width_90")

    def summarise(self, y: Array, forecast: Array, weights: Array | None = None) -> Quantiles:
        return Quantiles(y, forecast, weights)

    def issued(self, baseline: Baseline, numbers: Array) -> Issued:
        return columns.issued(baseline, numbers)

    def point(self, forecast: Array) -> Array:
        return quantiles_at(forecast, LEVELS, np.array([0.5]))[:, 0]

    def outputs(self, values: Array, decision: Decision, probabilities: Array | None) -> Outputs:
        kept = quantiles_at(decision.forecast(values), LEVELS, np.array(_KEPT.levels))
        return {"prediction": kept}

    def as_forecast(
        self, name: str, outputs: Outputs, decision: Decision | None = None
    ) -> Forecast:
        return Forecast(name, outputs["prediction"], layout=_KEPT)

    def as_columns(self, outputs: Outputs) -> Outputs:
        named = dict(zip(map(quantile_name, _KEPT.levels), outputs["prediction"].T, strict=True))
        return {**outputs, "prediction": named[quantile_name(0.5)], **named}

    def certain(self, name: str, y: Array) -> Forecast:
        return Forecast(name, y[:, np.newaxis], layout=Members())

    def needed(self, table: Table, request: Request, selection: Selection) -> list[Outcomes]:
        return columns.needed(table, request)

    def read_forecasts(
        self, observed: Observed, requests: Sequence[Request], folds: Sequence[Fold] = ()
    ) -> list[Forecast]:
        return [columns.read_distribution(observed.table, each, observed.rows) for each in requests]

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        bootstrap, y, layout = sample.bootstrap, sample.y, _layout(forecast)
        own = _half_crps(layout.summary(y, forecast.scored))
        usual = _half_crps(_KEPT.summary(y, sample.quantiles(_KEPT.levels)))
        found = {"crps_skill": bootstrap.skill(own, usual)}
        if _has_spread(forecast):
            found |= coverage.tails(bootstrap, layout, forecast.scored, y)
        return found | super().more_scores(sample, forecast)

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        levels = _shown_levels(forecast)
        means = coverage.by_row(y, _layout(forecast).at(forecast.scored, np.array(levels)), levels)
        return {name: mean_of(rows, ends) for name, rows, ends in means}

    def shown_apart(self) -> Collection[str]:
        return "excess_below", "excess_above"

    def references(self, sample: Sample, forecast: Forecast) -> list[ReferenceForecast]:
        levels = _shown_levels(forecast)
        means = coverage.by_row(sample.y, sample.quantiles(levels), levels)
        more = {name: float(np.average(rows, weights=sample.weights)) for name, rows, _ in means}
        pooled = "always forecasting the observations' own distribution"
        phrase = pooled if sample.is_pooled else sample.own_climatology
        quantiles, more = sample.quantiles(_KEPT.levels), {"crps_skill": 0.0, **more}
        return [ReferenceForecast("climatology", phrase, quantiles, more, layout=_KEPT)]

    def section(
        self, sample: Sample, forecast: Forecast, scores: Mapping[str, Estimate]
    ) -> Section:
        remarks = coverage.remarks(scores, _layout(forecast), forecast.scored)
        if not _has_spread(forecast):
            return Section(conclusions=remarks)
        edges, shares = _histogram(sample, forecast)
        rows = [
            {"rank": rank, "expected": float(due), "share": share}
            for rank, (due, share) in enumerate(zip(np.diff(edges), shares, strict=True), 1)
        ]
        sheet = Sheet("ranks", "Rank histogram", rows, shown=False)
        return Section([sheet], remarks, {"ranks": rows})

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        own, spread = forecasts[0], list(filter(_has_spread, forecasts))[:_MOST_HISTOGRAMS]
        charts: list[Sheet | Chart] = []
        if _has_spread(own):
            low, high = _central_levels(own)
            band = _layout(own).at(own.scored, np.array([low, 0.5, high]))
            charts.append(range_diagram(own.name, band, sample.y, (low, high)))
        if spread:
            charts.append(rank_diagram({each.name: _histogram(sample, each) for each in spread}))
        return charts

    def subject(self, name: str) -> str:
        return f"the probability distribution of {name!r}"

    def commonest_error(self, sample: Sample, forecast: Forecast) -> str:
        if not _has_spread(forecast):
            return ""
        levels = _central_levels(forecast)
        low, high = _layout(forecast).at(forecast.scored, np.array(levels)).T
        below, above = np.average([sample.y < low, sample.y > high], 1, sample.weights)
        return (
            f"{below:.0%} of observations fell below its {levels[0]:.0%} quantile, and "
            f"{above:.0%} above its {levels[1]:.0%} quantile."
        )

    def about_decision(self, decision: Decision) -> Section:
        said = (
            "The saved model predicts the median. Add --quantiles, --exceeds or --below for more."
        )
        return Section(conclusions=[said]) + super().about_decision(decision)


def usual_score(table: Table, selection: Selection, request: Request) -> str | None:
    """Give the score for a forecast that is a distribution or one quantile. Others have none."""
    target = selection.target or ""
    if selection.event or selection.classes is not None or table.kind(target) != "number":
        return None
    if request.more_columns:
        are_chances = not request.levels and columns.are_chances(
            table, request, table.numbers(target)
        )
        return None if are_chances else Distribution.default_fitness
    level = request.levels[0] if request.levels else columns.level_in(request.column)
    is_stated = level and (request.levels or request.column == quantile_name(level))
    return Distribution.default_quantile_fitness.format(level) if is_stated else None


def _layout(forecast: Forecast) -> Layout:
    assert forecast.layout
    return forecast.layout


def _has_spread(forecast: Forecast) -> bool:
    return bool(forecast.scored.shape[1] > 1)


def _shown_levels(forecast: Forecast) -> tuple[float, ...]:
    is_one_number = forecast.layout == Members() and not _has_spread(forecast)
    return (0.5,) if is_one_number else _layout(forecast).shown_levels


def _central_levels(forecast: Forecast) -> tuple[float, float]:
    shown = _shown_levels(forecast)
    return (0.1, 0.9) if {0.1, 0.9} <= set(shown) else (shown[0], shown[-1])


def _histogram(sample: Sample, forecast: Forecast) -> tuple[Array, list[Estimate]]:
    return coverage.rank_histogram(sample.bootstrap, _layout(forecast), forecast.scored, sample.y)


def _half_crps(quantiles: Quantiles) -> Array:
    return np.asarray(quantiles.pinball @ quantiles.widths)
