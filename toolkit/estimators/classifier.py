"""A yes/no forecaster trained for a contingency-table score."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from toolkit.core.arrays import Array, unmasked
from toolkit.core.checkpoints import Checkpoint
from toolkit.core.decision import Threshold
from toolkit.core.labels import distinct_labels, event_label
from toolkit.core.model import Scale
from toolkit.core.objective import Objective
from toolkit.core.training import Trained
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.targets.events import EVENT


class SkillClassifier(ClassifierMixin, Estimator):
    """Forecasts an event so as to get the best `fitness`, subject to `require`.

    `fitness`, `model` and `optimizer` are specs such as "mlp:hidden=4", or plugin objects.
    `cv` splits the rows wherever the model needs out-of-fold predictions. `pos_label` names the
    event where the labels do not make it plain. After `time_limit` seconds, the best model so far
    is kept. The rule is chosen to meet `require` on new rows with `confidence`; None asks that
    only of the fitted rows.

    Fitting sets `threshold_`, `classes_`, `event_` (the event's label), `weights_`, `result_`, and
    `chance_`, the chance that new rows meet the requirements.
    """

    targets = frozenset({EVENT.name})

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

    def _objective(self) -> Objective:
        return Objective.of(self.fitness, self.require, self.confidence, EVENT)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        checkpoint: Checkpoint | None = None,
    ) -> Self:
        frame, y = self._training_table(X, y)
        labels = distinct_labels(y)
        if len(labels) == 1:
            raise ToolkitError(f"The target holds one class only: {labels[0]!r}.")
        if len(labels) > 2:
            check_classification_targets(y)
        self.classes_ = np.array(labels, dtype=y.dtype)
        self.event_ = event_label(labels, self.pos_label)
        self._train(frame, (y == self.event_).astype(np.float64), sample_weight, groups, checkpoint)
        return self

    def _keep(self, trained: Trained) -> None:
        self.has_probabilities_ = self._promises_probabilities()
        super()._keep(trained)

    def check_fitted_parts(self) -> None:
        super().check_fitted_parts()
        if self.classes_.shape != (2,) or self.event_ not in self.classes_.tolist():
            raise ValueError("its labels disagree")

    @property
    def threshold_(self) -> float:
        return float(self.decision_.value)  # type: ignore[attr-defined]

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        self.decision_ = Threshold(float(value))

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
        return model.scale(optimizer) is Scale.PROBABILITY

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
        forecast, y = self.predict(X) == self.event_, column_or_1d(unmasked(y))
        check_consistent_length(forecast, y)
        if unknown := set(distinct_labels(y)) - set(self.classes_.tolist()):
            raise ToolkitError(f"The label {unknown.pop()!r} was not among those in training.")
        return self._merit(EVENT, y == self.event_, forecast, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
