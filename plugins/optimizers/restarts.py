"""Searches of a plain function in the unit cube, which restart until the budget is spent."""

import math
import sys
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Annotated

import numpy as np
from scipy.optimize import Bounds, differential_evolution, minimize

from toolkit import Array, Optimizer, Problem, Search, Within

INFEASIBLE = 1e99
"""A cost from here up marks a broken constraint or a failure, and is good only for ranking."""

_WORST = 1e140  # SciPy squares the costs to find their spread
_FEWEST_GENERATIONS = 40
MOST_DOUBLINGS = 8  # of the effort, from restart to restart

_DIFFERENCE_STEPS = 1e-10, 1e-7, 1e-4  # the larger are for rounded values, such as printed ones
_STEPS_TO_STALL = 5
# SLSQP ends a little to either side of a constraint, so it aims inside: safely, and then closely.
_MARGINS = 1e-9, 1e-13
# SLSQP starts from a unit curvature, and corrects one that is too low sooner than one too high.
# But constraints are made linear, which holds only for short steps.
_FIRST_SLOPE, _FIRST_SLOPE_IF_CONSTRAINED = 1000, 1

_LINE_ROUNDS = 150
_LOPSIDED, _GOLDEN = 10, 0.38


class UnitCube:
    """A search seen with each free gene between 0 and 1, and without the fixed ones.

    Given the genes `held`, it starts from them, and only the real ones are free.
    """

    def __init__(self, search: Search, held: Array | None = None) -> None:
        problem = search.problem
        self.search, self.rng, self.workers = search, search.rng, problem.plan.workers
        is_free = problem.lower < problem.upper
        self._initial, self._fixed = problem.initial, problem.lower
        if held is not None:
            is_free &= problem.levels == 0
            self._initial = self._fixed = held
        self._free = np.flatnonzero(is_free)
        self._low, self._high = problem.lower[self._free], problem.upper[self._free]
        self.dimensions = len(self._free)
        self.levels, self.unordered = problem.levels[self._free], problem.unordered[self._free]
        if self._initial is None:
            self.start = self.rng.uniform(0.4, 0.6, self.dimensions)
        else:
            self.start = self.points(self._initial)

    @property
    def best(self) -> Array:
        return self.start if self.search.best_x is None else self.points(self.search.best_x)

    def costs(self, points: Array) -> Array:
        return self.search.evaluate(self.genes(points))

    def generation(self, points: Array) -> Array:
        """Give the costs of a population, and note it for the result's logbook."""
        genes = self.genes(points)
        costs = self.search.evaluate(genes)
        self.search.record(genes.copy, costs)
        return costs

    def snap(self, points: Array) -> Array:
        return self.points(self.search.problem.snap(self.genes(points)))

    def genes(self, points: Array) -> Array:
        points = np.atleast_2d(points)
        free = (self._low + points * (self._high - self._low)).clip(self._low, self._high)
        if self._initial is not None:  # exactly, or it would be evaluated twice
            free = np.where(points == self.start, self._initial[self._free], free)
        genes = np.empty((len(points), len(self._fixed)))
        genes[:], genes[:, self._free] = self._fixed, free
        return genes

    def points(self, genes: Array) -> Array:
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


# SciPy's differential evolution.


@dataclass(frozen=True, kw_only=True)
class DifferentialEvolution(Restarting):
    """SciPy's differential evolution, restarted whenever it converges."""

    name = "differential-evolution"

    population: Annotated[int, Within(6, 1_000_000)] | None = None
    """None is ten for each gene, or fewer if the budget is small."""
    strategy: str = "best1bin"
    recombination: Annotated[float, Within(0, 1)] = 0.7

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        usual = max(8, min(10 * cube.dimensions, cube.search.budget / _FEWEST_GENERATIONS))
        size = self.population or cube.whole_batches(usual)
        differential_evolution(
            lambda columns: np.minimum(cube.generation(columns.T), _WORST),
            [(0, 1)] * cube.dimensions,
            strategy=self.strategy,
            recombination=self.recombination,
            init=cube.latin_hypercube(size),
            x0=start,
            tol=1e-9,
            maxiter=sys.maxsize,
            rng=cube.rng,
            polish=False,
            vectorized=True,
            updating="deferred",
        )


# A local search: SciPy's SLSQP on finite differences, and steps to neighbouring integers.


