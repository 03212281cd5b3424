"""A forecaster of an event, or of several classes, trained for a contingency-table score."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from toolkit.arrays import Array, unmasked
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.estimators.fitted.classifier import FittedClassifier
from toolkit.metrics.category_table import CategoryScore
from toolkit.metrics.labels import class_numbers, distinct_labels, event_label, ranked
from toolkit.metrics.objective import Objective, listed_scores
from toolkit.models.model import Scale
from toolkit.models.training import Trained
from toolkit.search.checkpoints import Checkpoint
from toolkit.targets.base import Target
from toolkit.targets.events import EVENT
from toolkit.targets.multiclass.target import Categories


class SkillClassifier(ClassifierMixin, Estimator, FittedClassifier):
    """Forecasts an event, or one of several classes, for the best `fitness` under `require`.

    `fitness`, `model` and `optimizer` are specs such as "mlp:hidden=4", or plugin objects.
    `cv` splits the rows wherever the model needs out-of-fold predictions. `pos_label` names the
    event where two labels do not make it plain, and `order` lists text labels from least to most.
    After `time_limit` seconds, the best model so far is kept. The rule is chosen to meet `require`
    on new rows with `confidence`; None asks that only of the fitted rows. `ensemble` names the
    columns that are one ensemble's members.

    Fitting sets `classes_`, `order_` (the same labels, from least to most), `weights_`, `result_`,
    and `chance_`, the chance that new rows meet the requirements. An event also has `threshold_`
    and `operating_points_`.
    """

    targets = frozenset({EVENT.kind, Categories.kind})

    def __init__(
        self,
        fitness: Any = "csi",
        model: Any = "auto",
        optimizer: Any = "auto",
        require: Any = None,
        pos_label: Any = None,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        time_limit: float | None = None,
        confidence: float | None = 0.9,
        order: Any = None,
        ensemble: Any = None,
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

    def _classes_of_score(self) -> Categories | None:
        """A command's score brings its own, so that they are the same in every fold."""
        return getattr(listed_scores(self.fitness)[0], "classes", None)

    def _expected_target(self) -> Target:
        """As far as the parameters tell."""
        if self.order is not None and len(self.order) > 2:
            return Categories(self.order, ordered=True)
        return self._classes_of_score() or EVENT

    def _objective(self) -> Objective:
        target = vars(self).get("target_") or self._expected_target()
        return Objective.of(self.fitness, self.require, self.confidence, target)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        checkpoint: Checkpoint | None = None,
    ) -> Self:
        frame, labels = self._training_table(X, y)
        present = distinct_labels(labels)
        if len(present) == 1:
            raise ToolkitError(f"The target holds one class only: {present[0]!r}.")
        self.target_, order = self._target_and_order(y, labels, present)
        self.order_ = np.array(order, dtype=labels.dtype if len(order) == len(present) else None)
        numbers = class_numbers(labels, order).astype(np.float64)
        self._train(frame, numbers, sample_weight, groups, checkpoint)
        return self

    def _target_and_order(self, y: Any, labels: Array, present: list[Any]) -> tuple[Target, list]:
        if brought := self._classes_of_score():
            return brought, list(range(brought.count))  # the labels are then the classes' numbers
        order = ranked(y, present, self.order)
        if len(order or present) == 2:
            is_named = self.pos_label is not None or self.order is None
            event = event_label(present, self.pos_label) if is_named else self.order[-1]
            return EVENT, sorted(present, key=lambda label: bool(label == event))
        check_classification_targets(labels)
        if self.pos_label is not None:
            raise ToolkitError(
                f"pos_label is for two labels, and there are {len(present)}. To forecast one "
                "against the rest, compare the target with it first."
            )
        return Categories(tuple(order or present), ordered=order is not None), order or present

    def _keep(self, trained: Trained) -> None:
        self.has_probabilities_ = self._promises_probabilities()
        super()._keep(trained)

    def relabel(self, *labels: Any) -> None:
        """Predict these labels from now on: one for each of `order_`."""
        self.order_ = np.array(labels)
        if len(labels) == 2:
            self.pos_label = labels[-1]
        elif isinstance(self.target_, Categories):
            self.order = list(labels) if self.target_.ordered else None
        if self._classes_of_score():  # which would make a refit expect the classes' numbers
            scores = [_unbound(each) for each in listed_scores(self.fitness)]
            self.fitness = scores if len(scores) > 1 else scores[0]

    def _promises_probabilities(self) -> bool:
        model = self._model()
        with self._own_plugins():
            return model.scale(model.chosen_optimizer(self.optimizer)) is Scale.PROBABILITY

    def _has_probabilities(self) -> bool:
        if hasattr(self, "state_"):
            return self.has_probabilities_
        return self._promises_probabilities()

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability. A model trained directly on a score has no such method."""
        return super().predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fitness on these rows, signed so that larger is better."""
        forecast, y = self._forecast(X), self.observed(y)
        check_consistent_length(forecast, y)
        return self._merit(y, forecast, sample_weight)

    def observed(self, y: Any) -> Array:
        return class_numbers(column_or_1d(unmasked(y)), self.order_.tolist())


def _unbound(score: Any) -> Any:
    return replace(score, classes=None) if isinstance(score, CategoryScore) else score
