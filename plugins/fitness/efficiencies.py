"""The scores of hydrology: Nash–Sutcliffe, Kling–Gupta with its parts, and percent bias."""

import numpy as np

from toolkit import Array, Errors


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
    found = e.covariance / np.sqrt(e.observed_variance) / np.sqrt(e.predicted_variance)
    return np.where(deviation_ratio(e) == 0, 0.0, np.clip(found, -1, 1))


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
