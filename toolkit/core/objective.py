"""A fitness with its constraints, folded into one cost that every optimizer minimises."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from toolkit.core.constraints import Constraint, parse_constraints
from toolkit.core.fitness import Fitness, as_fitness
from toolkit.core.target import Target
from toolkit.errors import ToolkitError, UnmetError

INFEASIBLE = 1e100
"""Costs from here up break a constraint, and grow with the violation."""


@dataclass(frozen=True)
class Objective:
    fitness: Fitness
    constraints: tuple[Constraint, ...] = ()
    confidence: float | None = None
    """How sure it must be that new rows meet the constraints. None asks only the fitted rows to."""

    @classmethod
    def of(cls, fitness: Any, require: Any = None, confidence: float | None = None) -> "Objective":
        """From a score's spec or object, and requirements as text. It refuses what cannot work."""
        score = as_fitness(fitness)
        constraints = parse_constraints(require, score.target)
        score.try_once()
        if not constraints:
            score.refuse_if_won_without_skill()
        if confidence is not None and not (isinstance(confidence, Real) and 0 < confidence < 1):
            raise ToolkitError(f"confidence must be above 0 and below 1, not {confidence!r}.")
        return cls(score, constraints, confidence if constraints else None)

    @property
    def target(self) -> Target:
        return self.fitness.target

    def violation(self, summary: Any) -> Any:
        return sum(constraint.violation(summary) for constraint in self.constraints)

    def cost(self, summary: Any) -> Any:
        """Ranks by violation first, then by value. An undefined value ranks last in its class."""
        cost = -self.fitness.merit(self.fitness(summary))
        if not self.constraints:
            return np.where(np.isnan(cost), np.inf, cost)
        violation = self.violation(summary)
        feasible_cost = np.where(np.isnan(cost), INFEASIBLE / 2, cost)
        return np.where(violation > 0, INFEASIBLE * (1 + violation), feasible_cost)

    def value(self, cost: Any) -> Any:
        """The score that a cost stands for: NaN if undefined or infeasible."""
        value = cost if self.fitness.ideal is not None else self.fitness.merit(-cost)
        return np.where(cost < INFEASIBLE / 2, value, np.nan)

    def refuse_if_unmet(self, closest: Any) -> None:
        if self.violation(closest) > 0:
            demands = " and ".join(constraint.text for constraint in self.constraints)
            scores = {each.score.spec: each.score(closest) for each in self.constraints}
            reached = ", ".join(f"{name} = {value:.4g}" for name, value in scores.items())
            raise UnmetError(
                f"No rule was found that meets {demands}. The closest has "
                f"{reached.replace('= nan', 'undefined')}."
            )
