"""A parametric model and a task, as a problem for an optimizer."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.contingency import Contingency
from toolkit.core.problem import Problem
from toolkit.core.task import Task
from toolkit.core.threads import spans, thread_map
from toolkit.core.threshold import best_rule
from toolkit.errors import PluginError
from toolkit.registry.plugin import blame

if TYPE_CHECKING:
    from toolkit.core.model import ParametricModel

_THRESHOLD_GENE_LIMIT = 4.0  # in log-odds: outputs from 0.018 to 0.982
_KERNEL_CELLS_PER_BATCH = 10_000_000_000  # under a second of work, so that limits stay sharp
_VALUES_PER_BATCH = 4_000_000


class ModelProblem(Problem):
    """The genes are the parameters. Subclasses say what a population of them costs."""

    def __init__(self, model: "ParametricModel", task: Task) -> None:
        self.model = model
        self.task = task
        self.offers = model.offers
        with blame(model.kind, model.name):
            lower, upper = model.bounds(task.X.shape[1])
            self.lower, self.upper = np.array([lower, upper], dtype=np.float64)
        self.batch = max(1, _VALUES_PER_BATCH // len(task.y))

    def value(self, cost: Any) -> Any:
        return self.task.objective.value(cost)

    def decode(self, genes: Array) -> tuple[Array, float | None]:
        """The parameters, and the threshold where that is a gene."""
        return genes, None

    def outputs(self, parameters: Array) -> Array:
        """The model's output for each of the task's rows."""
        with blame(self.model.kind, self.model.name):
            outputs = np.asarray(self.model.predict(parameters, self.task.X), dtype=np.float64)
        if outputs.shape != self.task.y.shape:
            raise PluginError(
                f"The model {self.model.name!r} must predict one value a row: "
                f"for {len(self.task.y)} rows it gave the shape {outputs.shape}."
            )
        return outputs

    def pullback(self, parameters: Array, slopes: Array) -> Array:
        with blame(self.model.kind, self.model.name):
            return self.model.pullback(parameters, self.task.X, slopes)

    def start(self, rng: np.random.Generator) -> Array:
        """Random parameters from which to follow a gradient."""
        with blame(self.model.kind, self.model.name):
            return self.model.start(self.task.X.shape[1], rng)

    def loss(self, parameters: Array) -> tuple[float, Array]:
        """The mean cross-entropy, or half the standardised squared error, with its gradient."""
        outputs = self.outputs(parameters)
        slopes = np.empty_like(outputs)

        def span_loss(span: slice) -> float:
            losses, slopes[span] = self._row_losses(outputs[span], self.task.y[span])
            slopes[span] *= self._shares[span]
            return float(losses @ self._shares[span])

        return sum(thread_map(span_loss, spans(len(outputs)))), self.pullback(parameters, slopes)

    @cached_property
    def _shares(self) -> Array:
        return self.task.relative_weights / len(self.task.y)

    def _row_losses(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        raise NotImplementedError


class ErrorProblem(ModelProblem):
    def __init__(self, model: "ParametricModel", task: Task) -> None:
        super().__init__(model, task)
        self._centre, self._spread = model.output_scale(task)
        with blame(model.kind, model.name):
            self._errors = model.errors(task)
        if "members" in self.offers and getattr(task.objective.fitness, "squared", False):
            self.batch = _VALUES_PER_BATCH

    def evaluate(self, population: Array) -> Array:
        with blame(self.model.kind, self.model.name):
            errors = self._errors(population)
        return np.asarray(self.task.objective.cost(errors))

    def _row_losses(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        residuals = outputs - (y - self._centre) / self._spread
        return residuals**2 / 2, residuals


class EventProblem(ModelProblem):
    """Judges each candidate at its own best threshold, so its outputs may have any scale."""

    def __init__(self, model: "ParametricModel", task: Task) -> None:
        super().__init__(model, task)
        always = Contingency.count(task.y, np.ones(len(task.y), bool), task.weights)
        never = Contingency(0, 0, always.hits, always.false_alarms)
        self.plateau = float(min(task.objective.cost(always), task.objective.cost(never)))
        self.batch = max(1, self.batch // 4)

    def evaluate(self, population: Array) -> Array:
        return np.array([self._best_cut(member)[1] for member in population])

    def _best_cut(self, parameters: Array) -> tuple[float, float]:
        task, outputs = self.task, self.outputs(parameters)
        if not np.isfinite(outputs).all():
            return 0.0, np.inf
        rule = best_rule(task.objective, task.y, outputs, task.weights)
        return rule.threshold, float(task.objective.cost(rule.table))

    def _row_losses(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        small = np.exp(-np.abs(outputs))
        losses = np.log(1 + small) + np.maximum(outputs, 0) - y * outputs
        return losses, np.where(outputs > 0, 1, small) / (1 + small) - y


class ThresholdGeneProblem(EventProblem):
    """For log-odds: the threshold is the last gene, and a population is counted without sorting."""

    def __init__(self, model: "ParametricModel", task: Task) -> None:
        super().__init__(model, task)
        self.batch = max(2, _KERNEL_CELLS_PER_BATCH // (len(task.y) * (len(self.lower) + 20)))
        self.lower = np.append(self.lower, -_THRESHOLD_GENE_LIMIT)
        self.upper = np.append(self.upper, _THRESHOLD_GENE_LIMIT)

    @cached_property
    def _count(self) -> Any:
        return self.model.counter(self.task)

    def evaluate(self, population: Array) -> Array:
        with blame(self.model.kind, self.model.name):
            tables = self._count(population[:, :-1], population[:, -1])
        return np.asarray(self.task.objective.cost(tables))

    def cost_of(self, parameters: Array) -> tuple[Array, float]:
        threshold, cost = self._best_cut(parameters)
        return np.append(parameters, threshold), cost

    def decode(self, genes: Array) -> tuple[Array, float | None]:
        return genes[:-1], float(genes[-1])
