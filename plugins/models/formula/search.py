"""One search, from a task's rows to a written formula for each size."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolkit import Task

from . import expression
from .evolution import Evolution, size_of
from .expression import Node
from .factors import Term
from .lesson import Lesson, expected_rule
from .tuning import Tuner
from .writing import calibrated, written

_FINALISTS = 4
_FINAL_ROWS = 6_000
_FINAL_STEPS = 10


@dataclass(frozen=True, eq=False)
class Found:
    indices: list[Node]
    """The best within each size, from 1 upward."""
    finalists: list[list[Term]]
    tried: int


def search(task: Task, evolution: Evolution, ancestors: Sequence[list[Term]] = ()) -> Found:
    lesson = Lesson.of(task)
    population, tried = evolution.run(task, lesson, ancestors)
    ranked = [each.terms() for each in sorted(population, key=lambda each: each.fitness.values)]
    sizes = range(1, evolution.size + 1)
    finalists = [
        terms
        for size in sizes
        for terms in [each for each in ranked if size_of(each) == size][:_FINALISTS]
    ]

    # Evolution saw a small sample. The finalists are told apart on more rows, fully tuned.
    factors = [factor for terms in finalists for term in terms for factor in term]
    tuner = Tuner(evolution.grammar, lesson.sample(_FINAL_ROWS, task.rng(6)), factors)
    tuned = sorted(tuner.tune([*finalists, []], _FINAL_STEPS), key=lambda each: each.loss)
    indices: list[Node] = []
    for size in sizes:
        within = [each.terms for each in tuned if size_of(each.terms) <= size]
        if indices and size_of(within[0]) < size:
            indices.append(indices[-1])
            continue
        rivals = [terms for terms in within if size_of(terms) == size_of(within[0])]
        index = _best_for_the_score(rivals, tuner, task)
        has_grown = not indices or expression.size(index) > expression.size(indices[-1])
        indices.append(index if has_grown else indices[-1])  # writing it may have dropped a term
    return Found(indices, [each.terms for each in tuned if each.terms], tried)


def _best_for_the_score(rivals: list[list[Term]], tuner: Tuner, task: Task) -> Node:
    """Of formulas in order of loss. An event's score hangs on few rows, which the loss slights."""
    if not task.is_event:
        return written(rivals[0], tuner, task)
    lesson = tuner.lesson

    def cost(index: Node) -> float:
        values = expression.evaluate(index, lesson.X, tuner.grammar.functions)
        rule = expected_rule(task.objective, values, lesson.y, lesson.weights)
        return float(task.objective.cost(rule.table))

    return calibrated(min((written(terms, tuner, task) for terms in rivals), key=cost), tuner)
