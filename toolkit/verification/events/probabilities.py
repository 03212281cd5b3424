"""Scores and diagrams of probabilities: Brier's and its parts, ROC area, and economic value."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from toolkit.arrays import Array
from toolkit.metrics.threshold import sweep
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.intervals import Bootstrap, Estimate, Resampled
from toolkit.reports.diagrams.performance import SUCCESS_RATIO
from toolkit.reports.diagrams.probabilities import reliability_diagram, roc_diagram, value_diagram
from toolkit.reports.report import Chart, Sheet, cell_text
from toolkit.verification.forecasts import Forecast

HEADLINE = ("brier", "brier_skill", "roc_area")
_BINS = 10
_MOST_ISSUED_VALUES = 21  # 0 to 100% in steps of 5
_DIGITS = 9  # 1 − 0.7 is the forecast 0.3
_COST_LOSS_RATIOS = np.r_[0.005, 0.01, np.arange(1, 50) / 50]


def scores(bootstrap: Bootstrap, data: Dataset, forecast: Forecast) -> dict[str, Resampled]:
    """Any scale has a ROC area, and probabilities have the rest."""
    found = {}
    if forecast.probabilities is not None:
        found = _brier_scores(bootstrap, 1.0 * data.y, forecast.probabilities)
    if forecast.probabilities is not None or forecast.values is not None:
        found["roc_area"] = _roc_area(bootstrap, data, _ranked(forecast))
    return found


def of_climatology(data: Dataset) -> dict[str, float]:
    """The scores of always giving the event's rate as its probability."""
    rate = float(np.average(data.y, weights=data.weights))
    return {"brier": rate * (1 - rate), "brier_skill": 0.0, "roc_area": 0.5}


def remark(found: Mapping[str, Estimate]) -> str:
    brier, skill = cell_text(found["brier"]), cell_text(found["brier_skill"])
    return f"Its probabilities have a Brier score of {brier}, and a skill of {skill}."


def _ranked(forecast: Forecast) -> Array:
    """Values that rise towards the event."""
    if forecast.probabilities is not None:
        return forecast.probabilities
    return forecast.scored if forecast.values is None else forecast.direction * forecast.values


def _brier_scores(bootstrap: Bootstrap, events: Array, chances: Array) -> dict[str, Resampled]:
    """Reliability − resolution + uncertainty is the Brier score, exactly.

    Where probabilities are binned, what they resolve within a bin counts as resolution.
    """
    ones, members = np.ones(len(events)), _one_hot(_bins(chances))

    def brier(total: Any) -> Any:
        return total((chances - events) ** 2) / total(ones)

    def uncertainty(total: Any) -> Any:
        rate = total(events) / total(ones)
        return rate * (1 - rate)

    def reliability(total: Any) -> Any:
        excess = total(_scaled(members, chances - events))
        return np.nan_to_num(excess**2 / total(members), posinf=0).sum(axis=1) / total(ones)

    return {
        "brier": bootstrap.statistic(brier, (0, 1)),
        "brier_skill": bootstrap.statistic(lambda t: 1 - brier(t) / uncertainty(t), (-np.inf, 1)),
        "reliability": bootstrap.statistic(reliability, (0, 1)),
        "resolution": bootstrap.statistic(lambda t: reliability(t) + uncertainty(t) - brier(t)),
        "uncertainty": bootstrap.statistic(uncertainty, (0, 0.25)),
    }


def _roc_area(bootstrap: Bootstrap, data: Dataset, values: Array) -> Resampled:
    """The chance that an event outranks a non-event. Draws use DeLong's ranks."""
    weights = np.ones(len(values)) if data.weights is None else data.weights
    events, level = 1.0 * data.y, np.unique(values, return_inverse=True)[1]
    with np.errstate(all="ignore"):
        yes, no = (np.bincount(level, weights * each) for each in (events, 1 - events))
        beats = np.nan_to_num((np.cumsum(no) - no / 2) / no.sum())[level]
        is_beaten = np.nan_to_num(1 - (np.cumsum(yes) - yes / 2) / yes.sum())[level]
        area = np.sum(weights * events * beats) / yes.sum()

    def formula(total: Any) -> Any:
        by_events = total(events * beats) / total(events)
        return by_events + total((1 - events) * is_beaten) / total(1 - events) - area

    return bootstrap.statistic(formula, (0, 1))


