"""A user's function as a problem to search."""

import math
from collections.abc import Callable, Iterable, Sequence

import moocore
import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.search.driver import Trials
from toolkit.core.search.problem import Problem
from toolkit.optimization.noise import averaged
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trial_log import TrialLog, point_keys
from toolkit.optimization.trials import Function, Trial, as_values, check_count_of_values

_INFEASIBLE = 1e100
"""The least cost of a trial that breaks a constraint. The cost grows with the violation."""
_FEWEST_TO_VARY = 10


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
        check_count_of_values(len(values), self._goals)
        self._goals = len(values)
        return values


class TrialProblem(Problem):
    """Turns the trials of a log into costs. `answer` gives the finished trial at each point."""

    batch = 100_000

    def __init__(
        self,
        space: Space,
        maximize: bool | Sequence[bool],
        log: TrialLog,
        answer: Callable[[Array], list[Trial]] | None = None,
    ) -> None:
        self.space, self.lower, self.upper = space, space.lower, space.upper
        self.permutations = space.permutations
        self.signs = np.where(maximize, -1.0, 1.0)
        self.log, self._answer = log, answer or self.trials_at
        self.earlier: list[Trial] = []
        """The successes that were known before the optimizer began."""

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
        success = self.log.first_success  # only a trial can tell
        return len(success.values) if success else self.signs.size

    def value(self, cost: Array) -> Array:
        signs = self.signs if np.shape(cost)[-1:] == self.signs.shape else self.signs.flat[0]
        return np.where(cost < _INFEASIBLE, cost * signs, np.nan)

    def first_population(self, size: int, rng: np.random.Generator) -> Array:
        """Draw members, and put the best earlier trials in place of up to half of them."""
        population = super().first_population(size, rng)
        if len(self.earlier) > 1:
            rows = _ranking(self.costs_of(self.earlier))[: size // 2 + 1]
            population[: len(rows)] = [self.earlier[row].genes for row in rows]
        return population

    def vary(self, trials: Trials, rng: np.random.Generator, is_random: bool = False) -> Array:
        """Move a good trial by the difference of two others, and by a step of any size."""
        width, size = self.upper - self.lower, len(self.lower)
        ranking = _ranking(trials.costs)
        if is_random or len(ranking) <= min(size + 1, _FEWEST_TO_VARY):
            return rng.uniform(self.lower, self.upper)
        good = trials.genes[ranking[: max(4, min(len(ranking) // 4, 4 * size))]]
        parent = good[int(len(good) * rng.random() ** 3)]
        first, second = rng.choice(good, 2, replace=False)
        step = rng.normal(0, 10 ** rng.uniform(-4, -1), size) * width
        varied = parent + rng.uniform(0.2, 0.8) * (first - second) + step
        is_redrawn = (self.levels > 0) & (rng.random(size) < 0.5 / size)
        return np.where(is_redrawn, rng.uniform(self.lower, self.upper), varied)

    def trials_at(self, points: Array) -> list[Trial]:
        return [self.log.finished[self.log.number_at[key]] for key in point_keys(points)]

    def evaluate(self, population: Array) -> Array:
        return self.costs_of(self._answer(self.snap(population)))

    def costs_of(self, trials: Sequence[Trial]) -> Array:
        costs = self._objectives(trials)
        for row, trial in enumerate(trials):
            if trial.constraints and trial.violation:
                costs[row] = _INFEASIBLE * (1 + trial.violation)
        return costs

    def _objectives(self, trials: Sequence[Trial]) -> Array:
        goals = self.goals
        undefined = (math.nan,) * goals
        values = np.array([trial.values or undefined for trial in trials]).reshape(-1, goals)
        objectives = np.fmin(values * self.signs, np.inf)
        return np.asarray(objectives if goals > 1 else objectives[:, 0])

    def split(self, trials: Sequence[Trial]) -> tuple[Array, Array]:
        """Give the trials' objectives and constraints, with NaN for those that a failure lacks."""
        count = max((len(trial.constraints) for trial in trials), default=0)
        rows = [t.constraints + (math.nan,) * (count - len(t.constraints)) for t in trials]
        return self._objectives(trials), np.reshape(rows, (len(trials), count))

    def constrained(self, population: Array, costs: Array) -> tuple[Array, Array]:
        trials = self.trials_at(self.snap(population))
        if not any(trial.constraints for trial in trials) or any(trial.error for trial in trials):
            return super().constrained(population, costs)
        return self.split(trials)

    def best(self, trials: Iterable[Trial], margins: Array | None = None) -> Trial | None:
        """Find the best success on the first goal, or the least violation if none is feasible.

        `margins` are added to the constraints.
        """
        sign = float(self.signs.flat[0])

        def rank(trial: Trial) -> tuple[float, float, int]:
            violation = trial.violation if trial.constraints else 0
            if margins is not None:
                violation = np.maximum(trial.constraints + margins, 0).sum()
            return violation, sign * trial.values[0], trial.number

        return min((t for t in trials if t.values and not t.is_repeat), key=rank, default=None)

    def best_in_log(self, margins: Array | None = None) -> Trial:
        """Find the best point of a log that has a success."""
        successes = self.log.successes()
        rivals = averaged(successes) if self.log.is_noisy else successes
        return self.best(rivals, margins) or next(self.log.successes())


def _ranking(costs: Array) -> Array:
    """List the rows from best to worst: with several goals, front by front."""
    if costs.ndim > 1 and len(costs):
        costs = moocore.pareto_rank(np.minimum(costs, 1e300))
    return costs.ravel().argsort(kind="stable")
