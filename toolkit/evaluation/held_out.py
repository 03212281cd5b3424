"""Predictions for rows that a method never saw, on folds that every method shares."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing

from toolkit.core.arrays import Array
from toolkit.core.dataset import Dataset
from toolkit.core.folds import Fold, TimeBlocks, make_folds
from toolkit.errors import ToolkitError, UnmetError
from toolkit.targets.events import EVENT
from toolkit.targets.numbers import NUMBER


def held_out_folds(data: Dataset, events: bool, count: int, seed: int) -> list[Fold]:
    """Folds that respect the data's groups or time order."""
    cv = TimeBlocks(count) if isinstance(data.cv, TimeBlocks) else data.cv or count
    folds = make_folds(cv, data.y, data.groups, EVENT if events else NUMBER, seed)
    for train, _ in folds if events else ():
        if not 2 <= data.y[train].sum() <= len(train) - 2:
            raise ToolkitError(
                "Too few events or non-events to score on held-out rows: nearly all of them lie "
                "in one group or stretch of time."
            )
    return folds


def describe_folds(data: Dataset, folds: Sequence[Fold]) -> str:
    if isinstance(data.cv, TimeBlocks):
        return f"{len(folds)} folds that are blocks of time"
    if data.cv is not None:
        return f"the data set's own {len(folds)} folds"
    return f"{len(folds)} shuffled folds" + " that keep groups whole" * (data.groups is not None)


def fitted_on(estimator: Any, data: Dataset, rows: Array | None = None) -> Any:
    """A copy of `estimator` fitted to some rows, with their weights, groups and splitter."""
    part = data if rows is None else data.take(rows)
    copy = clone(estimator).set_params(cv=data.cv)
    return copy.fit(part.X, part.y, sample_weight=part.weights, groups=part.groups)


def rows_of(data: Dataset, rows: Array) -> Any:
    return _safe_indexing(data.X, rows)


def predict_fold(estimator: Any, data: Dataset, fold: Fold) -> Array:
    """Predictions for the fold's test rows: NaN if its training rows cannot meet a requirement."""
    train, test = fold
    try:
        predicted = fitted_on(estimator, data, train).predict(rows_of(data, test))
    except UnmetError:
        return np.full(len(test), np.nan)
    return np.asarray(predicted, dtype=np.int8 if is_classifier(estimator) else np.float64)


def pooled(data: Dataset, folds: Sequence[Fold], predictions: Iterable[Array]) -> Array:
    """One held-out prediction a row, or NaN for a row that no fold tested."""
    values = np.full(len(data.y), np.nan)
    for (_, test), predicted in zip(folds, predictions, strict=True):
        values[test] = predicted
    return values
