"""Scores and diagrams of probabilities: Brier's and its parts, ROC area, and economic value."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from toolkit.core.arrays import Array, Value
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.thresholds import sweep
from toolkit.data.forecasts import Forecast
from toolkit.reports.class_charts import (
    SUCCESS_RATIO,
    reliability_diagram,
    roc_diagram,
    value_diagram,
)
from toolkit.reports.report import Chart, Sheet
from toolkit.targets.class_columns import Labels
from toolkit.verification.bootstrap import Bootstrap, Resampled, Total
from toolkit.verification.target import Sample

HEADLINE = ("brier", "brier_skill", "roc_area")
_BINS = 10
_MOST_ISSUED_VALUES = 21  # 0 to 100% in steps of 5
_DIGITS = 9  # 1 − 0.7 is the forecast 0.3
_COST_LOSS_RATIOS = np.r_[0.005, 0.01, np.arange(1, 50) / 50]


def scores(sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
    """Any scale has a ROC area, and probabilities have the rest."""
    by_name = {}
    if forecast.probabilities is not None:
        by_name = _brier_scores(sample, forecast.probabilities)
    if forecast.probabilities is not None or forecast.values is not None:
        by_name["roc_area"] = _roc_area(sample, _ranked(forecast))
    return by_name


def base_rates(sample: Sample) -> Array:
    """Give each row the event's usual rate, which has the Brier score of the true one."""
    if sample.usual and sample.usual.probabilities is not None:
        return sample.usual.probabilities
    return np.clip(sample.fair(sample.means(sample.y), sample.y, power=2), 0, 1)


def of_climatology(sample: Sample) -> dict[str, float]:
    """Score the base rates as probabilities."""
    brier = float(np.average((base_rates(sample) - sample.y) ** 2, weights=sample.weights))
    area = 0.5
    if not sample.is_pooled:
        both = sample.means(sample.y), sample.means_elsewhere(sample.y)
        area = float(np.mean([_roc_area(sample, rates.round(_DIGITS)).value for rates in both]))
    return {"brier": brier, "brier_skill": 0.0, "roc_area": area}


def _ranked(forecast: Forecast) -> Array:
    """Values that rise towards the event."""
    if forecast.probabilities is not None:
        return forecast.probabilities
    return forecast.scored if forecast.values is None else forecast.direction * forecast.values


def _brier_scores(sample: Sample, chances: Array) -> dict[str, Resampled]:
    """Reliability − resolution + uncertainty is the Brier score, exactly.

    Where probabilities are binned, what they resolve within a bin counts as resolution.
    """
    bootstrap, events = sample.bootstrap, 1.0 * sample.y
    ones, members = np.ones(len(events)), _one_hot(_bins(chances))

    def brier(total: Total) -> Value:
        return total((chances - events) ** 2) / total(ones)

    def uncertainty(total: Total) -> Value:
        rate = total(events) / total(ones)
        return rate * (1 - rate)

    def reliability(total: Total) -> Value:
        excess = total(_scaled(members, chances - events))
        return np.nan_to_num(excess**2 / total(members), posinf=0).sum(axis=1) / total(ones)

    usual = (base_rates(sample) - events) ** 2
    return {
        "brier": bootstrap.statistic(brier, (0, 1)),
        "brier_skill": bootstrap.skill((chances - events) ** 2, usual, sample.doubt),
        "reliability": bootstrap.statistic(reliability, (0, 1)),
        "resolution": bootstrap.statistic(lambda t: reliability(t) + uncertainty(t) - brier(t)),
        "uncertainty": bootstrap.statistic(uncertainty, (0, 0.25)),
    }


def _roc_area(sample: Sample, values: Array) -> Resampled:
    """The chance that an event outranks a non-event. Draws use DeLong's ranks."""
    weights = np.ones(len(values)) if sample.weights is None else sample.weights
    events, level = 1.0 * sample.y, np.unique(values, return_inverse=True)[1]
    with np.errstate(all="ignore"):
        yes, no = (np.bincount(level, weights * in_class) for in_class in (events, 1 - events))
        beats = np.nan_to_num((np.cumsum(no) - no / 2) / no.sum())[level]
        is_beaten = np.nan_to_num(1 - (np.cumsum(yes) - yes / 2) / yes.sum())[level]
        area = np.sum(weights * events * beats) / yes.sum()

    def formula(total: Total) -> Value:
        by_events = total(events * beats) / total(events)
        return by_events + total((1 - events) * is_beaten) / total(1 - events) - area

    return sample.bootstrap.statistic(formula, (0, 1))


def _economic_value(bootstrap: Bootstrap, events: Array, chances: Array) -> list[Estimate]:
    """At each cost/loss ratio, for a user who takes the probabilities at face value."""
    ratios = _COST_LOSS_RATIOS
    exceeded = np.searchsorted(ratios, chances.round(_DIGITS))
    members = _one_hot(exceeded, len(ratios) + 1)

    def formula(total: Total) -> Value:
        rows, losses = (np.cumsum(total(m), axis=1) for m in (members, _scaled(members, events)))
        all_rows, all_losses = rows[:, -1:], losses[:, -1:]
        expense = ratios * (all_rows - rows[:, :-1]) + losses[:, :-1]
        without_forecast = np.minimum(ratios * all_rows, all_losses)
        return (without_forecast - expense) / (without_forecast - ratios * all_losses)

    return [value.estimate() for value in bootstrap.statistics(formula, (-np.inf, 1))]


