"""Which other columns of a table may have been worked out from the observations."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import isotonic_regression, nnls
from scipy.stats import rankdata

from toolkit.core.arrays import Array

_REACH = 60  # rows, to each side
_MOST_ROWS = 2000
_FEWEST_CHANGES = 30  # a few doses, or one step, stand at the peaks that they caused
_NOISE = 1e-8  # of the largest value: the equal steps of a decimal year differ in their last bits
_LEAST_EXPLAINED = 0.995  # of a column's variance
_EXCEPTIONS = 0.05  # of the rows in which it changes: corrected cells, and the edges of gaps
_SAME_CORRELATION = 0.9999  # which allows for rounding


def derived_columns(columns: Mapping[str, Array], observed: Sequence[Array]) -> dict[str, bool]:
    """Name them, and tell of each whether it is simply an observed series again."""
    return {
        name: any(is_same(values, series) for series in observed)
        for name, values in columns.items()
        if any(_is_derived(values, series) for series in observed)
    }


def is_same(values: Array, observed: Array) -> bool:
    """Tell whether values are the observations themselves, in any unit."""
    both = np.isfinite(values + observed)
    if both.sum() < 3:
        return False
    with np.errstate(all="ignore"):  # a constant has no correlation
        return bool(np.corrcoef(values[both], observed[both])[0, 1] >= _SAME_CORRELATION)


def _is_derived(values: Array, observed: Array) -> bool:
    """Tell whether values are a monotone function of a weighted mean of nearby observations.

    No weight may be negative, or rain could be worked back from the flow that it caused.
    """
    if not _turns(values):  # any running total, and time, is a function of any other
        values, observed = np.diff(values), np.diff(observed)
    rows = np.flatnonzero(np.isfinite(values + observed))[-_MOST_ROWS:]
    column = values[rows]
    changes = np.count_nonzero(np.abs(np.diff(column)) > _NOISE * np.abs(column).max(initial=0))
    if changes < _FEWEST_CHANGES or not _turns(column):
        return False
    reach, known = min(_REACH, len(rows) // 10), np.flatnonzero(np.isfinite(observed))
    filled = np.interp(np.arange(-reach, len(observed) + reach), known, observed[known])
    nearby = sliding_window_view(filled, 2 * reach + 1)[rows]
    nearby = nearby - nearby.mean(axis=0)
    agreements = (rankdata(column) - (len(rows) + 1) / 2) @ rankdata(nearby, axis=0)
    closest = np.abs(agreements).argmax()
    column = np.sign(agreements[closest]) * (column - column.mean())
    weights, _ = nnls(nearby, column, maxiter=_MOST_ROWS * reach)
    # Least squares blurs a single lag if the function is far from straight.
    means = (nearby[:, closest], nearby @ weights)
    return any(_rises_with(column[mean.argsort()], int(_EXCEPTIONS * changes)) for mean in means)


def _turns(values: Array) -> bool:
    changes = np.diff(values[np.isfinite(values)])
    return bool((changes > 0).any() and (changes < 0).any())


def _rises_with(ordered: Array, exceptions: int) -> bool:
    misses = np.abs(ordered - isotonic_regression(ordered).x)
    kept = np.delete(ordered, misses.argsort()[::-1][:exceptions])
    return bool(np.var(kept - isotonic_regression(kept).x) < (1 - _LEAST_EXPLAINED) * kept.var())
