"""The search of very many real parameters, by methods whose cost grows only with their number."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize

from toolkit import Array

from .restarts import INFEASIBLE, MOST_DOUBLINGS, DescentOver, Restarting, Slsqp, UnitCube

MANY_GENES = 200
"""Beyond this, the matrices of SLSQP and CMA-ES take longer than most functions do."""

_FIRST_REACH = 0.2
_AXES_AT_ONCE = 8
_POINTS_AT_ONCE = 64  # which bounds the memory
_DIFFERENCE_STEP = 1e-8
_GRADIENTS = 100  # in one descent, unless half the budget allows more
_SMALLEST_STEP = 1e-12


@dataclass(frozen=True, kw_only=True)
class LargeScale(Restarting):
    """Parabolas along each axis, L-BFGS-B and diagonal CMA-ES, for hundreds of parameters."""

    name = "large-scale"

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        run = LargeRun(cube, start)
        if run.is_constrained():  # only SLSQP follows a constraint's edge
            run.costs(Slsqp().descend(cube, start).point[np.newaxis])
        elif not cube.search.check_noise():
            run.sweep_axes(_FIRST_REACH)
            run.sweep_axes(_FIRST_REACH / 2)
            run.follow_gradients()
        run.evolve(2 ** min(restart, MOST_DOUBLINGS))


class LargeRun:
    """Each method goes on from `point`, the best so far."""

    def __init__(self, cube: UnitCube, start: Array) -> None:
        self._cube, self.point, self.cost = cube, start, math.inf
        self.costs(start[np.newaxis])

    def costs(self, points: Array) -> Array:
        costs = self._cube.costs(points)
        if costs.min() < self.cost:
            self.point, self.cost = points[costs.argmin()].copy(), float(costs.min())
        return costs

    def is_constrained(self) -> bool:
        genes, problem = self._cube.genes(self.point), self._cube.search.problem
        return bool(problem.constrained(genes, np.array([self.cost]))[1].size)

    def _costs_along(self, point: Array, axes: Array, steps: Array) -> Array:
        points = np.tile(point, (len(axes), 1))
        points[np.arange(len(axes)), axes] += steps
        return self.costs(points)

    def sweep_axes(self, reach: float) -> None:
        """Step to both sides of a few genes at a time, and go to the bottom of each parabola."""
        cube, n = self._cube, self._cube.dimensions
        blocks = math.ceil(n / cube.whole_batches(_AXES_AT_ONCE))
        for axes in np.array_split(cube.rng.permutation(n), blocks):
            point, cost = self.point, self.cost
            x, step = point[axes], reach * cube.rng.uniform(0.5, 1.25, len(axes))
            left = np.where(x < step, 2 * step, -step)
            right = np.where(x > 1 - step, -2 * step, step)
            costs = self._costs_along(point, np.tile(axes, 2), np.append(left, right))
            if not max(cost, costs.max()) < INFEASIBLE:
                continue
            left_slope, right_slope = (costs.reshape(2, -1) - cost) / [left, right]
            curvature = (right_slope - left_slope) / (right - left)
            slope = left_slope - curvature * left
            bend = np.maximum(2 * curvature, np.abs(slope))  # without a bottom, go to the bound
            moved = point.copy()
            moved[axes] = (x - slope / np.where(bend, bend, 1)).clip(0, 1)
            if self.costs(moved[np.newaxis])[0] > self.cost:  # the genes may act together
                self.costs(((2 * point + moved) / 3)[np.newaxis])

    def follow_gradients(self) -> None:
        """Run SciPy's L-BFGS-B on forward differences, unless the function is rough."""
        cube, n = self._cube, self._cube.dimensions
        direction = np.where(self.point < 0.5, 1, -1) * cube.rng.random(n) * _DIFFERENCE_STEP
        costs = self.costs(self.point + np.outer([0, 1, 2], direction))
        if not costs.max() < INFEASIBLE:
            return
        first, second = np.diff(costs)
        if not abs(second - first) < 0.1 * abs(first):
            return
        budget = cube.search.budget
        gradients = max(_GRADIENTS, budget / n / 2) if budget < math.inf else _GRADIENTS
        options = {"maxfun": int(gradients), "ftol": 0, "gtol": 0, "maxls": 5}
        with suppress(DescentOver):
            minimize(
                self._cost_and_slopes,
                self.point,
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(0, 1),
                options=options,
            )

    def _cost_and_slopes(self, point: Array) -> tuple[float, Array]:
        (cost,), n = self.costs(point[np.newaxis]), len(point)
        steps = np.where(point < 0.5, _DIFFERENCE_STEP, -_DIFFERENCE_STEP)
        size = self._cube.whole_batches(_POINTS_AT_ONCE)
        blocks = np.split(np.arange(n), range(size, n, size))
        costs = np.concatenate([self._costs_along(point, axes, steps[axes]) for axes in blocks])
        if not max(cost, costs.max()) < INFEASIBLE:
            raise DescentOver
        return cost, (costs - cost) / steps

    def evolve(self, enlargement: int) -> None:
        """Run Ros and Hansen's CMA-ES, whose covariance is diagonal, until it converges."""
        cube, n = self._cube, self._cube.dimensions
        size = cube.whole_batches(enlargement * (4 + 3 * math.log(n)))
        parents = size // 2
        weights = np.log((parents + 0.5) / np.arange(1, parents + 1))
        weights /= weights.sum()
        effective = 1 / (weights @ weights)
        path_rate = (effective + 2) / (n + effective + 5)
        scale_rate = (effective + 1 / effective - 1.75) / (n + 4 * math.sqrt(n) + effective / 2)
        # The step adapts over about n trials, so it must suit the dimension from the first.
        mean, steps, path = self.point, np.full(n, min(0.2, 1 / math.sqrt(n))), np.zeros(n)
        while _SMALLEST_STEP < steps.max() < 1e3:
            normal = cube.rng.standard_normal((size - parents, n))
            normal = np.vstack([normal, -normal])[:size]
            costs = cube.generation((mean + steps * normal).clip(0, 1))
            if costs.min() == costs.max() < INFEASIBLE:
                return
            best = normal[costs.argsort(kind="stable")[:parents]]
            shift = weights @ best
            mean = (mean + steps * shift).clip(0, 1)
            is_safe = np.median(costs) < INFEASIBLE  # or else the mean may break a constraint
            cube.search.recommended = cube.genes(mean)[0] if is_safe else None
            path *= 1 - path_rate
            path += math.sqrt(path_rate * (2 - path_rate) * effective) * shift
            steps = steps * np.exp(scale_rate / 2 * (weights @ best**2 - 1))
            steps *= math.exp(min(1, path_rate / 2 * (path @ path / n - 1)))
