"""Genetic algorithms, NSGA-II and DEAP's own algorithms, with their default operators.

The operators take a whole population and a generator. Selection gets costs in ascending order and
returns places, and mating returns two children a pair. They draw with `random`, since `integers`,
`choice` and `bytes` each take ten times as long to call.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product
from types import ModuleType
from typing import Annotated, NamedTuple

import numpy as np
from deap import algorithms, tools
from deap.base import Toolbox
from numpy.random import Generator

from toolkit import (
    Array,
    PopulationOptimizer,
    Problem,
    Search,
    SeededGlobals,
    State,
    ToolkitError,
    Within,
)

from .slots import (
    SLOTS,
    ArraySlotted,
    Operator,
    Selector,
    Slotted,
    Variation,
    bind_arguments,
    selected_places,
    stock_name,
    varies_orders,
    with_bounds,
)

_BOOK_RATE = 0.2  # Haupt and Haupt's, which suits two or three genes

_THINNING_STEPS = 4

Member = list[float]
"""A DEAP individual, which also has a `fitness`."""
# These take the first goal's value as a chance, whatever its sign and direction.
_PROPORTIONAL = ("selRoulette", "selStochasticUniversalSampling")


@cache
def _kernels() -> ModuleType:
    from ..kernels import genetics  # Numba is slow to import, and most searches have no use for it

    return genetics


def select_by_rank(costs: Array, count: int, *, rng: Generator) -> Array:
    """Of K members, the n-th best is drawn with a chance in proportion to K - n + 1."""
    return _cumulative_chances(len(costs)).searchsorted(rng.random(count), side="right")


@lru_cache(maxsize=8)
def _cumulative_chances(members: int) -> Array:
    cumulative = np.arange(members, 0, -1.0).cumsum()
    return np.asarray(cumulative / cumulative[-1])


def select_by_tournament(costs: Array, count: int, *, rng: Generator) -> Array:
    """The better of two, with every member drawn equally often."""
    rounds = -(-2 * count // len(costs))
    drawn = np.concatenate([rng.permutation(len(costs)) for _ in range(rounds)])
    return np.asarray(drawn[: 2 * count].reshape(count, 2).min(axis=1))


def blend_at_one_gene(
    mothers: Array, fathers: Array, *, lower: Array, upper: Array, rng: Generator
) -> Array:
    """Haupt and Haupt's crossover: mix the parents at one gene, and swap all later genes."""
    children = np.empty((2 * len(fathers), fathers.shape[1]))
    _kernels().blend(mothers, fathers, rng.random(len(fathers)), children)
    return children


def redraw_genes(
    population: Array, *, lower: Array, upper: Array, rng: Generator, rate: float | None
) -> Array:
    """Haupt and Haupt's mutation: draw a share of all genes afresh within their bounds."""
    places = _some_genes(population, rate, rng)
    _kernels().redraw(population, places, rng.random(len(places)), lower, upper)
    return population


def cross_simulated_binary(
    mothers: Array, fathers: Array, *, lower: Array, upper: Array, rng: Generator, eta: float = 15
) -> Array:
    """Deb and Agrawal's crossover of half the genes. A larger `eta` keeps children closer."""
    draws = rng.random(mothers.shape)
    spread = np.where(draws <= 0.5, 2 * draws, 0.5 / (1 - draws)) ** (1 / (eta + 1))
    spread *= rng.choice([-1, 1], mothers.shape)
    middle, reach = (mothers + fathers) / 2, spread * (mothers - fathers) / 2
    crossed = rng.random(mothers.shape) < 0.5
    first = np.where(crossed, middle + reach, mothers)
    second = np.where(crossed, middle - reach, fathers)
    return np.clip(np.concatenate([first, second]), lower, upper)


def nudge_genes(
    population: Array,
    *,
    lower: Array,
    upper: Array,
    rng: Generator,
    rate: float | None,
    eta: float = 20,
) -> Array:
    """Deb's polynomial mutation. A larger `eta` makes smaller steps."""
    places = _some_genes(population, rate, rng)
    draws = rng.uniform(-1, 1, len(places))
    steps = np.sign(draws) * (1 - np.abs(draws) ** (1 / (eta + 1)))
    population.put(places, population.take(places) + steps * (upper - lower)[places % len(lower)])
    return np.clip(population, lower, upper)


