"""A predictive distribution as a `Target`: its columns, its coverage and its diagrams."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Pinball
from toolkit.core.models.folds import Fold
from toolkit.core.models.model import Decision
from toolkit.core.text import counted, listed
from toolkit.data.distributions import (
    LEVELS,
    AtLevels,
    Layout,
    Members,
    Quantiles,
    QuantileScore,
    quantile_name,
    quantiles_at,
)
from toolkit.data.forecast_column import HOW_TO_GIVE_LEVELS, ForecastColumn, levels_of
from toolkit.data.forecasts import (
    Forecast,
    Issued,
    Observed,
    Outputs,
    Requested,
    ensemble_mean,
    stacked,
)
from toolkit.data.outcomes import Outcomes
from toolkit.data.schema import Column, note_codes
from toolkit.data.selection import in_brief
from toolkit.reports.estimate_charts import range_diagram, rank_diagram
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.targets.target import Number
from toolkit.verification.bootstrap import Bootstrap, Resampled, Statistic, mean_of
from toolkit.verification.target import ReferenceForecast, Sample

_FEWEST_TO_TELL = 30
_MOST_REVERSED = 0.25  # of the rows: beyond it, the levels are wrong or the columns are members


def _check_quantiles(column: ForecastColumn, values: Array) -> list[str]:
    """Refuse columns that are no quantiles at their levels. Give notes on the rest."""
    name = column.name
    levels, first, places = np.unique(column.levels, return_index=True, return_inverse=True)
    if (values != values[:, first[places]]).any():
        raise ToolkitError(f"{name!r} has different columns for one level. Name one forecast's.")
    quantiles = values[:, first]
    if (quantiles[:, 0] > quantiles[:, -1]).mean() > _MOST_REVERSED:
        raise ToolkitError(
            f"The quantiles of {name!r} often fall as the level rises. {HOW_TO_GIVE_LEVELS}"
        )
    notes = [f"{name!r} is read as quantiles at {listed(levels.tolist(), 25)}."]
    if crossed := int((np.diff(quantiles) < 0).any(axis=1).sum()):
        notes.append(f"Its quantiles cross in {counted(crossed, 'row')}, and were put in order.")
    return notes


def _check_members(column: ForecastColumn, members: Sequence[Outcomes]) -> list[str]:
    """Refuse columns that look like quantiles. Give notes on the rest."""
    if not column.is_list:
        return [f"{column.name!r} is a single number, whose CRPS is its absolute error."]
    values = stacked(members)
    # Members change places from row to row. Those that were sorted are at least numbered.
    numbers = sorted(int(n) for name in column.columns for n in re.findall(r"\d+", name)[-1:])
    are_numbered = len(numbers) == len(members) and set(np.diff(numbers)) == {1}
    steps = np.diff(values[:, np.argsort(values.sum(axis=0))])
    if len(values) >= _FEWEST_TO_TELL and not are_numbered and (steps >= 0).all() and steps.any():
        raise ToolkitError(
            f"The columns of {column.name!r} are in one order in every row, as quantiles are. "
            f"{HOW_TO_GIVE_LEVELS} If they are members, number them, as in m1,m2,m3."
        )
    notes = [f"{column.name!r} is read as {len(members)} members: {in_brief(column.columns)}."]
    notes += note_codes({member.name: member.codes for member in members})
    if short := int(np.isnan(values).any(axis=1).sum()):
        notes.append(f"In {counted(short, 'row')} it lacks a member, and the others count.")
    return notes


def _laid_out(column: ForecastColumn, values: Array) -> tuple[Layout, Array]:
    """Give what the columns are, and each row's values in rising order."""
    if not column.levels:
        return Members(), np.sort(values)
    levels, first = np.unique(column.levels, return_index=True)
    return AtLevels(tuple(levels.tolist())), np.sort(values[:, first])


_NOTICEABLE = 0.02
_FEWEST_LEVELS_FOR_TIES = 9


