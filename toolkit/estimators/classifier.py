"""A forecaster of an event, or of several classes, trained for a contingency-table score."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from toolkit.core.arrays import Array, unmasked
from toolkit.core.checkpoints import Checkpoint
from toolkit.core.decision import Threshold
from toolkit.core.labels import class_numbers, distinct_labels, event_label, ranked
from toolkit.core.model import Scale
from toolkit.core.objective import Objective, listed_scores
from toolkit.core.target import Target
from toolkit.core.training import Trained
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.targets.categories.table import CategoryScore
from toolkit.targets.categories.target import Categories
from toolkit.targets.events import EVENT


class SkillClassifier(ClassifierMixin, Estimator):
    """Forecasts an event, or one of several classes, for the best `fitness` under `require`.

    `fitness`, `model` and `optimizer` are specs such as "mlp:hidden=4", or plugin objects.
    `cv` splits the rows wherever the model needs out-of-fold predictions. `pos_label` names the
    event where two labels do not make it plain, and `order` lists text labels from least to most.
    After `time_limit` seconds, the best model so far is kept. The rule is chosen to meet `require`
    on new rows with `confidence`; None asks that only of the fitted rows. `ensemble` names the
    columns that are one ensemble's members.

    Fitting sets `classes_`, `order_` (the same labels, from least to most), `weights_`, `result_`,
    and `chance_`, the chance that new rows meet the requirements. An event also has `threshold_`.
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

    def check_fitted_parts(self) -> None:
        super().check_fitted_parts()
        if not self.order_.shape == self.classes_.shape == (len(self.target_.class_names),):
            raise ValueError("its labels disagree")

    @property
    def classes_(self) -> Array:
        return np.unique(self.order_)

    @property
    def event_(self) -> Any:
        """The event's label, or the highest class's."""
        return self.order_.tolist()[-1]

    @property
    def threshold_(self) -> float:
        if not isinstance(self.decision_, Threshold):
            raise AttributeError("Only a yes/no forecast has a threshold_. See decision_.")
        return float(self.decision_.value)

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        self.decision_ = Threshold(float(value))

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

    def event_values(self, X: Any) -> Array:
        """What the decision reads. An event is forecast where this is at or above `threshold_`."""
        check_is_fitted(self)
        return self._apply(self._forecaster.values, X)

    def decision_function(self, X: Any) -> Array:
        """A margin for each of `classes_`, highest for the forecast one. Of two, the second's."""
        margins = self._by_class(self.event_values(X), self.decision_.margins)
        return margins[:, 1] if len(self.order_) == 2 else margins

    def predict(self, X: Any) -> Array:
        forecast = self._forecast(X)
        return self.order_[forecast.astype(np.intp)]

    def _by_class(self, values: Array, columns_in_order: Any) -> Array:
        return np.asarray(columns_in_order(values)[:, np.argsort(self.order_)])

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
        check_is_fitted(self)
        return self._by_class(self._apply(self._forecaster.probabilities, X), _for_each_class)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fitness on these rows, signed so that larger is better."""
        forecast, y = self._forecast(X), column_or_1d(unmasked(y))
        check_consistent_length(forecast, y)
        return self._merit(class_numbers(y, self.order_.tolist()), forecast, sample_weight)


def _unbound(score: Any) -> Any:
    return replace(score, classes=None) if isinstance(score, CategoryScore) else score


def _for_each_class(probabilities: Array) -> Array:
    chances = np.clip(probabilities, 0, 1)
    return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])