def swap_bits(
    mothers: Array, fathers: Array, *, lower: Array, upper: Array, rng: Generator
) -> Array:
    """Uniform crossover."""
    words = rng.bit_generator.random_raw(mothers.size // 64 + 1)
    coins = np.unpackbits(words.view(np.uint8), count=mothers.size)
    swapped = (mothers ^ fathers) & coins.reshape(mothers.shape)
    return np.concatenate([mothers ^ swapped, fathers ^ swapped])


def flip_bits(
    population: Array, *, lower: Array, upper: Array, rng: Generator, rate: float | None
) -> Array:
    """Invert a share of all bits."""
    places = _some_genes(population, rate, rng)
    population.put(places, population.take(places) ^ 1)
    return population


def _some_genes(population: Array, rate: float | None, rng: Generator) -> Array:
    """Flat places, each with the chance `rate`. One that is listed twice is still changed once."""
    if rate is None:
        rate = min(1 / population.shape[1], _BOOK_RATE)
    if rate == 1:
        return np.arange(population.size)
    # Of a Poisson number of darts, at least one hits a gene with just that chance.
    darts = rng.poisson(-math.log1p(-rate) * population.size)
    return (rng.random(darts) * population.size).astype(np.intp)


# Genetic algorithms whose operators are slots in a DEAP toolbox.


@dataclass(frozen=True, kw_only=True)
class _Genetic(ArraySlotted, PopulationOptimizer):
    """Keep the best, breed the rest from them, and mutate all but the very best."""

    population: Annotated[int, Within(4, 1_000_000)] = 100
    keep: Annotated[float, Within(0, 1)] = 0.5
    mutation: Annotated[float, Within(0, 1)] | None = None
    """The share of genes mutated. None is one gene a member on average, and at most 0.2."""
    select: Operator = select_by_rank
    mate: Operator
    mutate: Operator

    def first_genomes(self, problem: Problem, rng: np.random.Generator) -> Array:
        return problem.first_population(self.population, rng)

    def decode(self, genomes: Array, problem: Problem) -> Array:
        return genomes

    def start(self, problem: Problem, rng: np.random.Generator) -> State:
        return {"genomes": self.first_genomes(problem, rng), "costs": None}

    def ask(self, state: State, problem: Problem, rng: np.random.Generator) -> Array:
        if state["costs"] is None:
            state["costs"] = np.full(self.population, np.nan)
            return self.decode(state["genomes"].copy(), problem)
        kept = min(max(round(self.keep * self.population), 2), self.population - 1)
        survivors, costs = state["genomes"][:kept], np.empty(self.population)
        costs[:kept] = state["costs"][:kept]
        genomes = self._breed(survivors, costs[:kept], problem, rng)
        new = np.empty_like(genomes)
        count = _kernels().list_new(genomes, survivors, costs, new)
        state["genomes"], state["costs"] = genomes, costs
        return self.decode(new[:count], problem)

    def _breed(
        self, survivors: Array, costs: Array, problem: Problem, rng: np.random.Generator
    ) -> Array:
        """The next generation: the survivors in their places, and then their children."""
        births = self.population - len(survivors)
        pairs = (births + 1) // 2
        chosen = np.asarray(self.toolbox.select(costs, 2 * pairs, rng=rng))
        parents = survivors.take(chosen.reshape(pairs, 2).T, axis=0)
        children = self.vary("mate", problem, parents[0], parents[1], rng=rng)
        genomes = np.empty((self.population, survivors.shape[1]), survivors.dtype)
        genomes[:-births], genomes[-births:] = survivors, children[:births]
        genomes[1:] = self.vary("mutate", problem, genomes[1:], rng=rng)
        return genomes

    def tell(self, state: State, population: Array, costs: Array) -> State:
        state["costs"][np.isnan(state["costs"])] = costs
        ranking = state["costs"].argsort(kind="stable")
        return {"genomes": state["genomes"].take(ranking, axis=0), "costs": state["costs"][ranking]}

    def survivors(self, state: State, problem: Problem) -> tuple[Callable[[], Array], Array]:
        return partial(self.decode, state["genomes"], problem), state["costs"]


@dataclass(frozen=True, kw_only=True)
class RealGa(_Genetic):
    """Haupt and Haupt's real-coded genetic algorithm."""

    name = "ga"

    generations: int | None = 1000
    mate: Operator = blend_at_one_gene
    mutate: Operator = redraw_genes


@dataclass(frozen=True, kw_only=True)
class BinaryGa(_Genetic):
    """A genetic algorithm on bit strings, whose levels spread evenly over each gene's bounds."""

    name = "binary-ga"

    generations: int | None = 80
    keep: float = 0.2
    bits: Annotated[int, Within(1, 52)] = 5
    mate: Operator = swap_bits
    mutate: Operator = flip_bits

    def genome_bounds(self, problem: Problem) -> tuple[Array, Array]:
        return even_bounds(np.uint8(0), np.uint8(1), len(problem.lower) * self.bits)

    def vary(self, slot: str, problem: Problem, *parents: Array, rng: Generator) -> Array:
        lower, upper = self.genome_bounds(problem)
        return np.asarray(getattr(self.toolbox, slot)(*parents, lower=lower, upper=upper, rng=rng))

    def first_genomes(self, problem: Problem, rng: np.random.Generator) -> Array:
        shape = (self.population, len(problem.lower) * self.bits)
        return rng.integers(2, size=shape, dtype=np.uint8)

    def gene_bounds(self, problem: Problem) -> tuple[Array, Array]:
        return problem.lower, problem.upper

    def decode(self, genomes: Array, problem: Problem) -> Array:
        genes = np.empty((len(genomes), len(problem.lower)))
        _kernels().decode_bits(
            genomes.reshape(*genes.shape, self.bits), *self.gene_bounds(problem), genes
        )
        return genes


@lru_cache(maxsize=16, typed=True)
def even_bounds(low: float | np.uint8, high: float | np.uint8, length: int) -> tuple[Array, Array]:
    """Give every gene the same bounds. They are cached, as each generation asks for them."""
    return np.full(length, low), np.full(length, high)


# NSGA-II: DEAP's selection decides who survives, and the breeding is done on arrays.


@dataclass(frozen=True, kw_only=True)
class Nsga2(ArraySlotted, PopulationOptimizer):
    """Deb's NSGA-II, which finds the front of trade-offs between several goals."""

    name = "nsga2"
    finds_fronts = True

    generations: int | None = 250
    population: Annotated[int, Within(4, 1_000_000)] = 100
    mutation: Annotated[float, Within(0, 1)] | None = None
    """The share of genes mutated. None is one gene a member on average, and at most 0.2."""
    select: Operator = select_by_tournament
    """Of the parents, which it is given in order of front and then of crowding distance."""
    mate: Operator = cross_simulated_binary
    mutate: Operator = nudge_genes

    def __post_init__(self) -> None:
        super().__post_init__()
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
        children = self.vary("mate", problem, parents[::2], parents[1::2], rng=rng)
        return self.vary("mutate", problem, children[: self.population], rng=rng)

    def tell(self, state: State, population: Array, costs: Array) -> State:
        if state:  # children first, so that they replace their equals and drift across plateaus
            population = np.concatenate([population, state["genes"]])
            costs = np.concatenate([costs, state["costs"]])
        kept = _survive(costs, self.population)
        return {"genes": population[kept], "costs": costs[kept]}

    def survivors(self, state: State, problem: Problem) -> tuple[Callable[[], Array], Array]:
        return state["genes"].copy, state["costs"]


class _Fitness:
    """All that DEAP's selection reads of a fitness, without `Fitness`'s division on each look."""

    __slots__ = ("crowding_dist", "values", "wvalues")
    crowding_dist: float

    def __init__(self, weighted: tuple[float, ...]) -> None:
        self.values = self.wvalues = weighted


class _RankedRow(NamedTuple):
    row: int
    fitness: _Fitness


def _survive(costs: Array, count: int) -> list[int]:
    """List the rows of the `count` best, by front and then by crowding distance."""
    if costs.ndim == 1:
        return list(costs.argsort(kind="stable")[:count])
    distinct: dict[tuple[float, ...], int] = {}
    copies = []  # a copy adds nothing to a front, so it only fills a place that is left over
    for row, weighted in enumerate(map(tuple, (-costs).tolist())):
        if distinct.setdefault(weighted, row) != row:
            copies.append(row)
    members = [_RankedRow(row, _Fitness(weighted)) for weighted, row in distinct.items()]

    # The default sort compares every pair in Python, and takes over twenty times as long.
    *whole, last = tools.sortLogNondominated(members, count)
    room = count - sum(map(len, whole))
    # Dropping all the crowded points at once leaves holes, where neighbours crowded each other.
    for size in np.linspace(len(last), min(room, len(last)), _THINNING_STEPS + 1)[1:]:
        last = tools.selNSGA2(last, round(size), nd="log")
    ranked = [member for front in whole for member in tools.selNSGA2(front, len(front), nd="log")]
    return [*(member.row for member in ranked + last), *copies][:count]


# DEAP's own algorithms, run as they are, a generation at a time so that they can resume.


@dataclass(frozen=True, kw_only=True)
class _Algorithm(Slotted):
    """A slot that is left as None keeps the operator of the problem's toolbox."""

    resumable = True

    generations: Annotated[int, Within(1)] | None = 100
    population: Annotated[int, Within(4, 1_000_000)] = 100
    cxpb: Annotated[float, Within(0, 1)] = 0.7
    mutpb: Annotated[float, Within(0, 1)] = 0.3
    select: Operator | None = None
    mate: Operator | None = None
    mutate: Operator | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for slot in SLOTS:
            if getattr(self, slot) is not None:
                bind_arguments(slot, self.operator(slot), self.arguments(slot))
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
        seeded = SeededGlobals(search.rng)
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
            operator, from_bounds = bind_arguments(slot, self.operator(slot), self.arguments(slot))
            if slot != "select" and varies_orders(operator, problem):
                toolbox.register(slot, getattr(toolbox, slot), on_orders=operator)
                continue
            operator = with_bounds(operator, from_bounds, problem.lower, problem.upper)
            if slot != "select":
                is_for_other_genes = problem.permutations and stock_name(operator)
                operator = partial(_vary_within_bounds, operator, problem)
                if is_for_other_genes:
                    operator = partial(getattr(toolbox, slot), on_genes=operator)
            elif problem.goals == 1 or stock_name(operator) in _PROPORTIONAL:
                operator = partial(_by_rank, operator)
            toolbox.register(slot, operator)
        return toolbox


def _costs(members: Sequence[Member]) -> Array:
    costs = -np.array([vars(member)["fitness"].wvalues for member in members])
    return costs[:, 0] if costs.shape[1] == 1 else costs


def _vary_within_bounds(
    operator: Variation, problem: Problem, *parents: Member
) -> tuple[Member, ...]:
    for parent, places in product(parents, problem.permutations):
        parent[places] = map(int, parent[places])  # an operator may index with them
    children = operator(*parents)
    for child in children:
        child[:] = np.clip(child, problem.lower, problem.upper).tolist()
    return children


def _by_rank(select: Selector, members: Sequence[Member], count: int) -> list[Member]:
    costs = _costs(members)
    if costs.ndim > 1:  # by front, and then by crowding distance
        costs = np.argsort(_survive(costs, len(costs)))
    ranking = costs.argsort(kind="stable")
    return [members[row] for row in ranking[selected_places(select, costs[ranking], count)]]


@dataclass(frozen=True, kw_only=True)
class EaSimple(_Algorithm):
    """DEAP's eaSimple: select, cross, mutate, and replace the whole population."""

    name = "eaSimple"

    def step(self, members: Sequence[Member], toolbox: Toolbox) -> None:
        algorithms.eaSimple(members, toolbox, self.cxpb, self.mutpb, ngen=1, verbose=False)


@dataclass(frozen=True, kw_only=True)
class _MuLambda(_Algorithm):
    offspring: Annotated[int, Within(1, 2_000_000)] | None = None
    """DEAP's lambda. None is twice the population, which is its mu."""

    def __post_init__(self) -> None:
        super().__post_init__()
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
        if self.offspring is not None and self.offspring < self.population:
            raise ToolkitError(
                f"{self.name}: offspring must be at least {self.population}, not {self.offspring}."
            )

    def step(self, members: Sequence[Member], toolbox: Toolbox) -> None:
        algorithms.eaMuCommaLambda(members, toolbox, *self._settings, ngen=1, verbose=False)
