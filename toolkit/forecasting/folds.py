"""Folds that every method shares, a fit on each, and the pooling of their predictions."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from toolkit.core.arrays import Array, Matrix
from toolkit.core.errors import ToolkitError, UnmetError
from toolkit.core.models.folds import (
    DEFAULT_FOLDS,
    CrossValidation,
    Fold,
    TimeBlocks,
    make_folds,
    whole_units,
)
from toolkit.core.runs.archive import Checkpoint
from toolkit.data.datasets import Dataset, take_rows
from toolkit.data.predictors import Predictors
from toolkit.forecasting.estimators import Estimator
from toolkit.targets.class_columns import Labels
from toolkit.targets.classes import Categories
from toolkit.targets.event import Event
from toolkit.targets.target import Number, Target

_FEWEST_OF_A_CLASS = 2


def target_of(data: Dataset) -> Target:
    """Give a data set's kind of target, whose `score` binds a score to any classes.

    Parameters
    ----------
    data : Dataset

    Returns
    -------
    Target
    """
    if data.classes:
        return Categories(Labels(tuple(data.classes), data.ordered))
    return Event() if data.is_event else Number()


def units_of(data: Dataset) -> Array | None:
    if data.places:  # a cell that is dry on two days is no copy, and fields must stay whole
        return data.groups
    return whole_units(data.X, data.y, data.groups, data.cv)


def held_out_folds(data: Dataset, events: bool | Target, count: int, seed: int) -> list[Fold]:
    """Make folds that respect the data's groups, time order and identical rows.

    Parameters
    ----------
    data : Dataset
    events : bool or Target
        Whether the target is an event, whose share each fold keeps; or the target itself.
    count : int
        How many folds. There are twice as many where two groupings cross.
    seed : int

    Returns
    -------
    list of (train, test) arrays of rows
    """
    usual = target_of(data) if events or data.classes else Number()
    target = events if isinstance(events, Target) else usual
    cv = TimeBlocks(count, data.cv.gap) if isinstance(data.cv, TimeBlocks) else data.cv or count
    if isinstance(cv, TimeBlocks) and _is_backtest(data):
        if not (folds := cv.forward(np.asarray(data.groups))):
            raise ToolkitError("The rows span too little time for a backtest with this --delay.")
    else:
        folds = make_folds(cv, target.strata(data.y), units_of(data), seed)
    if data.crossed is not None:
        halves = (np.random.default_rng(seed).permutation(data.crossed.max() + 1) % 2)[data.crossed]
        crossed = [
            (train[halves[train] != half], test[halves[test] == half])
            for train, test in folds
            for half in (0, 1)
        ]
        folds = [(train, test) for train, test in crossed if len(test)]
    for train, _ in folds:
        census = target.census(data.y[train])
        second = np.argsort(-census, kind="stable")[:2][-1]  # a third class may be missing
        if census[second] < _FEWEST_OF_A_CLASS:
            raise ToolkitError(
                f"Too few {target.class_names[second]} to score on held-out rows: nearly "
                "all of them lie in one group or stretch of time."
            )
    return folds


def _is_backtest(data: Dataset) -> bool:
    """Under a delay, a later row's predictors hold the outcomes of earlier ones."""
    return bool(data.schema and data.schema.delay)


