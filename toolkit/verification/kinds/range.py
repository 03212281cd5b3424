"""Verification of a number's whole distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.events import Outcomes
from toolkit.metrics.layouts import AtLevels, Layout, Members
from toolkit.model_selection.intervals import Estimate, Resampled
from toolkit.reports.diagrams.ranges import range_diagram, rank_diagram
from toolkit.reports.report import Chart, Sheet
from toolkit.tables import Table
from toolkit.targets.ranges import Quantiles, quantile_name
from toolkit.verification.forecasts import Forecast, Request
from toolkit.verification.kinds.kind import Outputs, Sample, Unskilled
from toolkit.verification.kinds.number import Numbers
from toolkit.verification.ranges import columns, coverage

_KEPT = AtLevels((0.001, 0.01, 0.02, *(step / 20 for step in range(1, 20)), 0.98, 0.99, 0.999))
"""Of a held-out forecast. They give nearly the CRPS of all the levels, in a quarter of the room."""
_MOST_HISTOGRAMS = 6


class Ranges(Numbers):
    reads_several_columns = True
    methods = ("auto", "auto:members=ridge", "auto:members=boosted-trees")
    headline = ("crps_skill", "coverage_80", "width_80", "coverage_90", "width_90")

    @staticmethod
    def needed(table: Table, request: Request) -> Sequence[str | Outcomes]:
        return columns.needed(table, request)

    def read(self, asked: Sequence[Request]) -> list[Forecast]:
        return [columns.read_range(self.table, each, self.cases.rows) for each in asked]

    def certain(self, name: str, outcomes: Array) -> Forecast:
        return Forecast(name, outcomes[:, np.newaxis], layout=Members())

    @staticmethod
    def outputs(fitted: Any, X: Any) -> Outputs:
        return {"prediction": fitted.predict_quantiles(X, _KEPT.levels)}

    def of_outputs(self, name: str, outputs: Outputs, final: Any = None) -> Forecast:
        return Forecast(name, outputs["prediction"], layout=_KEPT)

    def listed(self, outputs: Outputs) -> Outputs:
        named = dict(zip(map(quantile_name, _KEPT.levels), outputs["prediction"].T, strict=True))
        return {**outputs, "prediction": named[quantile_name(0.5)], **named}

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        bootstrap, y, layout = sample.bootstrap, sample.data.y, _layout(forecast)
        own = _half_crps(layout.summary(y, forecast.scored))
        usual = _half_crps(_KEPT.summary(y, _climatology(sample, _KEPT.levels)))
        skill = bootstrap.statistic(lambda total: 1 - total(own) / total(usual), (-np.inf, 1))
        found = {"crps_skill": skill}
        if _has_spread(forecast):
            found |= coverage.tails(bootstrap, layout, forecast.scored, y)
        levels = _shown_levels(forecast)
        means = coverage.by_row(y, layout.at(forecast.scored, np.array(levels)), levels)
        return found | {name: coverage.mean(bootstrap, rows, ends) for name, rows, ends in means}

    @property
    def shown_apart(self) -> Sequence[str]:
        return "excess_below", "excess_above"

    def remarks(self, scores: Mapping[str, Estimate], forecast: Forecast) -> list[str]:
        return coverage.remarks(scores, _layout(forecast), forecast.scored)

    def without_skill(self, sample: Sample, forecast: Forecast) -> list[Unskilled]:
        data, levels = sample.data, _shown_levels(forecast)
        means = coverage.by_row(data.y, _climatology(sample, levels), levels)
        more = {name: float(np.average(rows, weights=data.weights)) for name, rows, _ in means}
        phrase = "always forecasting the observations' own distribution"
        quantiles, more = _climatology(sample, _KEPT.levels), {"crps_skill": 0.0, **more}
        return [Unskilled("climatology", phrase, quantiles, more, layout=_KEPT)]

    def summary(self, sample: Sample, forecast: Forecast) -> tuple[list[Sheet], dict[str, Any]]:
        if not _has_spread(forecast):
            return [], {}
        edges, shares = _histogram(sample, forecast)
        rows = [
            {"rank": rank, "expected": float(due), "share": share}
            for rank, (due, share) in enumerate(zip(np.diff(edges), shares, strict=True), 1)
        ]
        return [Sheet("ranks", "Rank histogram", rows, shown=False)], {"ranks": rows}

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        own, spread = forecasts[0], list(filter(_has_spread, forecasts))[:_MOST_HISTOGRAMS]
        charts: list[Sheet | Chart] = []
        if _has_spread(own):
            shown = _shown_levels(own)
            low, high = (0.1, 0.9) if {0.1, 0.9} <= set(shown) else (shown[0], shown[-1])
            band = _layout(own).at(own.scored, np.array([low, 0.5, high]))
            charts.append(range_diagram(own.name, band, sample.data.y, (low, high)))
        if spread:
            charts.append(rank_diagram({each.name: _histogram(sample, each) for each in spread}))
        return charts

    def finish(self, final: Any) -> tuple[list[str], dict[str, Any]]:
        return ["The saved model predicts the median. Add --quantiles or --exceeds for more."], {}


def _layout(forecast: Forecast) -> Layout:
    assert forecast.layout
    return forecast.layout


def _has_spread(forecast: Forecast) -> bool:
    return bool(forecast.scored.shape[1] > 1)


def _shown_levels(forecast: Forecast) -> tuple[float, ...]:
    is_one_number = forecast.layout == Members() and not _has_spread(forecast)
    return (0.5,) if is_one_number else _layout(forecast).shown_levels


def _histogram(sample: Sample, forecast: Forecast) -> tuple[Array, list[Estimate]]:
    layout = _layout(forecast)
    return coverage.rank_histogram(sample.bootstrap, layout, forecast.scored, sample.data.y)


def _climatology(sample: Sample, levels: Sequence[float]) -> Array:
    y, weights = sample.data.y, sample.data.weights
    quantiles = np.quantile(y, levels, weights=weights, method="inverted_cdf")
    return np.broadcast_to(quantiles, (len(y), len(levels)))


def _half_crps(ranges: Quantiles) -> Array:
    return np.asarray(ranges.pinball @ ranges.widths)


KIND = Ranges
