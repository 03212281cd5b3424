"""The built-in scores. An undefined one is NaN: no denominator gets an epsilon."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from os import PathLike
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote

import numpy as np

from toolkit import (
    Array,
    CategoryScore,
    CategoryTable,
    Contingency,
    Errors,
    ErrorScore,
    Fitness,
    Fractions,
    NeighbourhoodScore,
    ProbabilityScore,
    Quantiles,
    QuantileScore,
    TableScore,
    ToolkitError,
    Value,
    hookimpl,
    place_of,
)

if TYPE_CHECKING:
    from pandas import DataFrame

_TITLES = {
    "frc": "proportion correct",
    "csi": "critical success index",
    "hss": "Heidke skill score",
    "ets": "equitable threat score",
    "pss": "Peirce skill score",
    "sedi": "symmetric extremal dependence index",
    "f1": "F1 score",
    "mcc": "Matthews correlation",
    "value": "relative economic value",
    "pod": "probability of detection",
    "far": "false alarm ratio",
    "pofd": "probability of false detection",
    "bias": "frequency bias",
    "gerrity": "Gerrity skill score",
    "kappa": "weighted kappa",
    "cost": "mean cost",
    "se": "root mean square error",
    "mae": "mean absolute error",
    "mape": "mean absolute relative error",
    "pinball": "quantile loss",
    "rmse": "root mean square error",
    "nse": "Nash–Sutcliffe efficiency",
    "kge": "Kling–Gupta efficiency",
    "kge2012": "modified Kling–Gupta efficiency",
    "kge_r": "correlation",
    "kge_alpha": "ratio of standard deviations",
    "kge_gamma": "ratio of coefficients of variation",
    "kge_beta": "ratio of means",
    "pbias": "percent bias",
    "crps": "continuous ranked probability score",
    "brier": "Brier score",
    "log_loss": "logarithmic loss",
    "fss": "fractions skill score",
}

_POWERS = {"linear": 1, "quadratic": 2}


class _ShownAsRmse(ErrorScore):
    """`se` is the paper's name, which specs, saved models and JSON keep."""

    @property
    def label(self) -> str:
        return "rmse"


@hookimpl
def toolkit_fitness() -> Iterator[Fitness]:
    return map(_with_title, _scores())


def _with_title(score: Fitness) -> Fitness:
    return replace(score, title=_TITLES[score.name], parts=tuple(map(_with_title, score.parts)))


def _scores() -> Iterator[Fitness]:
    yield TableScore("frc", frc, range=(0, 1), for_categories=frc_of_categories)
    yield TableScore("csi", csi, range=(0, 1), headline=True)
    yield TableScore("hss", hss, range=(-1, 1), headline=True, for_categories=hss_of_categories)
    yield TableScore("ets", ets, range=(-1 / 3, 1))
    yield TableScore("pss", pss, range=(-1, 1), for_categories=pss_of_categories)
    yield TableScore("sedi", sedi, range=(-1, 1))
    yield TableScore("f1", f1, range=(0, 1))
    yield TableScore("mcc", mcc, range=(-1, 1), for_categories=mcc_of_categories)
    yield TableScore("value", value, range=(-inf, 1), needs_input=True)
    yield TableScore("pod", pod, range=(0, 1), headline=True)
    yield TableScore("far", far, range=(0, 1), greater_is_better=False, headline=True)
    yield TableScore("pofd", pofd, range=(0, 1), greater_is_better=False)
    yield TableScore("bias", bias, range=(0, inf), ideal=1, headline=True)
    yield CategoryScore("gerrity", gerrity, range=(-1, 1), ordered=True, headline=True)
    yield CategoryScore("kappa", kappa, range=(-1, 1), ordered=True)
    yield CostScore("cost", cost, greater_is_better=False, needs_input=True)
    yield _ShownAsRmse("se", se, range=(0, inf), squared=True, headline=True)
    yield ErrorScore("mae", mae, range=(0, inf), loss="absolute", headline=True)
    yield ErrorScore("mape", mape, range=(0, inf), loss="relative")
    yield ErrorScore("pinball", pinball, range=(0, inf), loss="quantile", needs_input=True)
    yield ErrorScore("rmse", se, range=(0, inf), squared=True, needs_input=True)
    yield from _efficiencies()
    yield QuantileScore("crps", crps, range=(0, inf), headline=True)
    yield ProbabilityScore("brier", brier, range=(0, 1), squared=True, headline=True)
    yield ProbabilityScore("log_loss", log_loss, range=(0, inf), headline=True)
    yield NeighbourhoodScore("fss", fss, range=(0, 1))


