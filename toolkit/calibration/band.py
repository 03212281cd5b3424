"""Quantiles of the observation given the simulated value, and their check on held-out rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.fitness.resampling import Estimate
from toolkit.data.distributions import quantile_name

_MOST_BINS = 10
_ERRORS_IN_A_TAIL = 5  # of each bin, at least
_MOST_WIDENING = 3
_RESAMPLES = 1_000


def predict_quantiles(
    observed: Array, simulated: Array, rows: Array, levels: Sequence[float]
) -> Array:
    """Give every row a quantile at each level, from the errors of like values among `rows`.

    A model's errors drift over the years. So the quantiles are spread as far as those of each half
    of `rows` must be, to hold the other half.
    """
    quantiles = _quantiles_of_like_values(observed, simulated, rows, [0.5, *levels])
    median, quantiles = np.hsplit(quantiles, [1])
    spread = median + _widening(observed, simulated, rows) * (quantiles - median)
    return np.asarray(spread.clip(0) if observed[rows].min() >= 0 else spread)


def _widening(observed: Array, simulated: Array, rows: Array) -> float:
    """Find the factor with which a 90% band from either half of the rows holds 90% of the other."""
    first, second = np.array_split(rows, 2)
    factors = []
    for known, new in ((first, second), (second, first)):
        band = _quantiles_of_like_values(observed, simulated, known, [0.05, 0.5, 0.95])
        low, median, high = band[new].T
        misses = observed[new] - median
        reaches = np.where(misses < 0, low, high) - median
        factors.append(np.divide(misses, reaches, out=np.zeros(len(new)), where=reaches != 0))
    return float(np.clip(np.quantile(np.concatenate(factors), 0.9), 1, _MOST_WIDENING))


def _quantiles_of_like_values(
    observed: Array, simulated: Array, rows: Array, levels: Sequence[float]
) -> Array:
    """Take quantiles of the errors in bins of the simulated value, and interpolate between bins.

    Errors are first divided by a straight line through their typical size. That carries their
    growth within a bin, and beyond the greatest value that was calibrated on.
    """
    known, errors = simulated[rows], observed[rows] - simulated[rows]
    tail = min(min(levels), 1 - max(levels), 0.05)
    count = int(np.clip(len(rows) * tail / _ERRORS_IN_A_TAIL, 1, _MOST_BINS))
    edges = np.quantile(known, np.arange(1, count) / count)
    bins = pd.Series(known).groupby(edges.searchsorted(known)).indices.values()
    centres = np.array([np.median(known[members]) for members in bins])

    sizes = np.abs(errors)
    line = np.linalg.lstsq(np.vander(known - known.mean(), 2), sizes)[0]
    least_size = max(sizes.mean() / 4, np.finfo(float).tiny)
    scales = np.maximum(np.polyval(line, simulated - known.mean()), least_size)
    scaled = errors / scales[rows]
    # Weibull's positions are those at which a new error is as often below as the level says.
    in_bins = np.array([np.quantile(scaled[members], levels, method="weibull") for members in bins])
    offsets = np.column_stack([np.interp(simulated, centres, column) for column in in_bins.T])
    return np.asarray(simulated[:, np.newaxis] + scales[:, np.newaxis] * offsets)


def check_quantiles(
    series: pd.DataFrame, levels: Sequence[float], seed: int
) -> dict[str, Estimate]:
    """Give the share of held-out rows at or below each quantile, and within the outermost two."""
    tested = series[series["block"].notna()]
    names = list(map(quantile_name, levels))
    hits = tested[names].ge(tested["observed"], axis=0)
    if len(levels) > 1:
        hits["band"] = tested["observed"].between(tested[names[0]], tested[names[-1]])
    blocks = hits.groupby(tested["block"].to_numpy(int))
    counts, sizes = blocks.sum().to_numpy(float), blocks.size().to_numpy()
    draws = np.random.default_rng(seed).integers(len(sizes), size=(_RESAMPLES, len(sizes)))
    shares = counts[draws].sum(axis=1) / sizes[draws].sum(axis=1, keepdims=True)
    low, high = np.quantile(shares, [0.025, 0.975], axis=0).tolist()
    return dict(zip(hits, map(Estimate, hits.mean().tolist(), low, high), strict=True))
