"""Predictors that give the target away."""

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.held_out import rows_of
from toolkit.cases.reading import Cases

_FEWEST_ROWS = 30  # in fewer, a column can separate the target by luck
_MOST_ROWS = 20_000
_ROWS_A_CATEGORY = 10


def likely_leaks(cases: Cases) -> list[str]:
    """List the predictors that nearly decide the target by themselves."""
    if len(cases.rows) < _FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).permutation(len(cases.rows))[:_MOST_ROWS]
    y, frame = cases.data.y[rows], rows_of(cases.data, rows)
    # The target's own past is known when the forecast is made, however well it persists.
    others = [e.name for e in cases.schema.predictors if (e.source or e.name) != cases.column.name]
    return [
        name
        for name in others
        if any(cases.target.nearly_decides(values, y) for values in _orderings(frame[name], y))
    ]


def _orderings(column: pd.Series, y: Array) -> list[Array]:
    """The column as numbers. Being missing may be the leak, as for a size where nothing fell."""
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