def _efficiencies() -> Iterator[Fitness]:
    efficiency = partial(ErrorScore, range=(-inf, 1), greater_is_better=True)
    part = partial(ErrorScore, range=(0, inf), ideal=1, needs_input=True)
    r = efficiency("kge_r", correlation, range=(-1, 1), needs_input=True)
    alpha = part("kge_alpha", deviation_ratio)
    gamma = part("kge_gamma", variation_ratio, range=(-inf, inf))
    beta = part("kge_beta", mean_ratio, range=(-inf, inf))
    yield efficiency("nse", nse, loss="squared")
    yield efficiency("kge", kge, parts=(r, alpha, beta))
    yield efficiency("kge2012", kge2012, parts=(r, gamma, beta), needs_input=True)
    yield from (r, alpha, gamma, beta)
    yield ErrorScore("pbias", pbias, ideal=0)


# Scores of yes/no forecasts.


def frc(t: Contingency) -> Value:
    """Fraction correct, or accuracy."""
    return (t.hits + t.correct_negatives) / t.total


def csi(t: Contingency) -> Value:
    """Critical success index, or threat score."""
    return t.hits / (t.hits + t.misses + t.false_alarms)


def hss(t: Contingency) -> Value:
    """Heidke skill score, or Cohen's kappa."""
    yes, no = _forecast_totals(t)
    return 2 * _determinant(t) / (t.events * no + t.non_events * yes)


def ets(t: Contingency) -> Value:
    """Equitable threat score, or Gilbert skill score."""
    return _determinant(t) / (_determinant(t) + (t.misses + t.false_alarms) * t.total)


def pss(t: Contingency) -> Value:
    """Peirce skill score, or true skill statistic."""
    return pod(t) - pofd(t)


def sedi(t: Contingency) -> Value:
    """Symmetric extremal dependence index."""
    against = np.log(pofd(t)) + np.log1p(-pod(t))
    in_favour = np.log(pod(t)) + np.log1p(-pofd(t))
    # The formula is 0/0 for a perfect forecast, which must still rank best.
    return np.where(pss(t) == 1, 1.0, (against - in_favour) / (against + in_favour))


def f1(t: Contingency) -> Value:
    """F1 score, which picks the same rule as CSI."""
    return 2 * t.hits / (2 * t.hits + t.misses + t.false_alarms)


def mcc(t: Contingency) -> Value:
    """Matthews correlation coefficient."""
    yes, no = _forecast_totals(t)
    return _determinant(t) / np.sqrt(yes * no * t.events * t.non_events)


def value(t: Contingency, cost_loss: float = 0.1) -> Value:
    """Relative economic value, where protecting costs `cost_loss` of the loss."""
    if not 0 < cost_loss < 1:
        raise ToolkitError(f"value: cost_loss must be above 0 and below 1, not {cost_loss}.")
    expense = cost_loss * (t.hits + t.false_alarms) + t.misses
    without_forecast = np.minimum(cost_loss * t.total, t.events)
    return (without_forecast - expense) / (without_forecast - cost_loss * t.events)


def pod(t: Contingency) -> Value:
    """Probability of detection, or recall."""
    return t.hits / t.events


def far(t: Contingency) -> Value:
    """False alarm ratio: the share of warnings that were wrong."""
    return t.false_alarms / (t.hits + t.false_alarms)


def pofd(t: Contingency) -> Value:
    """False alarm rate: the share of non-events that got a warning."""
    return t.false_alarms / t.non_events


def bias(t: Contingency) -> Value:
    """Frequency bias: warnings for each event."""
    return (t.hits + t.false_alarms) / t.events


def _determinant(t: Contingency) -> Value:
    return t.hits * t.correct_negatives - t.false_alarms * t.misses


def _forecast_totals(t: Contingency) -> tuple[Value, Value]:
    return t.hits + t.false_alarms, t.misses + t.correct_negatives


# Scores of forecasts of classes. Tables have forecasts in rows and observations in columns.


def frc_of_categories(t: CategoryTable) -> Value:
    """Fraction correct, among several classes."""
    return t.hits.sum(axis=-1) / t.total


