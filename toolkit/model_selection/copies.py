"""Rows that are copies of one another, as against rows that agree by chance."""

from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array

_FEW = 4  # rows alike; tying so few costs next to nothing, even if they are alike by chance
_LARGEST_SHARE = 0.05
_MOST_EXPECTED_BY_CHANCE = 0.5
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def copies(X: Any, y: Array) -> Array | None:
    """For each row, the first row that it copies, or else itself. None if there are no copies.

    Rows with equal predictors are copies if their values are too rare to meet by chance. Many of
    them, as from oversampling, must share their target too: a station's rows do not.
    """
    if X is None or not np.shape(X)[1]:
        return None
    columns = [column for _, column in pd.DataFrame(X, copy=False).items()]
    alike = _alike(columns)
    if alike is None:
        return None
    _, firsts, sizes = np.unique(alike, return_index=True, return_counts=True)
    repeated = np.flatnonzero(sizes > 1)
    size, rows = sizes[repeated], len(alike)
    is_few = size <= _FEW
    # Where a few rows alone have some value, they must not vouch for its being common.
    own = np.where(is_few, size, 0)
    expected = np.full(len(repeated), float(rows))
    for column in columns:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        expected *= (np.bincount(codes)[codes[firsts[repeated]]] - own) / rows
    agree = np.bincount(alike, y != y[firsts][alike])[repeated] == 0
    are_copies = np.zeros(len(sizes), bool)
    are_copies[repeated] = (expected < _MOST_EXPECTED_BY_CHANCE) & (
        is_few | (agree & (size <= _LARGEST_SHARE * rows))
    )
    originals = np.where(are_copies[alike], firsts[alike], np.arange(rows))
    is_foldable = len(np.unique(originals)) >= 1 / _LARGEST_SHARE
    return originals if are_copies.any() and is_foldable else None


def _alike(columns: list[pd.Series]) -> Array | None:
    """A number for each distinct row. Measurements soon tell all rows apart, and that ends it."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for count, column in enumerate(columns, 1):
        hashes = hashes * _MIXER + pd.util.hash_pandas_object(column, index=False).to_numpy()
        if count in (2, len(columns)) and np.diff(np.sort(hashes)).all():
            return None
    return np.asarray(pd.factorize(hashes)[0])