def row_scores(
    observed: Array, quantiles: Array, levels: Sequence[float]
) -> Iterator[tuple[str, Array, tuple[float, float]]]:
    """The name of each score that is a mean over the rows, its value in each, and its range."""
    at = dict(zip(levels, quantiles.T, strict=True))
    for name, (low, high) in _intervals(levels).items():
        yield f"coverage_{name}", 1.0 * ((at[low] <= observed) & (observed <= at[high])), (0, 1)
        yield f"width_{name}", at[high] - at[low], (0, inf)
    losses = Pinball(np.array(levels)).rows(quantiles, observed[:, np.newaxis])[0]
    for level, loss in zip(levels, losses.T, strict=True):
        yield f"pinball:q={level:g}", loss, (0, inf)
    if len(levels) > 1:
        yield f"mean_pinball_of_{len(levels)}", losses.mean(axis=1), (0, inf)


def _intervals(levels: Sequence[float]) -> dict[str, tuple[float, float]]:
    """The central ones, by their percentage. Failing those, the widest."""
    pairs = [(low, round(1 - low, 9)) for low in reversed(levels) if low < 0.5]
    central = {f"{100 * (high - low):g}": (low, high) for low, high in pairs if high in levels}
    if central or len(levels) < 2:
        return central
    return {f"{100 * levels[0]:g}_to_{100 * levels[-1]:g}": (levels[0], levels[-1])}


def rank_histogram(
    bootstrap: Bootstrap, layout: Layout, columns: Array, observed: Array
) -> tuple[Array, list[Estimate]]:
    """The bins' edges, and the share of the observations in each."""
    edges = layout.rank_edges(columns)
    shares, ones = layout.rank_shares(columns, observed, edges), np.ones((len(observed), 1))
    frequencies = bootstrap.statistics(lambda total: total(shares) / total(ones), (0, 1))
    return edges, [frequency.estimate() for frequency in frequencies]


def tail_excesses(
    bootstrap: Bootstrap, layout: Layout, columns: Array, y: Array
) -> dict[str, Resampled]:
    """How much more often than it should the observation falls in each end bin of the histogram."""
    is_coarse = isinstance(layout, AtLevels) and len(layout.levels) < _FEWEST_LEVELS_FOR_TIES
    if is_coarse and (columns == y[:, np.newaxis]).any(axis=1).mean() > _NOTICEABLE:
        return {}  # a few quantiles do not say how likely the tied value was
    edges = layout.rank_edges(columns)
    excess = layout.rank_shares(columns, y, edges) - np.diff(edges)
    return {
        "excess_below": bootstrap.mean(excess[:, 0], (-1, 1)),
        "excess_above": bootstrap.mean(excess[:, -1], (-1, 1)),
    }


def coverage_remarks(scores: Mapping[str, Estimate], layout: Layout, columns: Array) -> list[str]:
    remarks = []
    edges = layout.rank_edges(columns)
    ends = {"below": (edges[1], edges[1]), "above": (edges[-2], 1 - edges[-2])}
    for side, (level, due) in ends.items():
        excess = scores.get(f"excess_{side}")
        if excess and excess.sign and abs(excess.value) > _NOTICEABLE:
            end = "every member" if isinstance(layout, Members) else f"its {level:g} quantile"
            remarks.append(
                f"Too {'many' if excess.sign > 0 else 'few'} observations fall {side} {end}: "
                f"{due + excess.value:z.1%}, where {due:.1%} should."
            )
    return remarks


_KEPT = AtLevels((0.001, 0.01, 0.02, *(step / 20 for step in range(1, 20)), 0.98, 0.99, 0.999))
"""Of a held-out forecast. They give nearly the CRPS of all the levels, in a quarter of the room."""
_MOST_HISTOGRAMS = 6


