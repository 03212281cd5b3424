"""The scikit-learn estimators."""

import copy
import math
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import cloudpickle
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from toolkit.core.arrays import Array, case_weights, finite_column, unmasked
from toolkit.core.errors import ToolkitError, UnmetError
from toolkit.core.fitness.labels import class_numbers, distinct_labels, event_label, ranked
from toolkit.core.fitness.objective import Objective, Requirements, Scores, listed_scores
from toolkit.core.fitness.residuals import ProbabilityScore
from toolkit.core.fitness.scores import Fitness, as_fitness
from toolkit.core.models.folds import CrossValidation
from toolkit.core.models.learner import Bagged
from toolkit.core.models.model import Inputs, Model, Scale
from toolkit.core.models.task import Task
from toolkit.core.models.training import Trained, paired, train
from toolkit.core.registry.catalogue import Packed, catalogue, configure
from toolkit.core.registry.plugin import Plugin, blame
from toolkit.core.runs.archive import Checkpoint, versions
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.threads import using_threads
from toolkit.data.columns import refuse_doubtful
from toolkit.data.datasets import Dataset
from toolkit.data.files.table import Table
from toolkit.data.outcomes import Label, Outcomes
from toolkit.data.predictors import read_predictors
from toolkit.data.schema import Column, GivenBounds, Schema
from toolkit.data.selection import Selection
from toolkit.forecasting.features import (
    Members,
    Rows,
    as_trained,
    find_named,
    infer_schema,
    only_named,
    prepare,
)
from toolkit.forecasting.forecaster import FittedClassifier, FittedModel, FittedRegressor
from toolkit.forecasting.provenance import record
from toolkit.targets.class_columns import Labels
from toolkit.targets.classes import Categories
from toolkit.targets.distribution import Distribution
from toolkit.targets.event import Event
from toolkit.targets.event_columns import Definition
from toolkit.targets.probability import Probability
from toolkit.targets.target import Number, Target
from toolkit.verification.category_scores import CategoryScore

_WORD = re.compile(r"[^\s:,;=+<>≤≥\[\]]+")


