"""A predictive distribution as a `Target`: its columns, its coverage and its diagrams."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.losses import Pinball
from toolkit.core.fitness.quantiles import (
    LEVELS,
    Quantiles,
    QuantileScore,
    quantile_name,
    quantiles_at,
)
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.models.decision import Decision
from toolkit.core.models.folds import Fold
from toolkit.core.text import counted, listed
from toolkit.data.files.table import Table
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import (
    Forecast,
    Issued,
    Observed,
    Outputs,
    Request,
    ensemble_mean,
    read_members,
)
from toolkit.data.layouts import AtLevels, Layout, Members
from toolkit.data.outcomes import Outcomes
from toolkit.data.schema import Column
from toolkit.data.selection import Selection, in_brief
from toolkit.reports.number_charts import range_diagram, rank_diagram
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.targets.target import Number
from toolkit.verification.bootstrap import Bootstrap, Resampled, Statistic, mean_of
from toolkit.verification.sample import ReferenceForecast, Sample

_FRACTION = re.compile(r"(?:.*[^\d.])?(0\.\d+)(?:_\d+)?")
_PERCENT = re.compile(
    r"(?:.*[\W_])?(?:q|quantile|pct|percentile)[ _]?(\d{1,3}|\d\d?[._p]5|\d\d?\.\d+)", re.I
)
_PERCENT_SIGN = re.compile(r"(?:.*[^\d.])?(\d\d?(?:\.\d+)?) ?%")
_P_NUMBER = re.compile(r"(?:.*[\W_])?p_?(\d\d?(?:\.\d+)?)", re.I)
_FEWEST_TO_TELL = 30
_MOST_REVERSED = 0.25  # of the rows: beyond it, the levels are wrong or the columns are members
_HOW_TO_SAY = "Give each column's level, as in 'low@0.1,high@0.9'."


def levels_of(request: Request) -> tuple[float, ...] | None:
    """Each column's level, as given or as its name says. Members have none."""
    if request.levels or not request.more_columns:
        return request.levels or None
    names = request.columns
    found = {name: level for name in names if (level := level_in(name))} | _per_mille(names)
    # P10, P50 and P90 are percentiles, and P1 to P50 are members, as are q1, q2 and q3.
    numbers = [float(match[1]) for match in map(_P_NUMBER.fullmatch, names) if match]
    if len(numbers) == len(names) and sorted(numbers) == sorted(100 - each for each in numbers):
        found = {name: round(each / 100, 9) for name, each in zip(names, numbers, strict=True)}
    percents = sorted(round(100 * level, 6) for level in found.values())
    are_numbered = len(found) not in (1, 99) and percents == list(range(1, len(found) + 1))
    if not found or (are_numbered and not any(map(_FRACTION.fullmatch, found))):
        return None
    if "prediction" in names:
        found["prediction"] = 0.5  # what `predict` writes beside the quantiles
    if unknown := [name for name in names if name not in found]:
        raise ToolkitError(
            f"{request.name!r} mixes quantiles with {listed(unknown)}. {_HOW_TO_SAY}"
        )
    return tuple(found[name] for name in names)


def level_in(name: str) -> float | None:
    if match := _PERCENT_SIGN.fullmatch(name):
        return round(float(match[1]) / 100, 9)
    if match := _FRACTION.fullmatch(name):
        return float(match[1])
    match = _PERCENT.fullmatch(name)
    return round(_percent(match[1]) / 100, 9) if match else None


def _percent(digits: str) -> float:
    return float(digits.replace("_", ".").replace("p", "."))


def _per_mille(names: Sequence[str]) -> dict[str, float]:
    """Beside q975, q025 is 2.5% and no 25%."""
    found = {n: match[1] for n in names if (match := _PERCENT.fullmatch(n)) and len(match[1]) == 3}
    digits = {name: int(text) for name, text in found.items() if text.isdigit()}
    are_numbered = set(np.diff(sorted(digits.values()))) == {1}
    if are_numbered or max(digits.values(), default=0) <= 100:
        return {}
    return {name: number / 1000 for name, number in digits.items()}


