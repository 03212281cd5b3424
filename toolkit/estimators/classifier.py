"""A forecaster of an event, or of several classes, trained for a contingency-table score."""

import copy
import math
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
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
from toolkit.core.promise import DEFAULT_CONFIDENCE
from toolkit.core.target import Target
from toolkit.core.training import Trained
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.estimators.operating import operating_points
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
        self.decision_, self.chance_ = Threshold(float(value)), None
        self._forget_scores()

    @property
    def operating_points_(self) -> pd.DataFrame:
        """What each threshold gives. `held_out` is False if that is only on the fitted rows."""
        if self.curve_ is None:
            raise AttributeError(self._why_no_curve())
        objective = self.objective()
        scores = [*objective.scores, *(each.score for each in objective.constraints)]
        return operating_points(self.curve_, self.threshold_, scores)

    def _why_no_curve(self) -> str:
        if isinstance(self.decision_, Threshold):
            return "This model was saved without its operating points. Fit it again to have them."
        return "Only a yes/no forecast has a threshold, and so operating points."

    def at(
        self,
        point: int | None = None,
        *,
        threshold: float | None = None,
        require: Any = None,
        fitness: Any = None,
        confidence: float | None = DEFAULT_CONFIDENCE,
    ) -> Self:
        """The same model at a row of `front_`, or at another of `operating_points_`.

        Give a `threshold`, or else the `fitness` (by default its own) to make the most of while
        `require` holds on new rows with `confidence`. These replace what it was fitted under.
        """
        check_is_fitted(self)
        moved = copy.copy(self) if point is None else super().at(point)
        is_sought = require is not None or fitness is not None
        if threshold is None and not is_sought:
            return moved
        if not isinstance(self.decision_, Threshold):
            raise ToolkitError(self._why_no_curve())
        if threshold is None:
            return moved._at_best(fitness or self.fitness, require, confidence)
        if is_sought:
            raise ToolkitError("Give a threshold, or a requirement or score to find one: not both.")
        if not (isinstance(threshold, Real) and math.isfinite(threshold)):
            raise ToolkitError(f"The threshold must be a number, not {threshold!r}.")
        if moved.curve_ and moved.curve_.is_of_shares and not 0 <= threshold <= 1:
            raise ToolkitError(f"The model's output is from 0 to 1: {threshold:g} cuts nothing.")
        moved.threshold_ = threshold
        return moved

    def _at_best(self, fitness: Any, require: Any, confidence: float | None) -> Self:
        if self.curve_ is None:
            raise ToolkitError(self._why_no_curve())
        self.set_params(fitness=listed_scores(fitness)[0], require=require, confidence=confidence)
        objective = self.objective()
        if objective.confidence and not self.curve_.held_out:
            raise ToolkitError(
                "This model's operating points are from the rows that it was fitted to, and can "
                "promise nothing about new ones. Fit it with toolkit.fit or with a requirement, "
                "or set confidence to none."
            )
        self.threshold_, self.chance_ = self.curve_.best(objective)
        return self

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
        forecast, y = self._forecast(X), self.observed(y)
        check_consistent_length(forecast, y)
        return self._merit(y, forecast, sample_weight)

    def observed(self, y: Any) -> Array:
        return class_numbers(column_or_1d(unmasked(y)), self.order_.tolist())

    def readings(self, values: Array) -> dict[str, Array]:
        if values.ndim == 1:
            return {"output": values}
        return dict(zip(map(str, self.order_.tolist()), values.T, strict=True))


def _unbound(score: Any) -> Any:
    return replace(score, classes=None) if isinstance(score, CategoryScore) else score


def _for_each_class(probabilities: Array) -> Array:
    chances = np.clip(probabilities, 0, 1)
    return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])
