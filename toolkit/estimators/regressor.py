"""A weighted ensemble of regression models."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from toolkit.core.arrays import Array, case_weights, finite_column
from toolkit.core.fitness import Errors, as_error_score
from toolkit.core.objective import Objective
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator


class EnsembleRegressor(RegressorMixin, Estimator):
    """Weights the members of `model` so as to get the least `fitness`.

    `fitness`, `model` and `optimizer` are specs such as "bagged-trees:members=30", or plugin
    objects; a scikit-learn regressor as `model` is bagged. `cv` splits the rows wherever the model
    needs out-of-fold predictions. After `time_limit` seconds, the best model so far is kept.

    Fitting sets `weights_`, which are non-negative and sum to one, and `result_`.
    """

    def __init__(
        self,
        fitness: Any = "se",
        model: Any = "auto",
        optimizer: Any = "auto",
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        time_limit: float | None = None,
    ) -> None:
        self.fitness = fitness
        self.model = model
        self.optimizer = optimizer
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.time_limit = time_limit

    def _objective(self) -> Objective:
        return Objective.for_errors(self.fitness)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        frame, y = self._training_table(X, y)
        task, fit = self._train(frame, finite_column(y, "The target"), sample_weight, groups)
        scored, fitness = ~np.isnan(fit.values), task.objective.fitness
        weights = None if task.weights is None else task.weights[scored]
        value = fitness(Errors(task.y[scored], fit.values[scored], weights))
        if np.isnan(value):
            raise ToolkitError(f"{fitness.name} is undefined on these rows, whatever the model.")
        self.result_ = replace(fit.result, value=value)
        self.state_ = fit.state
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._apply(self.model_.values, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fitness on these rows, signed so that larger is better: minus the error."""
        predicted = self.predict(X)
        y = finite_column(column_or_1d(y), "The target", len(predicted))
        fitness = as_error_score(self.fitness)
        errors = Errors(y, predicted, case_weights(sample_weight, len(y)))
        return float(fitness.merit(fitness(errors)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's checks read `score` as R²
        return tags