def describe_folds(data: Dataset, folds: Sequence[Fold]) -> str:
    """Say what the folds keep together.

    Parameters
    ----------
    data : Dataset
    folds : sequence of Fold

    Returns
    -------
    str
        Such as "5 shuffled folds that keep groups whole".
    """
    if _is_backtest(data):
        return f"{len(folds)} stretches of the later rows, each forecast from what was known before"
    if data.crossed is not None:
        return f"{len(folds)} folds, which train on neither the groups nor the days that they score"
    units = units_of(data)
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
    is_in_time = isinstance(data.cv, TimeBlocks) and data.crossed is None and not _is_backtest(data)
    return list(range(len(folds) // 2, len(folds))) if is_in_time else []


def forward_fold(folds: Sequence[Fold], number: int) -> Fold:
    """The fold without its later rows. Any gap before its test rows stays."""
    train, test = folds[number]
    earlier = np.concatenate([rows for _, rows in folds[:number]])
    return np.intersect1d(train, earlier, assume_unique=True), test


def rows_of(data: Dataset, rows: Array) -> Matrix:
    """Take the predictors of some rows.

    Parameters
    ----------
    data : Dataset
    rows : array of int

    Returns
    -------
    array or data frame
    """
    return take_rows(data.X, rows)


def pooled(data: Dataset, folds: Sequence[Fold], predictions: Iterable[Array]) -> Array:
    """Join the folds' held-out predictions.

    Parameters
    ----------
    data : Dataset
    folds : sequence of Fold
    predictions : iterable of array
        One for each fold.

    Returns
    -------
    array
        A prediction for each row, or NaN for a row that no fold tested.
    """
    parts = [np.asarray(prediction) for prediction in predictions]
    values = np.full((len(data.y), *parts[0].shape[1:]), np.nan)
    for (_, test), predicted in zip(folds, parts, strict=True):
        values[test] = predicted
    return values


def inner_cv(data: Dataset) -> CrossValidation:
    """Give a fit its own folds. Told nothing, it would seek dependence in rows that have none."""
    if data.has_listed_folds:  # they cannot split a fold's training rows
        return DEFAULT_FOLDS
    return DEFAULT_FOLDS if data.groups is None and data.cv is None else data.cv


AnyEstimator = TypeVar("AnyEstimator", bound=Estimator)
Trained = TypeVar("Trained")


def fitted_on(
    estimator: AnyEstimator,
    data: Dataset,
    rows: Array | None = None,
    checkpoint: Checkpoint | None = None,
    target: Target | None = None,
) -> AnyEstimator:
    """Fit a copy of an estimator to some rows, with their weights, groups and splitter.

    Parameters
    ----------
    estimator : SkillClassifier or EnsembleRegressor
    data : Dataset
    rows : ndarray, optional
        By default, all.
    checkpoint : Checkpoint, optional
        Where a long search keeps its state.
    target : Target, optional
        What `data.y` encodes, where the data set alone does not say.

    Returns
    -------
    The fitted copy. It predicts a class by its number.
    """
    part = data if rows is None else data.take(rows)
    copy: AnyEstimator = estimator.__sklearn_clone__().set_params(cv=inner_cv(data))
    if target is None and not data.classes and data.schema is None:
        resumable = {"checkpoint": checkpoint} if checkpoint else {}
        copy.fit(part.X, part.y, sample_weight=part.weights, groups=part.groups, **resumable)
        return copy
    return copy.fit_dataset(part, target or copy.target_for(target_of(data), part.y), checkpoint)


def closest_fit(fit: Callable[[], Trained]) -> tuple[Trained, bool]:
    """Fit, and tell whether a rule met the requirements. If none did, give the closest."""
    try:
        return fit(), True
    except UnmetError as error:
        if error.closest is None:
            raise
        return error.closest, False


def predict_fold(
    estimator: Estimator, data: Dataset, fold: Fold, checkpoint: Checkpoint | None = None
) -> Array:
    """Fit to a fold's training rows, and predict its test rows.

    A fold that cannot meet a requirement is predicted by its closest rule.

    Parameters
    ----------
    estimator : SkillClassifier or EnsembleRegressor
    data : Dataset
    fold : (train, test)
    checkpoint : Checkpoint, optional

    Returns
    -------
    ndarray
    """
    train, test = fold
    fitted = closest_fit(lambda: fitted_on(estimator, data, train, checkpoint))[0]
    rows = rows_of(data, test)
    predictions = fitted.predict(rows if data.schema is None else Predictors(rows))
    return np.asarray(predictions, np.float64 if fitted.forecaster_.labels is None else np.int8)
