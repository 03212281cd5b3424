"""The sort of model that maps a vector of parameters to one value a row, and its search."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from toolkit.core.arrays import Array, State, Value
from toolkit.core.errors import PluginError, ToolkitError
from toolkit.core.fitness.residuals import Errors
from toolkit.core.fitness.scores import Pinball, unlinked
from toolkit.core.models.model import Decision, Fit, Inputs, Model, Scale
from toolkit.core.models.task import Task
from toolkit.core.registry.plugin import blame
from toolkit.core.search.driver import Result, Search
from toolkit.core.search.optimizer import Aim, Optimizer
from toolkit.core.search.problem import Problem
from toolkit.core.threads import spans, thread_map

VALUES_PER_BATCH = 4_000_000
_ROWS_TO_TRY = 500


class ParametricModel(Model):
    """A model whose parameters an optimizer finds.

    A subclass defines `bounds` and `predict`. `pullback` adds a gradient, and `counter` adds speed.
    """

    pullback: Any = None
    """`pullback(parameters, X, slopes)`: the gradient of `slopes @ predict(parameters, X)`."""
    counter: Any = None
    """`counter(task)`: a function from a population and its thresholds to their tables."""
    class_counter: Any = None
    """The same for classes: from a population and its cuts or offsets, to K × K counts."""
    cross_entropy: Any = None
    """`cross_entropy(task, shares)`: a function from parameters to an event's loss, summed over
    the rows with those shares, and its gradient. It spares a `predict` and a `pullback`."""

    def with_outputs(self, count: int) -> "ParametricModel | None":
        """The same model with `predict` giving a column for each class, if it can."""
        return None

    def bounds(self, features: int) -> tuple[Array, Array]:
        """The lowest and the highest value of each parameter."""
        raise NotImplementedError("it does not define bounds()")

    def predict(self, parameters: Array, X: Array) -> Array:
        """One output a row, which depends on no other row.

        For regression it is in standard deviations from the target's mean.
        """
        raise NotImplementedError("it does not define predict()")

    def start(self, features: int, rng: np.random.Generator) -> Array:
        lower, upper = map(np.asarray, self.bounds(features))
        return np.asarray(lower + (upper - lower) * rng.uniform(0.45, 0.55, len(lower)))

    def errors(self, task: Task) -> Callable[[Array], Errors]:
        """A function from a population to its errors."""
        centre, spread = self.output_units(task)

        def errors(population: Array) -> Errors:
            outputs = np.array([self.predict(member, task.X) for member in population])
            return Errors(task.y, centre + spread * outputs, task.weights)

        return errors

    def output_units(self, task: Task) -> tuple[float, float]:
        """The centre and spread that turn outputs into the target's units."""
        return task.target_scale() if self.inputs is Inputs.STANDARDISED else (0.0, 1.0)

    @property
    def offers(self) -> frozenset[str]:
        return frozenset({"gradient"} if self.pullback else ())

    def scale(self, optimizer: Optimizer | None = None) -> Scale:
        if not (self.pullback or self.counter):
            return Scale.ANY
        return Scale.PROBABILITY if optimizer and optimizer.aim is Aim.LOSS else Scale.LOG_ODDS

    def problem(self, task: Task) -> "ModelProblem":
        return task.target.problem(self, task)

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        state, result, decision = self._search(task, optimizer)
        return Fit(state, result, self.values(state, task.X), decision)

    def _search(self, task: Task, optimizer: Optimizer) -> tuple[State, Result, Decision | None]:
        problem = self.problem(task)
        result = optimizer.solve(problem, task.seed, task.deadline, task.checkpoint)
        state, decision = problem.fitted(result.x, optimizer.aim)
        return state, result, decision

    def values(self, state: State, X: Array) -> Array:
        outputs = np.asarray(self.predict(state["parameters"], X), dtype=np.float64)
        return unlinked(state["centre"] + state["spread"] * outputs, state["logistic"])