def are_class_probabilities(table: Table, request: Request, observed: Array) -> bool:
    """Tell whether a list of columns is each class's probability."""
    columns = read_members(table, request)[0]
    columns = columns[~np.isnan(columns).all(axis=1)]
    totals = np.nansum(columns, axis=1)
    add_up = any(np.isclose(totals, whole, rtol=0.03).sum() > len(totals) / 2 for whole in (1, 100))
    are_shares = not ((columns < 0) | (columns > 1)).any()
    is_whole = not np.nan_to_num(observed % 1).any()
    return add_up or (are_shares and is_whole and levels_of(request) is None)


def needed(table: Table, request: Request) -> list[Outcomes]:
    """Read what a row must have: every quantile, but only one of an ensemble's members."""
    if levels_of(request) or not request.more_columns:
        return [Outcomes.read(table, name) for name in request.columns]
    return [Outcomes(Column(request.name), np.fmax.reduce(read_members(table, request)[0], axis=1))]


def read_distribution(table: Table, request: Request, rows: Array) -> Forecast:
    request.refuse_event_options("this is a score of distributions")
    (columns, code_notes), name = read_members(table, request), request.name
    columns = columns[rows]
    reading = ForecastColumn(name, request.columns, levels=levels_of(request) or ())
    if reading.levels:
        return replace(_quantiles(name, columns, reading.levels), reading=reading)
    notes = [f"{name!r} is a single number, whose CRPS is its absolute error."]
    if request.more_columns:
        _refuse_unnamed_quantiles(request, columns)
        count = len(request.columns)
        notes = [f"{name!r} is read as {count} members: {in_brief(request.columns)}."]
        notes += code_notes
    if short := int(np.isnan(columns).any(axis=1).sum()):
        notes.append(f"In {counted(short, 'row')} it lacks a member, and the others count.")
    return replace(_laid_out(name, columns, Members(), notes, slice(None)), reading=reading)


def _laid_out(
    name: str, columns: Array, layout: Layout, notes: list[str], used: Array | slice
) -> Forecast:
    def reread(others: Sequence[Outcomes]) -> Forecast:
        values = np.column_stack([each.values for each in others])
        return Forecast(name, np.sort(values[:, used]), layout=layout)

    return Forecast(name, np.sort(columns), layout=layout, notes=notes, reread=reread)


def issued(baseline: ForecastColumn, numbers: Array) -> Issued:
    features = {"ensemble mean": ensemble_mean(numbers)}
    if len(baseline.columns) == 1:
        return Issued(features, None)
    features["ensemble spread"] = np.ma.masked_invalid(numbers).std(axis=1, ddof=1).filled(np.nan)
    if not baseline.levels:
        return Issued(features, Members().at(np.sort(numbers), LEVELS))
    levels, first = np.unique(baseline.levels, return_index=True)
    return Issued(features, AtLevels(tuple(levels)).at(np.sort(numbers[:, first]), LEVELS))


def _refuse_unnamed_quantiles(request: Request, columns: Array) -> None:
    """Members change places from row to row. Those that were sorted are at least numbered."""
    numbers = sorted(int(n) for name in request.columns for n in re.findall(r"\d+", name)[-1:])
    are_numbered = len(numbers) == columns.shape[1] and set(np.diff(numbers)) == {1}
    steps = np.diff(columns[:, np.argsort(columns.sum(axis=0))])
    if len(columns) >= _FEWEST_TO_TELL and not are_numbered and (steps >= 0).all() and steps.any():
        raise ToolkitError(
            f"The columns of {request.name!r} are in one order in every row, as quantiles are. "
            f"{_HOW_TO_SAY} If they are members, number them, as in m1,m2,m3."
        )