@dataclass(frozen=True)
class Distribution(Number):
    """A number's whole distribution. A model gives its quantiles at `LEVELS`."""

    name = trained_as = "range"
    default_fitness = "crps"
    default_methods = ("auto", "auto:members=ridge", "auto:members=boosted-trees")
    default_regression = "emos"
    score_class = QuantileScore
    headline = ("crps_skill", "coverage_80", "width_80", "coverage_90", "width_90")

    def summarise(self, y: Array, forecast: Array, weights: Array | None = None) -> Quantiles:
        return Quantiles(y, forecast, weights)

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

    def needed(self, column: ForecastColumn, cells: Sequence[Outcomes]) -> list[Outcomes]:
        """A row must have every quantile, but only one of an ensemble's members."""
        if levels_of(column) or not column.is_list:
            return list(cells)
        return [Outcomes(Column(column.name), np.fmax.reduce(stacked(cells), axis=1))]

    def read_forecasts(
        self, observed: Observed, requested: Requested, folds: Sequence[Fold] = ()
    ) -> list[Forecast]:
        requested.refuse_event_options("this is a score of distributions")
        forecasts = []
        for declared in requested.columns:
            column = replace(declared, form="quantity", levels=levels_of(declared))
            cells = [observed.forecasts[name] for name in column.columns]
            forecast = self.apply(column, cells)
            if column.levels:
                notes = _check_quantiles(column, stacked(cells))
            else:
                notes = _check_members(column, cells)
            forecasts.append(replace(forecast, column=column, notes=notes))
        return forecasts

    def apply(
        self, column: ForecastColumn, cells: Sequence[Outcomes], decision: Decision | None = None
    ) -> Forecast:
        layout, values = _laid_out(column, np.column_stack(list(map(self.encode, cells))))
        return Forecast(column.name, values, layout=layout)

    def issued(self, baseline: ForecastColumn, numbers: Array) -> Issued:
        features = {"ensemble mean": ensemble_mean(numbers)}
        if not baseline.is_list:
            return Issued(features, None)
        spread = np.ma.masked_invalid(numbers).std(axis=1, ddof=1)
        features["ensemble spread"] = spread.filled(np.nan)
        layout, values = _laid_out(baseline, numbers)
        return Issued(features, layout.at(values, LEVELS))

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        bootstrap, y, layout = sample.bootstrap, sample.y, _layout(forecast)
        pair = self.comparable(forecast, sample.usual or _climatology(sample, forecast))
        losses = [_half_crps(_layout(side).summary(y, side.scored)) for side in pair]
        scores = {"crps_skill": bootstrap.skill(losses[0], losses[1], sample.doubt)}
        if _has_spread(forecast):
            scores |= tail_excesses(bootstrap, layout, forecast.scored, y)
        return scores | super().more_scores(sample, forecast)

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        levels = _shown_levels(forecast)
        means = row_scores(y, _layout(forecast).at(forecast.scored, np.array(levels)), levels)
        return {name: mean_of(rows, ends) for name, rows, ends in means}

    def shown_apart(self) -> Collection[str]:
        return "excess_below", "excess_above"

    def references(self, sample: Sample, forecast: Forecast) -> list[ReferenceForecast]:
        levels = _shown_levels(forecast) if sample.is_ample else ()  # only the CRPS has a fair form
        means = row_scores(sample.y, sample.quantiles(levels), levels)
        more = {name: float(np.average(rows, weights=sample.weights)) for name, rows, _ in means}
        pooled = "always forecasting the observations' own distribution"
        phrase = pooled if sample.is_pooled else sample.own_climatology
        usual, more = _climatology(sample, forecast), {"crps_skill": 0.0, **more}
        return [ReferenceForecast(usual.name, phrase, usual.scored, more, layout=usual.layout)]

    def comparable(self, first: Forecast, second: Forecast) -> tuple[Forecast, Forecast]:
        """A few quantiles lack the tails, so their rival is cut down to the same levels."""
        given = [set(levels) for side in (first, second) if (levels := _few_levels(side))]
        if not given or first.layout == second.layout or not all(map(_has_spread, (first, second))):
            return first, second
        shared = set.intersection(*given) or given[0]
        layout = AtLevels(tuple(sorted(shared)))

        def cut_down(forecast: Forecast) -> Forecast:
            quantiles = _layout(forecast).at(forecast.scored, np.array(layout.levels))
            return replace(forecast, scored=quantiles, layout=layout)

        return cut_down(first), cut_down(second)

    def section(
        self, sample: Sample, forecast: Forecast, scores: Mapping[str, Estimate]
    ) -> Section:
        remarks = coverage_remarks(scores, _layout(forecast), forecast.scored)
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
        first, spread = forecasts[0], list(filter(_has_spread, forecasts))[:_MOST_HISTOGRAMS]
        charts: list[Sheet | Chart] = []
        if _has_spread(first):
            low, high = _central_levels(first)
            band = _layout(first).at(first.scored, np.array([low, 0.5, high]))
            charts.append(range_diagram(first.name, band, sample.y, (low, high)))
        if spread:
            charts.append(
                rank_diagram({forecast.name: _histogram(sample, forecast) for forecast in spread})
            )
        return charts

    def subject(self, name: str) -> str:
        return f"the probability distribution of {name!r}"

    def about_decision(self, decision: Decision) -> Section:
        conclusion = (
            "The saved model predicts the median. Add --quantiles, --exceeds or --below for more."
        )
        return Section(conclusions=[conclusion]) + super().about_decision(decision)


