"""Scores of numeric predictions."""

from typing import Any

import numpy as np

from toolkit import Errors, Quantiles


def se(e: Errors) -> Any:
    """Standard error: the root mean squared residual."""
    return np.sqrt(e.mean_square)


def mae(e: Errors) -> Any:
    """Mean absolute error."""
    return e.mean(np.abs(e.residuals))


def mape(e: Errors) -> Any:
    """Mean absolute error as a fraction of the target, over rows where that is not 0."""
    return e.mean(np.abs(e.residuals / e.observed), where=e.observed != 0)


def pinball(e: Errors, q: float = 0.5) -> Any:
    """Pinball loss, which is least at the quantile `q`."""
    return e.mean(np.maximum(-q * e.residuals, (1 - q) * e.residuals))


def crps(r: Quantiles) -> Any:
    """Continuous ranked probability score: twice the pinball loss, averaged over the levels."""
    return 2 * r.mean(r.pinball @ r.widths)


def brier(e: Errors) -> Any:
    """Brier score: the mean squared error of an event's probability."""
    return e.mean_square


def log_loss(e: Errors) -> Any:
    """Minus the mean log of the probability that was given to what happened."""
    given = np.where(e.observed == 1, e.predicted, 1 - e.predicted)
    return e.mean(-np.log(np.clip(given, np.finfo(float).eps, 1)))
