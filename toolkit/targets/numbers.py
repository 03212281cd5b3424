"""A number, judged by its errors."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import PluginError, ToolkitError
from toolkit.metrics.fitness import Fitness, as_fitness
from toolkit.metrics.losses import Loss, Pinball, Squared
from toolkit.metrics.residuals import Errors
from toolkit.models.decision import AsIs, AtLeast, Decision
from toolkit.models.parametric import VALUES_PER_BATCH, ModelProblem, ParametricModel
from toolkit.models.task import Task
from toolkit.registry.plugin import blame
from toolkit.targets.base import Target

_LOSSES = {"squared": Squared(), "absolute": Pinball(), "relative": Pinball(relative=True)}


@dataclass(frozen=True)
class Number(Target):
    kind = "number"
    default_fitness = "se"
    loss = Squared()
    has_decision = False

    def as_numbers(self, y: Array) -> Array:
        return np.clip(y, *np.quantile(y, [0.002, 0.998]))[:, np.newaxis]

    def scale(self, y: Array, weights: Array | None) -> tuple[float, float]:
        centre = float(np.average(y, weights=weights))
        spread = math.sqrt(np.average((y - centre) ** 2, weights=weights))
        return centre, spread if np.ptp(y) and spread else 1.0

    def score(self, fitness: Any) -> Fitness:
        found = as_fitness(fitness, ErrorScore)
        if found.target != self:
            raise ToolkitError(
                f"{found.name} scores {found.subject}. Regression needs an error score, such as se."
            )
        return found

    def summary(self, y: Array, forecast: Array, weights: Array | None = None) -> Any:
        return Errors(y, forecast, weights)

    def problem(self, model: ParametricModel, task: Task) -> ModelProblem:
        return _ErrorProblem(model, task)

    def decide(self, task: Task, values: Array, offered: Decision | None) -> Decision:
        return offered or (AtLeast(0.0) if task.y.min() >= 0 else AsIs())

    def point(self, forecast: Array) -> Array:
        """One number a row."""
        return forecast


NUMBER = Number()


@dataclass(frozen=True)
class ErrorScore(Fitness):
    """A score of numeric predictions: `formula` gets `Errors`. Smaller is better by default."""

    target = NUMBER
    reads = Errors
    subject = "numeric predictions"

    _: KW_ONLY
    greater_is_better: bool = False
    squared: bool = False
    """True if the formula reads only `mean_square`, which a blend gives without reading rows."""
    loss: str | Loss | None = None
    """The loss whose mean ranks forecasts as this score does.

    By name it is squared, absolute, relative, or quantile at the level of the formula's option `q`.
    """

    def __post_init__(self) -> None:
        names = (*_LOSSES, "quantile")
        if isinstance(self.loss, str) and self.loss not in names:
            raise PluginError(f"The loss of {self.name} must be one of: {', '.join(names)}.")
        if self.loss == "quantile" and not 0 < (level := self.options().get("q", 0)) < 1:
            raise ToolkitError(f"{self.name}: q must be above 0 and below 1, not {level}.")

    @property
    def implied_loss(self) -> Loss | None:
        if self.squared:
            return Squared()
        if self.loss == "quantile":
            return Pinball(self.options()["q"])
        return _LOSSES[self.loss] if isinstance(self.loss, str) else self.loss

    def trial_batch(self) -> Errors:
        observed = np.arange(1.0, 6.0)
        return Errors(observed, observed * np.array([[0.5], [1.1], [2.0]]))


class _ErrorProblem(ModelProblem):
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
