"""Checks on optimizers."""

import math
import tempfile
from pathlib import Path

import numpy as np

from toolkit.arrays import Array
from toolkit.models.parametric import ParametricModel
from toolkit.models.weighting import WeightedMean
from toolkit.search.checkpoints import Checkpoint
from toolkit.search.driver import Result
from toolkit.search.optimizer import Optimizer
from toolkit.search.problem import FunctionProblem, Problem
from toolkit.testing.expecting import expect, small_task

_BUDGET = 600


class _Run:
    """One run on a problem that has what the optimizer needs, with a record of what it tried."""

    def __init__(
        self,
        optimizer: Optimizer,
        evaluations: int = _BUDGET,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.problem = _problem(optimizer)
        self.tried: list[Array] = []
        evaluate = self.problem.evaluate

        def recorded(population: Array) -> Array:
            self.tried.extend(population.copy())
            return evaluate(population)

        self.problem.evaluate = recorded  # type: ignore[method-assign]
        limited = optimizer.configured(evaluations=evaluations)
        self.result: Result = limited.solve(self.problem, 1, checkpoint=checkpoint)

    def matches(self, other: "_Run") -> bool:
        own, theirs = self.result, other.result
        return np.array_equal(own.x, theirs.x) and own.evaluations == theirs.evaluations


def _problem(optimizer: Optimizer) -> Problem:
    if not optimizer.needs:  # a bowl whose bottom is outside the bounds
        return FunctionProblem(lambda x: float(np.sum((x - [0.5, 3, -1]) ** 2)), [(-2, 2)] * 3)
    model = WeightedMean() if "members" in optimizer.needs else _Line()
    return model.problem(small_task(events=False))


class _Line(ParametricModel):
    name = "line"

    def bounds(self, features: int) -> tuple[Array, Array]:
        return np.full(features, -2.0), np.full(features, 2.0)

    def predict(self, parameters: Array, X: Array) -> Array:
        return np.asarray(X @ parameters)

    def pullback(self, parameters: Array, X: Array, slopes: Array) -> Array:
        return np.asarray(slopes @ X)


def keeps_the_budget(optimizer: Optimizer) -> None:
    run = _Run(optimizer, evaluations=25)
    expect(
        run.result.evaluations <= 25 and len(run.tried) <= 26,  # one more scores a proposal
        f"it made {len(run.tried)} evaluations of 25 allowed: evaluate only through the search",
    )


def repeats_from_a_seed(optimizer: Optimizer) -> None:
    expect(_Run(optimizer).matches(_Run(optimizer)), "two runs from one seed differ")


def keeps_its_bounds(optimizer: Optimizer) -> None:
    if optimizer.keeps_bounds:
        run = _Run(optimizer)
        tried, lower, upper = np.array(run.tried), run.problem.lower, run.problem.upper
        inside = (tried >= lower - 1e-12) & (tried <= upper + 1e-12)
        expect(inside.all(), "it left the bounds: clip, or set keeps_bounds = False")


def minimises(optimizer: Optimizer) -> None:
    run, problem = _Run(optimizer), _problem(optimizer)
    costs = problem.evaluate(np.array(run.tried))
    guesses = np.random.default_rng(0).uniform(problem.lower, problem.upper, (200, 3))
    # A rule for weights is not a search, but even it must beat a typical guess.
    share = 0.5 if "members" in optimizer.needs else 0.1
    expect(
        np.nanmin(costs) <= np.quantile(problem.evaluate(guesses), share),
        "its best candidate is no better than a few random guesses",
    )
    if (fifth := len(costs) // 5) >= 20:
        early, late = np.nanmedian(costs[:fifth]), np.nanmedian(costs[-fifth:])
        expect(late <= 1.25 * early, "its candidates get worse: lower costs are better")


def resumes_exactly(optimizer: Optimizer) -> None:
    if not optimizer.resumable:
        return
    unbroken = _Run(optimizer)
    with tempfile.TemporaryDirectory() as folder:
        for evaluations in (_BUDGET // 2, _BUDGET):
            resumed = _Run(optimizer, evaluations, Checkpoint(Path(folder, "run"), interval=0))
    later = np.array(unbroken.tried[len(unbroken.tried) - len(resumed.tried) :])
    expect(
        resumed.matches(unbroken) and np.array_equal(later, np.array(resumed.tried)),
        "a resumed run differs from an unbroken one: keep everything that changes in the state",
    )


def finds_a_front(optimizer: Optimizer) -> None:
    if not optimizer.finds_fronts or optimizer.needs:
        return

    def distances(x: Array) -> tuple[float, float]:
        """From two points that are 2 apart: the front is the line between them."""
        if x[1] > 1:
            return np.nan, 0.0
        return math.dist(x, (-1, 0, 0)), math.dist(x, (1, 0, 0))

    limited = optimizer.configured(evaluations=5 * _BUDGET)
    values = limited.solve(FunctionProblem(distances, [(-2, 2)] * 3), 1).front.values
    expect(
        len(values) >= 5 and bool((values.min(axis=0) < 0.5).all()),
        "its front does not reach both ends of the trade-off between two goals",
    )
    expect(np.median(values.sum(axis=1)) < 2.1, "its front is far from the true one")


CHECKS = (
    keeps_the_budget,
    repeats_from_a_seed,
    keeps_its_bounds,
    minimises,
    resumes_exactly,
    finds_a_front,
)
