"""The units that no fold may split: groups, blocks of time, and rows that are copies."""

import math

import numpy as np
import pandas as pd
from scipy import sparse

from toolkit.arrays import Array, Matrix
from toolkit.model_selection.folds import DEFAULT_FOLDS, CrossValidation, TimeBlocks, time_blocks

FEWEST_BLOCKS, MOST_BLOCKS = 10, 100

_SHARE_OF_COPIES = 0.1
_FEW = 4  # rows alike; tying so few costs next to nothing, even if they are alike by chance
_LARGEST_SHARE = 0.05
_MOST_EXPECTED_BY_CHANCE = 0.5
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def whole_units(X: Matrix, y: Array, groups: Array | None, cv: CrossValidation) -> Array | None:
    """Tie identical rows together, beside the groups. None means that every row stands alone.

    A user's own splitter gets the groups just as they are.
    """
    if cv is None or isinstance(cv, int | np.integer):
        return _with_copies(X, y, groups)
    if not isinstance(cv, TimeBlocks) or groups is None or cv.gap:
        return groups
    # Joining two stretches of time would lose their order, so a copy takes its original's time.
    # Where they are few, rows alike at different times are coincidences, and stay where they are.
    originals = _with_copies(X, y, None)
    if originals is None or len(np.unique(originals)) > (1 - _SHARE_OF_COPIES) * len(y):
        return groups
    return np.asarray(pd.Series(groups).groupby(originals).transform("min"))


def independent_units(
    y: Array, groups: Array | None, cv: CrossValidation, X: Matrix | None = None
) -> Array:
    """Number the units that are resampled whole: blocks of time, groups or rows, with copies."""
    few = np.clip(math.isqrt(len(y)), FEWEST_BLOCKS, MOST_BLOCKS)  # enough to be blocks already
    if groups is not None and isinstance(cv, TimeBlocks) and len(np.unique(groups)) > few:
        groups = blocks_of_time(groups, cv)
    units = groups if X is None else _with_copies(X, y, groups)
    return np.arange(len(y)) if units is None else np.asarray(units)


def blocks_of_time(times: Array, cv: TimeBlocks | None = None) -> Array:
    """Number each row's block: 10 to 100 of them, which the usual folds divide evenly."""
    count = min(max(math.isqrt(len(np.unique(times))), FEWEST_BLOCKS), MOST_BLOCKS)
    if cv and cv.gap:  # blocks much shorter than a forecast's lead would share their outcomes
        room = (times.max() - times.min()) / (2 * cv.gap_among(times))
        count = min(count, max(int(room), FEWEST_BLOCKS))
    return time_blocks(times, count - count % DEFAULT_FOLDS)


def _with_copies(X: Matrix, y: Array, groups: Array | None) -> Array | None:
    if isinstance(X, pd.DataFrame):  # a copy under another date is a copy still
        X = X.select_dtypes(exclude=["datetime", "datetimetz"])
    originals = _copies(X, y)
    if originals is None or groups is None:
        return groups if originals is None else originals
    codes, distinct = pd.factorize(groups)
    links = sparse.coo_array((np.ones(len(y)), (codes, codes[originals])), (len(distinct),) * 2)
    count, joined = sparse.csgraph.connected_components(links, directed=False)
    # Chains of copies can join nearly all groups into one, and leave nothing to hold out.
    is_mostly_one = np.bincount(joined[codes]).max() > len(y) / 2
    return groups if count == len(distinct) or is_mostly_one else joined[codes]


def _copies(X: Matrix, y: Array) -> Array | None:
    """For each row, the first row that it copies, or else itself. None if there are no copies.

    Rows with equal predictors are copies if their values are too rare to meet by chance. Many of
    them, as from oversampling, must share their target too: a station's rows do not.
    """
    if not np.shape(X)[1]:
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
