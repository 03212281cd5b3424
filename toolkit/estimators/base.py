"""What the two estimators share: from a user's table to a task, and scikit-learn's checks."""

import copy
import math
import time
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from toolkit.arrays import Array, case_weights, unmasked
from toolkit.errors import ToolkitError, UnmetError
from toolkit.estimators.columns import as_frame, only_named
from toolkit.estimators.pickling import Travelling
from toolkit.estimators.preparing import prepare
from toolkit.estimators.profiles import record
from toolkit.files.versions import versions
from toolkit.metrics.objective import Objective, listed_scores
from toolkit.models.bagging import Bagged
from toolkit.models.fronts import paired
from toolkit.models.model import Model
from toolkit.models.task import Task
from toolkit.models.training import Trained, train
from toolkit.registry.catalogue import configure
from toolkit.registry.plugin import blame
from toolkit.search.checkpoints import Checkpoint
from toolkit.search.optimizer import Optimizer
from toolkit.threads import using_threads


class Estimator(Travelling):
    targets: ClassVar[frozenset[str]]

    model: Any
    optimizer: Any
    cv: Any
    random_state: Any
    time_limit: float | None
    ensemble: Any

    def resolve(self) -> tuple[Objective, Model, Optimizer]:
        """The plugins that the parameters name. It refuses a wrong name, option or pairing."""
        with self._own_plugins():
            objective, model = self._objective(), self._model()
            return objective, model, paired(model, self.optimizer, objective)

    def _model(self) -> Model:
        if isinstance(self.model, BaseEstimator) and is_regressor(self.model):
            return Bagged(self.model)
        with self._own_plugins():
            model: Model = configure("model", self.model)
        return model

    def _training_table(self, X: Any, y: Any) -> tuple[pd.DataFrame, Array]:
        self.__dict__.pop("state_", None)  # a failed refit must not leave half of an old model
        X = only_named(X, self._model().named_columns)
        frame = as_frame(X, least_rows=2)
        validate_data(self, X if hasattr(X, "columns") else frame.values, y, skip_check_array=True)
        y = column_or_1d(np.asarray(unmasked(y)), warn=True)  # nullable integers stay whole
        check_consistent_length(frame, y)
        return frame, y

    def _train(
        self,
        frame: pd.DataFrame,
        y: Array,
        sample_weight: Any,
        groups: Any,
        checkpoint: Checkpoint | None,
    ) -> None:
        deadline = _deadline(self.time_limit)
        objective, model, optimizer = self.resolve()
        weights = case_weights(sample_weight, len(y))
        if not objective.target.is_learnable(y if weights is None else y[weights > 0]):
            raise ToolkitError("The rows with any weight hold one class only.")
        with using_threads(self.n_jobs), self._own_plugins(), blame(model.kind, model.name):
            task = Task(
                X=np.empty((len(y), 0)),
                y=y,
                objective=objective,
                weights=weights,
                groups=group_codes(groups, len(y)),
                cv=self.cv,
                seed=_seed(self.random_state),
                deadline=deadline,
                checkpoint=checkpoint,
            )
            encoding, task = prepare(frame, task, model.inputs, self.ensemble)
            trained = train(task.target.adapted(model), optimizer, task)
        self.target_, self.model_, self.encoding_ = task.target, model, encoding
        self.provenance_ = {"versions": versions(), **record(encoding, frame, y, task.X)}
        try:
            objective.refuse_if_unmet(trained.best_summary)
        except UnmetError as error:
            error.closest = copy.copy(self)
            error.closest._keep(trained)
            raise
        self._keep(trained)

    def _keep(self, trained: Trained) -> None:
        self.result_, self.points_ = trained.result, trained.front
        self._move_to(trained.chosen)

    def _merit(self, y: Array, forecast: Array, sample_weight: Any) -> float:
        with self._own_plugins():
            fitness = self.target_.score(listed_scores(self.fitness)[0])
        summary = self.target_.summary(y, forecast, case_weights(sample_weight, len(y)))
        return float(fitness.merit(fitness(summary)))

    def checked_frame(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        X = only_named(X, self.model_.named_columns)
        frame = as_frame(X)
        named = X if hasattr(X, "columns") else frame.values
        validate_data(self, named, reset=False, skip_check_array=True)
        return frame

    def observed(self, y: Any) -> Array:
        """A user's targets, in the form that `target_` summarises."""
        raise NotImplementedError

    def check_fitted(self) -> None:
        check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "state_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _deadline(time_limit: float | None) -> float:
    if time_limit is None:
        return math.inf
    if not isinstance(time_limit, Real) or not time_limit > 0:
        raise ToolkitError(f"time_limit must be a number of seconds above 0, not {time_limit!r}.")
    return time.monotonic() + float(time_limit)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, Integral):
        if int(random_state) < 0:
            raise ToolkitError(f"random_state must not be negative, and is {random_state}.")
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(2**32))


def group_codes(groups: Any, rows: int) -> Array | None:
    """Numbers and times as they are, for a gap between folds. Else ranks, which keep an order."""
    if groups is None:
        return None
    groups = unmasked(groups)
    codes: Array = pd.factorize(pd.Series(groups), sort=True)[0]
    if len(codes) != rows:
        raise ToolkitError(f"groups has {len(codes)} values for {rows} rows.")
    if (codes < 0).any():
        raise ToolkitError(f"groups has a missing value at position {np.argmin(codes)}.")
    is_measured = np.asarray(groups).dtype.kind in "iufM"
    return np.asarray(groups) if is_measured else codes