class PicklesItsPlugins(BaseEstimator, FittedModel):
    """The plugins that it brings serve it alone, and never enter the registry."""

    def _words(self) -> Iterator[str]:
        """Every word in its specs and requirements: a superset of the plugins that it names."""
        for value in [*self.get_params(deep=False).values(), vars(self).get("model_")]:
            for part in value if isinstance(value, list | tuple) else [value]:
                text = part.spec if isinstance(part, Plugin) else part
                if isinstance(text, str):
                    yield from _WORD.findall(f"{text} {text.lower()}")

    def __sklearn_clone__(self) -> Self:
        copy: Self = super().__sklearn_clone__()
        copy.__dict__.update(_brought=vars(self).get("_brought", {}), _is_clone=True)
        return copy

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # A search sends a clone to its worker first, and only there sets names in it.
        may_name_any = state.pop("_is_clone", False) and "state_" not in state
        names = None if may_name_any else set(self._words())
        brought: Packed = catalogue.pack(names) | state.get("_brought", {})
        state["_brought"] = {k: v for k, v in brought.items() if names is None or k[1] in names}
        objects = {key: state.pop(key) for key in list(state) if isinstance(state[key], Plugin)}
        return state | {"_objects": cloudpickle.dumps(objects)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        objects = cloudpickle.loads(state.pop("_objects"))
        super().__setstate__(state | objects)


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


class SkillClassifier(ClassifierMixin, Estimator, FittedClassifier):
    """Forecast an event, or one of several classes, for the score that it is judged on.

    Parameters
    ----------
    fitness : str, Fitness, function or list
        The score, such as "csi" or "value:cost_loss=0.2". A list gives a Pareto front.
    model, optimizer : str or plugin
        Specs such as "mlp:hidden=4". A scikit-learn regressor as `model` is bagged.
    require : str or list of str, optional
        Constraints, such as "far<=0.3".
    pos_label : optional
        The event, where two labels do not make it plain.
    cv : int, splitter or list of folds, optional
        For out-of-fold predictions. By default, five folds that keep dependent rows together.
    n_jobs : int, optional
        Threads. By default, every core.
    random_state : int, optional
        The seed.
    time_limit : float, optional
        Seconds, after which the best model so far is kept.
    confidence : float or None
        How sure it must be that new rows meet `require`. None asks only the fitted rows to.
    order : list, optional
        The labels from least to most.
    ensemble : str or list, optional
        The columns that are one ensemble's members, by name, pattern or number.

    Attributes
    ----------
    classes_, order_ : ndarray
        The labels, sorted and from least to most.
    schema_ : Schema
        How each column is read.
    threshold_ : float
        For an event, where `event_values` warns. `operating_points_` has the other choices.
    chance_ : float or None
        That new rows meet the requirements.
    weights_ : ndarray
        Of the base models.
    result_ : Result
        Of the search. Its `value` is an in-sample score.

    Examples
    --------
    >>> import toolkit
    >>> hail = toolkit.load_dataset("hail")
    >>> classifier = toolkit.SkillClassifier("csi", "linear", "cg", random_state=0)
    >>> classifier.fit(hail.X, hail.y).predict([[4500, 8.0, 25]])
    array([1])
    """

    def __init__(
        self,
        fitness: Scores = "csi",
        model: ModelSpec = "auto",
        optimizer: OptimizerSpec = "auto",
        require: Requirements = None,
        pos_label: Label | None = None,
        cv: CrossValidation = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        time_limit: float | None = None,
        confidence: float | None = 0.9,
        order: Sequence[Label] | None = None,
        ensemble: Members = None,
    ) -> None:
        self.fitness = fitness
        self.model = model
        self.optimizer = optimizer
        self.require = require
        self.pos_label = pos_label
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.time_limit = time_limit
        self.confidence = confidence
        self.order = order
        self.ensemble = ensemble

    def expected_target(self) -> Target:
        if self.order is not None and len(self.order) > 2:
            return Categories(Labels(tuple(self.order)))
        score = listed_scores(self.fitness)[0]
        if isinstance(score, CategoryScore) and score.tables:
            return Categories(Labels(tuple(map(str, score.tables.labels)), score.tables.ordered))
        with self._own_plugins():
            is_named = isinstance(score, str | Fitness)
            is_of_chances = is_named and isinstance(as_fitness(score), ProbabilityScore)
        return Probability() if is_of_chances else Event()

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        checkpoint: Checkpoint | None = None,
    ) -> Self:
        """Fit the model, and then its threshold or other decision.

        Parameters
        ----------
        X : data frame or array
            It may hold text, dates, durations and missing values.
        y : array
            The labels.
        sample_weight, groups : array, optional
            Rows of one group stay in one fold.
        checkpoint : Checkpoint, optional
            Where a long search keeps its state.

        Returns
        -------
        self
        """
        data = self._as_dataset(X, y, sample_weight, groups)
        labels, present = data.y, distinct_labels(data.y)
        if len(present) == 1:
            raise ToolkitError(f"The target holds one class only: {present[0]!r}.")
        target = self._target_of(y, labels, present)
        order = target.class_labels
        names = np.array(order, dtype=labels.dtype if len(order) == len(present) else None)
        try:
            self.fit_dataset(replace(data, y=class_numbers(labels, order)), target, checkpoint)
        except UnmetError as error:
            error.closest.order_ = names
            raise
        self.order_ = names
        return self

    def _target_of(self, y: ArrayLike, labels: Array, present: list[Label]) -> Target:
        order = ranked(y, present, self.order)
        if len(order or present) == 2:
            is_named = self.pos_label is not None or self.order is None
            event = event_label(present, self.pos_label) if is_named else (order or present)[-1]
            no, yes = sorted(present, key=lambda label: bool(label == event))
            kind = Probability if isinstance(self.expected_target(), Probability) else Event
            return kind(Definition((str(yes),), "", (no, yes), (no,)))
        check_classification_targets(labels)
        if self.pos_label is not None:
            raise ToolkitError(
                f"pos_label is for two labels, and there are {len(present)}. To forecast one "
                "against the rest, compare the target with it first."
            )
        return Categories(Labels(tuple(order or present), ordered=order is not None))

    def _keep(self, trained: Trained) -> None:
        self.has_probabilities_ = self._gives_probabilities()
        self.order_ = np.arange(len(self.target_.class_labels))
        super()._keep(trained)

    def adopt(self, schema: Schema, target: Target) -> None:
        super().adopt(schema, target)
        labels = self.target_.class_labels
        self.order_ = np.array(labels)
        if len(labels) == 2:
            self.pos_label = labels[-1]
        elif getattr(self.target_, "ordered", False):
            self.order = list(labels)

    def _gives_probabilities(self) -> bool:
        if isinstance(self.expected_target(), Probability):
            return True
        model = self._model()
        with self._own_plugins():
            return model.scale(model.chosen_optimizer(self.optimizer)) is Scale.PROBABILITY

    def _has_probabilities(self) -> bool:
        return self.has_probabilities_ if hasattr(self, "state_") else self._gives_probabilities()

    @available_if(_has_probabilities)
    def predict_proba(self, X: Rows) -> Array:
        """Give each class's probability. A model trained directly on a score has no such method."""
        return super().predict_proba(X)

    score = Estimator.score  # and not the mixin's accuracy

    def observed(self, y: ArrayLike) -> Array:
        return class_numbers(column_or_1d(unmasked(y)), self.order_.tolist())


