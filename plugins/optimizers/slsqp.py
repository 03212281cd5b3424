"""A local search: SciPy's SLSQP on finite differences, and steps to neighbouring integers."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize

from toolkit import Array

from .restarts import INFEASIBLE, Restarting, UnitCube

_STEPS = (1e-10, 1e-7, 1e-4)  # the larger are for values that are rounded, as printed ones are
_MARGIN = 1e-9  # inside each constraint, since SLSQP ends a rounding error to either side
# SLSQP starts from a unit curvature, and corrects one that is too low sooner than one too high.
# But constraints are made linear, which holds only for short steps.
_FIRST_SLOPE, _FIRST_SLOPE_IF_CONSTRAINED = 1000, 1


@dataclass(frozen=True, kw_only=True)
class Slsqp(Restarting):
    """SciPy's SLSQP, a local search that follows constraints, restarted from random points."""

    name = "slsqp"

    iterations: int = 80
    """Each descent may make this many evaluations for each real gene."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("iterations", 1)

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        """Descend, and then move to a neighbouring integer or option while one descends further."""
        best = self.descend(cube, start)
        while True:
            descents = (self.descend(cube, each) for each in _neighbours(cube, best.point))
            if not (better := next((each for each in descents if each.cost < best.cost), None)):
                return
            best = better

    def descend(self, cube: UnitCube, start: Array, steps: Sequence[float] = _STEPS) -> "Descent":
        """Search the real genes alone, with the first of `steps` that gives a slope."""
        descent = Descent(cube, start, self.iterations)
        with suppress(_DescentOver), warnings.catch_warnings():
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


class _DescentOver(Exception):
    pass


class Descent:
    """One run of SLSQP. `point` and `cost` are its best so far."""

    def __init__(self, cube: UnitCube, start: Array, iterations: int) -> None:
        self.point, self.cost = start, math.inf
        self.step = 0.0
        """That of the finite differences. It stays 0 if the function is too rough or flat."""
        self._cube = cube
        self._real = np.flatnonzero(cube.levels == 0)
        self._end = cube.search.evaluations + iterations * len(self._real)
        self._known: dict[bytes, Array] = {}

    def minimise(self, steps: Sequence[float]) -> None:
        """Descend, and again if a smaller step then serves, as it does where values get small."""
        while step := next(filter(self._is_linear, steps), None):
            self.step, steps = step, [each for each in steps if each < step]
            self._run_slsqp(self.point[self._real])

    def _run_slsqp(self, x: Array) -> None:
        scale = np.linalg.norm(self._slopes(x), axis=1)
        scale[scale == 0] = 1
        is_constrained = len(scale) > 1
        scale[0] /= _FIRST_SLOPE_IF_CONSTRAINED if is_constrained else _FIRST_SLOPE
        constraints = {
            "type": "ineq",
            "fun": lambda x: -self._values(x)[1:] / scale[1:] - _MARGIN,
            "jac": lambda x: -self._slopes(x)[1:] / scale[1:, np.newaxis],
        }
        minimize(
            lambda x: self._values(x)[0] / scale[0],
            x,
            jac=lambda x: self._slopes(x)[0] / scale[0],
            method="SLSQP",
            bounds=Bounds(0, 1),
            constraints=[constraints] if is_constrained else [],
            options={"maxiter": 10_000, "ftol": 1e-12},
        )

    def _is_linear(self, step: float) -> bool:
        """Tell whether two equal steps make equal changes, as noise and rounding do not."""
        x = self.point[self._real]
        direction = np.where(x < 0.5, 1, -1) * np.linspace(1, 0.6, len(x))
        first, second = np.diff(self._at(x + np.outer([0, step, 2 * step], direction)), axis=0)
        return bool(first.any() and (np.abs(second - first) <= 0.02 * np.abs(first)).all())

    def _values(self, x: Array) -> Array:
        if self._cube.workers > 1:  # the slopes are likely to be wanted, and take no more time
            self._slopes(x)
        return np.asarray(self._at(x[np.newaxis])[0])

    def _slopes(self, x: Array) -> Array:
        """Take forward differences. Central ones serve a long step, and use idle workers."""
        n = len(x)
        steps = np.diag(np.where(x < 0.5, 1.0, -1.0) * self.step)
        spare = self._cube.whole_batches(n + 1) - n - 1
        is_central = np.arange(n) < (n if self.step >= _STEPS[-1] else spare)
        ahead, behind = x + steps, (x - steps * is_central).clip(0, 1)
        values = self._at(np.vstack([x, ahead, behind]))
        return np.asarray((values[1 : n + 1] - values[n + 1 :]).T / (ahead - behind).diagonal())

    def _at(self, xs: Array) -> Array:
        """Give a row for each point: the objective, and then the constraints."""
        cube, keys = self._cube, list(map(np.ndarray.tobytes, xs))
        if new := {key: row for row, key in enumerate(keys) if key not in self._known}:
            if cube.search.evaluations > self._end:
                raise _DescentOver
            points = np.tile(self.point, (len(new), 1))
            points[:, self._real] = xs[list(new.values())]
            genes = cube.genes(points)
            costs = cube.search.evaluate(genes)
            if costs.min() < self.cost:
                self.point, self.cost = points[costs.argmin()], costs.min()
            values = np.column_stack(cube.search.problem.constrained(genes, costs))
            if not (np.abs(values) < INFEASIBLE).all():
                raise _DescentOver
            self._known.update(zip(new, values, strict=True))
        return np.array([self._known[key] for key in keys])
