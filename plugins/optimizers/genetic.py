"""Genetic algorithms whose operators are slots in a DEAP toolbox."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from toolkit import Array, PopulationOptimizer, Problem, State

from ..kernels import breeding
from . import operators
from .slots import ArraySlotted, Operator


@dataclass(frozen=True, kw_only=True)
class _Genetic(ArraySlotted, PopulationOptimizer):
    """Keep the best, breed the rest from them, and mutate all but the very best."""

    population: int = 100
    keep: float = 0.5
    mutation: float | None = None
    """The share of genes mutated. None is one gene a member on average, and at most 0.2."""
    select: Operator = operators.select_by_rank
    mate: Operator
    mutate: Operator

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("population", 4, 1_000_000)
        self.check_range("keep", 0, 1)
        self.check_range("mutation", 0, 1)

    def genome_bounds(self, problem: Problem) -> tuple[Array, Array]:
        return problem.lower, problem.upper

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
        count = breeding.list_new(genomes, survivors, costs, new)
        state["genomes"], state["costs"] = genomes, costs
        return self.decode(new[:count], problem)

    def _breed(
        self, survivors: Array, costs: Array, problem: Problem, rng: np.random.Generator
    ) -> Array:
        """The next generation: the survivors in their places, and then their children."""
        lower, upper = self.genome_bounds(problem)
        births = self.population - len(survivors)
        pairs = (births + 1) // 2
        chosen = np.asarray(self.toolbox.select(costs, 2 * pairs, rng=rng))
        parents = survivors.take(chosen.reshape(pairs, 2).T, axis=0)
        children = self.toolbox.mate(parents[0], parents[1], lower=lower, upper=upper, rng=rng)
        genomes = np.empty((self.population, len(lower)), survivors.dtype)
        genomes[:-births], genomes[-births:] = survivors, children[:births]
        genomes[1:] = self.toolbox.mutate(genomes[1:], lower=lower, upper=upper, rng=rng)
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
    mate: Operator = operators.blend_at_one_gene
    mutate: Operator = operators.redraw_genes


@dataclass(frozen=True, kw_only=True)
class BinaryGa(_Genetic):
    """A genetic algorithm on bit strings, whose levels spread evenly over each gene's bounds."""

    name = "binary-ga"

    generations: int | None = 80
    keep: float = 0.2
    bits: int = 5
    mate: Operator = operators.swap_bits
    mutate: Operator = operators.flip_bits

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("bits", 1, 52)

    def genome_bounds(self, problem: Problem) -> tuple[Array, Array]:
        return even_bounds(np.uint8(0), np.uint8(1), len(problem.lower) * self.bits)

    def first_genomes(self, problem: Problem, rng: np.random.Generator) -> Array:
        shape = (self.population, len(problem.lower) * self.bits)
        return rng.integers(2, size=shape, dtype=np.uint8)

    def gene_bounds(self, problem: Problem) -> tuple[Array, Array]:
        return problem.lower, problem.upper

    def decode(self, genomes: Array, problem: Problem) -> Array:
        genes = np.empty((len(genomes), len(problem.lower)))
        breeding.decode_bits(
            genomes.reshape(*genes.shape, self.bits), *self.gene_bounds(problem), genes
        )
        return genes


@lru_cache(maxsize=16, typed=True)
def even_bounds(low: float | np.uint8, high: float | np.uint8, length: int) -> tuple[Array, Array]:
    return np.full(length, low), np.full(length, high)