def hss_of_categories(t: CategoryTable) -> Value:
    """Heidke skill score, among several classes."""
    chance = _agreement(t.forecast, t.observed)
    return (frc_of_categories(t) - chance) / (1 - chance)


def pss_of_categories(t: CategoryTable) -> Value:
    """Peirce skill score, among several classes."""
    return (frc_of_categories(t) - _agreement(t.forecast, t.observed)) / (
        1 - _agreement(t.observed, t.observed)
    )


def mcc_of_categories(t: CategoryTable) -> Value:
    """Matthews correlation coefficient, among several classes."""
    spreads = (1 - _agreement(t.forecast, t.forecast)) * (1 - _agreement(t.observed, t.observed))
    return (frc_of_categories(t) - _agreement(t.forecast, t.observed)) / np.sqrt(spreads)


def gerrity(t: CategoryTable) -> Value:
    """Gerrity's score of ordered classes: the mean Peirce score of the cuts between them."""
    cuts = t.by_cut()
    observed_on_both_sides = np.minimum(cuts.events, cuts.non_events) > 1e-12 * cuts.total
    scores = np.where(observed_on_both_sides, pss(cuts), 0)
    return scores.sum(axis=-1) / observed_on_both_sides.sum(axis=-1)


def kappa(t: CategoryTable, weights: str = "quadratic") -> Value:
    """Cohen's weighted kappa of ordered classes, where a miss by more classes counts for more."""
    if weights not in _POWERS:
        raise ToolkitError(f"kappa: weights must be linear or quadratic, not {weights!r}.")
    distances = np.abs(np.subtract.outer(range(t.size), range(t.size))) ** _POWERS[weights]
    by_chance = (t.forecast @ distances * t.observed).sum(axis=-1) / t.total**2
    return 1 - t.mean(distances) / by_chance


def _agreement(first: Value, second: Value) -> Value:
    """The chance that independent draws from two sets of class counts agree."""
    return (first * second).sum(axis=-1) / (first.sum(axis=-1) * second.sum(axis=-1))


# A matrix of costs as a score. It is kept as text, so a saved model needs no other file.


def cost(t: CategoryTable, matrix: str | None = None, labels: str | None = None) -> Value:
    """The mean cost of a case, from a matrix with forecasts in rows and observations in columns."""
    if matrix is None:
        return t.mean(1 - np.eye(t.size))
    costs = _parse_matrix(matrix)
    if len(costs) != t.size:
        raise ToolkitError(
            f"The cost matrix is for {len(costs)} classes, and there are {list(t.labels)}."
        )
    if labels is not None:
        places = [place_of(unquote(label), t.labels) for label in labels.split("|")]
        costs[np.ix_(places, places)] = costs.copy()
    return t.mean(costs)


@dataclass(frozen=True)
class CostScore(CategoryScore):
    """The score `cost`, which turns whatever matrix it is given into text."""

    def configured(self, **options: object) -> Self:
        """`matrix` is a file, an array, a data frame, or text such as 0/1/4|1/0/1|2/1/0."""
        import pandas as pd  # slow, and this module is loaded with any plugin

        self.check_keys(options)
        given = options.get("matrix")
        if isinstance(given, str | PathLike) and "|" not in str(given):
            given = _read_matrix(given)
        if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
            labels = list(given.columns)
            if not isinstance(given.index, pd.RangeIndex):
                given = given.iloc[np.argsort([place_of(row, labels) for row in given.index])]
            options["labels"] = "|".join(quote(str(label), safe="") for label in labels)
        if given is not None:
            rows = _parse_matrix(given) if isinstance(given, str) else _square_matrix(given)
            options["matrix"] = "|".join("/".join(map(_format_cost, row)) for row in rows)
        changed = super().configured(**options)
        is_by_position = "matrix" in changed.arguments and "labels" not in changed.arguments
        return replace(changed, ordered=is_by_position)


def _read_matrix(path: str | PathLike[str]) -> "DataFrame":
    import pandas as pd

    from toolkit.experiment import ReadOptions, read_table  # slow, and seldom needed

    cells = read_table(path, ReadOptions(header=0)).cells()
    rows, columns = cells.shape
    corner = pd.to_numeric(cells.iloc[:1, 0], errors="coerce").isna().all()
    if rows == columns and not corner:
        return pd.DataFrame(cells.to_numpy())
    body, labels = cells.to_numpy()[1:], cells.to_numpy()[0]
    if rows == columns:
        return pd.DataFrame(body[:, 1:], body[:, 0], labels[1:])
    return pd.DataFrame(body, columns=labels)


