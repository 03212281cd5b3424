"""The operating points of a yes/no model: what each threshold gives, with intervals."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from toolkit.metrics.contingency import as_table_score
from toolkit.metrics.fitness import Fitness
from toolkit.model_selection.confidence import evenly_spread
from toolkit.model_selection.curves import Curve

DEFAULT_SCORES = ("pod", "far", "csi", "bias")
_MOST_POINTS = 150
_LEVEL, _FEWEST_UNITS = 0.95, 5


def operating_points(curve: Curve, chosen: float, others: Iterable[Fitness]) -> pd.DataFrame:
    """A row for each threshold, rising. `others` are scores to give beside the usual four."""
    tables, own = curve.tables, curve.step_of(chosen)
    warns = np.flatnonzero(tables.hits + tables.false_alarms > 0)
    steps = np.union1d(evenly_spread(warns, tables, _MOST_POINTS), own)
    rules = curve.resampled(steps)
    columns = {"threshold": np.where(steps == own, chosen, curve.thresholds[steps])}
    scores = {each.spec: each for each in [*map(as_table_score, DEFAULT_SCORES), *others]}
    for name, score in scores.items():
        value = score(tables.at(steps))
        low, high = rules.interval(score, _LEVEL)
        if curve.unit_count < _FEWEST_UNITS:
            low = high = np.full(len(steps), np.nan)
        ends = {f"{name}_low": np.minimum(low, value), f"{name}_high": np.maximum(high, value)}
        columns |= {name: value, **ends}
    points = pd.DataFrame(columns).assign(chosen=steps == own, held_out=curve.held_out)
    return points[::-1].reset_index(drop=True)
