"""A weighted ensemble of regression models."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.metaestimators import available_if

from toolkit.arrays import Array, finite_column, unmasked
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.estimators.fitted.regressor import FittedRegressor
from toolkit.metrics.fitness import as_fitness
from toolkit.metrics.objective import Objective, listed_scores
from toolkit.models.training import Trained
from toolkit.search.checkpoints import Checkpoint
from toolkit.targets.numbers import NUMBER, ErrorScore, Number
from toolkit.targets.ranges import RANGE


class EnsembleRegressor(RegressorMixin, Estimator, FittedRegressor):
    """Weights the members of `model` so as to get the least `fitness`.

    `fitness`, `model` and `optimizer` are specs such as "bagged-trees:members=30", or plugin
    objects; a scikit-learn regressor as `model` is bagged. `cv` splits the rows wherever the model
    needs out-of-fold predictions. After `time_limit` seconds, the best model so far is kept.
    `ensemble` names the columns that are one ensemble's members. A score of ranges, such as
    "crps", fits each row's whole distribution.

    Fitting sets `weights_`, which are non-negative and sum to one, and `result_`.
    """

    targets = frozenset({NUMBER.kind, RANGE.kind})

    def __init__(
        self,
        fitness: Any = "se",
        model: Any = "auto",
        optimizer: Any = "auto",
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        time_limit: float | None = None,
        ensemble: Any = None,
    ) -> None:
        self.fitness = fitness
        self.model = model
        self.optimizer = optimizer
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.time_limit = time_limit
        self.ensemble = ensemble

    target_: Number

    def _expected_target(self) -> Number:
        with self._own_plugins():
            score = as_fitness(listed_scores(self.fitness)[0], ErrorScore)
        return RANGE if score.target == RANGE else NUMBER

    def _objective(self) -> Objective:
        return Objective.of(self.fitness, target=self._expected_target())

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
        self._train(frame, finite_column(y, "The target"), sample_weight, groups, checkpoint)
        return self

    def _keep(self, trained: Trained) -> None:
        if np.isnan(trained.chosen.value):
            name = self.resolve()[0].fitness.name
            raise ToolkitError(f"{name} is undefined on these rows, whatever the model.")
        super()._keep(trained)

    def _has_ranges(self) -> bool:
        return (self.target_ if hasattr(self, "state_") else self._expected_target()) == RANGE

    @available_if(_has_ranges)
    def predict_quantiles(self, X: Any, levels: Any) -> Array:
        """Rows by levels, which are above 0 and below 1."""
        return super().predict_quantiles(X, levels)

    @available_if(_has_ranges)
    def predict_exceedance(self, X: Any, values: Any) -> Array:
        """Rows by values: the chance of more than each."""
        return super().predict_exceedance(X, values)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fitness on these rows, signed so that larger is better: minus the error."""
        predicted = self._forecast(X)
        y = finite_column(column_or_1d(unmasked(y)), "The target", len(predicted))
        return self._merit(y, predicted, sample_weight)

    def observed(self, y: Any) -> Array:
        return finite_column(column_or_1d(unmasked(y)), "The target")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's checks read `score` as R²
        return tags
