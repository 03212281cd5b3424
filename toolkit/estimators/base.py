"""What the two estimators share: from a user's table to a task, and scikit-learn's checks."""

import copy
import math
import time
from dataclasses import replace
from numbers import Integral, Real
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from toolkit.arrays import Array, case_weights, unmasked
from toolkit.errors import ToolkitError, UnmetError
from toolkit.estimators.inputs import Members, Rows, find_named, infer_schema, only_named
from toolkit.estimators.pickling import PicklesItsPlugins
from toolkit.estimators.preparing import as_trained, prepare
from toolkit.estimators.profiles import record
from toolkit.files.versions import versions
from toolkit.metrics.objective import Objective, listed_scores
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.folds import CrossValidation
from toolkit.models.bagging import Bagged
from toolkit.models.fronts import paired
from toolkit.models.model import Inputs, Model
from toolkit.models.task import Task
from toolkit.models.training import Trained, train
from toolkit.preprocessing.predictors import read_predictors
from toolkit.registry.catalogue import configure
from toolkit.registry.plugin import blame
from toolkit.schema.columns import Column, Schema
from toolkit.schema.inference import refuse_doubtful
from toolkit.search.checkpoints import Checkpoint
from toolkit.search.optimizer import Optimizer
from toolkit.tables import Table
from toolkit.targets.base import Target
from toolkit.threads import using_threads

ModelSpec: TypeAlias = str | Model | type[Model] | BaseEstimator
OptimizerSpec: TypeAlias = str | Optimizer | type[Optimizer]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
UNNAMED_TARGET = "(target)"


class Estimator(PicklesItsPlugins):
    model: ModelSpec
    optimizer: OptimizerSpec
    cv: CrossValidation
    random_state: Seed
    time_limit: float | None
    ensemble: Members

    def expected_target(self) -> Target:
        """Give its kind of target, as far as the parameters tell."""
        raise NotImplementedError

    def target_for(self, held: Target, y: Array) -> Target:
        """Give its target for a data set that holds `held`."""
        return held

    def resolve(self, target: Target | None = None) -> tuple[Objective, Model, Optimizer]:
        """Find the plugins that the parameters name. A wrong name, option or pairing is refused."""
        require, confidence = getattr(self, "require", None), getattr(self, "confidence", None)
        with self._own_plugins():
            target = target or vars(self).get("target_") or self.expected_target()
            objective, model = target.objective(self.fitness, require, confidence), self._model()
            return objective, model, paired(model, self.optimizer, objective, target.trained_as)

    def _model(self) -> Model:
        if isinstance(self.model, BaseEstimator) and is_regressor(self.model):
            return Bagged(self.model)
        with self._own_plugins():
            model: Model = configure("model", self.model)
        return model

    def _as_dataset(
        self, X: object, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> Dataset:
        """Its `y` is still in the user's own labels."""
        self.__dict__.pop("state_", None)  # a failed refit must not leave half of an old model
        frame = only_named(X, self._model().named_columns)
        named = frame if hasattr(X, "columns") else frame.values
        validate_data(self, named, y, skip_check_array=True)
        labels = column_or_1d(np.asarray(unmasked(y)), warn=True)  # nullable integers stay whole
        check_consistent_length(frame, labels)
        weights, codes = case_weights(sample_weight, len(labels)), group_codes(groups, len(labels))
        return Dataset(frame if named is frame else named, labels, groups=codes, weights=weights)

    def fit_dataset(
        self, data: Dataset, target: Target, checkpoint: Checkpoint | None = None
    ) -> Self:
        """Fit to rows whose `y` is as `target` encodes it. Classes are then predicted by number."""
        deadline = _deadline(self.time_limit)
        objective, model, optimizer = self.resolve(target)
        y, weights = np.asarray(data.y, np.float64), data.weights
        if not target.is_learnable(y if weights is None else y[weights > 0]):
            raise ToolkitError("The rows with any weight hold one class only.")
        schema, frame = self._read(data, target, model)
        with using_threads(self.n_jobs), self._own_plugins(), blame(model.kind, model.name):
            task = Task(
                X=np.empty((len(y), 0)),
                y=y,
                objective=objective,
                target=target,
                weights=weights,
                groups=data.groups,
                cv=self.cv,
                seed=_seed(self.random_state),
                deadline=deadline,
                checkpoint=checkpoint,
            )
            encoding, task = prepare(schema, frame, task, model)
            trained = train(as_trained(model, target, schema, encoding), optimizer, task)
        self.schema_, self.target_, self.model_, self.encoding_ = schema, target, model, encoding
        self.provenance_ = record(schema, encoding, frame, y, task.X) | {"versions": versions()}
        try:
            objective.refuse_if_unmet(trained.best_summary)
        except UnmetError as error:
            error.closest = copy.copy(self)
            error.closest._keep(trained)
            raise
        self._keep(trained)
        return self

    def refuse_doubtful_inputs(self, table: Table, schema: Schema) -> None:
        """Ask about a possible missing code, if the model takes its columns at face value."""
        model = self._model()
        if model.inputs in (Inputs.PREDICTIONS, Inputs.NAMED):
            names = [each.name for each in schema.predictors]
            is_all = len(model.named_columns) in (0, len(names))  # as in an array
            for name in names if is_all else find_named(model.named_columns, names):
                refuse_doubtful(table, schema[name])

    def adopt(self, schema: Schema, target: Target) -> None:
        """Take over the schema and the labels of the table that its training rows came from."""
        self.schema_, self.target_ = schema, target

    def _read(self, data: Dataset, target: Target, model: Model) -> tuple[Schema, pd.DataFrame]:
        frame = only_named(data.X, model.named_columns)
        validate_data(self, frame if hasattr(data.X, "columns") else data.X, skip_check_array=True)
        if data.schema is not None:
            return data.schema.predicting_from(list(frame)), frame
        schema, table = infer_schema(frame, self.ensemble)
        self.refuse_doubtful_inputs(table, schema)
        labels = tuple(map(str, target.class_labels))
        own = Column(UNNAMED_TARGET, "category" if labels else "number", ("target",), labels)
        own = replace(own, ordered=getattr(target, "ordered", False), bounds=target.bounds)
        return schema.including(own), read_predictors(schema, table).frame

    def _keep(self, trained: Trained) -> None:
        self.result_, self.points_ = trained.result, trained.front
        self._move_to(trained.chosen)

    def score(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the fitness on some rows, signed so that larger is better: minus an error."""
        forecast, observed = self._forecast(X), self.observed(y)
        check_consistent_length(forecast, observed)
        with self._own_plugins():
            fitness = self.target_.score(listed_scores(self.fitness)[0])
        weights = case_weights(sample_weight, len(observed))
        return float(fitness.merit(fitness(self.target_.summarise(observed, forecast, weights))))

    def observed(self, y: ArrayLike) -> Array:
        """Encode a user's targets as `target_` does."""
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


def _seed(random_state: Seed) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, Integral):
        if int(random_state) < 0:
            raise ToolkitError(f"random_state must not be negative, and is {random_state}.")
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(2**32))


def group_codes(groups: ArrayLike | None, rows: int) -> Array | None:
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
