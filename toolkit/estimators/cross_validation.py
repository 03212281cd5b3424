"""Predictions for rows that a method never saw, on folds that every method shares."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array, take_rows
from toolkit.errors import ToolkitError, UnmetError
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.folds import (
    DEFAULT_FOLDS,
    Fold,
    TimeBlocks,
    independent_units,
    make_folds,
)
from toolkit.search.checkpoints import Checkpoint
from toolkit.targets.base import Target
from toolkit.targets.events import EVENT
from toolkit.targets.numbers import NUMBER

_FEWEST_OF_A_CLASS = 2
_SHARE_OF_COPIES = 0.1


def whole_units(data: Dataset) -> Array | None:
    """What no fold may split: the data's groups, with identical rows tied together as well."""
    if data.cv is None:
        return independent_units(data.X, data.y, data.groups)
    if not isinstance(data.cv, TimeBlocks) or data.groups is None or data.cv.gap:
        return data.groups
    # Joining two stretches of time would lose their order, so a copy takes its original's time.
    # Where they are few, rows alike at different times are coincidences, and stay where they are.
    copies = independent_units(data.X, data.y, None)
    if copies is None or len(np.unique(copies)) > (1 - _SHARE_OF_COPIES) * len(copies):
        return data.groups
    return np.asarray(pd.Series(data.groups).groupby(copies).transform("min"))


def held_out_folds(data: Dataset, events: bool | Target, count: int, seed: int) -> list[Fold]:
    """Folds that respect the data's groups, time order and identical rows."""
    usual = data.categories or (EVENT if events else NUMBER)
    target = events if isinstance(events, Target) else usual
    cv = TimeBlocks(count, data.cv.gap) if isinstance(data.cv, TimeBlocks) else data.cv or count
    folds = make_folds(cv, data.y, whole_units(data), target, seed)
    for train, _ in folds:
        census = target.census(data.y[train])
        second = np.argsort(-census, kind="stable")[:2][-1]  # a third class may be missing
        if census[second] < _FEWEST_OF_A_CLASS:
            raise ToolkitError(
                f"Too few {target.class_names[second]} to score on held-out rows: nearly "
                "all of them lie in one group or stretch of time."
            )
    return folds


def describe_folds(data: Dataset, folds: Sequence[Fold]) -> str:
    units = whole_units(data)
    is_tied = units is not None and (data.groups is None or (units != data.groups).any())
    kept = ["identical rows together"] if is_tied else []
    if isinstance(data.cv, TimeBlocks):
        if data.cv.gap:
            kept.append("a gap as long as the lead")
        return " and keep ".join([f"{len(folds)} folds that are blocks of time", *kept])
    if data.cv is not None:
        return f"the data set's own {len(folds)} folds"
    if data.groups is not None:
        kept.insert(0, "groups whole")
    shuffled = f"{len(folds)} shuffled folds"
    return f"{shuffled} that keep {' and '.join(kept)}" if kept else shuffled


def forward_numbers(data: Dataset, folds: Sequence[Fold]) -> list[int]:
    """The blocks of time to predict from earlier ones only. The first have too few before them."""
    return list(range(len(folds) // 2, len(folds))) if isinstance(data.cv, TimeBlocks) else []


def forward_fold(folds: Sequence[Fold], number: int) -> Fold:
    """The fold without its later rows. Any gap before its test rows stays."""
    train, test = folds[number]
    return np.intersect1d(train, np.concatenate([rows for _, rows in folds[:number]])), test


def fitted_on(
    estimator: Any, data: Dataset, rows: Array | None = None, checkpoint: Checkpoint | None = None
) -> Any:
    """A copy of `estimator` fitted to some rows, with their weights, groups and splitter."""
    part = data if rows is None else data.take(rows)
    # Told nothing, an estimator would fold by a date column, though these rows are independent.
    has_dates = isinstance(data.X, pd.DataFrame) and not data.X.select_dtypes("datetime").empty
    is_shuffled = has_dates and data.groups is None and data.cv is None
    copy = estimator.__sklearn_clone__().set_params(cv=DEFAULT_FOLDS if is_shuffled else data.cv)
    resumable = {"checkpoint": checkpoint} if checkpoint else {}
    return copy.fit(part.X, part.y, sample_weight=part.weights, groups=part.groups, **resumable)


def closest_fit(
    estimator: Any, data: Dataset, rows: Array, checkpoint: Checkpoint | None = None
) -> tuple[Any, bool]:
    """As `fitted_on`, with the closest rule if none meets the requirements, and whether one did."""
    try:
        return fitted_on(estimator, data, rows, checkpoint), True
    except UnmetError as error:
        if error.closest is None:
            raise
        return error.closest, False


def rows_of(data: Dataset, rows: Array) -> Any:
    return take_rows(data.X, rows)


def predict_fold(
    estimator: Any, data: Dataset, fold: Fold, checkpoint: Checkpoint | None = None
) -> Array:
    """Predictions for the fold's test rows. A fold that cannot meet a requirement counts too."""
    train, test = fold
    fitted = closest_fit(estimator, data, train, checkpoint)[0]
    dtype = np.int8 if hasattr(fitted, "classes_") else np.float64
    return np.asarray(fitted.predict(rows_of(data, test)), dtype=dtype)


def pooled(data: Dataset, folds: Sequence[Fold], predictions: Iterable[Array]) -> Array:
    """One held-out prediction a row, or NaN for a row that no fold tested."""
    parts = [np.asarray(each) for each in predictions]
    values = np.full((len(data.y), *parts[0].shape[1:]), np.nan)
    for (_, test), predicted in zip(folds, parts, strict=True):
        values[test] = predicted
    return values