class EnsembleRegressor(RegressorMixin, Estimator, FittedRegressor):
    """Forecast a number or its distribution, by weighting base models for the score.

    Parameters
    ----------
    fitness : str, Fitness, function or list
        The score, such as "mae". One of distributions, such as "crps", fits each row's quantiles.
    model, optimizer : str or plugin
        Specs such as "bagged-trees:members=30". A scikit-learn regressor as `model` is bagged.
    cv : int, splitter or list of folds, optional
        For out-of-fold predictions. By default, five folds that keep dependent rows together.
    n_jobs : int, optional
        Threads. By default, every core.
    random_state : int, optional
        The seed.
    time_limit : float, optional
        Seconds, after which the best model so far is kept.
    ensemble : str or list, optional
        The columns that are one ensemble's members, by name, pattern or number.
    bounds : (low, high) or "none", optional
        The least and the most to forecast, with None for an open end. By default, any end that the
        target piles up at or crowds against.

    Attributes
    ----------
    schema_ : Schema
        How each column is read.
    weights_ : ndarray
        Of the base models. They are non-negative and sum to one.
    result_ : Result
        Of the search. Its `value` is an in-sample score.

    Examples
    --------
    >>> import toolkit
    >>> concrete = toolkit.load_dataset("concrete")
    >>> regressor = toolkit.EnsembleRegressor("se", "bagged-ols", random_state=0)
    >>> round(regressor.fit(concrete.X, concrete.y).score(concrete.X, concrete.y))
    -10
    """

    def __init__(
        self,
        fitness: Scores = "se",
        model: ModelSpec = "auto",
        optimizer: OptimizerSpec = "auto",
        cv: CrossValidation = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        time_limit: float | None = None,
        ensemble: Members = None,
        bounds: GivenBounds = None,
    ) -> None:
        self.fitness = fitness
        self.model = model
        self.optimizer = optimizer
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.time_limit = time_limit
        self.ensemble = ensemble
        self.bounds = bounds

    def expected_target(self) -> Target:
        first = listed_scores(self.fitness)[0]
        if not isinstance(first, str | Fitness):
            return Number()
        with self._own_plugins():
            target: Target = configure("target", as_fitness(first).target)
        return Number() if target.has_decision else target  # which then refuses the score

    def target_for(self, held: Target, y: Array) -> Target:
        column = Outcomes(Column(UNNAMED_TARGET), np.asarray(y, np.float64))
        return self.expected_target().for_column(column, Selection(bounds=self.bounds))

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        checkpoint: Checkpoint | None = None,
    ) -> Self:
        """Fit the base models, and weight them.

        Parameters
        ----------
        X : data frame or array
            It may hold text, dates, durations and missing values.
        y : array
            Numbers.
        sample_weight, groups : array, optional
            Rows of one group stay in one fold.
        checkpoint : Checkpoint, optional
            Where a long search keeps its state.

        Returns
        -------
        self
        """
        data = self._as_dataset(X, y, sample_weight, groups)
        numbers = finite_column(data.y, "The target")
        target = self.target_for(Number(), numbers)
        encoded = target.encode(Outcomes(Column(UNNAMED_TARGET), numbers))
        return self.fit_dataset(replace(data, y=encoded), target, checkpoint)

    def _keep(self, trained: Trained) -> None:
        if np.isnan(trained.chosen.value):
            name = self.objective().fitness.name
            raise ToolkitError(f"{name} is undefined on these rows, whatever the model.")
        super()._keep(trained)

    def _has_quantiles(self) -> bool:
        target = self.target_ if hasattr(self, "state_") else self.expected_target()
        return isinstance(target, Distribution)

    @available_if(_has_quantiles)
    def predict_quantiles(self, X: Rows, levels: ArrayLike) -> Array:
        """Give rows by levels, which are above 0 and below 1."""
        return super().predict_quantiles(X, levels)

    @available_if(_has_quantiles)
    def predict_exceedance(self, X: Rows, values: ArrayLike) -> Array:
        """Give rows by values: the chance of more than each."""
        return super().predict_exceedance(X, values)

    @available_if(_has_quantiles)
    def predict_below(self, X: Rows, values: ArrayLike) -> Array:
        """Give rows by values: the chance of less than each."""
        return super().predict_below(X, values)

    score = Estimator.score  # and not the mixin's R²

    def observed(self, y: ArrayLike) -> Array:
        numbers = finite_column(column_or_1d(unmasked(y)), "The target")
        return self.target_.encode(Outcomes(Column(UNNAMED_TARGET), numbers))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's checks read `score` as R²
        return tags


ESTIMATORS = (SkillClassifier, EnsembleRegressor)


def estimator_for(target: Target, scores: Sequence[Fitness], **parameters: object) -> Estimator:
    """Make an estimator whose names, options and pairing have been checked.

    A parameter that it does not have is left out, unless that would drop a requirement.
    """
    estimator = SkillClassifier() if target.has_decision else EnsembleRegressor()
    own = {key: value for key, value in parameters.items() if key in estimator.get_params()}
    if parameters.get("require") and "require" not in own:
        raise ToolkitError("--require is for events, and this is a regression.")
    estimator.set_params(fitness=list(scores) if scores[1:] else scores[0], **own).resolve(target)
    return estimator
