"""The search of a simulation that optimizes the score on a linearised series, as PEST does."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.optimize import Bounds, minimize

from toolkit import Array, Linearisation, Search, SeriesOptimizer, SimulatedSeries, Within

from .auto import Auto
from .restarts import INFEASIBLE, UnitCube

# Lengths are shares of each gene's range.
_FIRST_RADIUS, _MOST_RADIUS, _LEAST_RADIUS = 0.2, 0.5, 1e-7
_MOST_DIFFERENCE, _LEAST_DIFFERENCE = 0.02, 0.002
_RESTART_DISTANCE = 0.3
_RADII_AT_ONCE = (1, 0.4, 2, 0.15)  # for workers that would otherwise be idle

_STEPS_ON_A_JACOBIAN = 4
_MOST_JACOBIANS = 30
_TOLERANCE = 1e-3  # of the misfit that is left
_HOPELESS = 0.2  # a Jacobian's gain, as a share of the way to the best of earlier descents
_MOST_RUNS = 200  # for each gene
_TRIES_TO_START = 5

# Within a trust region, whose radius is 1 and in which the cost's first slope is 1.
_SLOPE_STEP, _PROBE = 1e-5, 0.05
_FLATTEST = 0.01  # curvature
_MOST_ITERATIONS, _PRECISION = 12, 1e-4
_CONSTRAINT_UNIT = 0.01
_MARGIN = 10 * _PRECISION  # inside each constraint, since SLSQP ends to either side of it


@dataclass(frozen=True, kw_only=True)
class GaussNewton(SeriesOptimizer, Auto):
    """Optimizes the score on a simulation's linearised series, and otherwise searches as auto."""

    name = "gauss-newton"

    starts: Annotated[int, Within(1)] = 5
    patience: Annotated[int, Within(1)] = 12
    """After this many descents in a row find nothing better, auto has the rest of the budget."""

    def search(self, search: Search) -> None:
        if self.series and (search.problem.lower < search.problem.upper).any():
            self._descend_repeatedly(_Simulator(UnitCube(search), self.series))
        super().search(search)

    def _descend_repeatedly(self, simulator: "_Simulator") -> None:
        cube, search = simulator.cube, simulator.cube.search
        start = simulator.smooth_start()
        fruitless = 0
        while start is not None and fruitless < self.patience:
            to_beat = search.best_cost
            _Descent(simulator, start, to_beat).run()
            fruitless = 0 if simulator.is_gain(to_beat, search.best_cost) else fruitless + 1
            if search.evaluations > _MOST_RUNS * cube.dimensions:
                return
            if fruitless % 2:
                start = cube.rng.random(cube.dimensions)
            else:  # reflected at the bounds, where many a best point lies
                start = 1 - np.abs(1 - np.abs(cube.rng.normal(cube.best, _RESTART_DISTANCE))) % 1


@dataclass(frozen=True, eq=False)
class _Simulator:
    """The runs of a search, at points of the unit cube."""

    cube: UnitCube
    source: SimulatedSeries

    def run(self, points: Array) -> tuple[Array, Array]:
        """Give each point's cost and its series. A failed run's cost is infinite."""
        costs, series = self.source.evaluate(self.cube.search, self.cube.genes(points))
        # A failed run that also breaks a constraint is ranked by that, but has no series.
        return np.where(np.isnan(series).any(axis=1), math.inf, costs), series

    def outcomes(self, series: Array, points: Array) -> Array:
        """Give the cost and the constraints that some points would have with these series."""
        return self.source.outcomes(series, self.cube.genes(points))

    def linearise(self, point: Array, steps: Array) -> Linearisation:
        never_negative = self.source.never_negative
        return Linearisation.measure(lambda at: self.run(at)[1], point, steps, never_negative)

    def is_gain(self, before: float, after: float) -> bool:
        if after >= INFEASIBLE:  # such costs only rank violations
            return after < before
        misfit = after - self.source.perfect_cost
        return after < before - _TOLERANCE * (1 if math.isnan(misfit) else abs(misfit))

    def smooth_start(self) -> Array | None:
        """Find a point that runs. Give None if the series or its score is rough there."""
        start = self.cube.start
        for _ in range(_TRIES_TO_START):
            _, series = self.run(Linearisation.line_from(start))
            if not np.isnan(series).any():
                is_smooth = Linearisation.is_smooth(series)
                return start if is_smooth and self._has_slope(*series[:2]) else None
            start = self.cube.rng.random(self.cube.dimensions)
        return None

    def _has_slope(self, first: Array, last: Array) -> bool:
        """Tell whether the score's slope between two series is alike in a long and a tiny step."""
        shares = np.array([0, 1, 0.5 - 1e-4, 0.5 + 1e-4])
        costs = self.source.costs(first + np.outer(shares, last - first))[:, 0]
        long, tiny = np.diff(costs)[::2] / np.diff(shares)[::2]
        return bool(abs(tiny - long) < abs(long) / 2)


