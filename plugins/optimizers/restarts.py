"""What the optimizers for plain functions share: the unit cube, and restarts within a budget."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from toolkit import Array, Optimizer, Problem, Search

INFEASIBLE = 1e99
"""A cost from here up marks a broken constraint or a failure, and is good only for ranking."""


class UnitCube:
    """A search seen with each free gene between 0 and 1, and without the fixed ones."""

    def __init__(self, search: Search) -> None:
        problem = search.problem
        self.search, self.rng, self.workers = search, search.rng, problem.plan.workers
        self._free = np.flatnonzero(problem.lower < problem.upper)
        self._low, self._high = problem.lower[self._free], problem.upper[self._free]
        self.dimensions = len(self._free)
        self.levels, self.unordered = problem.levels[self._free], problem.unordered[self._free]
        if problem.initial is None:
            self.start = self.rng.uniform(0.4, 0.6, self.dimensions)
        else:
            self.start = self._points(problem.initial)

    @property
    def best(self) -> Array:
        return self.start if self.search.best_x is None else self._points(self.search.best_x)

    def costs(self, points: Array) -> Array:
        return self.search.evaluate(self.genes(points))

    def generation(self, points: Array) -> Array:
        """Give the costs of a population, and note it for the result's logbook."""
        genes = self.genes(points)
        costs = self.search.evaluate(genes)
        self.search.record(genes.copy, costs)
        return costs

    def snap(self, points: Array) -> Array:
        return self._points(self.search.problem.snap(self.genes(points)))

    def genes(self, points: Array) -> Array:
        problem, points = self.search.problem, np.atleast_2d(points)
        free = (self._low + points * (self._high - self._low)).clip(self._low, self._high)
        if problem.initial is not None:  # exactly, or it would be evaluated twice
            free = np.where(points == self.start, problem.initial[self._free], free)
        genes = np.empty((len(points), len(problem.lower)))
        genes[:], genes[:, self._free] = problem.lower, free
        return genes

    def _points(self, genes: Array) -> Array:
        return np.asarray((genes[..., self._free] - self._low) / (self._high - self._low))

    def latin_hypercube(self, size: int) -> Array:
        strata = self.rng.permuted(np.tile(np.arange(size), (self.dimensions, 1)), axis=1).T
        return np.asarray((strata + self.rng.random(strata.shape)) / size)

    def whole_batches(self, size: float) -> int:
        """Round a population's size up, so that no worker is idle."""
        return int(-(-size // self.workers) * self.workers)


@dataclass(frozen=True, kw_only=True)
class Restarting(Optimizer):
    """Define `run`, which is called again from a random point until the budget is spent."""

    def needs_budget(self, problem: Problem) -> bool:
        return True

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        """Search from `start` until it converges. `restart` counts the earlier runs."""
        raise NotImplementedError

    def search(self, search: Search) -> None:
        cube = UnitCube(search)
        if not cube.dimensions:
            cube.costs(cube.start)
            return
        for restart in count():
            self.run(cube, cube.rng.random(cube.dimensions) if restart else cube.start, restart)
