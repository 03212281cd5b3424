"""Genetic programming with NSGA-II over loss and size: DEAP breeds, and a kernel tunes."""

import math
import operator
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from deap import algorithms, base, gp, tools
from scipy.special import logit

from toolkit import Array, SeededGlobals, State, Task, configure

from ..kernels.formulas import Candidates, TuningTable, tune_constants
from .expressions import Factor, FactorSource, Grammar, Term, are_flags

_MOST_SAMPLE_ROWS = 20_000
_MOST_ROWS_TO_DISTIL = 3_000
_MOST_FLAGS_TO_DISTIL = 32
_DISTILLED_MODELS = (
    "ridge:penalty=3,ranks=1,iterations=40",
    "networks:count=1,hidden=12,penalty=1,ranks=0.5,iterations=60",
    "forest:count=20,leaf=2,rows=1,bins=64,random_cuts=true",
    "boosted-trees:rate=0.2,features=0.33,leaf=1,depth=4,rounds=50,bins=64",
)
_EVENTS_FOR_HALF_SHRINKAGE = 400

_PENALTY = 0.01
_LEAST_GAPS = 10
_EXACT = 1e-5  # of the target's variance: closer than round constants can come
# In log-likelihood: what a part of a formula must gain to be worth having.
_FACTOR_COST, _RAMP_COST, _PRODUCT_COST = 0.5, 1.0, 1.0
_LEVEL_COST = 0.05  # so that of a set of levels and its complement, the shorter is written

_ROWS_TO_EVOLVE = 2_000
_FEWEST_GENERATIONS, _MOST_GENERATIONS = 12, 80
_TUNING_STEPS = 3
_TERMINALS = 600
_CROSSOVER = 0.3
_TOURNAMENT = 3
_ADD = gp.Primitive("add", [object, object], object)
_MUL = gp.Primitive("mul", [object, object], object)
TreeNode: TypeAlias = gp.Primitive | gp.Terminal
Niche = tuple[tuple[str, ...], ...]
"""The columns that each term of a formula reads."""


# The training sample of a formula search, with distilled targets and importance weights.


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """The rows that formulas are tuned on, with distilled targets and importance weights."""

    X: Array
    y: Array
    """A probability, if `logistic`. Otherwise a number, in `spread`s from `centre`."""
    weights: Array
    logistic: bool
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, task: Task) -> "TrainingSample":
        task = task.take(np.flatnonzero(task.relative_weights))
        task = replace(task, weights=task.relative_weights).sample(_MOST_SAMPLE_ROWS, task.rng(0))
        weights = np.asarray(task.weights)
        if not task.target.loss.logistic:
            centre, spread = task.target_scale()
            return cls(task.X, (task.y - centre) / spread, weights, False, centre, spread)
        # An ordered class counts as a share of an event, so that one index serves every cut.
        highest = len(task.target.class_names) - 1
        shares, probabilities = task.y / highest, _distil(task, highest)
        y = shrunk_outcomes(shares, probabilities, _EVENTS_FOR_HALF_SHRINKAGE)
        return cls(task.X, y, weights, True)

    @property
    def guess(self) -> Array:
        """Outputs that are near the best for each row."""
        return logit(np.clip(self.y, 0.02, 0.98)) if self.logistic else self.y

    def subsample(self, rows: int, rng: np.random.Generator) -> "TrainingSample":
        """Draw about so many rows, weighted to stand for all. Uncertain rows are drawn most."""
        if len(self.y) <= rows:
            return self
        doubt = np.sqrt(self.y * (1 - self.y)) + 0.02 if self.logistic else 1.0
        inclusion = doubt * self.weights
        for _ in range(5):
            inclusion = np.minimum(inclusion * rows / inclusion.sum(), 1)
        # One draw along the outcomes' order, so that the sample has their distribution.
        order = np.argsort(self.y, kind="stable")
        passed = np.floor(np.cumsum(inclusion[order]) + rng.random())
        kept = np.sort(order[np.diff(passed, prepend=0) > 0])
        X, weights = np.asfortranarray(self.X[kept]), self.weights[kept] / inclusion[kept]
        return replace(self, X=X, y=self.y[kept], weights=weights)


