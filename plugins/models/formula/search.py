"""One search, from a task's rows to a rounded formula for each size."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolkit import Task

from ..calibration import expected_rule
from . import expression
from .evolution import Evolution, size_of
from .expression import Node
from .factors import Term
from .rounding import rounded_formula
from .sample import TrainingSample
from .tuning import Tuner

_FINALISTS = 4
_FINAL_ROWS = 6_000
_FINAL_STEPS = 10


@dataclass(frozen=True, eq=False)
class SearchResult:
    indices: list[Node]
    """The best within each size, from 1 upward."""
    finalists: list[list[Term]]
    tried: int


def search(task: Task, evolution: Evolution, ancestors: Sequence[list[Term]] = ()) -> SearchResult:
    sample = TrainingSample.of(task)
    population, tried = evolution.run(task, sample, ancestors)
    ranked = [each.terms() for each in sorted(population, key=lambda each: each.fitness.values)]
    sizes = range(1, evolution.size + 1)
    finalists = [
        terms
        for size in sizes
        for terms in [each for each in ranked if size_of(each) == size][:_FINALISTS]
    ]

    # Evolution saw a small sample. The finalists are told apart on more rows, fully tuned.
    factors = [factor for terms in finalists for term in terms for factor in term]
    tuner = Tuner(evolution.grammar, sample.subsample(_FINAL_ROWS, task.rng(6)), factors)
    tuned = sorted(tuner.tune([*finalists, []], _FINAL_STEPS), key=lambda each: each.loss)
    indices: list[Node] = []
    for size in sizes:
        within = [each.terms for each in tuned if size_of(each.terms) <= size]
        if indices and size_of(within[0]) < size:
            indices.append(indices[-1])
            continue
        candidates = [terms for terms in within if size_of(terms) == size_of(within[0])]
        index = _best_for_the_score(candidates, tuner, task)
        has_grown = not indices or expression.size(index) > expression.size(indices[-1])
        indices.append(index if has_grown else indices[-1])  # writing it may have dropped a term
    return SearchResult(indices, [each.terms for each in tuned if each.terms], tried)


def _best_for_the_score(candidates: list[list[Term]], tuner: Tuner, task: Task) -> Node:
    """Choose among formulas in order of loss. For an event, the expected score decides."""
    if not task.is_event:
        return rounded_formula(candidates[0], tuner, task)
    sample = tuner.sample

    def cost(index: Node) -> float:
        values = expression.evaluate(index, sample.X, tuner.grammar.functions)
        rule = expected_rule(task.objective, values, sample.y, sample.weights)
        return float(task.objective.cost(rule.table))

    return min((rounded_formula(terms, tuner, task) for terms in candidates), key=cost)
