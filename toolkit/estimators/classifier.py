"""A yes/no forecaster trained for a contingency-table score."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from toolkit.core.arrays import Array, case_weights
from toolkit.core.contingency import Contingency
from toolkit.core.fitness import as_table_score
from toolkit.core.labels import distinct_labels, event_label
from toolkit.core.model import Fit
from toolkit.core.objective import Objective
from toolkit.core.task import Task
from toolkit.core.threshold import Rule, best_rule
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator


class SkillClassifier(ClassifierMixin, Estimator):
    """Forecasts an event so as to get the best `fitness`, subject to `require`.

    `fitness`, `model` and `optimizer` are specs such as "mlp:hidden=4", or plugin objects.
    `cv` splits the rows wherever the model needs out-of-fold predictions. `pos_label` names the
    event where the labels do not make it plain. After `time_limit` seconds, the best model so far
    is kept.

    Fitting sets `threshold_`, `classes_`, `event_` (the event's label), `weights_` and `result_`.
    """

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

    def _objective(self) -> Objective:
        return Objective.for_events(self.fitness, self.require)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        frame, y = self._training_table(X, y)
        labels = distinct_labels(y)
        if len(labels) == 1:
            raise ToolkitError(f"The target holds one class only: {labels[0]!r}.")
        if len(labels) > 2:
            check_classification_targets(y)
        event = event_label(labels, self.pos_label)
        task, fit = self._train(frame, (y == event).astype(np.float64), sample_weight, groups)
        rule = _final_rule(task, fit)
        self.classes_, self.event_ = np.array(labels, dtype=y.dtype), event
        self.has_probabilities_ = self._promises_probabilities()
        self.threshold_ = rule.threshold
        self.result_ = replace(fit.result, value=rule.value)
        self.state_ = fit.state
        return self

    def relabel(self, no: Any, yes: Any) -> None:
        """Predict these two labels from now on."""
        self.classes_, self.event_, self.pos_label = np.unique([no, yes]), yes, yes

    def event_values(self, X: Any) -> Array:
        """One value a row. The event is forecast where it is at or above `threshold_`."""
        check_is_fitted(self)
        return self._apply(self.model_.values, X)

    def decision_function(self, X: Any) -> Array:
        """The margin from the threshold, above zero exactly where `classes_[1]` is predicted."""
        values = self.event_values(X)
        if self._event_is_second:
            return np.asarray(values - np.nextafter(self.threshold_, -np.inf))
        return self.threshold_ - values

    def predict(self, X: Any) -> Array:
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    @property
    def _event_is_second(self) -> bool:
        return bool(self.classes_[1] == self.event_)

    def _promises_probabilities(self) -> bool:
        _, model, optimizer = self.resolve()
        return model.gives_probabilities(optimizer)

    def _has_probabilities(self) -> bool:
        if hasattr(self, "state_"):
            return self.has_probabilities_
        return self._promises_probabilities()

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability. A model trained directly on a score has no such method."""
        check_is_fitted(self)
        event = np.clip(self._apply(self.model_.probabilities, X), 0, 1)
        return np.column_stack([1 - event, event] if self._event_is_second else [event, 1 - event])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fitness on these rows, signed so that larger is better."""
        forecast, y = self.predict(X) == self.event_, column_or_1d(y)
        check_consistent_length(forecast, y)
        if unknown := set(distinct_labels(y)) - set(self.classes_.tolist()):
            raise ToolkitError(f"The label {unknown.pop()!r} was not among those in training.")
        table = Contingency.count(y == self.event_, forecast, case_weights(sample_weight, len(y)))
        fitness = as_table_score(self.fitness)
        return float(fitness.merit(fitness(table)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _final_rule(task: Task, fit: Fit) -> Rule:
    """Scored by `predict`'s own arithmetic, as a kernel's may differ on a borderline row."""
    objective, scored = task.objective, ~np.isnan(fit.values)
    events, values = task.y[scored], fit.values[scored]
    weights = None if task.weights is None else task.weights[scored]
    if fit.threshold is not None:
        table = Contingency.count(events, values >= fit.threshold, weights)
        value = objective.fitness(table)
        if not (objective.violation(table) or np.isnan(value)):
            return Rule(fit.threshold, value, table)
    rule = best_rule(objective, events, values, weights)
    if not (rule.table.events and rule.table.non_events):
        raise ToolkitError("The rows that cv holds out have one class only: no threshold fits.")
    objective.refuse_if_unmet(rule.table)
    return rule
