"""Checks on optimizers."""

import tempfile
from pathlib import Path

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.checkpoints import checkpointing
from toolkit.core.optimizer import Optimizer
from toolkit.core.problem import FunctionProblem, Problem
from toolkit.core.search import Result
from toolkit.registry.catalogue import configure
from toolkit.testing.expecting import expect, small_task

_BUDGET = 600


class _Trial:
    """One run on a problem that has what the optimizer needs, with a record of what it tried."""

    def __init__(self, optimizer: Optimizer, evaluations: int = _BUDGET) -> None:
        self.problem = _problem(optimizer)
        self.tried: list[Array] = []
        evaluate = self.problem.evaluate

        def recorded(population: Array) -> Array:
            self.tried.extend(population.copy())
            return evaluate(population)

        self.problem.evaluate = recorded  # type: ignore[method-assign]
        self.result: Result = optimizer.configured(evaluations=evaluations).solve(self.problem, 1)

    def matches(self, other: "_Trial") -> bool:
        own, theirs = self.result, other.result
        return np.array_equal(own.x, theirs.x) and own.evaluations == theirs.evaluations


def _problem(optimizer: Optimizer) -> Problem:
    if not optimizer.needs:  # a bowl whose bottom is outside the bounds
        return FunctionProblem(lambda x: float(np.sum((x - [0.5, 3, -1]) ** 2)), [(-2, 2)] * 3)
    model = configure("model", "blend" if "members" in optimizer.needs else "linear")
    problem: Problem = model.problem(small_task(events=False))
    return problem


def keeps_the_budget(optimizer: Optimizer) -> None:
    trial = _Trial(optimizer, evaluations=25)
    expect(
        trial.result.evaluations <= 25 and len(trial.tried) <= 26,  # one more scores a proposal
        f"it made {len(trial.tried)} evaluations of 25 allowed: evaluate only through the search",
    )


def repeats_from_a_seed(optimizer: Optimizer) -> None:
    expect(_Trial(optimizer).matches(_Trial(optimizer)), "two runs from one seed differ")


def keeps_its_bounds(optimizer: Optimizer) -> None:
    if optimizer.keeps_bounds:
        trial = _Trial(optimizer)
        tried, lower, upper = np.array(trial.tried), trial.problem.lower, trial.problem.upper
        inside = (tried >= lower - 1e-12) & (tried <= upper + 1e-12)
        expect(inside.all(), "it left the bounds: clip, or set keeps_bounds = False")


def minimises(optimizer: Optimizer) -> None:
    trial = _Trial(optimizer)
    costs = _problem(optimizer).evaluate(np.array(trial.tried))
    if (fifth := len(costs) // 5) >= 20:
        early, late = np.nanmedian(costs[:fifth]), np.nanmedian(costs[-fifth:])
        expect(late <= 1.25 * early, "its candidates get worse: lower costs are better")


def resumes_exactly(optimizer: Optimizer) -> None:
    if not optimizer.resumable:
        return
    unbroken = _Trial(optimizer)
    with tempfile.TemporaryDirectory() as folder:
        for evaluations in (_BUDGET // 2, _BUDGET):
            with checkpointing(Path(folder, "search"), interval=0):
                resumed = _Trial(optimizer, evaluations)
    later = np.array(unbroken.tried[len(unbroken.tried) - len(resumed.tried) :])
    expect(
        resumed.matches(unbroken) and np.array_equal(later, np.array(resumed.tried)),
        "a resumed run differs from an unbroken one: keep everything that changes in the state",
    )


CHECKS = (keeps_the_budget, repeats_from_a_seed, keeps_its_bounds, minimises, resumes_exactly)
