"""DEAP's view of a search: individuals, and a toolbox that evaluates them in batches."""

import random
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from deap import base, tools

from toolkit.arrays import Array
from toolkit.errors import ToolkitError

Weights = tuple[float, ...]
"""For each goal, 1 if it is maximised and -1 if it is minimised."""

_SPREAD = 20.0  # Deb's index for both operators: the larger, the closer a child stays


class Standing(base.Fitness):
    """Carries its own weights, so that it pickles without a class from DEAP's global `creator`."""

    def __init__(self, weights: Weights, wvalues: tuple[float, ...] = ()) -> None:
        self.weights, self.wvalues = weights, wvalues

    def __deepcopy__(self, memo: Any) -> "Standing":
        return Standing(self.weights, self.wvalues)


class Individual(list[float]):
    def __init__(self, genes: Iterable[float], fitness: Standing) -> None:
        super().__init__(genes)
        self.fitness = fitness


def as_individuals(genes: Array, costs: Array, weights: Weights) -> list[Individual]:
    """An undefined member gets the worst fitness there is: NaN would corrupt a hall of fame."""
    merits = -costs.reshape(len(genes), len(weights))
    return [
        Individual(row, Standing(weights, tuple(merit)))
        for row, merit in zip(genes.tolist(), merits.tolist(), strict=True)
    ]


def make_toolbox(
    costs_of: Callable[[Array], Array], lower: Array, upper: Array, weights: Weights
) -> base.Toolbox:
    """Every slot that DEAP's algorithms call. Any of them may be registered anew."""
    low, up = lower.tolist(), upper.tolist()

    def individual() -> Individual:
        return Individual(map(random.uniform, low, up), Standing(weights))

    def evaluate_all(members: Sequence[Any]) -> list[tuple[float, ...]]:
        if not members:
            return []
        costs = costs_of(as_genes(members, len(low))).reshape(len(members), -1)
        return list(map(tuple, (-costs * weights).tolist()))

    def evaluate(member: Any) -> tuple[float, ...]:
        return evaluate_all([member])[0]

    def batched_map(function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
        if getattr(function, "func", None) is evaluate:  # as registered, and not decorated
            return evaluate_all(list(*iterables))
        return list(map(function, *iterables))

    def mutate(member: Any, eta: float = _SPREAD, indpb: float = 1 / len(low)) -> tuple[Any]:
        # DEAP divides by each gene's range, and takes a complex root of a gene outside it.
        free = [place for place in range(len(low)) if low[place] < up[place]]
        genes = [min(max(member[place], low[place]), up[place]) for place in free]
        tools.mutPolynomialBounded(genes, eta, [low[i] for i in free], [up[i] for i in free], indpb)
        for place, gene in zip(free, genes, strict=True):
            member[place] = gene
        return (member,)

    def mate(mother: Any, father: Any, eta: float = _SPREAD) -> tuple[Any, Any]:
        for parent in (mother, father):
            for place, gene in enumerate(parent):
                if not low[place] <= gene <= up[place]:
                    parent[place] = min(max(gene, low[place]), up[place])
        return tools.cxSimulatedBinaryBounded(mother, father, eta, low, up)

    toolbox = base.Toolbox()
    toolbox.register("individual", individual)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("evaluate", evaluate)
    toolbox.register("map", batched_map)
    toolbox.register("clone", _clone)
    toolbox.register("mate", mate)
    toolbox.register("mutate", mutate)
    if len(weights) == 1:
        toolbox.register("select", tools.selTournament, tournsize=3)
    else:
        toolbox.register("select", tools.selNSGA2, nd="log")
    return toolbox


def as_genes(members: Any, length: int) -> Array:
    """One individual or several, as a row each."""
    try:
        genes = np.array(members, dtype=np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise ToolkitError(f"Each individual must be a list of {length} numbers.") from error
    if genes.shape[1:] != (length,):
        raise ToolkitError(f"Each individual must have {length} genes, not {genes.shape[-1]}.")
    return genes


def _clone(member: Any) -> Any:
    """`deepcopy` without its visit to each gene, which takes longer than the kernel does."""
    if type(member) is list or not isinstance(member, list):
        return deepcopy(member)
    twin = list.__new__(type(member))
    twin.extend(member)
    vars(twin).update({name: deepcopy(value) for name, value in vars(member).items()})
    return twin
