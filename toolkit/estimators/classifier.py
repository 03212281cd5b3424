"""A forecaster of an event, or of several classes, trained for a contingency-table score."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from toolkit.arrays import Array, unmasked
from toolkit.errors import ToolkitError, UnmetError
from toolkit.estimators.base import Estimator, ModelSpec, OptimizerSpec, Seed
from toolkit.estimators.fitted.classifier import FittedClassifier
from toolkit.estimators.inputs import Members, Rows
from toolkit.metrics.category_table import CategoryScore
from toolkit.metrics.fitness import Fitness, as_fitness
from toolkit.metrics.labels import class_numbers, distinct_labels, event_label, ranked
from toolkit.metrics.objective import Scores, listed_scores
from toolkit.metrics.requirements import Requirements
from toolkit.metrics.residuals import ProbabilityScore
from toolkit.model_selection.folds import CrossValidation
from toolkit.models.model import Scale
from toolkit.models.training import Trained
from toolkit.schema.columns import Schema
from toolkit.schema.outcomes import Label
from toolkit.search.checkpoints import Checkpoint
from toolkit.targets.base import Target
from toolkit.targets.binary.definition import Definition
from toolkit.targets.binary.probability_target import Probability
from toolkit.targets.binary.target import Event
from toolkit.targets.multiclass.labels import Labels
from toolkit.targets.multiclass.target import Categories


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