def _distil(task: Task, highest: int) -> Array:
    """Predict the task's own rows with a few flexible models, and average the probabilities.

    Among thousands of formulas some would fit the noise in a few dozen events, which this smooths.
    """
    X = _standardise(task)
    rows = replace(task, X=X).sample(_MOST_ROWS_TO_DISTIL, task.rng(1))
    rows = rows.scored_by("csi", rows.y / highest)
    rows = replace(rows, validation=rows)  # boosting then takes all of its few rounds
    models = [configure("model", spec) for spec in _DISTILLED_MODELS]
    probabilities = np.mean([model.columns([model.fit(rows)], X)[:, 0] for model in models], axis=0)
    return np.asarray(np.clip(probabilities, 1e-4, 1 - 1e-4))


def _standardise(task: Task) -> Array:
    """Standardise and impute the numbers, and keep the most informative 0/1 indicators."""
    is_flag = are_flags(task.X)
    numbers = task.X[:, ~is_flag]
    known = ~np.isnan(numbers)
    centres = np.nansum(numbers, axis=0) / np.maximum(known.sum(axis=0), 1)
    numbers = np.where(known, numbers - centres, 0.0)
    numbers /= numbers.std(axis=0) + 1e-300
    flags = np.column_stack([task.X[:, is_flag], ~known[:, ~known.all(axis=0)]])
    relevance = np.abs((task.y - task.y.mean()) @ flags) / np.sqrt(flags.sum(axis=0) + 30)
    kept = np.argsort(-relevance, kind="stable")[:_MOST_FLAGS_TO_DISTIL]
    return np.asfortranarray(np.column_stack([numbers, flags[:, kept]]))


def shrunk_outcomes(outcomes: Array, probabilities: Array, events_for_half: float) -> Array:
    """Shrink the outcomes toward the probabilities, the less so the more events there are."""
    events = min(outcomes.sum(), (1 - outcomes).sum())
    share = float(events / (events + events_for_half))
    return share * outcomes + (1 - share) * probabilities


# The fitting of formulas' constants to a training sample, by the compiled kernel.


class TunedFormula(NamedTuple):
    """A formula with fitted constants, and its penalised loss."""

    terms: list[Term]
    weights: Array
    """The intercept, then one for each term."""
    loss: float