class ModelProblem(Problem):
    """A parametric model and a task, as a problem. Its genes are the parameters, then any `cuts`.

    Parameters
    ----------
    model : ParametricModel
    task : Task
    """

    cuts = 0
    """How many of the last genes belong to the decision, and not to the model."""
    width: int | None = None
    """How many outputs a row has, if not just one."""

    def __init__(self, model: ParametricModel, task: Task) -> None:
        self.model = model
        self.task = task
        self.offers = model.offers
        with blame(model.kind, model.name):
            lower, upper = model.bounds(task.X.shape[1])
            self.lower, self.upper = np.array([lower, upper], dtype=np.float64)
            _refuse_memory(model, task.X)
        self.batch = max(1, VALUES_PER_BATCH // len(task.y))
        self._centre, self._spread = model.output_units(task)

    @property
    def goals(self) -> int:
        return len(self.task.objective.scores)

    def value(self, cost: Value) -> Value:
        return self.task.objective.value(cost)

    def on(self, task: Task) -> "ModelProblem":
        """The same problem on other rows."""
        return self.model.problem(task)

    def parameters(self, genes: Array) -> Array:
        return genes[..., : genes.shape[-1] - self.cuts]

    def fitted(self, genes: Array, aim: Aim) -> tuple[State, Decision | None]:
        """The model's state for some genes, and the decision if the search has made that too."""
        units = {"centre": self._centre, "spread": self._spread}
        return {"parameters": self.parameters(genes), "logistic": False, **units}, None

    def outputs(self, parameters: Array) -> Array:
        """The model's output for each of the task's rows."""
        with blame(self.model.kind, self.model.name):
            outputs = np.asarray(self.model.predict(parameters, self.task.X), dtype=np.float64)
        shape = (len(self.task.y), self.width) if self.width else (len(self.task.y),)
        if outputs.shape != shape:
            raise PluginError(
                f"The model {self.model.name!r} must predict one value a row: "
                f"for {len(self.task.y)} rows it gave the shape {outputs.shape}."
            )
        return outputs

    def pullback(self, parameters: Array, slopes: Array) -> Array:
        with blame(self.model.kind, self.model.name):
            return np.asarray(self.model.pullback(parameters, self.task.X, slopes))

    def start(self, rng: np.random.Generator) -> Array:
        """Random parameters from which to follow a gradient."""
        with blame(self.model.kind, self.model.name):
            return self.model.start(self.task.X.shape[1], rng)

    def loss(self, parameters: Array) -> tuple[float, Array]:
        """The mean cross-entropy, or half the standardised squared error, with its gradient."""
        outputs, loss = self.outputs(parameters), self.task.target.loss
        slopes = np.empty_like(outputs)

        def span_loss(span: slice) -> float:
            y = (self.task.y[span] - self._centre) / self._spread
            losses, slopes[span] = loss.rows(outputs[span], y)
            slopes[span] *= self._shares[span]
            return float(losses @ self._shares[span])

        return sum(thread_map(span_loss, spans(len(outputs)))), self.pullback(parameters, slopes)

    @cached_property
    def _shares(self) -> Array:
        return self.task.relative_weights / len(self.task.y)


def _refuse_memory(model: ParametricModel, X: Array) -> None:
    """Folds and samples cut the rows up, so each row's output must depend on that row alone."""
    rng = np.random.default_rng(0)
    parameters = model.start(X.shape[1], rng)
    rows = np.sort(rng.choice(len(X), min(len(X), _ROWS_TO_TRY), replace=False))
    some = rng.permutation(len(rows))[: (len(rows) + 1) // 2]
    whole = np.asarray(model.predict(parameters, np.asfortranarray(X[rows])), np.float64)
    apart = np.asarray(model.predict(parameters, np.asfortranarray(X[rows[some]])), np.float64)
    if whole.shape[:1] != rows.shape or apart.shape[:1] != some.shape:
        return  # `ModelProblem.outputs` reports this
    rounding = 1e-4 * np.abs(whole[np.isfinite(whole)]).max(initial=0)
    if not np.allclose(whole[some], apart, rtol=0, atol=rounding, equal_nan=True):
        raise PluginError(
            f"The model {model.name!r} gives a row another output when other rows are left out or "
            "reordered, so it cannot be scored on folds. For a simulation with memory, use "
            "toolkit.calibrate, which runs it over unbroken time."
        )


class ErrorProblem(ModelProblem):
    """The search for a model of a number."""

    def __init__(self, model: ParametricModel, task: Task) -> None:
        super().__init__(model, task)
        with blame(model.kind, model.name):
            self._errors = model.errors(task)
        if "members" in self.offers and getattr(task.objective.fitness, "squared", False):
            self.batch = VALUES_PER_BATCH

    def evaluate(self, population: Array) -> Array:
        with blame(self.model.kind, self.model.name):
            errors = self._errors(population)
        return np.asarray(self.task.objective.cost(errors))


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
        for weight, column in zip(_shares_of(parameters), X.T, strict=True):
            values += weight * column
        return values

    def errors(self, task: Task) -> Callable[[Array], Errors]:
        @cache
        def gram() -> Array:
            residuals = task.X - task.y[:, np.newaxis]
            return np.asarray(residuals.T * task.relative_weights @ residuals / len(task.y))

        return lambda population: _BlendErrors(task, _shares_of(population), gram)

    def _search(self, task: Task, optimizer: Optimizer) -> tuple[State, Result, Decision | None]:
        if len(set(task.names)) < len(task.names):
            raise ToolkitError("The columns to blend need distinct names.")
        state, result, decision = super()._search(task, optimizer)
        weights = _shares_of(state["parameters"])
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


def _shares_of(genes: Array) -> Array:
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
