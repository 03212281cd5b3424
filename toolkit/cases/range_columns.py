"""The columns that `predict` adds from a model of ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from toolkit.arrays import Array, finite_column
from toolkit.errors import ToolkitError
from toolkit.targets.ranges import RANGE, checked_levels, quantile_name


def range_columns(
    estimator: Any, X: Any, quantiles: Sequence[float], exceeds: Sequence[float]
) -> dict[str, Array]:
    if (len(quantiles) or len(exceeds)) and estimator.target_ != RANGE:
        raise ToolkitError("--quantiles and --exceeds need a model fitted with --fitness crps.")
    columns: dict[str, Array] = {}
    if len(quantiles):
        levels = checked_levels(quantiles)
        found = estimator.predict_quantiles(X, levels) if len(X) else np.empty((0, len(levels)))
        columns |= zip(map(quantile_name, levels), found.T, strict=True)
    if len(exceeds):
        values = finite_column(exceeds, "--exceeds")
        found = estimator.predict_exceedance(X, values) if len(X) else np.empty((0, len(values)))
        names = (f"probability_above_{np.format_float_positional(v, trim='-')}" for v in values)
        columns |= zip(names, found.T, strict=True)
    return columns