class Tuner:
    """For formulas that are made of `factors`, whatever their constants."""

    def __init__(self, grammar: Grammar, sample: TrainingSample, factors: Iterable[Factor]) -> None:
        self.grammar, self.sample = grammar, sample
        sources = dict.fromkeys(factor.source for factor in factors)
        self._places = {source: place for place, source in enumerate(sources)}
        values = np.array([grammar.read(source, sample.X) for source in sources])
        values = values.reshape(len(sources), len(sample.y))
        gaps = ~np.isfinite(values)
        for row, is_gap in zip(values, gaps, strict=True):
            if is_gap.any():
                row[is_gap] = 0.0 if is_gap.all() else np.median(row[~is_gap])
        self._medians = np.median(values, axis=1)
        self._spreads = dict(zip(sources, (2 * values.std(axis=1)).tolist(), strict=True))
        has_gaps = gaps.sum(axis=1) >= _LEAST_GAPS  # fewer are too few to fit a value for
        self._table = TuningTable(
            sources=values,
            gaps=(gaps & has_gaps[:, np.newaxis]).astype(np.float32),
            has_gaps=has_gaps,
            ranges=np.column_stack([values.min(axis=1), values.max(axis=1)]),
            y=sample.y.astype(np.float32),
            weights=sample.weights.astype(np.float32),
            guess=sample.guess.astype(np.float32),
            logistic=sample.logistic,
            penalty=_PENALTY,
        )

    def tune(
        self, formulas: Sequence[list[Term]], steps: int, move: bool = True
    ) -> list[TunedFormula]:
        """Fit the weights, and with `move` also ramps' ends and what stands for a missing value."""
        starts, layout, constants, limits = [(0, 0)], [], [], []
        for terms in formulas:
            limits.append((-np.inf, np.inf))
            for number, term in enumerate(terms, 1):
                limits.append(self.grammar.limits(term))
                for source, *numbers in term:
                    layout.append((self._places[source], number, source.primitive == "ramp"))
                    constants.append(numbers)
            starts.append((len(layout), len(limits)))
        batch = Candidates(
            starts=np.array(starts),
            layout=np.array(layout, dtype=int).reshape(-1, 3),
            constants=np.array(constants, dtype=float).reshape(-1, 3),
            weights=np.zeros(len(limits)),
            limits=np.clip(np.reshape(limits, (-1, 2)), -1e6, 1e6),
        )
        losses = self._deviance(tune_constants(self._table, batch, steps, move), batch).tolist()
        moved, tuned = iter(batch.constants.tolist()), []
        for terms, (_, start), loss in zip(formulas, starts, losses, strict=False):
            terms = [
                tuple(Factor(factor.source, *next(moved)) for factor in term) for term in terms
            ]
            weights = batch.weights[start : start + len(terms) + 1]
            tuned.append(TunedFormula(terms, weights, loss + self._complexity(terms)))
        return tuned

    def _deviance(self, losses: Array, batch: Candidates) -> Array:
        """Convert losses to minus the log-likelihood, the scale of the complexity penalty."""
        losses = np.where(np.isfinite(losses), losses, 1e30)  # one NaN would corrupt a front
        if self.sample.logistic:
            return losses
        # Near an exact fit the penalty is all that is left, and a term said twice would halve it.
        firsts = batch.starts[:-1, 1]
        squares = np.add.reduceat(batch.weights**2, firsts) - batch.weights[firsts] ** 2
        errors = np.fmax(losses - _PENALTY * squares / 2, 0) / self.sample.weights.sum()
        return np.asarray(len(self.sample.y) / 2 * np.log(errors + _EXACT))

    def gap(self, factor: Factor) -> float:
        """Give the factor's value for a missing input: as tuned, or else as at the median."""
        place = self._places[factor.source]
        if self._table.has_gaps[place]:
            return factor.gap
        return float(self._medians[place] - factor.low) / (factor.high - factor.low)

    def _complexity(self, terms: list[Term]) -> float:
        """Penalise complexity. A narrow ramp costs more, as it has more places to fit noise."""
        cost = 0.0
        for term in terms:
            cost += _FACTOR_COST * len(term) + _PRODUCT_COST * (len(term) - 1)
            for source, low, high, _ in term:
                cost += _LEVEL_COST * (len(source.places) - 1)
                if source.primitive == "ramp":
                    places = max(self._spreads[source] / abs(high - low), 1)
                    cost += _RAMP_COST + math.log(places)
        return cost


# Genetic programming with NSGA-II over loss and size: DEAP breeds, and the kernel evaluates.


class LossAndSize(base.Fitness):
    weights = (-1.0, -1.0)


class FormulaTree(gp.PrimitiveTree):
    """A tree of `add` and `mul` over factors. Multiplied out, each of its terms gets a weight."""

    def __init__(self, content: Sequence[TreeNode]) -> None:
        super().__init__(content)
        self.fitness = LossAndSize()
        self.niche: Niche = ()

    def __deepcopy__(self, memo: object) -> "FormulaTree":
        return FormulaTree(self)  # nodes never change, and every clone is about to be varied

    @classmethod
    def of(cls, terms: list[Term], loss: float) -> "FormulaTree":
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
    """The settings of a search among formulas of at most `size` factors."""

    grammar: Grammar
    size: int
    population: int
    generations: int | None

    def run(
        self, task: Task, sample: TrainingSample, ancestors: Sequence[list[Term]] = ()
    ) -> tuple[list[FormulaTree], int]:
        """Evolve. Return the last population, and how many candidates were tried."""
        columns = self.grammar.first_factors(sample.X, sample.y, sample.weights)
        factors = [factor for column in columns for factor in column]
        if not factors:
            return [], 0
        inherited = [factor for terms in ancestors for term in terms for factor in term]
        tuner = Tuner(
            self.grammar, sample.subsample(_ROWS_TO_EVOLVE, task.rng(2)), factors + inherited
        )

        def evaluate(formulas: Sequence[list[Term]]) -> list[FormulaTree]:
            allowed = [terms for terms in formulas if size_of(terms) <= self.size]
            return [
                FormulaTree.of(tuned.terms, tuned.loss)
                for tuned in tuner.tune(allowed, _TUNING_STEPS)
            ]

        singles = evaluate([[(factor,)] for factor in factors])
        toolbox = self._toolbox(_terminals(columns, singles, task.rng(3)))

        stored = task.checkpoint.read() if task.checkpoint else None
        if stored:
            population, start, tried = _read_checkpoint(stored)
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
                task.checkpoint.write(_checkpoint_state(population, generation + 1, tried))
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
        toolbox.register("individual", tools.initIterate, FormulaTree, toolbox.expr)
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


