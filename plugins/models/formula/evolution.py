"""Genetic programming with NSGA-II over loss and size: DEAP breeds, and the kernel evaluates."""

import operator
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from deap import algorithms, base, gp, tools

from toolkit import State, Task

from ...optimizers.stock import SeededGlobals
from .factors import Factor, Grammar, Source, Term
from .sample import TrainingSample
from .tuning import Tuner

_ROWS = 2_000
_FEWEST_GENERATIONS, _MOST_GENERATIONS = 12, 80
_STEPS = 3
_TERMINALS = 600
_CROSSOVER = 0.3
_TOURNAMENT = 3
_ADD = gp.Primitive("add", [object, object], object)
_MUL = gp.Primitive("mul", [object, object], object)

TreeNode: TypeAlias = gp.Primitive | gp.Terminal
Niche = tuple[tuple[str, ...], ...]
"""The columns that each term of a formula reads."""


class LossAndSize(base.Fitness):
    weights = (-1.0, -1.0)


class Individual(gp.PrimitiveTree):
    """A tree of `add` and `mul` over factors. Multiplied out, each of its terms gets a weight."""

    def __init__(self, content: Sequence[TreeNode]) -> None:
        super().__init__(content)
        self.fitness = LossAndSize()
        self.niche: Niche = ()

    def __deepcopy__(self, memo: object) -> "Individual":
        return Individual(self)  # nodes never change, and every clone is about to be varied

    @classmethod
    def of(cls, terms: list[Term], loss: float) -> "Individual":
        individual = cls(_nodes(terms))
        individual.fitness.values = loss, size_of(terms)
        names = (sorted(factor.source.name for factor in term) for term in terms)
        individual.niche = tuple(sorted(map(tuple, names)))
        return individual

    def terms(self) -> list[Term]:
        stack: list[list[Term]] = []
        for node in reversed(self):
            if not node.arity:
                stack.append([(node.value,)])
                continue
            left, right = stack.pop(), stack.pop()
            is_sum = node.name == "add"
            stack.append(left + right if is_sum else [a + b for a in left for b in right])
        return stack.pop()


def _nodes(terms: Sequence[Sequence[Factor]]) -> list[TreeNode]:
    """Write a sum of products in DEAP's prefix order."""
    nodes = [_ADD for _ in terms[1:]]
    for term in terms:
        nodes += [_MUL for _ in term[1:]] + [_leaf(factor) for factor in term]
    return nodes


def _leaf(factor: Factor) -> gp.Terminal:
    return gp.Terminal(factor, False, object)


def size_of(terms: Sequence[Sequence[Factor]]) -> int:
    return sum(map(len, terms))


@dataclass(frozen=True)
class Evolution:
    grammar: Grammar
    size: int
    population: int
    generations: int | None

    def run(
        self, task: Task, sample: TrainingSample, ancestors: Sequence[list[Term]] = ()
    ) -> tuple[list[Individual], int]:
        """Evolve. Return the last population, and how many candidates were tried."""
        columns = self.grammar.first_factors(sample.X, sample.y, sample.weights)
        factors = [factor for column in columns for factor in column]
        if not factors:
            return [], 0
        inherited = [factor for terms in ancestors for term in terms for factor in term]
        tuner = Tuner(self.grammar, sample.subsample(_ROWS, task.rng(2)), factors + inherited)

        def evaluate(formulas: Sequence[list[Term]]) -> list[Individual]:
            allowed = [terms for terms in formulas if size_of(terms) <= self.size]
            return [Individual.of(each.terms, each.loss) for each in tuner.tune(allowed, _STEPS)]

        singles = evaluate([[(factor,)] for factor in factors])
        toolbox = self._toolbox(_terminals(columns, singles, task.rng(3)))

        if stored := task.checkpoint and task.checkpoint.read():
            population, start, tried = _restored(stored)
        else:
            with SeededGlobals(task.rng(4)):
                trees = toolbox.population(n=self.population)
            first = singles + evaluate([*(tree.terms() for tree in trees), *ancestors])
            population, start, tried = toolbox.select(_best_of_each_niche(first)), 0, len(first)

        generations = _usual_generations(task) if self.generations is None else self.generations
        for generation in range(start, generations):
            if task.out_of_time:
                break
            # The global `random` is shared by every thread, so it is not held while evaluating.
            with SeededGlobals(task.rng(5, generation)):
                parents = toolbox.choose_parents(population)
                offspring = algorithms.varOr(
                    parents, toolbox, self.population, _CROSSOVER, 1 - _CROSSOVER
                )
            offspring = evaluate([child.terms() for child in offspring])
            population = toolbox.select(_best_of_each_niche(population + offspring))
            tried += len(offspring)
            is_last = generation + 1 == generations
            if task.checkpoint and (is_last or task.checkpoint.is_due()):
                task.checkpoint.write(_stored(population, generation + 1, tried))
        return population, tried

    def _toolbox(self, terminals: list[Factor]) -> base.Toolbox:
        pset = gp.PrimitiveSet("formula", arity=0)
        pset.addPrimitive(operator.add, 2)
        if "product" in self.grammar.primitives:
            pset.addPrimitive(operator.mul, 2)
        for factor in terminals:
            pset.addTerminal(factor)

        toolbox = base.Toolbox()
        toolbox.register("expr", gp.genHalfAndHalf, pset=pset, min_=1, max_=2)
        toolbox.register("individual", tools.initIterate, Individual, toolbox.expr)
        toolbox.register("population", tools.initRepeat, list, toolbox.individual)
        toolbox.register(
            "choose_parents", tools.selTournament, k=self.population, tournsize=_TOURNAMENT
        )
        toolbox.register("mate", gp.cxOnePoint)
        toolbox.register("mutate", _mutate, pset=pset, most=self.size)
        toolbox.register("select", tools.selNSGA2, k=self.population, nd="log")
        return toolbox