@dataclass(frozen=True, kw_only=True)
class Slsqp(Restarting):
    """SciPy's SLSQP, a local search that follows constraints, restarted from random points."""

    name = "slsqp"

    iterations: Annotated[int, Within(1)] = 80
    """Each descent may make this many evaluations for each real gene."""
    tolerance: Annotated[float, Within(0)] = 0.0
    """A descent ends once five steps' evaluations gain less than this share of its value."""

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        """Descend, and then move to a neighbouring integer or option while one descends further."""
        best = self.descend(cube, start)
        while True:
            descents = (self.descend(cube, point) for point in _neighbours(cube, best.point))
            better = next((descent for descent in descents if descent.cost < best.cost), None)
            if better is None:
                return
            best = better

    def descend(
        self, cube: UnitCube, start: Array, steps: Sequence[float] = _DIFFERENCE_STEPS
    ) -> "SlsqpDescent":
        """Search the real genes alone, with the first of `steps` that gives a slope."""
        descent = SlsqpDescent(cube, start, self.iterations, self.tolerance)
        with suppress(DescentOver), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="scipy")  # on steps that leave the bounds
            descent.minimise(steps)
        return descent


def _neighbours(cube: UnitCube, point: Array) -> Iterator[Array]:
    """Yield the point with one integer moved by a level, or with one choice changed."""
    for gene in cube.rng.permutation(np.flatnonzero(cube.levels)):
        levels = cube.levels[gene]
        for shift in range(1, levels) if cube.unordered[gene] else (-1, 1):
            (moved,) = cube.snap(point)
            moved[gene] += shift / levels
            if cube.unordered[gene]:
                moved[gene] %= 1
            if 0 < moved[gene] < 1:
                yield moved


class DescentOver(Exception):
    pass


class SlsqpDescent:
    """One run of SLSQP. `point` and `cost` are its best so far."""

    def __init__(self, cube: UnitCube, start: Array, iterations: int, tolerance: float) -> None:
        self.point, self.cost = start, math.inf
        self.step = 0.0
        """That of the finite differences. It stays 0 if the function is too rough or flat."""
        self.is_constrained = False
        self._cube = cube
        self._real = np.flatnonzero(cube.levels == 0)
        self._end = cube.search.evaluations + iterations * len(self._real)
        self._known: dict[bytes, Array] = {}
        self._tolerance = tolerance
        self._best_costs: deque[float] = deque(maxlen=_STEPS_TO_STALL * (len(self._real) + 1))

    def minimise(self, steps: Sequence[float]) -> None:
        """Descend, and again if a smaller step then serves, as it does where values get small."""
        while step := next(filter(self._is_linear, steps), None):
            self.step, steps = step, [smaller for smaller in steps if smaller < step]
            for margin in _MARGINS if self.is_constrained else _MARGINS[:1]:
                self._run_slsqp(self.point[self._real], margin)

    def _run_slsqp(self, x: Array, margin: float) -> None:
        scale = np.linalg.norm(self._slopes(x), axis=1)
        scale[scale == 0] = 1
        scale[0] /= _FIRST_SLOPE_IF_CONSTRAINED if self.is_constrained else _FIRST_SLOPE
        constraints = {
            "type": "ineq",
            "fun": lambda x: -self._values(x)[1:] / scale[1:] - margin,
            "jac": lambda x: -self._slopes(x)[1:] / scale[1:, np.newaxis],
        }
        minimize(
            lambda x: self._values(x)[0] / scale[0],
            x,
            jac=lambda x: self._slopes(x)[0] / scale[0],
            method="SLSQP",
            bounds=Bounds(0, 1),
            constraints=[constraints] if self.is_constrained else [],
            options={"maxiter": 10_000, "ftol": min(margin, 1e-12)},
        )

    def _is_linear(self, step: float) -> bool:
        """Tell whether two equal steps make equal changes, as noise and rounding do not."""
        x = self.point[self._real]
        direction = np.where(x < 0.5, 1, -1) * np.linspace(1, 0.6, len(x))
        first, second = np.diff(self._at(x + np.outer([0, step, 2 * step], direction)), axis=0)
        return bool(first.any() and (np.abs(second - first) <= 0.02 * np.abs(first)).all())

    def _has_stalled(self) -> bool:
        costs = self._best_costs
        least_gain = self._tolerance * abs(self.cost)
        return len(costs) == costs.maxlen and costs[0] - self.cost < least_gain

    def _values(self, x: Array) -> Array:
        if self._cube.workers > 1:  # the slopes are likely to be wanted, and take no more time
            self._slopes(x)
        return np.asarray(self._at(x[np.newaxis])[0])

    def _slopes(self, x: Array) -> Array:
        """Take forward differences. Central ones serve a long step, and use idle workers."""
        n = len(x)
        steps = np.diag(np.where(x < 0.5, 1.0, -1.0) * self.step)
        spare = self._cube.whole_batches(n + 1) - n - 1
        is_central = np.arange(n) < (n if self.step >= _DIFFERENCE_STEPS[-1] else spare)
        ahead, behind = x + steps, (x - steps * is_central).clip(0, 1)
        values = self._at(np.vstack([x, ahead, behind]))
        return np.asarray((values[1 : n + 1] - values[n + 1 :]).T / (ahead - behind).diagonal())

    def _at(self, xs: Array) -> Array:
        """Give a row for each point: the objective, and then the constraints."""
        cube, keys = self._cube, list(map(np.ndarray.tobytes, xs))
        new = {key: row for row, key in enumerate(keys) if key not in self._known}
        if new:
            if cube.search.evaluations > self._end or self._has_stalled():
                raise DescentOver
            points = np.tile(self.point, (len(new), 1))
            points[:, self._real] = xs[list(new.values())]
            genes = cube.genes(points)
            costs = cube.search.evaluate(genes)
            if costs.min() < self.cost:
                self.point, self.cost = points[costs.argmin()], costs.min()
            self._best_costs.extend([self.cost] * len(new))
            values = np.column_stack(cube.search.problem.constrained(genes, costs))
            self.is_constrained |= values.shape[1] > 1
            if not (np.abs(values) < INFEASIBLE).all():
                raise DescentOver
            self._known.update(zip(new, values, strict=True))
        return np.array([self._known[key] for key in keys])


