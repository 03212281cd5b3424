"""DEAP's view of a search: individuals, and a toolbox that evaluates them in batches."""

import random
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import TypeVar

import cloudpickle
import numpy as np
from deap import base, tools
from numpy.typing import ArrayLike

from toolkit.arrays import Array
from toolkit.errors import ToolkitError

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
    costs_of: Callable[[Array], Array], lower: Array, upper: Array, weights: Weights
) -> base.Toolbox:
    """Fill every slot that DEAP's algorithms call. Any of them may be registered anew."""
    low, up = lower.tolist(), upper.tolist()
    toolbox = base.Toolbox()
    toolbox.register("individual", _random_individual, low, up, weights)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("evaluate", _Evaluate(costs_of, len(low), weights))
    toolbox.register("map", _batched_map)
    toolbox.register("clone", _clone)
    toolbox.register("mate", _mate, low, up)
    toolbox.register("mutate", _mutate, low, up, indpb=1 / len(low))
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
        return _unpickled, (cloudpickle.dumps((self._costs_of, self._length, self._weights)),)


def _unpickled(pickled: bytes) -> _Evaluate:
    return _Evaluate(*cloudpickle.loads(pickled))


def _batched_map(function: Callable[..., object], *iterables: Iterable[Genes]) -> Sequence[object]:
    if isinstance(evaluate := getattr(function, "func", None), _Evaluate):  # not if decorated
        return evaluate.batch(list(*iterables))
    return list(map(function, *iterables))


def _random_individual(low: Genes, up: Genes, weights: Weights) -> Individual:
    return Individual(map(random.uniform, low, up), WeightedFitness(weights))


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
