"""All that an optimizer sees: bounds, and the cost of each member of a population."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from deap.base import Toolbox
from numpy.typing import ArrayLike

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.search.individuals import Individual, Weights, as_individuals, make_toolbox
from toolkit.threads import spans


class Problem:
    lower: Array
    upper: Array
    offers: frozenset[str] = frozenset()
    """Beyond costs: "gradient", "members", or neither."""
    plateau: float = math.inf
    """The cost of a rule without skill. A search that has not beaten it has not converged."""
    batch: int = 1
    """How many members to evaluate between two looks at the clock."""

    def evaluate(self, population: Array) -> Array:
        """One cost for each row of `population`, or with several goals a row. Lower is better."""
        raise NotImplementedError

    def costs(self, population: Array) -> Array:
        """As `evaluate`, with a member that is undefined on any goal infinitely bad on all."""
        costs = np.fmin(self.evaluate(population), np.inf)  # NaN becomes infinite
        if costs.ndim > 1 and not np.isfinite(costs).all():
            costs[~np.isfinite(costs).all(axis=1)] = np.inf
        return costs

    @property
    def goals(self) -> int:
        return 1

    @property
    def weights(self) -> Weights:
        """As in DEAP: 1 for a goal whose value is maximised, and -1 for one that is minimised."""
        lower_cost, higher_cost = np.zeros(self.goals), np.ones(self.goals)
        return tuple(np.sign(self.value(lower_cost) - self.value(higher_cost)).tolist())

    def toolbox(self, costs_of: Callable[[Array], Array] | None = None) -> Toolbox:
        """A DEAP toolbox, whose `map` evaluates a whole generation at once.

        An optimizer passes `search.evaluate`, so that the limits are kept.
        """
        return make_toolbox(costs_of or self._in_batches, self.lower, self.upper, self.weights)

    def individuals(self, population: Array, costs: Array) -> list[Individual]:
        """The rows of `population` in the toolbox's form, with their fitnesses set."""
        return as_individuals(population, costs, self.weights)

    def _in_batches(self, population: Array) -> Array:
        batches = spans(len(population), self.batch)
        return np.concatenate([self.costs(population[batch]) for batch in batches])

    def value(self, cost: Any) -> Any:
        """What a cost is reported as."""
        return np.where(cost < np.inf, cost, np.nan)

    def cost_of(self, parameters: Array) -> tuple[Array, float]:
        """The genes that stand for a model's parameters, and their cost."""
        return parameters, float(self.evaluate(parameters[np.newaxis])[0])


class FunctionProblem(Problem):
    """Minimise a function of one vector, which returns a number or a tuple of them."""

    def __init__(self, function: Callable[[Array], Any], bounds: ArrayLike) -> None:
        try:
            self.lower, self.upper = np.array(bounds, dtype=np.float64, ndmin=2).T
        except (TypeError, ValueError) as error:
            raise ToolkitError("bounds must be one (low, high) pair for each variable.") from error
        if not (np.isfinite(self.upper - self.lower) & (self.lower <= self.upper)).all():
            raise ToolkitError("Each bound must be finite, with low at or below high.")
        self._function = function
        self._goals = 0

    @property
    def goals(self) -> int:
        if not self._goals:  # only a call can tell
            self._values((self.lower + self.upper) / 2)
        return self._goals

    def evaluate(self, population: Array) -> Array:
        return np.array([self._values(member) for member in population])

    def _values(self, member: Array) -> float | list[float]:
        returned = self._function(member.copy())
        if self._goals == 1 and isinstance(returned, float):
            return returned
        try:
            is_many = isinstance(returned, tuple | list) or np.ndim(returned) > 0
            values = list(map(float, returned)) if is_many else [float(returned)]
        except (TypeError, ValueError):
            values = []
        if not values:
            raise ToolkitError(
                f"The function must return a number or a tuple of numbers, not {returned!r}."
            )
        self._goals = self._goals or len(values)
        if len(values) != self._goals:
            raise ToolkitError(
                f"The function must always return as many values: it gave {self._goals}, and then "
                f"{len(values)}. Where it is undefined, return NaN for each."
            )
        return values[0] if self._goals == 1 else values
