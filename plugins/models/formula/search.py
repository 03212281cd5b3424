"""One search, from a task's rows to a written formula for each size."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolkit import Task

from .evolution import Evolution, size_of
from .expression import Node
from .factors import Term
from .lesson import Lesson
from .tuning import Tuner
from .writing import written

_FINALISTS = 4
_FINAL_ROWS = 8_000
_FINAL_STEPS = 12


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
        best = next(each.terms for each in tuned if size_of(each.terms) <= size)
        is_new = not indices or size_of(best) == size
        indices.append(written(best, tuner, task) if is_new else indices[-1])
    return Found(indices, [each.terms for each in tuned if each.terms], tried)
