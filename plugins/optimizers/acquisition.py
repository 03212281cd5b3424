"""Where to try next: models of the trials so far, and the point at which they promise most."""

from collections.abc import Callable
from typing import NamedTuple

import moocore
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import erfcx, log_ndtr, ndtr

from toolkit import Array

from .gaussian_process import CostModel, Model
from .restarts import UnitCube

# The time to fit grows with the cube of the trials, so a model takes only some.
_FEWEST_TRIALS, _FEWEST_IN_NOISE, _MOST_TRIALS = 25, 60, 120
_TRIALS_FOR_A_TERM = 2.6  # of the quadratic trend
_TUNINGS = 4  # while a model's trials are replaced once
_CANDIDATES, _ROUNDS, _PARENTS = 100, 3, 5
_SAME = 1e-14
_SMALLEST_SPREAD = 1e-12
_CONVERGED_SPREAD = 1e-9
_FORBIDDEN = 1e30
_MOST_GENES_FOR_NEWTON = 20
_REACH = 1.5  # times the good trials' spread
_DOUBT = 2  # a model that was tuned to the trials that it chose is too sure of itself

_UNIFORM_SPREAD = 0.3
_TRIALS_FOR_A_FRONT = 100
_DISPARITY = 2.0  # high, as these axes are not scaled to the trials
_DIRECTIONS = 64
# A margin leads from the front's worst values to the hypervolume's corner, in units of its range.
# Most trials fill the front in. The others look for more of it, beyond gaps and in doubtful places.
_MARGINS, _FAR_MARGIN = (0.05, 1), 5
_EXPLORING_SHARE, _OPTIMISM = 0.2, 2  # the latter in standard deviations


class Observations(NamedTuple):
    """Points of the unit cube, with a column for each goal and for each constraint.

    The costs may be infinite where a constraint is broken.
    """

    points: Array
    costs: Array
    constraints: Array

    def take(self, rows: Array) -> "Observations":
        return Observations(self.points[rows], self.costs[rows], self.constraints[rows])

    def with_costs(self) -> "Observations":
        """Keep those that have costs. If none has, all count as equal."""
        has_costs = np.asarray(np.isfinite(self.costs).all(axis=1))
        if has_costs.any():
            return self.take(has_costs)
        return self._replace(costs=np.zeros_like(self.costs))

    @property
    def violations(self) -> Array:
        return np.asarray(self.constraints.clip(0).sum(axis=1))

    @property
    def ranking(self) -> Array:
        return np.lexsort([self.costs[:, 0], self.violations])


class Guide:
    """Suggests points. Between calls it keeps its models' hyperparameters."""

    def __init__(self, cube: UnitCube, rng: np.random.Generator) -> None:
        self._cube, self._rng = cube, rng
        self.is_noisy = False
        self._constraints: Model | None = None
        self._tuned_at = 0

    def suggest(self, seen: Observations, open_points: Array, failures: Array) -> Array:
        """Give the next point. The open points count as their predicted values."""
        raise NotImplementedError

    def _features(self, points: Array) -> Array:
        """Give a choice a column for each option, so that all options are equally far apart."""
        levels, unordered = self._cube.levels, self._cube.unordered
        if not unordered.any():
            return points
        places = (points * levels).astype(int)
        options = [places[:, [i]] == np.arange(levels[i]) for i in np.flatnonzero(unordered)]
        return np.column_stack([points[:, ~unordered], *(option / 2 for option in options)])

    def _start_tuning(self, count: int, size: int) -> bool:
        """Tell whether enough of the trials are new to tune the models again, and note it."""
        if count - self._tuned_at < min(count, size) / _TUNINGS:
            return False
        self._tuned_at = count
        return True

    def _fit_constraints(self, seen: Observations, like: Model, should_tune: bool) -> None:
        if not seen.constraints.size:
            return
        if should_tune or self._constraints is None:
            self._constraints = Model(like.centre, like.axes)
        scales = np.abs(seen.constraints).max(axis=0)
        outputs = seen.constraints / np.where(scales, scales, 1)
        self._constraints.fit(self._features(seen.points), outputs)
        if should_tune:
            self._constraints.tune()

    def _log_feasibility(self, features: Array) -> Array:
        if self._constraints is None:
            return np.zeros(len(features))
        means, deviations = self._constraints.predict(features)
        return np.asarray(log_ndtr(-means / deviations).sum(axis=1))

    def _maximise(
        self, score: Callable[[Array], Array], candidates: Array, steps: Array, known: Array
    ) -> Array:
        """Score the candidates, and vary the best few by ever shorter steps."""
        pool, scores = candidates[:0], np.empty(0)
        for turn in range(_ROUNDS + 1):
            if turn:
                parents = pool[self._rng.integers(len(pool), size=_CANDIDATES)]
                candidates = self._vary(parents, steps / 2**turn)
            candidates = candidates.clip(0, 1)
            if self._cube.levels.any():
                candidates = self._cube.snap(candidates)
            is_new = cdist(candidates, known, "sqeuclidean").min(axis=1) > _SAME**2
            pool = np.vstack([pool, candidates])
            scores = np.append(scores, np.where(is_new, score(candidates), -np.inf))
            best = np.argsort(-scores)[:_PARENTS]
            pool, scores = pool[best], scores[best]
        return np.asarray(pool[0])

    def _vary(self, parents: Array, steps: Array) -> Array:
        """Take normal steps of many lengths, and now and then another level of a gene."""
        cube, rng = self._cube, self._rng
        lengths = 10 ** rng.uniform(-1.2, 0, (len(parents), 1))
        moves = lengths * rng.standard_normal(parents.shape) @ steps
        if cube.levels.any():
            jumps = (rng.random(parents.shape) < 1 / cube.dimensions) & (cube.levels > 0)
            to_neighbours = rng.choice([-1, 1], parents.shape) / np.maximum(cube.levels, 1)
            to_options = rng.random(parents.shape) - parents
            moves = np.where(jumps, np.where(cube.unordered, to_options, to_neighbours), moves)
        return np.asarray(parents + moves)


