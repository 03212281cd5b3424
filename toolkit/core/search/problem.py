"""All that an optimizer sees: bounds and costs, as arrays or as a DEAP toolbox."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import NamedTuple, TypeVar

import cloudpickle
import numpy as np
from deap import base, tools
from deap.base import Toolbox
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.threads import spans

Weights = tuple[float, ...]
"""For each goal, 1 if it is maximised and -1 if it is minimised."""
Genes = list[float]
Member = TypeVar("Member")

_DISTRIBUTION_INDEX = 20.0  # Deb's, for both operators: the larger, the closer a child stays


class WeightedFitness(base.Fitness):
    """Carries its own weights, so that it pickles without a class from DEAP's global `creator`."""

    def __init__(self, weights: Weights, wvalues: tuple[float, ...] = ()) -> None:
        self.weights, self.wvalues = weights, wvalues

    def __deepcopy__(self, memo: object) -> "WeightedFitness":
        return WeightedFitness(self.weights, self.wvalues)


class Individual(list[float]):
    def __init__(self, genes: Iterable[float], fitness: WeightedFitness) -> None:
        super().__init__(genes)
        self.fitness = fitness


def as_individuals(genes: Array, costs: Array, weights: Weights) -> list[Individual]:
    """Give each row its fitness: the worst if it is undefined, as NaN corrupts a hall of fame."""
    weighted = -costs.reshape(len(genes), len(weights))
    return [
        Individual(row, WeightedFitness(weights, tuple(values)))
        for row, values in zip(genes.tolist(), weighted.tolist(), strict=True)
    ]


def as_genes(members: ArrayLike, length: int) -> Array:
    """Make a row of each individual, of one or several."""
    try:
        genes = np.array(members, dtype=np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise ToolkitError(f"Each individual must be a list of {length} numbers.") from error
    if genes.shape[1:] != (length,):
        raise ToolkitError(f"Each individual must have {length} genes, not {genes.shape[-1]}.")
    return genes


def make_toolbox(
    problem: "Problem", costs_of: Callable[[Array], Array], weights: Weights
) -> base.Toolbox:
    """Fill every slot that DEAP's algorithms call. Any of them may be registered anew."""
    low, up, permutations = problem.lower.tolist(), problem.upper.tolist(), problem.permutations
    toolbox = base.Toolbox()
    toolbox.register("individual", _random_individual, low, up, weights, permutations)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("evaluate", _Evaluate(costs_of, len(low), weights))
    toolbox.register("map", _batched_map)
    toolbox.register("clone", _clone)
    toolbox.register("mate", _mate, low, up)
    toolbox.register("mutate", _mutate, low, up, indpb=1 / len(low))
    if permutations:
        for slot, operator in {"mate": tools.cxOrdered, "mutate": tools.mutInversion}.items():
            parts = {"on_genes": getattr(toolbox, slot), "on_orders": operator}
            toolbox.register(slot, _vary_by_parts, permutations, **parts)
    if len(weights) == 1:
        toolbox.register("select", tools.selTournament, tournsize=3)
    else:
        toolbox.register("select", tools.selNSGA2, nd="log")
    return toolbox


class _Evaluate:
    """The toolbox's `evaluate`. It pickles even with a lambda in it, so that `pool.map` works."""

    # DEAP copies a function's `__dict__` to its alias, where plain pickle would meet the lambda.
    __slots__ = ("_costs_of", "_length", "_weights")

    def __init__(self, costs_of: Callable[[Array], Array], length: int, weights: Weights) -> None:
        self._costs_of, self._length, self._weights = costs_of, length, weights

    def __call__(self, member: Genes) -> tuple[float, ...]:
        return self.batch([member])[0]

    def batch(self, members: Sequence[Genes]) -> list[tuple[float, ...]]:
        if not members:
            return []
        costs = self._costs_of(as_genes(members, self._length)).reshape(len(members), -1)
        return list(map(tuple, (-costs * self._weights).tolist()))

    def __reduce__(self) -> tuple[object, ...]:
        return _load_evaluate, (cloudpickle.dumps((self._costs_of, self._length, self._weights)),)


def _load_evaluate(pickled: bytes) -> _Evaluate:
    return _Evaluate(*cloudpickle.loads(pickled))


def _batched_map(function: Callable[..., object], *iterables: Iterable[Genes]) -> Sequence[object]:
    evaluate = getattr(function, "func", None)
    if isinstance(evaluate, _Evaluate):  # not if decorated
        return evaluate.batch(list(*iterables))
    return list(map(function, *iterables))


def _random_individual(
    low: Genes, up: Genes, weights: Weights, permutations: Sequence[slice]
) -> Individual:
    member = Individual(map(random.uniform, low, up), WeightedFitness(weights))
    for places in permutations:
        member[places] = _ranks(member[places])
    return member


def _ranks(genes: Genes) -> Genes:
    return list(np.argsort(genes, kind="stable").argsort().tolist())


def _vary_by_parts(
    permutations: Sequence[slice],
    *parents: Genes,
    on_genes: Callable[..., tuple[Genes, ...]],
    on_orders: Callable[..., tuple[Genes, ...]],
    **options: float,
) -> tuple[Genes, ...]:
    """Vary each permutation by `on_orders`, and the other genes by `on_genes`."""
    families = [[_ranks(parent[places]) for parent in parents] for places in permutations]
    children = on_genes(*parents, **options)
    for places, family in zip(permutations, families, strict=True):
        orders = on_orders(*family) if len(family[0]) > 1 else family
        for child, order in zip(children, orders, strict=True):
            child[places] = order
    return children


def _mutate(
    low: Genes, up: Genes, member: Genes, eta: float = _DISTRIBUTION_INDEX, *, indpb: float
) -> tuple[Genes]:
    # DEAP divides by each gene's range, and takes a complex root of a gene outside it.
    free = [place for place in range(len(low)) if low[place] < up[place]]
    genes = [min(max(member[place], low[place]), up[place]) for place in free]
    tools.mutPolynomialBounded(genes, eta, [low[i] for i in free], [up[i] for i in free], indpb)
    for place, gene in zip(free, genes, strict=True):
        member[place] = gene
    return (member,)


def _mate(
    low: Genes, up: Genes, mother: Genes, father: Genes, eta: float = _DISTRIBUTION_INDEX
) -> tuple[Genes, Genes]:
    for parent in (mother, father):
        for place, gene in enumerate(parent):
            if not low[place] <= gene <= up[place]:
                parent[place] = min(max(gene, low[place]), up[place])
    return tools.cxSimulatedBinaryBounded(mother, father, eta, low, up)


def _clone(member: Member) -> Member:
    """Copy as `deepcopy` does, without its visit to each gene, which outlasts the kernel."""
    if type(member) is list or not isinstance(member, list):
        return deepcopy(member)
    twin = list.__new__(type(member))
    twin.extend(member)
    vars(twin).update({name: deepcopy(value) for name, value in vars(member).items()})
    return twin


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
    permutations: Sequence[slice] = ()
    """The genes of each permutation. Their ranks are the indices of its items, in order."""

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
        for places in self.permutations:
            population[:, places] = population[:, places].argsort()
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
        return make_toolbox(self, costs_of or self._in_batches, self.weights)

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
