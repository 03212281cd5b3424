"""What every model does, and the sort that maps a vector of parameters to one value a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from toolkit.core.arrays import Array, State
from toolkit.core.contingency import Contingency
from toolkit.core.fitness import Errors
from toolkit.core.model_problem import (
    ErrorProblem,
    EventProblem,
    ModelProblem,
    ThresholdGeneProblem,
)
from toolkit.core.objective import Objective
from toolkit.core.optimizer import Optimizer
from toolkit.core.search import Result
from toolkit.core.task import Task
from toolkit.registry.catalogue import configure
from toolkit.registry.plugin import Plugin


@dataclass(frozen=True, eq=False)
class Fit:
    state: State
    result: Result
    values: Array
    """What to threshold and score: one value a training row, NaN where no fold held it out."""
    threshold: float | None = None
    """None leaves the threshold to the exact sweep."""


class Model(Plugin):
    """Subclass `ParametricModel` or `Learner`, which fill in the rest of this."""

    kind = "model"
    raw_columns: ClassVar[bool] = False
    """True if the columns are predictions, which must not be scaled or encoded."""
    usual_optimizer: ClassVar[str] = "auto"
    """What `optimizer="auto"` means for this model."""

    @property
    def offers(self) -> frozenset[str]:
        return frozenset()

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        raise NotImplementedError

    def values(self, state: State, X: Array) -> Array:
        """The event value or the numeric prediction of each row."""
        raise NotImplementedError

    def gives_probabilities(self, optimizer: Optimizer) -> bool:
        return False

    def probabilities(self, state: State, X: Array) -> Array:
        return self.values(state, X)

    def member_values(self, state: State, X: Array) -> Array:
        """One column for each weight in the result."""
        return self.values(state, X)[:, np.newaxis]

    def relies_on(self, state: State) -> list[str]:
        """The names of the model plugins that a saved state needs."""
        return [self.name]

    def paired_with(self, optimizer: object, objective: Objective) -> Optimizer:
        """The optimizer that a spec names, or the reason why it cannot train this model."""
        chosen: Optimizer = configure("optimizer", optimizer)
        if chosen.name == "auto" and self.usual_optimizer != "auto":
            chosen = configure("optimizer", self.usual_optimizer)
        chosen.check_offers(self.offers, f"the model {self.name}")
        chosen.check_fitness(objective.fitness)
        return chosen


class ParametricModel(Model):
    """Define `bounds` and `predict`. The other methods add speed or a gradient."""

    def bounds(self, features: int) -> tuple[Array, Array]:
        """The lowest and the highest value of each parameter."""
        raise NotImplementedError("it does not define bounds()")

    def predict(self, parameters: Array, X: Array) -> Array:
        """One output a row. For regression it is in standard deviations from the target's mean."""
        raise NotImplementedError("it does not define predict()")

    def pullback(self, parameters: Array, X: Array, slopes: Array) -> Array:
        """The gradient of `slopes @ predict(parameters, X)`. Outputs are then read as log-odds."""
        raise NotImplementedError

    def start(self, features: int, rng: np.random.Generator) -> Array:
        lower, upper = map(np.asarray, self.bounds(features))
        return np.asarray(lower + (upper - lower) * rng.uniform(0.45, 0.55, len(lower)))

    def counter(self, task: Task) -> Callable[[Array, Array], Contingency]:
        """A function from a population and its thresholds to tables. Outputs are then log-odds."""

        def count(population: Array, thresholds: Array) -> Contingency:
            tables = [
                Contingency.count(task.y, self.predict(member, task.X) >= cut, task.weights)
                for member, cut in zip(population, thresholds, strict=True)
            ]
            return Contingency(*np.array([list(vars(table).values()) for table in tables]).T)

        return count

    def errors(self, task: Task) -> Callable[[Array], Errors]:
        """A function from a population to its errors."""
        centre, spread = self.output_scale(task)

        def errors(population: Array) -> Errors:
            outputs = np.array([self.predict(member, task.X) for member in population])
            return Errors(task.y, centre + spread * outputs, task.weights)

        return errors

    def output_scale(self, task: Task) -> tuple[float, float]:
        return (0.0, 1.0) if self.raw_columns else task.target_scale()

    def _defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(ParametricModel, method)

    @property
    def offers(self) -> frozenset[str]:
        return frozenset({"gradient"} if self._defines("pullback") else ())

    @property
    def gives_log_odds(self) -> bool:
        return self._defines("pullback") or self._defines("counter")

    def gives_probabilities(self, optimizer: Optimizer) -> bool:
        return optimizer.fits_probability

    def problem(self, task: Task) -> ModelProblem:
        if not task.is_event:
            return ErrorProblem(self, task)
        return (ThresholdGeneProblem if self.gives_log_odds else EventProblem)(self, task)

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        problem = self.problem(task)
        result = optimizer.solve(problem, task.seed, task.deadline)
        parameters, gene = problem.decode(result.x)
        centre, spread = self.output_scale(task)
        if gene is not None and abs(gene) > problem.upper[-1] and not optimizer.fits_probability:
            centre = -gene  # far from 0 the logistic saturates, and would tie rows across the cut
        state = {
            "parameters": parameters,
            "logistic": gene is not None,
            "centre": centre,
            "spread": spread,
        }
        searched = gene is not None and optimizer.searches_threshold
        threshold = float(expit(centre + (gene or 0))) if searched else None
        return Fit(state, result, self.values(state, task.X), threshold)

    def values(self, state: State, X: Array) -> Array:
        outputs = np.asarray(self.predict(state["parameters"], X), dtype=np.float64)
        outputs = state["centre"] + state["spread"] * outputs
        return np.asarray(expit(outputs) if state["logistic"] else outputs)
