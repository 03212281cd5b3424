"""Scores of yes/no forecasts. An undefined one is NaN: no denominator gets an epsilon."""

import numpy as np

from toolkit import Contingency, ToolkitError, Value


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
