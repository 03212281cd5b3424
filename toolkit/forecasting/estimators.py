"""The scikit-learn estimators. Each turns its parameters into a method, and holds a forecaster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import cloudpickle
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from toolkit.core.arrays import Array, case_weights, finite_column, unmasked
from toolkit.core.errors import ToolkitError, UnmetError
from toolkit.core.fitness.labels import class_numbers, distinct_labels, event_label, ranked
from toolkit.core.fitness.objective import Requirements, Scores, listed_scores
from toolkit.core.fitness.residuals import ProbabilityScore
from toolkit.core.fitness.thresholds import DEFAULT_CONFIDENCE
from toolkit.core.models.folds import CrossValidation
from toolkit.core.models.model import Decision
from toolkit.core.registry.catalogue import catalogue, configure
from toolkit.core.registry.plugin import Plugin
from toolkit.core.runs.archive import Checkpoint
from toolkit.core.search.driver import Progress, Result
from toolkit.data.datasets import Dataset
from toolkit.data.frames import MemberColumns, Rows, group_codes, infer_predictors, only_named
from toolkit.data.outcomes import Label, Outcomes
from toolkit.data.schema import Column, GivenBounds, Schema
from toolkit.data.selection import Selection
from toolkit.forecasting.forecaster import UNNAMED_TARGET, Forecaster, train_forecaster
from toolkit.forecasting.method import (
    CLASSIFIER_PARAMETERS,
    REGRESSOR_PARAMETERS,
    UNSAVED_PARAMETERS,
    Method,
    ModelSpec,
    OptimizerSpec,
    Seed,
)
from toolkit.targets.class_columns import Labels
from toolkit.targets.classes import Categories
from toolkit.targets.distribution import Distribution
from toolkit.targets.event import Event
from toolkit.targets.event_columns import Definition
from toolkit.targets.probability import Probability
from toolkit.targets.target import Number, Target


class Estimator(BaseEstimator):
    """What the two estimators share. All that a fit learns is in `forecaster_`."""

    _method_parameters: ClassVar[tuple[str, ...]]
    fitness: Scores
    optimizer: OptimizerSpec
    n_jobs: int | None
    random_state: Seed
    forecaster_: Forecaster

    def to_method(self) -> Method:
        """Gather its parameters."""
        parameters = {name: getattr(self, name) for name in self._method_parameters}
        return Method(**parameters, plugins=vars(self).get("_plugins", {}))

    def to_forecaster(self) -> Forecaster:
        """Give `forecaster_`, with as many threads as `n_jobs` now says."""
        check_is_fitted(self)
        return self.forecaster_.with_jobs(self.n_jobs)

    def holding(self, forecaster: Forecaster) -> Self:
        """Give a copy that is fitted as `forecaster` was, and has its parameters."""
        holder, method = type(self).__new__(type(self)), forecaster.method
        holder.__dict__.update(vars(self), forecaster_=forecaster, _plugins=method.plugins)
        for name in self._method_parameters:
            setattr(holder, name, getattr(method, name))
        holder.n_features_in_ = len(forecaster.schema.predictors)
        if forecaster.input_names is not None:
            holder.feature_names_in_ = forecaster.input_names
        return holder

    # Fitting

    def target_for(self, held: Target, y: Array) -> Target:
        """Give its target for a data set that holds `held`."""
        return held

    def _as_dataset(
        self, X: object, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> Dataset:
        """Check the arguments of `fit`. The data set's `y` is still in the user's own labels."""
        self.__dict__.pop("forecaster_", None)  # a failed refit must not leave the old model
        frame = only_named(X, self.to_method().configured_model().named_columns)
        rows = frame if hasattr(X, "columns") else frame.values
        validate_data(self, rows, y, skip_check_array=True)
        labels = column_or_1d(np.asarray(unmasked(y)), warn=True)  # nullable integers stay whole
        check_consistent_length(frame, labels)
        weights, codes = case_weights(sample_weight, len(labels)), group_codes(groups, len(labels))
        return Dataset(rows, labels, groups=codes, weights=weights)

    def fit_dataset(
        self,
        data: Dataset,
        target: Target,
        checkpoint: Checkpoint | None = None,
        labels: Array | None = None,
    ) -> Self:
        """Fit to rows whose `y` is as `target` encodes it.

        A class is then predicted as one of `labels`, or by default as its number.
        """
        method = self.to_method()
        frame = only_named(data.X, method.resolve(target)[1].named_columns)
        rows = frame if hasattr(data.X, "columns") else data.X
        validate_data(self, rows, skip_check_array=True)
        if data.schema is not None:
            schema = data.schema.predicting_from(list(frame))
        else:
            at_face_value = method.reads_at_face_value()
            schema, frame = infer_predictors(rows, method.ensemble, at_face_value=at_face_value)
            schema = schema.including(_target_column(target))
        if labels is None and target.class_labels:
            labels = np.arange(len(target.class_labels))
        names = getattr(self, "feature_names_in_", None)
        in_users_terms = partial(replace, labels=labels, input_names=names)
        try:
            trained = train_forecaster(method, replace(data, X=frame), schema, target, checkpoint)
        except UnmetError as error:
            if error.closest is not None:
                error.closest = self.holding(in_users_terms(error.closest))
            raise
        self.forecaster_ = in_users_terms(trained)
        return self

    # What the forecaster holds and does

    @property
    def schema_(self) -> Schema:
        """How each column is read."""
        return self.to_forecaster().schema

    @property
    def result_(self) -> Result:
        """Of the search. Its `value` is an in-sample score."""
        return self.to_forecaster().result

    @property
    def decision_(self) -> Decision:
        """How the model's values become a forecast."""
        return self.to_forecaster().decision

    @property
    def weights_(self) -> Array:
        """The weight of each member. `result_.weights` has them by name."""
        return np.array(list(self.result_.weights.values()) or [1.0])

    @property
    def formula_(self) -> str:
        """The model as text, in the columns' own names and units."""
        forecaster = self.to_forecaster()
        if forecaster.formula is None:
            raise AttributeError(f"The model {forecaster.model.name} is not a formula.")
        return forecaster.formula

    @property
    def front_(self) -> pd.DataFrame:
        """A row for each trade-off that the fit found, if it had several goals."""
        return self.to_forecaster().front

    def predict(self, X: Rows) -> Array:
        """Forecast each row.

        Parameters
        ----------
        X : data frame, array or path
            Columns are found by name, or in an array by position.

        Returns
        -------
        ndarray
            One of the labels that it was fitted to, or a number. Of a distribution, the median.
        """
        return self.to_forecaster().predict(X)

    def member_predictions(self, X: Rows) -> Array:
        """Give one column for each of `weights_`."""
        return self.to_forecaster().member_predictions(X)

    def score(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the fitness on some rows, signed so that larger is better: minus an error."""
        forecaster = self.to_forecaster()
        forecast = forecaster.forecast(X)
        observed = forecaster.encode_observed(column_or_1d(unmasked(y)))
        check_consistent_length(forecast, observed)
        with self.to_method().using_plugins():
            fitness = forecaster.target.score(listed_scores(self.fitness)[0])
        weights = case_weights(sample_weight, len(observed))
        summary = forecaster.target.summarise(observed, forecast, weights)
        return float(fitness.merit(fitness(summary)))

    # scikit-learn's protocols, and pickle's

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "forecaster_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone.__dict__.update(_plugins=vars(self).get("_plugins", {}), _is_clone=True)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        state, method = dict(super().__getstate__()), self.to_method()
        if state.pop("_is_clone", False) and "forecaster_" not in state:
            # A search sends a clone to its worker first, and only there sets names in it.
            state["_plugins"] = catalogue.pack() | method.plugins
        else:
            state["_plugins"] = method.plugins_named()
        objects = {key: state.pop(key) for key in list(state) if isinstance(state[key], Plugin)}
        return state | {"_objects": cloudpickle.dumps(objects)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        objects = cloudpickle.loads(state.pop("_objects"))
        super().__setstate__(state | objects)


def _target_column(target: Target) -> Column:
    labels = tuple(map(str, target.class_labels))
    column = Column(UNNAMED_TARGET, "category" if labels else "number", ("target",), labels)
    return replace(column, ordered=getattr(target, "ordered", False), bounds=target.bounds)


class SkillClassifier(ClassifierMixin, Estimator):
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
    stop_at : float, optional
        End the optimizer's search once its in-sample score is this good.
    callback : callable, optional
        Given the `Progress` after each generation or batch. `StopIteration` ends the search.

    Attributes
    ----------
    forecaster_ : Forecaster
        All that the fit learned.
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

    _method_parameters = (*CLASSIFIER_PARAMETERS, *UNSAVED_PARAMETERS)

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
        ensemble: MemberColumns = None,
        stop_at: float | None = None,
        callback: Callable[[Progress], object] | None = None,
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
        self.stop_at = stop_at
        self.callback = callback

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
        numbered = replace(data, y=class_numbers(labels, order))
        return self.fit_dataset(numbered, target, checkpoint, names)

    def _target_of(self, y: ArrayLike, labels: Array, present: list[Label]) -> Target:
        order = ranked(y, present, self.order)
        if len(order or present) == 2:
            is_named = self.pos_label is not None or self.order is None
            event = event_label(present, self.pos_label) if is_named else (order or present)[-1]
            no, yes = sorted(present, key=lambda label: bool(label == event))
            is_of_chances = isinstance(self.to_method().first_score(), ProbabilityScore)
            kind = Probability if is_of_chances else Event
            return kind(Definition((str(yes),), "", (no, yes), (no,)))
        check_classification_targets(labels)
        if self.pos_label is not None:
            raise ToolkitError(
                f"pos_label is for two labels, and there are {len(present)}. To forecast one "
                "against the rest, compare the target with it first."
            )
        return Categories(Labels(tuple(order or present), ordered=order is not None))

    @property
    def order_(self) -> Array:
        """The labels, from least to most."""
        return np.asarray(self.to_forecaster().labels)

    @property
    def classes_(self) -> Array:
        """The labels, sorted."""
        return np.unique(self.order_)

    @property
    def chance_(self) -> float | None:
        """That new rows meet the requirements."""
        return self.to_forecaster().chance

    @property
    def threshold_(self) -> float:
        """For an event, where `event_values` warns."""
        threshold = self.to_forecaster().threshold
        if threshold is None:
            raise AttributeError("Only a yes/no forecast has a threshold_. See decision_.")
        return threshold

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        self.forecaster_ = self.to_forecaster().with_threshold(value)

    @property
    def operating_points_(self) -> pd.DataFrame:
        """What each threshold gives. `held_out` is False if that is only on the fitted rows."""
        return self.to_forecaster().operating_points

    def at(
        self,
        point: int | None = None,
        *,
        threshold: float | None = None,
        require: Requirements = None,
        fitness: Scores | None = None,
        confidence: float | None = DEFAULT_CONFIDENCE,
    ) -> Self:
        """Give the same model at a row of `front_`, or at another of `operating_points_`.

        Give a `threshold`, or else the `fitness` (by default its own) to make the most of while
        `require` holds on new rows with `confidence`. These replace what it was fitted under.
        """
        moved = self.to_forecaster().at(
            point, threshold=threshold, require=require, fitness=fitness, confidence=confidence
        )
        return self.holding(moved)

    def event_values(self, X: Rows) -> Array:
        """Give what the decision reads. An event is forecast at or above `threshold_`."""
        return self.to_forecaster().values(X)

    def decision_function(self, X: Rows) -> Array:
        """Give each class's margin, highest for the one that is forecast. Of two, the second's."""
        margins = self.decision_.margins(self.event_values(X))[:, np.argsort(self.order_)]
        return margins[:, 1] if len(self.order_) == 2 else margins

    def _has_probabilities(self) -> bool:
        if hasattr(self, "forecaster_"):
            return self.forecaster_.has_probabilities
        return self.to_method().gives_probabilities()

    @available_if(_has_probabilities)
    def predict_proba(self, X: Rows) -> Array:
        """Give each class's probability. A model trained directly on a score has no such method."""
        return self.to_forecaster().probabilities(X)[:, np.argsort(self.order_)]

    score = Estimator.score  # and not the mixin's accuracy


class EnsembleRegressor(RegressorMixin, Estimator):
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
    stop_at : float, optional
        End the optimizer's search once its in-sample score is this good.
    callback : callable, optional
        Given the `Progress` after each generation or batch. `StopIteration` ends the search.

    Attributes
    ----------
    forecaster_ : Forecaster
        All that the fit learned.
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

    _method_parameters = (*REGRESSOR_PARAMETERS, *UNSAVED_PARAMETERS)

    def __init__(
        self,
        fitness: Scores = "se",
        model: ModelSpec = "auto",
        optimizer: OptimizerSpec = "auto",
        cv: CrossValidation = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        time_limit: float | None = None,
        ensemble: MemberColumns = None,
        bounds: GivenBounds = None,
        stop_at: float | None = None,
        callback: Callable[[Progress], object] | None = None,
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
        self.stop_at = stop_at
        self.callback = callback

    def _kind_of_target(self) -> Target:
        score = self.to_method().first_score()
        if score is None:
            return Number()
        with self.to_method().using_plugins():
            target: Target = configure("target", score.target)
        return Number() if target.has_decision else target  # which then refuses the score

    def target_for(self, held: Target, y: Array) -> Target:
        column = Outcomes(Column(UNNAMED_TARGET), np.asarray(y, np.float64))
        return self._kind_of_target().for_column(column, Selection(bounds=self.bounds))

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

    def at(self, point: int) -> Self:
        """Give the model in a row of `front_`, as a fitted estimator of its own."""
        return self.holding(self.to_forecaster().at(point))

    def _has_quantiles(self) -> bool:
        if hasattr(self, "forecaster_"):
            return self.forecaster_.has_quantiles
        return isinstance(self._kind_of_target(), Distribution)

    @available_if(_has_quantiles)
    def predict_quantiles(self, X: Rows, levels: ArrayLike) -> Array:
        """Give rows by levels, which are above 0 and below 1."""
        return self.to_forecaster().predict_quantiles(X, levels)

    @available_if(_has_quantiles)
    def predict_exceedance(self, X: Rows, values: ArrayLike) -> Array:
        """Give rows by values: the chance of more than each."""
        return self.to_forecaster().predict_exceedance(X, values)

    @available_if(_has_quantiles)
    def predict_below(self, X: Rows, values: ArrayLike) -> Array:
        """Give rows by values: the chance of less than each."""
        return self.to_forecaster().predict_below(X, values)

    score = Estimator.score  # and not the mixin's R²

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's checks read `score` as R²
        return tags


def as_estimator(forecaster: Forecaster) -> SkillClassifier | EnsembleRegressor:
    """Give the fitted estimator that holds a forecaster."""
    if forecaster.labels is None:
        return EnsembleRegressor().holding(forecaster)
    return SkillClassifier().holding(forecaster)
