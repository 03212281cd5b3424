"""All that an optimizer sees: bounds, and the cost of each member of a population."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from deap.base import Toolbox

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.search.individuals import Individual, Weights, as_individuals, make_toolbox
from toolkit.search.space import Bounds, Params, Space
from toolkit.search.trials import Function, as_values
from toolkit.threads import spans


class SearchOver(BaseException):
    """Unwinds an optimizer, with the reason. Not an `Exception`, which a library might swallow."""


class Plan(NamedTuple):
    """What an optimizer may plan for. A resumed search keeps its first plan, and so its path."""

    evaluations: int | None = None
    workers: int = 1


class Problem:
    """What an optimizer searches: genes within bounds, and a cost for each set of them.

    Attributes
    ----------
    lower, upper : array
        The bounds of each gene.
    """

    lower: Array
    upper: Array
    offers: frozenset[str] = frozenset()
    """Beyond costs: "gradient", "members", or neither."""
    plateau: float = math.inf
    """The cost of a rule without skill. A search that has not beaten it has not converged."""
    batch: int = 1
    """How many members to evaluate between two looks at the clock."""
    initial: Array | None = None
    """The genes to start from, if any are known."""
    plan = Plan()
    cache_hits = 0
    """How many members were asked for a second time. They do not count as evaluations."""

    @property
    def levels(self) -> Array:
        """For each gene, how many values it stands for, or 0 if it is real."""
        return np.zeros(len(self.lower), int)

    @property
    def unordered(self) -> Array:
        """For each gene, whether its levels are options without an order."""
        return np.zeros(len(self.lower), bool)

    def snap(self, population: Array) -> Array:
        """Round each gene that has levels to its nearest one."""
        return population

    def first_population(self, size: int, rng: np.random.Generator) -> Array:
        """Draw members within the bounds. The first is `initial`, if there is one."""
        population = rng.uniform(self.lower, self.upper, (size, len(self.lower)))
        if self.initial is not None:
            population[0] = self.initial
        return population

    def constrained(self, population: Array, costs: Array) -> tuple[Array, Array]:
        """Split evaluated members' costs into an objective and constraints, met at or below 0."""
        return costs, np.empty((len(costs), 0))

    def evaluate(self, population: Array) -> Array:
        """Give each member a cost, or with several goals a row of costs. Lower is better."""
        raise NotImplementedError

    def costs(self, population: Array) -> Array:
        """Evaluate, and make a member that is undefined on any goal infinitely bad on all."""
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
        """Make a DEAP toolbox, whose `map` evaluates a whole generation at once.

        An optimizer passes `search.evaluate`, so that the limits are kept.
        """
        return make_toolbox(costs_of or self._in_batches, self.lower, self.upper, self.weights)

    def individuals(self, population: Array, costs: Array) -> list[Individual]:
        """Put the rows of `population` in the toolbox's form, with their fitnesses set."""
        return as_individuals(population, costs, self.weights)

    def _in_batches(self, population: Array) -> Array:
        batches = spans(len(population), self.batch)
        return np.concatenate([self.costs(population[batch]) for batch in batches])

    def value(self, cost: Array) -> Array:
        """Turn costs into the values that are reported."""
        return np.where(cost < np.inf, cost, np.nan)

    def cost_of(self, parameters: Array) -> tuple[Array, float]:
        """Give the genes that stand for a model's parameters, and their cost."""
        return parameters, float(self.evaluate(parameters[np.newaxis])[0])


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


def check_count_of_values(count: int, earlier: int) -> None:
    if earlier and count != earlier:
        raise ToolkitError(
            f"The function must always return as many values: it gave {earlier}, and then "
            f"{count}. Where it is undefined, return NaN for each."
        )