def _economic_value(bootstrap: Bootstrap, events: Array, chances: Array) -> list[Estimate]:
    """At each cost/loss ratio, for a user who takes the probabilities at face value."""
    ratios = _COST_LOSS_RATIOS
    exceeded = np.searchsorted(ratios, chances.round(_DIGITS))
    members = _one_hot(exceeded, len(ratios) + 1)

    def formula(total: Any) -> Any:
        rows, losses = (np.cumsum(total(m), axis=1) for m in (members, _scaled(members, events)))
        all_rows, all_losses = rows[:, -1:], losses[:, -1:]
        expense = ratios * (all_rows - rows[:, :-1]) + losses[:, :-1]
        without_forecast = np.minimum(ratios * all_rows, all_losses)
        return (without_forecast - expense) / (without_forecast - ratios * all_losses)

    return [each.estimate() for each in bootstrap.statistics(formula, (-np.inf, 1))]


def parts(
    bootstrap: Bootstrap, data: Dataset, forecasts: Sequence[Forecast]
) -> list[Sheet | Chart]:
    """The diagrams of the first forecast's probabilities, and the numbers behind them."""
    chances, events = forecasts[0].probabilities, 1.0 * data.y
    if chances is None:
        return []
    found = _reliability(bootstrap, data, chances)
    if not np.ptp(events):
        return found
    sweeps, values = {}, {}
    for each in forecasts:
        acted_on = each.scored if each.probabilities is None else each.probabilities
        sweeps[each.name] = sweep(events, _ranked(each), data.weights)[1]
        values[each.name] = _economic_value(bootstrap, events, acted_on)
    rows = [
        {"forecast": name, "cost/loss": ratio, "value": estimate}
        for name, estimates in values.items()
        for ratio, estimate in zip(_COST_LOSS_RATIOS, estimates, strict=True)
    ]
    sheet = Sheet("value", "Economic value", rows, shown=False)
    return [*found, roc_diagram(sweeps), value_diagram(_COST_LOSS_RATIOS, values), sheet]


def _reliability(bootstrap: Bootstrap, data: Dataset, chances: Array) -> list[Sheet | Chart]:
    weights = np.ones(len(chances)) if data.weights is None else data.weights
    bins = _bins(chances)
    used = np.flatnonzero(np.bincount(bins, weights))
    stated = np.bincount(bins, weights * chances)[used] / np.bincount(bins, weights)[used]
    cases = np.bincount(bins)[used]
    # A bin is a yes/no forecast, and the frequency in it is that forecast's success ratio.
    followed = [bootstrap.score(SUCCESS_RATIO, 1.0 * (bins == each)).estimate() for each in used]
    rows = [
        {"probability": probability, "observed": frequency, "cases": int(count)}
        for probability, frequency, count in zip(stated, followed, cases, strict=True)
    ]
    chart = reliability_diagram(stated, followed, cases, float(np.average(data.y, weights=weights)))
    return [chart, Sheet("reliability", "Reliability", rows, shown=False)]


def _bins(chances: Array) -> Array:
    """A bin for each value, if they are as few as forecasters issue, and otherwise tenths."""
    rounded = chances.round(_DIGITS)
    issued, bins = np.unique(rounded, return_inverse=True)
    if len(issued) <= _MOST_ISSUED_VALUES:
        return bins
    return np.searchsorted(np.arange(1, _BINS) / _BINS, rounded, side="right")


def _one_hot(bins: Array, count: int | None = None) -> Any:
    shape = (len(bins), count or bins.max() + 1)
    return sparse.csr_array((np.ones(len(bins)), (np.arange(len(bins)), bins)), shape)


def _scaled(members: Any, values: Array) -> Any:
    return members.multiply(values[:, np.newaxis]).tocsr()