def parts(sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
    """The diagrams of the first forecast's probabilities, and the numbers behind them."""
    chances, events = forecasts[0].probabilities, 1.0 * sample.y
    if chances is None:
        return []
    reliability = _reliability(sample, chances)
    if not np.ptp(events):
        return reliability
    sweeps, values = {}, {}
    for forecast in forecasts:
        acted_on = forecast.scored if forecast.probabilities is None else forecast.probabilities
        sweeps[forecast.name] = sweep(events, _ranked(forecast), sample.weights)[1]
        values[forecast.name] = _economic_value(sample.bootstrap, events, acted_on)
    rows = [
        {"forecast": name, "cost/loss": ratio, "value": estimate}
        for name, estimates in values.items()
        for ratio, estimate in zip(_COST_LOSS_RATIOS, estimates, strict=True)
    ]
    sheet = Sheet("value", "Economic value", rows, shown=False)
    return [*reliability, roc_diagram(sweeps), value_diagram(_COST_LOSS_RATIOS, values), sheet]


def _reliability(sample: Sample, chances: Array) -> list[Sheet | Chart]:
    weights = np.ones(len(chances)) if sample.weights is None else sample.weights
    bins = _bins(chances)
    used = np.flatnonzero(np.bincount(bins, weights))
    stated = np.bincount(bins, weights * chances)[used] / np.bincount(bins, weights)[used]
    cases = np.bincount(bins)[used]
    # A bin is a yes/no forecast, and the frequency in it is that forecast's success ratio.
    followed = [
        sample.bootstrap.score(SUCCESS_RATIO, 1.0 * (bins == number)).estimate() for number in used
    ]
    rows = [
        {"probability": probability, "observed": frequency, "cases": int(count)}
        for probability, frequency, count in zip(stated, followed, cases, strict=True)
    ]
    chart = reliability_diagram(
        stated, followed, cases, float(np.average(sample.y, weights=weights))
    )
    return [chart, Sheet("reliability", "Reliability", rows, shown=False)]


def _bins(chances: Array) -> Array:
    """A bin for each value, if they are as few as forecasters issue, and otherwise tenths."""
    rounded = chances.round(_DIGITS)
    if len(issued := np.unique(rounded)) <= _MOST_ISSUED_VALUES:
        return np.searchsorted(issued, rounded)
    return np.searchsorted(np.arange(1, _BINS) / _BINS, rounded, side="right")


def _one_hot(bins: Array, count: int | None = None) -> sparse.csr_array:
    shape = (len(bins), count or bins.max() + 1)
    return sparse.csr_array((np.ones(len(bins)), (np.arange(len(bins)), bins)), shape)


def _scaled(members: sparse.csr_array, values: Array) -> sparse.csr_array:
    return members.multiply(values[:, np.newaxis]).tocsr()


CLASS_HEADLINE = ("rps", "rps_skill")


def class_rates(sample: Sample, count: int) -> Array:
    """Give each row the classes' usual rates, which have the Brier score of the true ones."""
    if sample.usual and sample.usual.probabilities is not None:
        return sample.usual.probabilities
    outcomes = np.eye(count)[sample.y.astype(np.intp)]
    return sample.fair(np.column_stack(list(map(sample.means, outcomes.T))), outcomes, power=2)


def class_scores(sample: Sample, classes: Labels, chances: Array) -> dict[str, Resampled]:
    usual = dict(_losses(sample, classes, class_rates(sample, len(classes.labels))))
    by_name: dict[str, Resampled] = {}
    for name, losses in _losses(sample, classes, chances):
        by_name[name] = sample.bootstrap.mean(losses, (0, 1 if name == "rps" else 2))
        by_name[f"{name}_skill"] = sample.bootstrap.skill(losses, usual[name], sample.doubt)
    return by_name


def class_climatology(sample: Sample, classes: Labels) -> dict[str, float]:
    """Score the base rates as probabilities."""
    by_name: dict[str, float] = {}
    for name, losses in _losses(sample, classes, class_rates(sample, len(classes.labels))):
        by_name |= {name: float(np.average(losses, weights=sample.weights)), f"{name}_skill": 0.0}
    return by_name


def _losses(sample: Sample, classes: Labels, chances: Array) -> Iterator[tuple[str, Array]]:
    """Both are Brier scores of several events: a mean over the cuts, and a sum over the classes."""
    errors = chances - np.eye(len(classes.labels))[sample.y.astype(np.intp)]
    if classes.ordered:
        yield "rps", (errors.cumsum(axis=1)[:, :-1] ** 2).mean(axis=1)
    yield "brier", (errors**2).sum(axis=1)
