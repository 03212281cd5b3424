"""DEAP's own algorithms, run as they are, a generation at a time so that they can resume."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from deap import algorithms
from deap.base import Toolbox

from toolkit import Array, Problem, Search, ToolkitError

from . import stock
from .nsga2 import survive
from .slots import SLOTS, Operator, Slotted

Member = list[float]
"""A DEAP individual, which also has a `fitness`."""
# These take the first goal's value as a chance, whatever its sign and direction.
_PROPORTIONAL = ("selRoulette", "selStochasticUniversalSampling")


@dataclass(frozen=True, kw_only=True)
class _Algorithm(Slotted):
    """A slot that is left as None keeps the operator of the problem's toolbox."""

    resumable = True

    generations: int | None = 100
    population: int = 100
    cxpb: float = 0.7
    mutpb: float = 0.3
    select: Operator | None = None
    mate: Operator | None = None
    mutate: Operator | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("generations", 1)
        self.check_range("population", 4, 1_000_000)
        self.check_range("cxpb", 0, 1)
        self.check_range("mutpb", 0, 1)
        for slot in SLOTS:
            if getattr(self, slot) is not None:
                stock.bound(slot, self.operator(slot), self.arguments(slot))
            elif self.arguments(slot):
                raise ToolkitError(
                    f"{self.name}: name the {slot} operator that the options are for."
                )

    def needs_budget(self, problem: Problem) -> bool:
        return self.generations is None

    def step(self, members: Sequence[Member], toolbox: Toolbox) -> None:
        """Run one generation, in place."""
        raise NotImplementedError

    def search(self, search: Search) -> None:
        problem, state = search.problem, search.restore()
        if state is None:
            genes = problem.first_population(self.population, search.rng)
            state = {"genes": genes, "costs": search.evaluate(genes), "generation": 1}
            search.record(genes.copy, state["costs"])
        members = problem.individuals(state["genes"], state["costs"])
        seeded = stock.SeededGlobals(search.rng)
        toolbox = self._toolbox(problem, partial(seeded.outside, search.evaluate))
        for generation in range(state["generation"], self.generations or sys.maxsize):
            with seeded:
                self.step(members, toolbox)
            genes, costs = np.array(members), _costs(members)
            search.record(genes.copy, costs)
            search.save({"genes": genes, "costs": costs, "generation": generation + 1})
        search.stop_reason = "generations"

    def _toolbox(self, problem: Problem, costs_of: Callable[[Array], Array]) -> Toolbox:
        toolbox = problem.toolbox(costs_of)
        for slot in (slot for slot in SLOTS if getattr(self, slot) is not None):
            operator, from_bounds = stock.bound(slot, self.operator(slot), self.arguments(slot))
            operator = stock.with_bounds(operator, from_bounds, problem.lower, problem.upper)
            if slot != "select":
                operator = partial(_clipped, operator, problem)
            elif problem.goals == 1 or stock.stock_name(operator) in _PROPORTIONAL:
                operator = partial(_by_rank, operator)
            toolbox.register(slot, operator)
        return toolbox


def _costs(members: Sequence[Member]) -> Array:
    costs = -np.array([vars(member)["fitness"].wvalues for member in members])
    return costs[:, 0] if costs.shape[1] == 1 else costs


def _clipped(operator: stock.Variation, problem: Problem, *parents: Member) -> tuple[Member, ...]:
    children = operator(*parents)
    for child in children:
        child[:] = np.clip(child, problem.lower, problem.upper).tolist()
    return children


def _by_rank(select: stock.Selector, members: Sequence[Member], count: int) -> list[Member]:
    costs = _costs(members)
    if costs.ndim > 1:  # by front, and then by crowding distance
        costs = np.argsort(survive(costs, len(costs)))
    ranking = costs.argsort(kind="stable")
    return [members[row] for row in ranking[stock.selected_places(select, costs[ranking], count)]]


@dataclass(frozen=True, kw_only=True)
class EaSimple(_Algorithm):
    """DEAP's eaSimple: select, cross, mutate, and replace the whole population."""

    name = "eaSimple"

    def step(self, members: Sequence[Member], toolbox: Toolbox) -> None:
        algorithms.eaSimple(members, toolbox, self.cxpb, self.mutpb, ngen=1, verbose=False)


@dataclass(frozen=True, kw_only=True)
class _MuLambda(_Algorithm):
    offspring: int | None = None
    """DEAP's lambda. None is twice the population, which is its mu."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("offspring", 1, 2_000_000)
        if self.cxpb + self.mutpb > 1:
            raise ToolkitError(f"{self.name}: cxpb and mutpb must not add up to more than 1.")

    @property
    def _settings(self) -> tuple[int, int, float, float]:
        return self.population, self.offspring or 2 * self.population, self.cxpb, self.mutpb


@dataclass(frozen=True, kw_only=True)
class EaMuPlusLambda(_MuLambda):
    """DEAP's eaMuPlusLambda: parents and offspring compete for the places."""

    name = "eaMuPlusLambda"
    finds_fronts = True

    def step(self, members: Sequence[Member], toolbox: Toolbox) -> None:
        algorithms.eaMuPlusLambda(members, toolbox, *self._settings, ngen=1, verbose=False)


@dataclass(frozen=True, kw_only=True)
class EaMuCommaLambda(_MuLambda):
    """DEAP's eaMuCommaLambda: only the offspring compete for the places."""

    name = "eaMuCommaLambda"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("offspring", self.population)

    def step(self, members: Sequence[Member], toolbox: Toolbox) -> None:
        algorithms.eaMuCommaLambda(members, toolbox, *self._settings, ngen=1, verbose=False)