class MinimumGuide(Guide):
    """Models the trials nearest to the best, and suggests by expected improvement.

    It looks as far from the best point as the good trials are spread, and so closes in with them.
    """

    def __init__(self, cube: UnitCube, rng: np.random.Generator) -> None:
        super().__init__(cube, rng)
        self.best = self.likeliest_best = cube.start
        """The best trial, and the best by the model, which takes its place under noise."""
        self.suggestions = 0
        self.has_converged = False
        self._model: CostModel | None = None

    @property
    def suspects_noise(self) -> bool:
        return self._model is not None and self._model.process.noise_share > 1e-4

    def suggest(self, seen: Observations, open_points: Array, failures: Array) -> Array:
        model, near, steps = self._fit(seen)
        self.suggestions += 1
        is_real, to_steps = self._cube.levels == 0, np.linalg.inv(steps)
        radius = np.sqrt(self._cube.dimensions)

        def distances(points: Array) -> Array:
            return np.asarray(np.linalg.norm((points - self.best) * is_real @ to_steps, axis=1))

        pending = self._features(open_points[distances(open_points) < 10 * radius])
        incumbents = np.vstack([self._features(self.best[np.newaxis]), pending])
        is_feasible = self._log_feasibility(incumbents) > np.log(0.5)
        is_feasible[0] = not near.violations.min()
        to_beat = model.means(incumbents)[is_feasible].min(initial=np.inf)
        model.believe(pending)
        if self._constraints:
            self._constraints.believe(pending)

        def score(points: Array) -> Array:
            features = self._features(points)
            scores = self._log_feasibility(features)
            if is_feasible.any():
                means, deviations = model.predict(features)
                scores += _log_expected_improvement(to_beat - means, _DOUBT * deviations)[:, 0]
            is_risky = _is_nearest_to_a_failure(points, seen.points, failures)
            return np.asarray(scores - _FORBIDDEN * (is_risky | (distances(points) > radius)))

        around = self._vary(np.tile(self.best, (_CANDIDATES, 1)), steps)
        candidates = np.vstack([around, self._newton_steps(model, steps[is_real], radius)])
        known = np.vstack([near.points, open_points, failures])
        return self._maximise(score, candidates, steps, known)

    def _fit(self, seen: Observations) -> tuple[CostModel, Observations, Array]:
        """Give the model, its trials, and a row for each principal axis of the best of those."""
        n, model = self._cube.dimensions, self._model
        size = int(
            np.clip(_TRIALS_FOR_A_TERM * (n + 1) * (n + 2) / 2, _FEWEST_TRIALS, _MOST_TRIALS)
        )
        if self.is_noisy:
            size = max(size, _FEWEST_IN_NOISE)
        if model is None or not self.is_noisy:
            self.best = seen.points[seen.ranking[0]]
        offsets = self._features(seen.points) - self._features(self.best[np.newaxis])
        if model:
            offsets = offsets @ model.axes * model.process.relevance
        near = seen.take(np.square(offsets).sum(axis=1).argsort()[:size])
        valued = near.with_costs()
        features, costs = self._features(valued.points), valued.costs[:, 0]

        if model and self.is_noisy:
            model.fit(features, costs)
            near = near._replace(costs=model.means(self._features(near.points)))
        near = near.take(near.ranking)
        self.best = near.points[0]
        ranked = self._features(near.points)

        should_tune = self._start_tuning(len(seen.points), size)
        if should_tune or model is None:
            rivals = [
                CostModel(ranked[0], axes, earlier=model) for axes in self._axes(ranked - ranked[0])
            ]
            model = self._model = min(rivals, key=lambda rival: rival.learn(features, costs))
        model.centre = ranked[0]
        model.fit(features, costs)
        self.likeliest_best = self.best
        if self.suspects_noise:
            predicted = near._replace(costs=model.means(ranked))
            self.likeliest_best = near.points[predicted.ranking[0]]
        self._fit_constraints(near, model, should_tune)
        return model, near, _REACH * self._steps(near)

    def _axes(self, offsets: Array) -> list[Array]:
        """List ways to give features unit spread: as they are, and with the real ones turned."""
        levels = self._cube.levels[~self._cube.unordered]
        least = np.full(offsets.shape[1], _UNIFORM_SPREAD)  # that of options
        least[: len(levels)] = np.where(levels, 0.5 / np.maximum(levels, 1), _SMALLEST_SPREAD)
        weighted = _weighted_by_rank(offsets)
        spreads = np.linalg.norm(weighted, axis=0)
        plain = np.diag(1 / np.maximum(spreads + 1e-3 * spreads.mean(), least))
        real = np.flatnonzero(levels == 0)
        if len(real) < 2 or len(offsets) < 3 * len(real):
            return [plain]
        spreads, directions = _principal_axes(weighted[:, real])
        turned = plain.copy()
        turned[np.ix_(real, real)] = directions.T / spreads
        return [plain, turned]

    def _steps(self, ranked: Observations) -> Array:
        cube, count = self._cube, len(ranked.points)
        weighted = _weighted_by_rank(ranked.points - self.best)
        steps = np.diag(np.linalg.norm(weighted, axis=0) * ~cube.unordered + _SMALLEST_SPREAD)
        real = np.flatnonzero(cube.levels == 0)
        if len(real):
            spreads, directions = _principal_axes(weighted[:, real])
            spreads += spreads.mean() * np.exp(-count / cube.dimensions / 2)  # few span no space
            steps[np.ix_(real, real)] = spreads[:, np.newaxis] * directions
        costs = ranked.costs[: count // 2 + 1, 0]
        is_flat = np.isfinite(costs).all() and np.ptp(costs) <= 1e-12 * abs(costs[0])
        is_shrunk = np.abs(steps).max() < _CONVERGED_SPREAD
        self.has_converged = count >= _FEWEST_TRIALS and bool(is_flat or is_shrunk)
        return steps

    def _newton_steps(self, model: Model, axes: Array, radius: float) -> Array:
        """Give damped Newton steps on the model, which random candidates would only come near."""
        n, step = len(axes), 0.02
        if not 0 < n <= _MOST_GENES_FOR_NEWTON:
            return axes[:0]
        unit, (rows, columns) = np.eye(n), np.triu_indices(n)
        stencil = np.vstack([np.zeros(n), unit, -unit, unit[rows] + unit[columns]])
        heights = model.means(self._features(self.best + step * stencil @ axes))[:, 0]
        ahead, behind, corners = np.split(heights[1:] - heights[0], [n, 2 * n])
        hessian = np.zeros((n, n))
        hessian[columns, rows] = (corners - ahead[rows] - ahead[columns]) / step**2
        curvatures, directions = np.linalg.eigh(hessian)
        slopes = (ahead - behind) / (2 * step) @ directions
        dampings = np.linalg.norm(slopes) / radius * np.logspace(-3, 1, 9) + 1e-100
        moves = slopes / (np.abs(curvatures) + dampings[:, np.newaxis])
        return np.asarray(self.best - moves @ directions.T @ axes)


class FrontGuide(Guide):
    """Models each goal, and suggests by the gain in hypervolume along random directions.

    The hypervolume is the mean, over directions from its corner, of a power of the distance to the
    front (Golovin and Zhang, arXiv 2006.04655).
    """

    def __init__(self, cube: UnitCube, rng: np.random.Generator) -> None:
        super().__init__(cube, rng)
        self._models: list[CostModel] = []

    def suggest(self, seen: Observations, open_points: Array, failures: Array) -> Array:
        self._fit(seen)
        front = seen.take(seen.violations == seen.violations.min()).with_costs()
        front = front.take(moocore.is_nondominated(front.costs))
        ideal, nadir = front.costs.min(axis=0), front.costs.max(axis=0)
        margin, optimism = _FAR_MARGIN, _OPTIMISM
        if self._rng.random() >= _EXPLORING_SHARE:
            margin, optimism = np.exp(self._rng.uniform(*np.log(_MARGINS))), 0
        goals = len(ideal)
        if len(front.costs) <= goals:  # too few to show the front's extent
            nadir = np.maximum(nadir, np.median(seen.with_costs().costs, axis=0))
        ranges = np.where(nadir > ideal, nadir - ideal, 1)
        directions = np.abs(self._rng.standard_normal((goals, 1, _DIRECTIONS)))
        directions /= np.linalg.norm(directions, axis=0)

        def hopes(features: Array) -> Array:
            return np.hstack([model.costs(features, optimism) for model in self._models])

        def lengths(costs: Array) -> Array:
            gaps = (nadir - costs) / ranges + margin
            return np.asarray((gaps.T[:, :, np.newaxis] / directions).min(axis=0))

        reached = lengths(np.vstack([front.costs, hopes(self._features(open_points))])).max(axis=0)

        def score(points: Array) -> Array:
            features = self._features(points)
            scores = self._log_feasibility(features)
            if not front.violations.any():
                hoped = lengths(hopes(features))
                gains = (np.maximum(hoped, reached) ** goals - reached**goals).mean(axis=1)
                # Any gain beats none, and those without rank by how near they come.
                shortfalls = (reached - hoped).min(axis=1)
                scores += np.where(gains > 0, np.log(gains + 1e-20), -50 - 100 * shortfalls)
            is_risky = _is_nearest_to_a_failure(points, seen.points, failures)
            return np.asarray(scores - _FORBIDDEN * is_risky)

        steps = np.diag(_UNIFORM_SPREAD * ~self._cube.unordered)
        known = np.vstack([seen.points, open_points, failures])
        return self._maximise(score, self._offspring(front.points, steps), steps, known)

    def _offspring(self, front: Array, steps: Array) -> Array:
        """Vary points of the front, blend pairs of them, and draw single genes anew."""
        cube, rng = self._cube, self._rng
        parents, mates = front[rng.integers(len(front), size=(2, _CANDIDATES))]
        shares = rng.uniform(-0.25, 1.25, (_CANDIDATES, 1)) * ~cube.unordered
        blends = parents + shares * (mates - parents)
        is_redrawn = rng.random(mates.shape) < 1 / cube.dimensions
        redrawn = np.where(is_redrawn, rng.uniform(-0.1, 1.1, mates.shape), mates)
        return np.vstack([self._vary(parents, steps), blends[::2], redrawn[::2]])

    def _fit(self, seen: Observations) -> None:
        """Fit the latest trials, which correct the last mistakes, and those of the first fronts."""
        count, size = len(seen.points), _TRIALS_FOR_A_FRONT
        should_tune = self._start_tuning(count, 2 * size)
        if count > size:
            ranks = moocore.pareto_rank(np.minimum(seen.costs, 1e300)) + self._rng.random(count)
            ranks[-size // 3 :] = -1
            seen = seen.take(np.lexsort([ranks, (ranks >= 0) & (seen.violations > 0)])[:size])
        valued = seen.with_costs()
        features = self._features(valued.points)
        if not self._models:
            centre = np.full(features.shape[1], 0.5)
            axes = np.eye(len(centre)) / _UNIFORM_SPREAD
            self._models = [CostModel(centre, axes, _DISPARITY) for _ in seen.costs.T]
        for model, costs in zip(self._models, valued.costs.T, strict=True):
            model.centre = features.mean(axis=0)
            if should_tune:
                model.learn(features, costs)
            model.fit(features, costs)
        self._fit_constraints(seen, self._models[0], should_tune)


def _weighted_by_rank(offsets: Array) -> Array:
    """Scale rows that are in order of merit, so that their squares sum to a weighted mean."""
    weights = np.log((len(offsets) + 0.5) / np.arange(1, len(offsets) + 1))
    return np.asarray(offsets * np.sqrt(weights / weights.sum())[:, np.newaxis])


def _principal_axes(offsets: Array) -> tuple[Array, Array]:
    """Give the spreads, none of them 0, and a row for the direction of each."""
    variances, directions = np.linalg.eigh(offsets.T @ offsets)
    spreads = np.sqrt(variances.clip(0))
    return spreads + 1e-5 * spreads.max() + _SMALLEST_SPREAD, directions.T


def _is_nearest_to_a_failure(points: Array, successes: Array, failures: Array) -> Array:
    if not len(failures):
        return np.zeros(len(points), bool)
    return np.asarray(cdist(points, failures).min(axis=1) < cdist(points, successes).min(axis=1))


def _log_expected_improvement(gains: Array, deviations: Array) -> Array:
    """Stay exact far into the tail, where the improvement itself would be rounded to 0."""
    scores = (gains / deviations).clip(-1e12, 1e12)
    below, above = scores.clip(-1e4, 0), scores.clip(0)
    tail = np.log(1 / np.sqrt(2 * np.pi) + below * erfcx(-below / np.sqrt(2)) / 2)
    body = np.log(np.exp(-(above**2) / 2) / np.sqrt(2 * np.pi) + above * ndtr(above))
    return np.asarray(np.log(deviations) + np.where(scores < 0, tail - scores**2 / 2, body))