class _Unconstrained(_Simulator):
    """The same runs, judged by their score alone."""

    def run(self, points: Array) -> tuple[Array, Array]:
        _, series = super().run(points)
        costs = np.full(len(points), math.inf)
        has_run = ~np.isnan(series).any(axis=1)
        if has_run.any():
            costs[has_run] = np.fmin(self.source.costs(series[has_run])[:, 0], math.inf)
        return costs, series

    def outcomes(self, series: Array, points: Array) -> Array:
        return self.source.costs(series)


class _Descent:
    """A trust-region descent. It gives up once it is unlikely to reach the cost `to_beat`."""

    def __init__(self, simulator: _Simulator, start: Array, to_beat: float) -> None:
        self._simulator, self._to_beat = simulator, to_beat
        self._point, self._radius = start, _FIRST_RADIUS
        (self._cost,), _ = simulator.run(start[np.newaxis])
        self._margins: Array | float = 0.0
        """How far inside each constraint to aim, given how far the last step overshot."""

    def run(self) -> None:
        rng, stalls = self._simulator.cube.rng, 0
        for jacobians in range(_MOST_JACOBIANS):
            if self._cost == math.inf or self._radius < _LEAST_RADIUS or stalls == 2:
                return
            before = self._cost
            difference = np.clip(self._radius / 4, _LEAST_DIFFERENCE, _MOST_DIFFERENCE)
            steps = difference * rng.choice([-1, 1], len(self._point))
            model = self._simulator.linearise(self._point, steps)
            if not jacobians and self._cost >= INFEASIBLE:
                model = self._follow_score(model)
            self._step_on(model)
            is_hopeless = before - self._cost < _HOPELESS * (self._cost - self._to_beat)
            if is_hopeless and self._cost < min(before, INFEASIBLE):
                return
            stalls = 0 if self._simulator.is_gain(before, self._cost) else stalls + 1

    def _follow_score(self, model: Linearisation) -> Linearisation:
        """Step without the constraints, to meet them on the side where the score is good.

        The nearest point that meets them may be in another valley, if they are not convex.
        """
        simulator = self._simulator
        free = _Descent(_Unconstrained(simulator.cube, simulator.source), self._point, math.inf)
        model = free._step_on(model)
        self._point = model.point
        (self._cost,), _ = simulator.run(model.point[np.newaxis])
        return model

    def _step_on(self, model: Linearisation) -> Linearisation:
        """Take a few steps on one Jacobian, which each run corrects, and give it as it ends."""
        simulator, workers = self._simulator, self._simulator.cube.workers
        first_radius = self._radius
        for _ in range(_STEPS_ON_A_JACOBIAN):
            radii = self._radius * np.array(_RADII_AT_ONCE[:workers])
            regions = [_TrustRegion(model, simulator, radius, self._margins) for radius in radii]
            points = np.array([region.best_point() for region in regions])
            points = points[np.abs(points - self._point).max(axis=1) > _LEAST_RADIUS]
            if not len(points):
                break
            costs, series = simulator.run(points)
            best = costs.argmin()
            length = np.abs(points[best] - self._point).max()
            if costs[best] < math.inf:
                self._adjust_margins(model, points[[best]], series[[best]])
                model = model.corrected(points[best], series[best])
            if costs[best] < self._cost:
                self._point, self._cost = points[best], costs[best]
                self._radius = min(max(self._radius, 1.5 * length), _MOST_RADIUS)
                model = replace(model, point=self._point, series=series[best])
            else:
                self._radius = length / 2
        # A stale Jacobian is as likely as a long step to have been at fault.
        self._radius = max(self._radius, first_radius / 4)
        return model

    def _adjust_margins(self, model: Linearisation, point: Array, series: Array) -> None:
        expected = self._simulator.outcomes(model.predict(point), point)[0, 1:]
        actual = self._simulator.outcomes(series, point)[0, 1:]
        self._margins = np.where(actual > 0, np.fmax(actual - expected, 0), self._margins) / 2


