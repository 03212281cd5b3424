"""A weighted mean of columns that are predictions, which is how every learner's are joined."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from toolkit.arrays import Array, State, Value
from toolkit.errors import ToolkitError
from toolkit.metrics.losses import Pinball
from toolkit.metrics.residuals import Errors
from toolkit.models.decision import Decision
from toolkit.models.model import Inputs
from toolkit.models.parametric import ParametricModel
from toolkit.models.task import Task
from toolkit.search.driver import Result, Search
from toolkit.search.optimizer import Optimizer


@dataclass(frozen=True)
class WeightedMean(ParametricModel):
    """The model that joins columns. Its weights are non-negative and sum to one."""

    name = "weighted mean"

    @property
    def inputs(self) -> Inputs:
        return Inputs.PREDICTIONS

    @property
    def offers(self) -> frozenset[str]:
        return frozenset({"members"})

    def bounds(self, features: int) -> tuple[Array, Array]:
        return np.zeros(features), np.ones(features)

    def predict(self, parameters: Array, X: Array) -> Array:
        # Column by column, because BLAS may round equal rows differently and so break ties.
        values = np.zeros(len(X))
        for weight, column in zip(_normalised(parameters), X.T, strict=True):
            values += weight * column
        return values

    def errors(self, task: Task) -> Callable[[Array], Errors]:
        @cache
        def gram() -> Array:
            residuals = task.X - task.y[:, np.newaxis]
            return np.asarray(residuals.T * task.relative_weights @ residuals / len(task.y))

        return lambda population: _BlendErrors(task, _normalised(population), gram)

    def _searched(self, task: Task, optimizer: Optimizer) -> tuple[State, Result, Decision | None]:
        if len(set(task.names)) < len(task.names):
            raise ToolkitError("The columns to blend need distinct names.")
        state, result, decision = super()._searched(task, optimizer)
        weights = _normalised(state["parameters"])
        if np.isnan(weights).any():  # no candidate was defined, which the estimator reports
            weights = np.full(len(weights), 1 / len(weights))
        named = dict(zip(task.names, weights.tolist(), strict=False))
        return state | {"parameters": weights}, replace(result, weights=named), decision

    def member_values(self, state: State, X: Array) -> Array:
        return X


class EqualWeights(Optimizer):
    """Equal weights: the plain mean."""

    name = "equal weights"
    needs = frozenset({"members"})

    def search(self, search: Search) -> None:
        members = len(search.problem.lower)
        search.propose(np.ones(members) / members)


def best_shift(task: Task, predicted: Array) -> float:
    """Find the constant to add to predictions that suits the task's score best.

    Parameters
    ----------
    task : Task
    predicted : array

    Returns
    -------
    float
        The mean error, or one of the errors' quantiles.
    """
    errors, loss = task.y - predicted, task.objective.fitness.implied_loss
    weights = task.relative_weights * (loss or task.target.loss).shares(task.y)
    if not weights.any():
        return 0.0
    if isinstance(loss, Pinball):
        return float(np.quantile(errors, loss.level, weights=weights, method="inverted_cdf"))
    mean = float(np.average(errors, weights=weights))
    if loss:
        return mean
    shifts = np.array([0, mean, *np.quantile(errors, np.linspace(0.02, 0.98, 49))])
    return float(
        min(shifts, key=lambda shift: task.objective.cost(task.summary(predicted + shift)))
    )


def _normalised(genes: Array) -> Array:
    """NaN where all genes are zero, so that such a candidate ranks worst."""
    genes = np.maximum(genes, 0.0)
    totals = genes.sum(axis=-1, keepdims=True)
    totals[totals == 0] = np.nan
    return np.asarray(genes / totals)


class _BlendErrors(Errors):
    """With weights that sum to one, the mean square is wᵀGw, and no row need be read."""

    def __init__(self, task: Task, mixes: Array, gram: Callable[[], Array]) -> None:
        self.observed, self.weights = task.y, task.weights
        self._members, self._mixes, self._gram = task.X, mixes, gram

    @cached_property
    def predicted(self) -> Array:
        return np.asarray(self._mixes @ self._members.T)

    @property
    def mean_square(self) -> Value:
        return np.maximum(np.vecdot(self._mixes @ self._gram(), self._mixes), 0.0)
