"""Predictors that give the target away."""

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.metrics.threshold import sweep
from toolkit.verification.kinds.kind import Kind

_FEWEST_ROWS = 30  # in fewer, a column can separate the target by luck
_MOST_ROWS = 20_000
_ROWS_A_CATEGORY = 10
_DECIDING_CORRELATION = 0.9


def likely_leaks(kind: Kind) -> list[str]:
    """The predictors that nearly decide the target by themselves."""
    data = kind.cases.data
    if len(data.y) < _FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).permutation(len(data.y))[:_MOST_ROWS]
    y, history = data.y[rows], kind.cases.history
    # The target's own past is known when the forecast is made, however well it persists.
    own = [n for n in data.X if history and history.ahead.source(n) == history.ahead.target]
    return [
        name
        for name, column in data.X.drop(columns=own).items()
        if any(kind.nearly_decides(values, y) for values in _orderings(column.iloc[rows], y))
    ]


def separates(values: Array, events: Array) -> bool:
    """Whether some cut of the values nearly gives the events, or their absence."""
    t = sweep(events, values)[1]
    warned = t.hits + t.false_alarms
    with np.errstate(all="ignore"):
        spread = np.sqrt(warned * (t.total - warned) * t.events * t.non_events)
        correlation = (t.hits * t.correct_negatives - t.false_alarms * t.misses) / spread
    return bool((np.abs(correlation[spread > 0]) >= _DECIDING_CORRELATION).any())


def _orderings(column: pd.Series, y: Array) -> list[Array]:
    """The column as numbers. A gap may itself be the leak, as a size is where nothing fell."""
    if column.dtype.kind == "M":  # folds keep days apart, but a report's time may mark an event
        return [column.isna().to_numpy(float)]
    if not pd.api.types.is_numeric_dtype(column):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        if (codes.max() + 1) * _ROWS_A_CATEGORY > len(y):
            return []
        return [(np.bincount(codes, y) / np.bincount(codes))[codes]]
    if column.notna().all():
        return [column.to_numpy(float)]
    return [column.rank(na_option=end).to_numpy(float) for end in ("top", "bottom")]