class _TrustRegion:
    """The linearised problem near the model's point. Steps are in units of the radius."""

    def __init__(
        self, model: Linearisation, simulator: _Simulator, radius: float, margins: Array | float
    ) -> None:
        self._model, self._simulator = model, simulator
        self._radius, self._margins = radius, margins
        self._low = np.fmax(-model.point / radius, -1)
        self._high = np.fmin((1 - model.point) / radius, 1)
        self._origin = np.zeros(len(model.point))
        self._known: dict[bytes, Array] = {}
        lengths = np.linalg.norm(self._slopes(self._origin), axis=1)
        self._scales = np.where(lengths > 0, lengths, 1)
        self._scales[1:] *= _CONSTRAINT_UNIT

    def best_point(self) -> Array:
        """Find the least cost within the constraints, or else the point that is nearest to them."""
        basis = self._round_basis()
        first_cost = self._values(self._origin)[0]

        def cost(u: Array) -> float:
            return float(np.fmin((self._values(basis @ u)[0] - first_cost) / self._scales[0], 1e6))

        def slack(u: Array) -> Array:
            step = basis @ u
            return np.concatenate([step - self._low, self._high - step, -self._excess(step)])

        def slack_slopes(u: Array) -> Array:
            return np.vstack([basis, -basis, -self._scaled_slopes(basis @ u)[1:] @ basis])

        solution = minimize(
            cost,
            self._origin,
            jac=lambda u: self._scaled_slopes(basis @ u)[0] @ basis,
            method="SLSQP",
            constraints={"type": "ineq", "fun": slack, "jac": slack_slopes},
            options={"maxiter": _MOST_ITERATIONS, "ftol": _PRECISION},
        )
        step = np.nan_to_num(basis @ solution.x).clip(self._low, self._high)
        if (self._excess(step) > _MARGIN).any():
            bounds = Bounds(self._low, self._high)
            step = minimize(self._violation, step, jac=True, bounds=bounds, tol=1e-12).x
        return np.asarray((self._model.point + self._radius * step).clip(0, 1))

    def _round_basis(self) -> Array:
        """Find axes along which the cost curves about alike, as SLSQP assumes at first.

        Most scores curve as the sum of squares does, but for a factor.
        """
        jacobian = self._model.jacobian
        slope = self._scaled_slopes(self._origin)[0]
        squares, axes = np.linalg.eigh(jacobian @ jacobian.T)
        probe = _PROBE * slope
        behind, here, ahead = self._outcomes(np.outer([-1, 0, 1], probe))[:, 0] / self._scales[0]
        with np.errstate(all="ignore"):
            curvatures = squares * (behind - 2 * here + ahead) / np.square(probe @ jacobian).sum()
        return np.asarray(axes / np.sqrt(np.nan_to_num(curvatures, posinf=0).clip(0) + _FLATTEST))

    def _outcomes(self, steps: Array) -> Array:
        key = steps.tobytes()
        if key not in self._known:
            points = self._model.point + self._radius * steps
            self._known[key] = self._simulator.outcomes(self._model.predict(points), points)
        return self._known[key]

    def _values(self, step: Array) -> Array:
        return np.asarray(self._outcomes(step[np.newaxis])[0])

    def _slopes(self, step: Array) -> Array:
        inwards = np.where(step < (self._low + self._high) / 2, _SLOPE_STEP, -_SLOPE_STEP)
        ahead = self._outcomes(step + np.diag(inwards))
        return np.asarray(np.nan_to_num((ahead - self._values(step)).T / inwards))

    def _scaled_slopes(self, step: Array) -> Array:
        return np.asarray(self._slopes(step) / self._scales[:, np.newaxis])

    def _excess(self, step: Array) -> Array:
        return np.asarray((self._values(step)[1:] + self._margins) / self._scales[1:] + _MARGIN)

    def _violation(self, step: Array) -> tuple[float, Array]:
        broken = np.fmax(self._excess(step), 0)
        return float(broken @ broken), 2 * broken @ self._scaled_slopes(step)[1:]
