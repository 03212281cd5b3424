"""The sort of model that maps a vector of parameters to one value a row, and its search."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.arrays import Array, State, Value
from toolkit.errors import PluginError
from toolkit.metrics.losses import unlinked
from toolkit.metrics.residuals import Errors
from toolkit.models.decision import Decision
from toolkit.models.model import Fit, Inputs, Model, Scale
from toolkit.models.task import Task
from toolkit.registry.plugin import blame
from toolkit.search.driver import Result
from toolkit.search.optimizer import Aim, Optimizer
from toolkit.search.problem import Problem
from toolkit.threads import spans, thread_map

VALUES_PER_BATCH = 4_000_000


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
        """One output a row. For regression it is in standard deviations from the target's mean."""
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
        state, result, decision = self._searched(task, optimizer)
        return Fit(state, result, self.values(state, task.X), decision)

    def _searched(self, task: Task, optimizer: Optimizer) -> tuple[State, Result, Decision | None]:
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
        if outputs.shape != (len(self.task.y), *filter(None, [self.width])):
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
