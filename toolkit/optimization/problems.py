"""A user's function as a problem to search."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.search.problem import Problem
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trial_log import TrialLog, point_keys
from toolkit.optimization.trials import Function, Trial, as_values

_INFEASIBLE = 1e100
"""The least cost of a trial that breaks a constraint. The cost grows with the violation."""


class FunctionProblem(Problem):
    """A function to minimise, for a DEAP loop of your own.

    Parameters
    ----------
    function : callable
        It returns a number, or a tuple of one for each goal.
    bounds : list or dict
        As for `optimize`.
    """

    def __init__(self, function: Function, bounds: Bounds) -> None:
        self._function, self._space = function, Space(bounds)
        self.lower, self.upper = self._space.lower, self._space.upper
        self.permutations = self._space.permutations
        self._goals = 0

    @property
    def goals(self) -> int:
        if not self._goals:  # only a call can tell
            self._values(*self._space.params((self.lower + self.upper)[np.newaxis] / 2))
        return self._goals

    def evaluate(self, population: Array) -> Array:
        rows = list(map(self._values, self._space.params(np.asarray(population))))
        return np.array(rows) if self._goals > 1 else np.ravel(rows)

    def _values(self, params: Params) -> tuple[float, ...]:
        values = as_values(self._function(params))
        _check_count_of_values(len(values), self._goals)
        self._goals = len(values)
        return values


def _check_count_of_values(count: int, earlier: int) -> None:
    if earlier and count != earlier:
        raise ToolkitError(
            f"The function must always return as many values: it gave {earlier}, and then "
            f"{count}. Where it is undefined, return NaN for each."
        )


class TrialProblem(Problem):
    """Turns trials into costs. `trials_at` gives the trial at each point, and puts it in `log`."""

    batch = 100_000

    def __init__(
        self,
        space: Space,
        maximize: bool | Sequence[bool],
        log: TrialLog,
        trials_at: Callable[[Array], list[Trial]],
    ) -> None:
        self.space, self.lower, self.upper = space, space.lower, space.upper
        self.permutations = space.permutations
        self.signs = np.where(maximize, -1.0, 1.0)
        self.log, self._trials_at = log, trials_at
        self._goals = 0

    @property
    def levels(self) -> Array:
        return self.space.levels

    @property
    def unordered(self) -> Array:
        return self.space.unordered

    def snap(self, population: Array) -> Array:
        return self.space.snap(population)

    @property
    def goals(self) -> int:
        return self._goals or self.signs.size

    def count_goals(self, trials: Sequence[Trial]) -> None:
        """Learn how many values the function returns, which only its trials can tell."""
        for size in {len(trial.values) for trial in trials} - {0, self._goals}:
            _check_count_of_values(size, self._goals)
            self._goals = size
            if self.signs.ndim and self.signs.size != size:
                raise ToolkitError(f"maximize has {self.signs.size} entries, for {size} goals.")

    def value(self, cost: Array) -> Array:
        signs = self.signs if np.shape(cost)[-1:] == self.signs.shape else self.signs.flat[0]
        return np.where(cost < _INFEASIBLE, cost * signs, np.nan)

    def evaluate(self, population: Array) -> Array:
        trials = self._trials_at(self.snap(population))
        undefined = (math.nan,) * self.goals
        costs = np.array([trial.values or undefined for trial in trials]) * self.signs
        for row, trial in enumerate(trials):
            if trial.constraints and trial.violation:
                costs[row] = _INFEASIBLE * (1 + trial.violation)
        return costs if self.goals > 1 else costs[:, 0]

    def constrained(self, population: Array, costs: Array) -> tuple[Array, Array]:
        trials = self.log.at(point_keys(self.snap(population)))
        if not any(trial.constraints for trial in trials) or any(trial.error for trial in trials):
            return super().constrained(population, costs)
        objectives = self.signs * [trial.values[0] for trial in trials]
        return objectives, np.array([trial.constraints for trial in trials])
