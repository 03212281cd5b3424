"""A search on few evaluations, guided by a surrogate model: Regis and Shoemaker's DYCORS."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from toolkit import Array

from .restarts import INFEASIBLE, Restarting, UnitCube

_TRUST = (0.3, 0.5, 0.8, 0.95)
"""In turn, the weight of the model's prediction against that of the distance from known points."""
_CANDIDATES = 500
_FIRST_STEP, _LAST_STEP = 0.25, 0.025
_SMOOTHING = 1e-6


@dataclass(frozen=True, kw_only=True)
class Surrogate(Restarting):
    """Fits radial basis functions to the trials so far, and tries where they promise most."""

    name = "surrogate"

    trials: int = 200
    """The most in one run, since the time to fit grows with their cube."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("trials", 4, 5_000)

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        trials = int(min(self.trials, cube.search.budget))
        SurrogateRun(cube, start, trials).extend(trials)


class SurrogateRun:
    """The points that one run has tried, of which the first are spread over the whole space."""

    def __init__(self, cube: UnitCube, start: Array, trials: int) -> None:
        self._cube = cube
        self._least_step = np.where(cube.levels, 0.7 / np.maximum(cube.levels, 1), 0)  # of integers
        self._first = cube.whole_batches(min(2 * cube.dimensions + 2, max(trials // 4, 2)))
        self._points = cube.snap(np.vstack([start, cube.latin_hypercube(self._first)]))
        self._costs = cube.costs(self._points)

    def extend(self, trials: int) -> None:
        """Go on until it has this many points, looking ever closer to the best."""
        while len(self._points) < trials:
            done = (len(self._points) - self._first) / (trials - self._first)
            chosen = self._choose(self._candidates(done))
            self._points = np.vstack([self._points, chosen])
            self._costs = np.append(self._costs, self._cube.costs(chosen))

    def _candidates(self, done: float) -> Array:
        """Move some genes of the best point: fewer, and less far, as the run goes on."""
        cube, n = self._cube, self._cube.dimensions
        moves = cube.rng.random((_CANDIDATES, n)) < (1 - done) * min(1, 20 / n)
        moves[np.arange(_CANDIDATES), cube.rng.integers(n, size=_CANDIDATES)] = True
        step = np.maximum(_FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** done, self._least_step)
        best = self._points[self._costs.argmin()]
        near = cube.rng.normal(best, step, moves.shape).clip(0, 1)
        moved = np.where(cube.unordered, cube.rng.random(moves.shape), near)
        return cube.snap(np.where(moves, moved, best))

    def _choose(self, candidates: Array) -> Array:
        """Pick one for each worker, by its predicted cost and its distance from all other picks."""
        known, unknown = self._features(self._points), self._features(candidates)
        # Capped, so that a few huge costs do not bend the model where the costs are low.
        heights = np.minimum(self._costs, np.median(self._costs))
        if not heights.max() < INFEASIBLE:
            heights = np.sort(self._costs).searchsorted(self._costs)
        predicted = _scaled(_interpolated(known, heights, unknown))
        distances, chosen = cdist(unknown, known).min(axis=1), []
        for turn in range(len(known), len(known) + self._cube.workers):
            trust = _TRUST[turn % len(_TRUST)]
            score = trust * predicted - (1 - trust) * _scaled(distances)
            chosen.append(np.where(distances > 1e-9, score, np.inf).argmin())
            distances = np.minimum(distances, cdist(unknown, unknown[chosen[-1:]])[:, 0])
        return candidates[chosen]

    def _features(self, points: Array) -> Array:
        """Give a choice a column for each option, so that all options are equally far apart."""
        levels, unordered = self._cube.levels, self._cube.unordered
        places = (points * levels).astype(int)
        options = [np.eye(levels[i])[places[:, i]] / 2 for i in np.flatnonzero(unordered)]
        return np.column_stack([points[:, ~unordered], *options])


def _interpolated(known: Array, heights: Array, unknown: Array) -> Array:
    """Fit cubic radial basis functions and a plane. SciPy's refuse fewer points than genes."""
    plane = np.column_stack([np.ones(len(known)), known])
    size = plane.shape[1]
    kernel = cdist(known, known) ** 3 + _SMOOTHING * np.eye(len(known))
    system = np.block([[kernel, plane], [plane.T, -1e-9 * np.eye(size)]])
    weights = np.linalg.solve(system, np.append(heights, np.zeros(size)))
    return np.asarray(cdist(unknown, known) ** 3 @ weights[:-size] + unknown @ weights[1 - size :])


def _scaled(values: Array) -> Array:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))