# Line searches for a function that is a sum of one term for each gene (Pošík and Baudiš's
# Brent-STEP). Each round tries one more value of every gene.


def is_separable(cube: UnitCube) -> bool:
    """Tell whether swapping genes between two random points keeps the sum of their costs."""
    first, second = cube.rng.random((2, cube.dimensions))
    swapped = np.arange(cube.dimensions) % 2 == 0
    children = np.where(swapped, second, first), np.where(swapped, first, second)
    costs = cube.costs(np.array([first, second, *children]))
    return bool(costs.max() < INFEASIBLE and abs(costs @ [1, 1, -1, -1]) < 1e-9 * np.ptp(costs))


def search_lines(cube: UnitCube) -> None:
    """Search along each axis through the best point, and join the best value of each gene."""
    base, n = cube.best, cube.dimensions
    xs, costs = base[:, np.newaxis], np.full((n, 1), cube.search.best_cost)
    for turn in range(_LINE_ROUNDS):
        new = np.full(n, float(turn)) if turn < 2 else _next_values(xs, costs)
        new = np.where((new == xs.T).any(axis=0), cube.rng.random(n), new)
        new_costs = cube.costs(np.where(np.eye(n, dtype=bool), new, base))
        if not new_costs.max() < INFEASIBLE:
            return
        xs, costs = np.column_stack([xs, new]), np.column_stack([costs, new_costs])
        order = xs.argsort(axis=1)
        xs, costs = np.take_along_axis(xs, order, 1), np.take_along_axis(costs, order, 1)
        if turn % 5 == 4:
            cube.costs(xs[np.arange(n), costs.argmin(axis=1)])


def _next_values(xs: Array, costs: Array) -> Array:
    """Take the bottom of a parabola that promises a gain, or else halve the likeliest interval."""
    genes, widths = np.arange(len(xs)), np.diff(xs)
    above = costs - costs.min(axis=1, keepdims=True)

    # The least curvature with which an interval could hide a cost below the best.
    depths = np.sqrt(above + 1e-3 * np.median(above, axis=1, keepdims=True))
    likeliest = ((depths[:, 1:] + depths[:, :-1]) / widths).argmin(axis=1)
    halves = xs[genes, likeliest] + widths[genes, likeliest] / 2

    slopes, middle = np.diff(costs) / widths, xs[:, 1:-1]
    left, right = widths[:, :-1], widths[:, 1:]
    is_valley = (slopes[:, :-1] < 0) & (slopes[:, 1:] > 0)
    curvature = np.where(is_valley, np.diff(slopes) / (left + right), 1)
    vertex = middle - (left + slopes[:, :-1] / curvature) / 2
    bottom = np.where(is_valley, above[:, 1:-1] - curvature * (vertex - middle) ** 2, np.inf)
    # Parabolas creep up on a minimum from one side. A golden section brings in the other.
    vertex = np.where(left > _LOPSIDED * right, middle - _GOLDEN * left, vertex)
    vertex = np.where(right > _LOPSIDED * left, middle + _GOLDEN * right, vertex)
    lowest = bottom.argmin(axis=1)
    gains = bottom[genes, lowest] < -1e-13 * np.abs(costs).min()
    return np.where(gains, vertex[genes, lowest], halves)
