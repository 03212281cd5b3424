"""Splitting rows into folds that keep groups and stretches of time whole."""

import warnings
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from toolkit.arrays import Array, unmasked
from toolkit.errors import ToolkitError
from toolkit.model_selection.copies import copies
from toolkit.targets.base import Target

Fold = tuple[Array, Array]
DEFAULT_FOLDS = 5
_MOST_GROUPS_TO_STRATIFY = 2_000  # scikit-learn places groups one at a time, in Python


class TimeBlocks:
    """Folds that are unbroken stretches of time. Pass each row's time, or period, as `groups`.

    No row within `gap` of a stretch is trained on for it. The gap is in the groups' own units, or
    for datetimes a timedelta or text such as "3h".
    """

    gap: Any = 0

    def __init__(self, n_splits: int = DEFAULT_FOLDS, gap: Any = 0) -> None:
        self.n_splits, self.gap = n_splits, gap

    def __repr__(self) -> str:
        return f"TimeBlocks(n_splits={self.n_splits}, gap={self.gap!r})"

    def get_metadata_routing(self) -> Any:
        from sklearn.model_selection import GroupKFold  # see `make_folds`

        return GroupKFold().get_metadata_routing()  # which asks for groups too

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        for is_test in self._blocks(groups):
            train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
            yield self._beyond_gap(np.asarray(groups), train, test) if self.gap else train, test

    def gap_among(self, times: Array) -> Any:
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

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _blocks(self, groups: Any) -> Iterator[Array]:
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


def independent_units(X: Any, y: Array, groups: Array | None) -> Array | None:
    """`groups`, with identical rows tied together as well. None if every row stands alone."""
    if isinstance(X, pd.DataFrame):  # a copy under another date is a copy still
        X = X.select_dtypes(exclude=["datetime", "datetimetz"])
    originals = copies(X, y)
    if originals is None or groups is None:
        return groups if originals is None else originals
    codes, distinct = pd.factorize(groups)
    links = sparse.coo_array((np.ones(len(y)), (codes, codes[originals])), (len(distinct),) * 2)
    count, joined = sparse.csgraph.connected_components(links, directed=False)
    # Chains of copies can join nearly all groups into one, and leave nothing to hold out.
    is_lump = np.bincount(joined[codes]).max() > len(y) / 2
    return groups if count == len(distinct) or is_lump else joined[codes]


def make_folds(cv: Any, y: Array, groups: Array | None, target: Target, seed: int) -> list[Fold]:
    """(train, test) rows. `cv` is None, a count, a splitter, or the folds themselves."""
    from sklearn.model_selection import check_cv  # here, as `verify` would double its time for it

    if cv is None or isinstance(cv, Integral):
        count = DEFAULT_FOLDS if cv is None else int(cv)
        cv = _shuffled_splitter(count, y, groups, target, seed)
    try:
        folds = check_cv(cv).split(np.empty((len(y), 0)), y, groups)
        rows = np.arange(len(y), dtype=np.int32)  # half the memory, for folds of large tables
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return [(rows[train], rows[test]) for train, test in folds]
    except (ValueError, IndexError) as error:
        raise ToolkitError(f"The rows cannot be split into folds: {error}") from error


def _shuffled_splitter(
    count: int, y: Array, groups: Array | None, target: Target, seed: int
) -> Any:
    from sklearn import model_selection

    if count < 2:
        raise ToolkitError(f"There must be at least 2 folds, not {count}.")
    census = sorted(zip(target.census(y).tolist(), target.class_names, strict=True), reverse=True)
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
        splitter = model_selection.StratifiedKFold if stratify else model_selection.KFold
    elif stratify and available["groups"] <= _MOST_GROUPS_TO_STRATIFY:
        splitter = model_selection.StratifiedGroupKFold
    else:
        splitter = model_selection.GroupKFold
    return splitter(min(count, available[scarcest]), shuffle=True, random_state=seed % 2**32)