def _usual_generations(task: Task) -> int:
    """A small table cannot tell many formulas apart, so a long search would only fit its noise."""
    return int(np.clip(0.22 * np.sqrt(task.X.size), _FEWEST_GENERATIONS, _MOST_GENERATIONS))


def _mutate(tree: Individual, pset: gp.PrimitiveSet, most: int) -> tuple[Individual]:
    if random.random() < 0.2:
        _turn_a_ramp(tree)
    mutations = [gp.mutNodeReplacement, gp.mutInsert, _shrink, partial(_regrow, most=most)]
    (mutate,) = random.choices(mutations, weights=[20, 5, 5, 70])
    mutated: tuple[Individual] = mutate(tree, pset)
    return mutated


def _shrink(tree: Individual, pset: gp.PrimitiveSet) -> tuple[Individual]:
    shrunk: tuple[Individual] = gp.mutShrink(tree)
    return shrunk


def _turn_a_ramp(tree: Individual) -> None:
    """Alone, a ramp serves as well either way up. In a product it does not."""
    place = random.choice([place for place, node in enumerate(tree) if not node.arity])
    source, low, high, gap = tree[place].value
    if source.primitive == "ramp":
        tree[place] = _leaf(Factor(source, high, low, 1 - gap))


def _regrow(tree: Individual, pset: gp.PrimitiveSet, most: int) -> tuple[Individual]:
    """Add a term, or a factor to one, after making room. `mutInsert` mostly overshoots the size."""
    terms = [list(term) for term in tree.terms()]
    may_multiply = "mul" in pset.mapping
    count = 2 if may_multiply and most > 1 and random.random() < 0.2 else 1
    own = [factor for term in terms for factor in term]
    factors = [
        random.choice(own)
        if random.random() < 0.25
        else random.choice(pset.terminals[object]).value
        for _ in range(count)
    ]
    while size_of(terms) + count > most:
        term = random.choice(terms)
        term.pop(random.randrange(len(term)))
        terms = list(filter(None, terms))
    if may_multiply and terms and count == 1 and random.random() < 0.5:
        random.choice(terms).extend(factors)
    else:
        terms.append(factors)
    return (Individual(_nodes(terms)),)


def _best_of_each_niche(individuals: list[Individual]) -> list[Individual]:
    """Keep one formula for each arrangement of columns, so that no lineage takes over."""
    best: dict[Niche, Individual] = {}
    for individual in sorted(individuals, key=lambda each: each.fitness.wvalues, reverse=True):
        best.setdefault(individual.niche, individual)
    return list(best.values())


def _terminals(
    columns: list[list[Factor]], singles: list[Individual], rng: np.random.Generator
) -> list[Factor]:
    """Draw factors to mutate with. Every column has a share, and good ones have more."""
    losses = np.array([each.fitness.values[0] for each in singles])
    gains = np.sqrt(np.maximum(np.quantile(losses, 0.95) - losses, 0))
    shares = np.concatenate([np.full(len(column), 1 / len(column)) for column in columns])
    shares *= gains + gains.mean() + 1e-9
    factors = [factor for column in columns for factor in column]
    return [factors[each] for each in rng.choice(len(factors), _TERMINALS, p=shares / shares.sum())]


def _stored(population: list[Individual], generation: int, tried: int) -> State:
    def plain(factor: Factor) -> list[object]:
        (primitive, name, places, constant), *numbers = factor
        return [primitive, name, list(places), constant, *numbers]

    members = [
        [[[plain(factor) for factor in term] for term in each.terms()], each.fitness.values[0]]
        for each in population
    ]
    return {"population": members, "generation": generation, "tried": tried}


def _restored(state: State) -> tuple[list[Individual], int, int]:
    def factor(
        primitive: str, name: str, places: list[int], constant: float, *rest: float
    ) -> Factor:
        return Factor(Source(primitive, name, tuple(places), constant), *rest)

    population = [
        Individual.of([tuple(factor(*each) for each in term) for term in terms], loss)
        for terms, loss in state["population"]
    ]
    return population, state["generation"], state["tried"]
