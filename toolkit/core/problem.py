"""All that an optimizer sees: bounds, and the cost of each member of a population."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array
from toolkit.errors import ToolkitError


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
        """One cost for each row of `population`. Lower is better."""
        raise NotImplementedError

    def value(self, cost: Any) -> Any:
        """What a cost is reported as."""
        return np.where(cost < np.inf, cost, np.nan)

    def cost_of(self, parameters: Array) -> tuple[Array, float]:
        """The genes that stand for a model's parameters, and their cost."""
        return parameters, float(self.evaluate(parameters[np.newaxis])[0])


class FunctionProblem(Problem):
    def __init__(self, function: Callable[[Array], float], bounds: ArrayLike) -> None:
        try:
            self.lower, self.upper = np.array(bounds, dtype=np.float64, ndmin=2).T
        except (TypeError, ValueError) as error:
            raise ToolkitError("bounds must be one (low, high) pair for each variable.") from error
        if not (np.isfinite(self.upper - self.lower) & (self.lower <= self.upper)).all():
            raise ToolkitError("Each bound must be finite, with low at or below high.")
        self._function = function

    def evaluate(self, population: Array) -> Array:
        return np.array([float(self._function(member.copy())) for member in population])
