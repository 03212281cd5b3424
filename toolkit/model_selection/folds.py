"""Splitting rows into folds that keep groups and stretches of time whole."""

import warnings
from collections.abc import Iterable, Iterator
from datetime import timedelta
from numbers import Integral, Real
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toolkit.arrays import Array, unmasked
from toolkit.errors import ToolkitError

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
            yield self._beyond_gap(np.asarray(groups), train, test) if self.gap else train, test

    def forward(self, times: Array) -> list[Fold]:
        """Cut the later half of the rows into stretches, each to be predicted from earlier rows."""
        blocks, gap = time_blocks(times, 2 * self.n_splits), self.gap and self.gap_among(times)
        later = range(blocks.max() // 2 + 1, blocks.max() + 1)
        tests = [np.flatnonzero(blocks == block) for block in later]
        folds = [(np.flatnonzero(times < times[test].min() - gap), test) for test in tests]
        return [(train, test) for train, test in folds if len(train)]

    def gap_among(self, times: Array) -> float | pd.Timedelta:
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
