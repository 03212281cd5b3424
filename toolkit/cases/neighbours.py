"""Rows that are near copies of the rows next to them, as in a series that has lost its times."""

from itertools import pairwise

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.targets.base import Target

_FEWEST_ROWS = 60
_FEWEST_LEVELS = 10  # Columns with fewer values repeat by chance.
_MOST_COLUMNS = 50
_BLOCK_COUNTS = (20, 50, 100)
_FEWEST_BLOCKS_A_CLASS = 10
_FEWEST_CUTS = 5
_NEAR, _ALIKE = 0.35, 0.8
_ONE_WAY = 0.9


def neighbour_blocks(X: pd.DataFrame, y: Array, target: Target) -> Array | None:
    """Each row's block of consecutive rows, or None if neighbours are no more alike than others.

    Sorting also brings like rows together, but the next row is then hardly nearer than one a
    twentieth of the table away. That is the yardstick, and the sorted columns have no say.
    """
    if len(y) < _FEWEST_ROWS or not _target_persists(y):
        return None
    numbers = X.select_dtypes("number")
    numbers = numbers.iloc[:, :: numbers.shape[1] // _MOST_COLUMNS + 1]
    ranks = {name: _ranks(x) for name, x in numbers.items() if x.nunique() >= _FEWEST_LEVELS}
    unsorted = [name for name in ranks if not _runs_one_way(ranks[name])]
    lag = max(len(y) // 20, 10)
    near = [name for name in unsorted if _step(ranks[name], 1) < _NEAR * _step(ranks[name], lag)]
    # A single column may be a mere function of the one that the table is sorted by.
    fewest = 2 if len(unsorted) < len(ranks) else 1
    if len(near) < max(fewest, len(unsorted) / 2):
        return None
    jumps = np.sum([_jumps(numbers[name]) for name in near], axis=0)
    classes, size = target.classes(y), len(target.class_names)
    for count in _BLOCK_COUNTS:
        blocks = _cut_at_jumps(jumps, min(count, len(y) // 3))
        holding = sorted(len(np.unique(blocks[classes == k])) for k in range(size))
        if size == 1 or holding[-2] >= _FEWEST_BLOCKS_A_CLASS:
            break
    return blocks


def _ranks(column: pd.Series) -> Array:
    return np.asarray(column.rank(pct=True), np.float32)


def _step(ranks: Array, lag: int) -> float:
    """The mean difference between rows that are `lag` apart."""
    return float(pd.Series(np.abs(ranks[lag:] - ranks[:-lag])).mean())


def _target_persists(y: Array) -> bool:
    """Whether neighbours' targets are nearer than those of any two rows. If not, none can leak."""
    ranks = _ranks(pd.Series(y))
    any_two = 4 * np.mean(np.sort(ranks) * (np.linspace(0, 1, len(y)) - 0.5))
    return bool(_step(ranks, 1) < _ALIKE * any_two)


def _runs_one_way(ranks: Array) -> bool:
    """Whether the column is sorted, if only within each value of another."""
    steps = np.diff(ranks[~np.isnan(ranks)])
    ups, downs = np.sum(steps > 0), np.sum(steps < 0)
    return bool(max(ups, downs) >= _ONE_WAY * (ups + downs))


def _jumps(column: pd.Series) -> Array:
    """The change from each row to the next, as a share of the column's usual range."""
    low, high = np.quantile(column.dropna().unique(), [0.1, 0.9])
    return np.asarray((column.diff().abs() / (high - low)).clip(upper=1).fillna(0))[1:]


def _cut_at_jumps(jumps: Array, count: int) -> Array:
    """About `count` blocks of like size, which end where the rows change most."""
    edges = np.linspace(0, len(jumps), 2 * count + 1).astype(int)[1::2]
    cuts = np.array([start + jumps[start:end].argmax() for start, end in pairwise(edges)])
    # A stretch with no real jump lies inside one long run of copies.
    real = cuts[jumps[cuts] >= np.sort(jumps[cuts])[-_FEWEST_CUTS] / 4]
    return np.searchsorted(real, np.arange(len(jumps) + 1))
