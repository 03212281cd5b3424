"""A fitness with its constraints, folded into one cost that every optimizer minimises."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.core.constraints import Constraint, parse_constraints
from toolkit.core.contingency import Contingency
from toolkit.core.fitness import Fitness, TableScore, as_error_score, as_table_score
from toolkit.errors import ToolkitError, UnmetError

INFEASIBLE = 1e100
"""Costs from here up break a constraint, and grow with the violation."""


@dataclass(frozen=True)
class Objective:
    fitness: Fitness
    constraints: tuple[Constraint, ...] = ()

    @classmethod
    def for_events(cls, fitness: Any, require: Any = None) -> "Objective":
        objective = cls(as_table_score(fitness), parse_constraints(require))
        objective.fitness.try_once()
        if not objective.constraints:
            _refuse_if_won_without_skill(objective.fitness)
        return objective

    @classmethod
    def for_errors(cls, fitness: Any) -> "Objective":
        objective = cls(as_error_score(fitness))
        objective.fitness.try_once()
        return objective

    @property
    def is_event(self) -> bool:
        return isinstance(self.fitness, TableScore)

    def violation(self, table: Contingency) -> Any:
        return sum(constraint.violation(table) for constraint in self.constraints)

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

    def refuse_if_unmet(self, closest: Contingency) -> None:
        if self.violation(closest) > 0:
            demands = " and ".join(constraint.text for constraint in self.constraints)
            scores = {each.score.spec: each.score(closest) for each in self.constraints}
            reached = ", ".join(f"{name} = {value:.4g}" for name, value in scores.items())
            raise UnmetError(
                f"No rule was found that meets {demands}. The closest has "
                f"{reached.replace('= nan', 'undefined')}."
            )


def _refuse_if_won_without_skill(fitness: Fitness) -> None:
    unskilled = {
        "always forecasting the event": Contingency(200, 800, 0, 0),
        "never forecasting the event": Contingency(0, 0, 200, 800),
        "forecasting only the one surest case": Contingency(1, 0, 199, 800),
        "forecasting at random": Contingency(40, 160, 160, 640),
    }
    perfect = fitness.merit(fitness(Contingency(200, 0, 0, 800)))
    for habit, table in unskilled.items():
        if fitness.merit(fitness(table)) >= perfect:
            raise ToolkitError(
                f"{fitness.name} alone cannot be optimised: {habit} scores as well as a perfect "
                "forecast. Add a requirement, as in pod with far<=0.3, or choose a score such as "
                "csi. (A score of your own that is better when lower needs "
                "greater_is_better=False.)"
            )
