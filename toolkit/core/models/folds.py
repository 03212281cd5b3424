"""Folds that keep groups, stretches of time and copies of a row whole."""

import math
import warnings
from collections.abc import Iterable, Iterator
from datetime import timedelta
from numbers import Integral, Real
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from toolkit.core.arrays import Array, Matrix, pd, unmasked
from toolkit.core.errors import ToolkitError

Fold = tuple[Array, Array]
DEFAULT_FOLDS = 5
_MOST_GROUPS_TO_STRATIFY = 2_000  # scikit-learn places groups one at a time, in Python


class Splitter(Protocol):
    """A cross-validator in scikit-learn's sense."""

    def split(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Iterator[Fold]: ...


CrossValidation: TypeAlias = int | Splitter | Iterable[Fold] | None
"""A count of folds, a splitter, or the folds themselves."""
Gap: TypeAlias = float | str | timedelta | np.timedelta64


class Classes(NamedTuple):
    """The rows' targets, with how many are in each class and what messages call those."""

    y: Array
    counts: Array
    names: tuple[str, ...]


class TimeBlocks:
    """Folds that are unbroken stretches of time. Pass each row's time, or period, as `groups`.

    Parameters
    ----------
    n_splits : int
        How many stretches.
    gap : float, str or timedelta
        No row this near to a stretch is trained on for it. It is in the groups' own units, or
        for datetimes a length of time such as "3h".
    """

    def __init__(self, n_splits: int = DEFAULT_FOLDS, gap: Gap = 0) -> None:
        self.n_splits, self.gap = n_splits, gap

    def __repr__(self) -> str:
        return f"TimeBlocks(n_splits={self.n_splits}, gap={self.gap!r})"

    def get_metadata_routing(self) -> object:
        from sklearn.model_selection import GroupKFold  # see `make_folds`

        return GroupKFold().get_metadata_routing()  # which asks for groups too

    def split(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[Fold]:
        for is_test in self._blocks(groups):
            train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
            if self.gap:
                train = self._beyond_gap(np.asarray(groups), train, test)
            yield train, test

    def forward(self, times: Array) -> list[Fold]:
        """Cut the later half of the rows into stretches, each to be predicted from earlier rows."""
        blocks = time_blocks(times, 2 * self.n_splits)
        gap = self.gap_among(times) if self.gap else self.gap
        later = range(blocks.max() // 2 + 1, blocks.max() + 1)
        tests = [np.flatnonzero(blocks == block) for block in later]
        folds = [(np.flatnonzero(times < times[test].min() - gap), test) for test in tests]
        return [(train, test) for train, test in folds if len(train)]

    def gap_among(self, times: Array) -> Gap:
        """The gap, in a form that can be added to these times."""
        are_dates = pd.api.types.infer_dtype(times[:1]) in ("datetime64", "datetime", "date")
        if are_dates == (isinstance(self.gap, Real) and not isinstance(self.gap, np.timedelta64)):
            raise ToolkitError(
                "The gap of TimeBlocks must be a number for groups that are numbers, and a length "
                "of time for datetimes. An estimator takes those without a zone."
            )
        return pd.Timedelta(self.gap) if are_dates else self.gap

    def _beyond_gap(self, times: Array, train: Array, test: Array) -> Array:
        gap, others = self.gap_among(times), times[train]
        kept = train[(others < times[test].min() - gap) | (others > times[test].max() + gap)]
        if not len(kept):
            raise ToolkitError("The rows span too little time to leave a gap between folds.")
        return np.asarray(kept)

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        return self.n_splits

    def _blocks(self, groups: ArrayLike | None) -> Iterator[Array]:
        if groups is None:
            raise ToolkitError("TimeBlocks needs each row's time as groups.")
        times = np.asarray(unmasked(groups))
        if (unknown := pd.isna(times)).any():
            raise ToolkitError(f"The time is missing at position {unknown.argmax()}.")
        blocks = time_blocks(times, self.n_splits)
        if not blocks.any():
            raise ToolkitError("All rows have one time, so they cannot be split by time.")
        return (blocks == block for block in range(blocks.max() + 1))


def time_blocks(times: Array, count: int) -> Array:
    """Number each row's stretch of time. Stretches have about equal rows, and split no tie."""
    _, moment, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(sizes) <= count:
        return moment
    centres = (np.cumsum(sizes) - sizes / 2) / len(times)
    return np.unique((centres * count).astype(int), return_inverse=True)[1][moment]


def make_folds(
    cv: CrossValidation, classes: Classes, groups: Array | None, seed: int
) -> list[Fold]:
    """Split the rows into (train, test) pairs. A count of folds keeps each class's share."""
    from sklearn.model_selection import check_cv  # here, as `verify` would double its time for it

    if cv is None or isinstance(cv, Integral):
        count = DEFAULT_FOLDS if cv is None else int(cv)
        cv = _shuffled_splitter(count, classes, groups, seed)
    try:
        folds = check_cv(cv).split(np.empty((len(classes.y), 0)), classes.y, groups)
        rows = np.arange(len(classes.y), dtype=np.int32)  # half the memory, for large tables
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return [(rows[train], rows[test]) for train, test in folds]
    except (ValueError, IndexError) as error:
        raise ToolkitError(f"The rows cannot be split into folds: {error}") from error


def _shuffled_splitter(count: int, classes: Classes, groups: Array | None, seed: int) -> Splitter:
    from sklearn import model_selection

    if count < 2:
        raise ToolkitError(f"There must be at least 2 folds, not {count}.")
    census = sorted(zip(classes.counts.tolist(), classes.names, strict=True), reverse=True)
    stratify = len(census) > 1
    # A third class that is rare must not cost the two commonest their folds.
    available = {name: rows for rows, name in census[:2]}
    if groups is not None:
        available["groups"] = len(np.unique(groups))
    scarcest = min(available, key=available.__getitem__)
    if available[scarcest] < 2:
        raise ToolkitError(
            f"Too few {scarcest} to hold any out: {available[scarcest]}, and 2 is the least."
        )
    if groups is None:
        kind = model_selection.StratifiedKFold if stratify else model_selection.KFold
    elif stratify and available["groups"] <= _MOST_GROUPS_TO_STRATIFY:
        kind = model_selection.StratifiedGroupKFold
    else:
        kind = model_selection.GroupKFold
    splitter: Splitter = kind(
        min(count, available[scarcest]), shuffle=True, random_state=seed % 2**32
    )
    return splitter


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
    discounted = np.where(is_few, size, 0)
    expected = np.full(len(repeated), float(rows))
    for column in columns:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        expected *= (np.bincount(codes)[codes[firsts[repeated]]] - discounted) / rows
    agree = np.bincount(alike, y != y[firsts][alike])[repeated] == 0
    are_copies = np.zeros(len(sizes), bool)
    are_copies[repeated] = (expected < _MOST_EXPECTED_BY_CHANCE) & (
        is_few | (agree & (size <= _LARGEST_SHARE * rows))
    )
    originals = np.where(are_copies[alike], firsts[alike], np.arange(rows))
    is_foldable = len(np.unique(originals)) >= 1 / _LARGEST_SHARE
    return originals if are_copies.any() and is_foldable else None


def _alike(columns: list[Matrix]) -> Array | None:
    """A number for each distinct row. Measurements soon tell all rows apart, and that ends it."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for count, column in enumerate(columns, 1):
        hashes = hashes * _MIXER + pd.util.hash_pandas_object(column, index=False).to_numpy()
        if count in (2, len(columns)) and np.diff(np.sort(hashes)).all():
            return None
    return np.asarray(pd.factorize(hashes)[0])
