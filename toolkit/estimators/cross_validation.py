"""An estimator fitted to some rows of a data set, and its predictions for the others."""

from typing import TypeVar

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.datasets import target_of
from toolkit.cases.held_out import rows_of
from toolkit.errors import UnmetError
from toolkit.estimators.base import Estimator
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.folds import DEFAULT_FOLDS, Fold
from toolkit.search.checkpoints import Checkpoint
from toolkit.targets.base import Target

Fitted = TypeVar("Fitted", bound=Estimator)


def fitted_on(
    estimator: Fitted,
    data: Dataset,
    rows: Array | None = None,
    checkpoint: Checkpoint | None = None,
    target: Target | None = None,
) -> Fitted:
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
    # Told nothing, an estimator would look for dependence among rows that have none.
    cv = DEFAULT_FOLDS if data.groups is None and data.cv is None else data.cv
    copy: Fitted = estimator.__sklearn_clone__().set_params(cv=cv)
    if target is None and not data.classes and data.schema is None:
        resumable = {"checkpoint": checkpoint} if checkpoint else {}
        copy.fit(part.X, part.y, sample_weight=part.weights, groups=part.groups, **resumable)
        return copy
    return copy.fit_dataset(part, target or copy.target_for(target_of(data), part.y), checkpoint)


def closest_fit(
    estimator: Fitted,
    data: Dataset,
    rows: Array | None,
    checkpoint: Checkpoint | None = None,
    target: Target | None = None,
) -> tuple[Fitted, bool]:
    """As `fitted_on`, with the closest rule if none meets the requirements, and whether one did."""
    try:
        return fitted_on(estimator, data, rows, checkpoint, target), True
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
    fitted = closest_fit(estimator, data, train, checkpoint)[0]
    dtype = np.int8 if fitted.target_.has_decision else np.float64
    return np.asarray(fitted.predict(rows_of(data, test)), dtype=dtype)
