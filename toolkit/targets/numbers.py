"""A number, judged by its errors."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.decision import AsIs, Decision
from toolkit.core.fitness import Fitness, as_fitness
from toolkit.core.losses import Loss, Pinball, Squared
from toolkit.core.parametric import VALUES_PER_BATCH, ModelProblem, ParametricModel
from toolkit.core.residuals import Errors
from toolkit.core.target import Target
from toolkit.core.task import Task
from toolkit.errors import PluginError, ToolkitError
from toolkit.registry.plugin import blame

_LOSSES = {"squared": Squared(), "absolute": Pinball(), "relative": Pinball(relative=True)}


@dataclass(frozen=True)
class Number(Target):
    kind = "number"
    default_fitness = "se"
    loss = Squared()
    has_decision = False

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

    def summary(self, y: Array, forecast: Array, weights: Array | None = None) -> Errors:
        return Errors(y, forecast, weights)

    def problem(self, model: ParametricModel, task: Task) -> ModelProblem:
        return _ErrorProblem(model, task)

    def decide(self, task: Task, values: Array, offered: Decision | None) -> Decision:
        return offered or AsIs()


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
    loss: str | None = None
    """The loss whose mean ranks forecasts as this score does: squared, absolute or relative."""

    def __post_init__(self) -> None:
        if self.loss not in (None, *_LOSSES):
            raise PluginError(
                f"The loss of {self.name} is {self.loss!r}. Choose from: {', '.join(_LOSSES)}."
            )

    @property
    def implied_loss(self) -> Loss | None:
        return Squared() if self.squared else _LOSSES.get(self.loss or "")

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
