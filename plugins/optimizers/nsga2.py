"""NSGA-II: DEAP's selection decides who survives, and the breeding is done on arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from deap import tools

from toolkit import Array, PopulationOptimizer, Problem, State, ToolkitError

from . import operators
from .slots import ArraySlotted, Operator

_THINNING_STEPS = 4


@dataclass(frozen=True, kw_only=True)
class Nsga2(ArraySlotted, PopulationOptimizer):
    """Deb's NSGA-II, which finds the front of trade-offs between several goals."""

    name = "nsga2"
    finds_fronts = True

    generations: int | None = 250
    population: int = 100
    mutation: float | None = None
    """The share of genes mutated. None is one gene a member on average, and at most 0.2."""
    select: Operator = operators.select_by_tournament
    """Of the parents, which it is given in order of front and then of crowding distance."""
    mate: Operator = operators.cross_simulated_binary
    mutate: Operator = operators.nudge_genes

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("population", 4, 1_000_000)
        self.check_range("mutation", 0, 1)
        for key, value in self.slot_options:
            if key.endswith(".eta") and not (isinstance(value, int | float) and value >= 0):
                raise ToolkitError(f"{self.name}: {key} must be at least 0, not {value!r}.")

    def start(self, problem: Problem, rng: np.random.Generator) -> State:
        return {}

    def ask(self, state: State, problem: Problem, rng: np.random.Generator) -> Array:
        if not state:
            return problem.first_population(self.population, rng)
        places, pairs = np.arange(len(state["genes"])), (self.population + 1) // 2
        parents = state["genes"][self.toolbox.select(places, 2 * pairs, rng=rng)]
        within = {"lower": problem.lower, "upper": problem.upper, "rng": rng}
        children = self.toolbox.mate(parents[::2], parents[1::2], **within)
        return np.asarray(self.toolbox.mutate(children[: self.population], **within))

    def tell(self, state: State, population: Array, costs: Array) -> State:
        if state:  # children first, so that they replace their equals and drift across plateaus
            population = np.concatenate([population, state["genes"]])
            costs = np.concatenate([costs, state["costs"]])
        kept = survive(costs, self.population)
        return {"genes": population[kept], "costs": costs[kept]}

    def survivors(self, state: State, problem: Problem) -> tuple[Callable[[], Array], Array]:
        return state["genes"].copy, state["costs"]


class _Fitness:
    """All that DEAP's selection reads of a fitness, without `Fitness`'s division on each look."""

    __slots__ = ("crowding_dist", "values", "wvalues")
    crowding_dist: float

    def __init__(self, weighted: tuple[float, ...]) -> None:
        self.values = self.wvalues = weighted


class _Member(NamedTuple):
    row: int
    fitness: _Fitness


def survive(costs: Array, count: int) -> list[int]:
    """List the rows of the `count` best, by front and then by crowding distance."""
    if costs.ndim == 1:
        return list(costs.argsort(kind="stable")[:count])
    distinct: dict[tuple[float, ...], int] = {}
    copies = []  # a copy adds nothing to a front, so it only fills a place that is left over
    for row, weighted in enumerate(map(tuple, (-costs).tolist())):
        if distinct.setdefault(weighted, row) != row:
            copies.append(row)
    members = [_Member(row, _Fitness(weighted)) for weighted, row in distinct.items()]

    # The default sort compares every pair in Python, and takes over twenty times as long.
    *whole, last = tools.sortLogNondominated(members, count)
    room = count - sum(map(len, whole))
    # Dropping all the crowded points at once leaves holes, where neighbours crowded each other.
    for size in np.linspace(len(last), min(room, len(last)), _THINNING_STEPS + 1)[1:]:
        last = tools.selNSGA2(last, round(size), nd="log")
    ranked = [member for front in whole for member in tools.selNSGA2(front, len(front), nd="log")]
    return [*(member.row for member in ranked + last), *copies][:count]