def _mutate(tree: FormulaTree, pset: gp.PrimitiveSet, most: int) -> tuple[FormulaTree]:
    if random.random() < 0.2:
        _turn_a_ramp(tree)
    mutations = [gp.mutNodeReplacement, gp.mutInsert, _shrink, partial(_regrow, most=most)]
    (mutate,) = random.choices(mutations, weights=[20, 5, 5, 70])
    mutated: tuple[FormulaTree] = mutate(tree, pset)
    return mutated


def _shrink(tree: FormulaTree, pset: gp.PrimitiveSet) -> tuple[FormulaTree]:
    shrunk: tuple[FormulaTree] = gp.mutShrink(tree)
    return shrunk


def _turn_a_ramp(tree: FormulaTree) -> None:
    """Alone, a ramp serves as well either way up. In a product it does not."""
    place = random.choice([place for place, node in enumerate(tree) if not node.arity])
    source, low, high, gap = tree[place].value
    if source.primitive == "ramp":
        tree[place] = _leaf(Factor(source, high, low, 1 - gap))


def _regrow(tree: FormulaTree, pset: gp.PrimitiveSet, most: int) -> tuple[FormulaTree]:
    """Add a term, or a factor to one, after making room. `mutInsert` mostly overshoots the size."""
    terms = [list(term) for term in tree.terms()]
    may_multiply = "mul" in pset.mapping
    count = 2 if may_multiply and most > 1 and random.random() < 0.2 else 1
    present = [factor for term in terms for factor in term]
    factors = [
        random.choice(present)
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
    return (FormulaTree(_nodes(terms)),)


def _best_of_each_niche(individuals: list[FormulaTree]) -> list[FormulaTree]:
    """Keep one formula for each arrangement of columns, so that no lineage takes over."""
    best: dict[Niche, FormulaTree] = {}
    for individual in sorted(individuals, key=lambda member: member.fitness.wvalues, reverse=True):
        best.setdefault(individual.niche, individual)
    return list(best.values())


def _terminals(
    columns: list[list[Factor]], singles: list[FormulaTree], rng: np.random.Generator
) -> list[Factor]:
    """Draw factors to mutate with. Every column has a share, and good ones have more."""
    losses = np.array([single.fitness.values[0] for single in singles])
    gains = np.sqrt(np.maximum(np.quantile(losses, 0.95) - losses, 0))
    shares = np.concatenate([np.full(len(column), 1 / len(column)) for column in columns])
    shares *= gains + gains.mean() + 1e-9
    factors = [factor for column in columns for factor in column]
    return [
        factors[place] for place in rng.choice(len(factors), _TERMINALS, p=shares / shares.sum())
    ]


def _checkpoint_state(population: list[FormulaTree], generation: int, tried: int) -> State:
    def to_list(factor: Factor) -> list[object]:
        (primitive, name, places, constant), *numbers = factor
        return [primitive, name, list(places), constant, *numbers]

    members = [
        [
            [[to_list(factor) for factor in term] for term in individual.terms()],
            individual.fitness.values[0],
        ]
        for individual in population
    ]
    return {"population": members, "generation": generation, "tried": tried}


def _read_checkpoint(state: State) -> tuple[list[FormulaTree], int, int]:
    def factor(
        primitive: str, name: str, places: list[int], constant: float, *rest: float
    ) -> Factor:
        return Factor(FactorSource(primitive, name, tuple(places), constant), *rest)

    population = [
        FormulaTree.of([tuple(factor(*fields) for fields in term) for term in terms], loss)
        for terms, loss in state["population"]
    ]
    return population, state["generation"], state["tried"]