def _quantiles(name: str, columns: Array, levels: Sequence[float]) -> Forecast:
    distinct, first, places = np.unique(levels, return_index=True, return_inverse=True)
    if (columns != columns[:, first[places]]).any():
        raise ToolkitError(f"{name!r} has different columns for one level. Name one forecast's.")
    columns, layout = columns[:, first], AtLevels(tuple(distinct.tolist()))
    notes = [f"{name!r} is read as quantiles at {listed(layout.levels, 25)}."]
    if (columns[:, 0] > columns[:, -1]).mean() > _MOST_REVERSED:
        raise ToolkitError(
            f"The quantiles of {name!r} often fall as the level rises. {_HOW_TO_SAY}"
        )
    if crossed := int((np.diff(columns) < 0).any(axis=1).sum()):
        notes.append(f"Its quantiles cross in {counted(crossed, 'row')}, and were put in order.")
    return _laid_out(name, columns, layout, notes, first)


_NOTICEABLE = 0.02
_FEWEST_LEVELS_FOR_TIES = 9


def by_row(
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
    found = bootstrap.statistics(lambda total: total(shares) / total(ones), (0, 1))
    return edges, [each.estimate() for each in found]


def tails(bootstrap: Bootstrap, layout: Layout, columns: Array, y: Array) -> dict[str, Resampled]:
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
    covered = [name for name in ("coverage_80", *scores) if name in scores and "coverage_" in name]
    said = []
    if covered:
        name = covered[0].removeprefix("coverage_")
        said.append(
            f"Its {name.replace('_to_', '% to ')}% interval holds {scores[covered[0]].value:.0%} "
            f"of the observations, ends included, and is {scores[f'width_{name}'].value:.3g} wide."
        )
    edges = layout.rank_edges(columns)
    ends = {"below": (edges[1], edges[1]), "above": (edges[-2], 1 - edges[-2])}
    for side, (level, due) in ends.items():
        excess = scores.get(f"excess_{side}")
        if excess and excess.sign and abs(excess.value) > _NOTICEABLE:
            end = "every member" if isinstance(layout, Members) else f"its {level:g} quantile"
            said.append(
                f"Too {'many' if excess.sign > 0 else 'few'} observations fall {side} {end}: "
                f"{due + excess.value:z.1%}, where {due:.1%} should."
            )
    return said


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

    def issued(self, baseline: ForecastColumn, numbers: Array) -> Issued:
        return issued(baseline, numbers)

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
        return needed(table, request)

    def read_forecasts(
        self, observed: Observed, requests: Sequence[Request], folds: Sequence[Fold] = ()
    ) -> list[Forecast]:
        return [read_distribution(observed.table, each, observed.rows) for each in requests]

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        bootstrap, y, layout = sample.bootstrap, sample.y, _layout(forecast)
        own = _half_crps(layout.summary(y, forecast.scored))
        usual = _half_crps(_KEPT.summary(y, sample.quantiles(_KEPT.levels)))
        found = {"crps_skill": bootstrap.skill(own, usual)}
        if _has_spread(forecast):
            found |= tails(bootstrap, layout, forecast.scored, y)
        return found | super().more_scores(sample, forecast)

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        levels = _shown_levels(forecast)
        means = by_row(y, _layout(forecast).at(forecast.scored, np.array(levels)), levels)
        return {name: mean_of(rows, ends) for name, rows, ends in means}

    def shown_apart(self) -> Collection[str]:
        return "excess_below", "excess_above"

    def references(self, sample: Sample, forecast: Forecast) -> list[ReferenceForecast]:
        levels = _shown_levels(forecast)
        means = by_row(sample.y, sample.quantiles(levels), levels)
        more = {name: float(np.average(rows, weights=sample.weights)) for name, rows, _ in means}
        pooled = "always forecasting the observations' own distribution"
        phrase = pooled if sample.is_pooled else sample.own_climatology
        quantiles, more = sample.quantiles(_KEPT.levels), {"crps_skill": 0.0, **more}
        return [ReferenceForecast("climatology", phrase, quantiles, more, layout=_KEPT)]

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
        are_chances = not request.levels and are_class_probabilities(
            table, request, table.numbers(target)
        )
        return None if are_chances else Distribution.default_fitness
    level = request.levels[0] if request.levels else level_in(request.column)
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
    return rank_histogram(sample.bootstrap, _layout(forecast), forecast.scored, sample.y)


def _half_crps(quantiles: Quantiles) -> Array:
    return np.asarray(quantiles.pinball @ quantiles.widths)