def _parse_matrix(text: str) -> Array:
    return _square_matrix([row.split("/") for row in text.split("|")])


def _square_matrix(matrix: object) -> Array:
    try:
        costs = np.array(np.char.replace(np.array(matrix, dtype=str), ",", "."), dtype=np.float64)
    except ValueError as error:
        raise ToolkitError(f"The cost matrix must be a square of numbers: {error}.") from error
    if costs.ndim != 2 or len(costs) != costs.shape[1] or not np.isfinite(costs).all():
        raise ToolkitError(f"The cost matrix must be a square of numbers, not {costs.tolist()}.")
    return costs


def _format_cost(number: float) -> str:
    return np.format_float_positional(number, trim="-")


# Scores of numbers, quantiles and probabilities.


def se(e: Errors) -> Value:
    """Standard error: the root mean squared residual."""
    return np.sqrt(e.mean_square)


def mae(e: Errors) -> Value:
    """Mean absolute error."""
    return e.mean(np.abs(e.residuals))


def mape(e: Errors) -> Value:
    """Mean absolute error as a fraction of the target, over rows where that is not 0."""
    return e.mean(np.abs(e.residuals / e.observed), where=e.observed != 0)


def pinball(e: Errors, q: float = 0.5) -> Value:
    """Pinball loss, which is least at the quantile `q`."""
    return e.mean(np.maximum(-q * e.residuals, (1 - q) * e.residuals))


def crps(r: Quantiles) -> Value:
    """Continuous ranked probability score: twice the pinball loss, averaged over the levels."""
    return 2 * r.mean(r.pinball @ r.widths)


def brier(e: Errors) -> Value:
    """Brier score: the mean squared error of an event's probability."""
    return e.mean_square


def log_loss(e: Errors) -> Value:
    """Minus the mean log of the probability that was given to what happened."""
    given = np.where(e.observed == 1, e.predicted, 1 - e.predicted)
    return e.mean(-np.log(np.clip(given, np.finfo(float).eps, 1)))


# The scores of hydrology: Nash–Sutcliffe, Kling–Gupta with its parts, and percent bias.


def nse(e: Errors) -> Array | float:
    """Nash–Sutcliffe efficiency: the share of the observed variance that is explained."""
    return _without_rounding(1 - e.mean_square / e.observed_variance)


def kge(e: Errors) -> Array | float:
    """Kling–Gupta efficiency (Gupta et al. 2009), of correlation, variability and bias."""
    return _closeness_to_one(correlation(e), deviation_ratio(e), mean_ratio(e))


def kge2012(e: Errors) -> Array | float:
    """Kling–Gupta efficiency with variability relative to the mean (Kling et al. 2012)."""
    return _closeness_to_one(correlation(e), variation_ratio(e), mean_ratio(e))


def correlation(e: Errors) -> Array | float:
    """Pearson's correlation, taken as 0 for a constant forecast."""
    pearson = e.covariance / np.sqrt(e.observed_variance) / np.sqrt(e.predicted_variance)
    return np.where(deviation_ratio(e) == 0, 0.0, np.clip(pearson, -1, 1))


def deviation_ratio(e: Errors) -> Array | float:
    """The predicted standard deviation over the observed one."""
    return np.sqrt(e.predicted_variance / e.observed_variance)


def variation_ratio(e: Errors) -> Array | float:
    """The predicted coefficient of variation over the observed one."""
    return deviation_ratio(e) / mean_ratio(e)


def mean_ratio(e: Errors) -> Array | float:
    """The predicted mean over the observed one."""
    return e.predicted_mean / e.observed_mean


def pbias(e: Errors) -> Array | float:
    """Percent bias, which is positive if the predictions are too high."""
    return 100 * _without_rounding(mean_ratio(e) - 1)


def _closeness_to_one(*parts: Array | float) -> Array | float:
    return 1 - np.sqrt(sum((part - 1) ** 2 for part in parts))


def _without_rounding(share: Array | float) -> Array:
    """Make the mean of the observations score 0, and not 2e-15."""
    return np.where(np.abs(share) < 1e-9, 0.0, share)


# Scores of neighbourhoods on a grid.


def fss(f: Fractions) -> Value:
    """Fractions skill score, on a grid, in squares of `window` cells a side."""
    return 2 * f.products / (f.forecast_squares + f.observed_squares)