def _layout(forecast: Forecast) -> Layout:
    assert forecast.layout
    return forecast.layout


def _few_levels(forecast: Forecast) -> tuple[float, ...]:
    """Its levels, if it is quantiles that are too few to stand for a whole distribution."""
    levels = forecast.layout.levels if isinstance(forecast.layout, AtLevels) else ()
    return levels if len(levels) < len(_KEPT.levels) else ()


def _climatology(sample: Sample, forecast: Forecast) -> Forecast:
    """Make it at the forecast's own levels, if those are few."""
    layout, y = AtLevels(_few_levels(forecast) or _KEPT.levels), sample.y[:, np.newaxis]

    def crps(levels: AtLevels, observed: Array, quantiles: Array) -> float:
        losses = _half_crps(levels.summary(observed, quantiles))
        return float(np.average(losses, weights=sample.weights))

    quantiles = sample.fair(sample.quantiles(layout.levels), y, power=1)
    if layout != _KEPT and not sample.is_pooled and (scored := crps(layout, sample.y, quantiles)):
        # Only the whole distribution has a fair CRPS. The anomalies show what few levels add to it.
        whole = crps(_KEPT, sample.y, sample.fair(sample.quantiles(_KEPT.levels), y, power=1))
        pooled = replace(sample, y=sample.y - sample.means(sample.y), climates=0 * sample.climates)
        few, many = (
            crps(kept, pooled.y, pooled.quantiles(kept.levels)) for kept in (layout, _KEPT)
        )
        quantiles = y + (quantiles - y) * whole * few / (many * scored)
    return Forecast("climatology", quantiles, layout=layout)


def _has_spread(forecast: Forecast) -> bool:
    return bool(forecast.scored.shape[1] > 1)


def _shown_levels(forecast: Forecast) -> tuple[float, ...]:
    is_one_number = forecast.layout == Members() and not _has_spread(forecast)
    return (0.5,) if is_one_number else _layout(forecast).shown_levels


def _central_levels(forecast: Forecast) -> tuple[float, float]:
    shown = _shown_levels(forecast)
    return (0.1, 0.9) if {0.1, 0.9} <= set(shown) else (shown[0], shown[-1])


def _histogram(sample: Sample, forecast: Forecast) -> tuple[Array, list[Estimate]]:
    return rank_histogram(sample.bootstrap, _layout(forecast), forecast.scored, sample.y)


def _half_crps(quantiles: Quantiles) -> Array:
    return np.asarray(quantiles.pinball @ quantiles.widths)
