"""A search on few trials, each of which is chosen by a Gaussian process of those before it."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController

from toolkit import Array, Optimizer, Problem, Search, Trials, Within

from .acquisition import FrontGuide, Guide, MinimumGuide, Observations
from .restarts import INFEASIBLE, UnitCube

_FEWEST_TO_LEARN_FROM = 3
_DESIGN_WIDTH = 0.8  # of each range: a corner says little about the rest of the space
_DESIGN_CANDIDATES = 5
_BASIN = 0.2  # of a range: a restart is at least this far from each minimum
_FEWEST_ROUNDS = 10  # of the workers: fewer are not worth a restart, or a wait for a repeat
_PATIENCE = 10  # trials for each gene without a gain, beyond those of a few rounds
_CLIFF = 1e4  # times the range of the costs below it
_LARGE = 1e50
_MOST_REPEATS = 100  # suggestions in a row that were all known already


@dataclass(frozen=True, kw_only=True)
class Surrogate(Optimizer):
    """Fits a Gaussian process to the trials so far, and tries where it promises most."""

    name = "surrogate"
    finds_fronts = True

    trials: Annotated[int, Within(4, 5_000)] = 1000
    """The most in a run for one goal. It then starts again elsewhere, as it does on converging."""

    def needs_budget(self, problem: Problem) -> bool:
        return True

    def search(self, search: Search) -> None:
        cube = UnitCube(search)
        if cube.dimensions:
            GuidedSearch(cube, self.trials).extend(math.inf)
        else:
            cube.costs(cube.start)


class GuidedSearch:
    """Submits one point at a time. Earlier, told and open trials count as its own do."""

    def __init__(self, cube: UnitCube, longest_run: int = Surrogate.trials) -> None:
        self._cube, self._search, self._longest_run = cube, cube.search, longest_run
        self._guide = self._new_guide(cube.rng)
        self._design_centre, self._design_width = np.full(cube.dimensions, 0.5), _DESIGN_WIDTH
        self._was_noise_checked = False
        self._visited: list[Array] = []
        """Where earlier runs began and ended."""
        self._forgotten: set[bytes] = set()
        """The genes of earlier runs, which would only lead back to their minima."""
        self._search.spare = self._choose_spare

    def extend(self, count: float) -> None:
        """Submit this many more points, unless no new one can be found."""
        started = repeats = 0
        while count > 0 and repeats < _MOST_REPEATS:
            trials = self._search.trials()
            before, started = started, len(trials.genes) + len(trials.open)
            repeats = repeats + 1 if started == before else 0
            run, failures = self._observe(trials)
            self._search.submit(self._choose(self._guide, trials, run, failures, self._cube.rng))
            if isinstance(self._guide, MinimumGuide) and self._guide.suggestions:
                self._review(self._guide, run, trials.is_noisy)
            count -= 1

    def _restart(self, minimum: Array) -> None:
        """Go on around the best trial that is far from this minimum, and from earlier runs."""
        cube, trials = self._cube, self._search.trials()
        points = cube.points(trials.genes)
        is_far = cdist(points, [*self._visited, minimum], "chebyshev").min(axis=1) > _BASIN
        centre = cube.rng.random(cube.dimensions)
        if is_far.any():
            centre = points[is_far][trials.costs[is_far].argmin()]
        self._visited += [minimum, centre]
        self._design_centre, self._design_width = centre.clip(_BASIN, 1 - _BASIN), 2 * _BASIN
        self._forgotten = {genes.tobytes() for genes in [*trials.genes, *trials.open]}
        self._guide = self._new_guide(cube.rng)
        self._search.recommended = None

    def _new_guide(self, rng: Generator) -> Guide:
        if self._search.problem.goals > 1:
            return FrontGuide(self._cube, rng)
        return MinimumGuide(self._cube, rng)

    def _review(self, guide: MinimumGuide, run: Observations, is_noisy: bool) -> None:
        """Recommend the model's best, look for noise if it suspects some, or start again."""
        search, cube, size = self._search, self._cube, len(run.points)
        if not self._forgotten:
            search.recommended = cube.genes(guide.likeliest_best)[0]
        if is_noisy:  # which made an earlier run look finished
            self._forgotten = set()
            return
        if 0 <= search.budget - search.evaluations < _FEWEST_ROUNDS * cube.workers:
            return
        if guide.suspects_noise and not self._was_noise_checked and size > 4 * cube.dimensions:
            self._was_noise_checked = True
            search.check_noise()
            return
        patience = _PATIENCE * (cube.dimensions + 2) + 3 * cube.workers
        has_stalled = min(size - run.ranking[0], guide.suggestions) > patience
        if guide.has_converged or has_stalled or guide.suggestions >= self._longest_run:
            self._restart(guide.best)

    def _choose_spare(self, trials: Trials, rng: Generator) -> Array:
        return self._choose(self._new_guide(rng), trials, *self._observe(trials), rng)

    def _choose(
        self, guide: Guide, trials: Trials, run: Observations, failures: Array, rng: Generator
    ) -> Array:
        """Give the genes of the next trial: from a small design at first, and then the model's."""
        cube, started = self._cube, np.vstack([trials.genes, trials.open])
        known = cube.points(started)
        if not len(known):
            return np.asarray(cube.genes(cube.start)[0])
        centre, width = self._design_centre, self._design_width
        if self._is_remembered(started).sum() >= cube.dimensions + 2:
            if len(run.points) >= _FEWEST_TO_LEARN_FROM:
                guide.is_noisy = trials.is_noisy
                with _blas().limit(limits=1):  # or the sums would vary with the cores
                    point = guide.suggest(run, cube.points(trials.open), failures)
                if cdist(cube.snap(point), known).min() > 0:
                    return np.asarray(cube.genes(point)[0])
            if len(run.points) >= _FEWEST_TO_LEARN_FROM or not len(trials.open):
                centre, width = np.full(cube.dimensions, 0.5), 1.0  # all near is known, or failed
            if 0 < len(run.points) < _FEWEST_TO_LEARN_FROM and not len(trials.open):
                centre, width = run.points[0], rng.random() ** 2  # keep near a rare success
        draws = rng.random((_DESIGN_CANDIDATES, cube.dimensions))
        near = (centre + width * (draws - 0.5)).clip(0, 1)
        candidates = cube.snap(np.where(cube.unordered, draws, near))
        return np.asarray(cube.genes(candidates[cdist(candidates, known).min(axis=1).argmax()])[0])

    def _observe(self, trials: Trials) -> tuple[Observations, Array]:
        """Give this run's trials to learn from, and the points of all those that failed."""
        goals = trials.objectives.reshape(len(trials.genes), self._search.problem.goals).T
        costs = np.column_stack([_costs_to_model(goal) for goal in goals])
        excesses = trials.constraints  # one of minus infinity is met, and is no failure
        safest = excesses.min(axis=0, where=np.isfinite(excesses), initial=-1)
        seen = Observations(self._cube.points(trials.genes), costs, np.maximum(excesses, safest))
        is_known = np.isfinite(costs).all(axis=1) | (excesses > 0).any(axis=1)
        is_known &= np.isfinite(seen.constraints).all(axis=1)
        return seen.take(is_known & self._is_remembered(trials.genes)), seen.points[~is_known]

    def _is_remembered(self, population: Array) -> Array:
        if not self._forgotten:
            return np.ones(len(population), bool)
        return np.array([genes.tobytes() not in self._forgotten for genes in population], bool)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _costs_to_model(costs: Array) -> Array:
    """Scale huge costs down, and make a penalty infinite, as no smooth model fits its cliff."""
    is_valid = np.isfinite(costs)
    if not is_valid.any():
        return costs
    costs = costs / max(1, abs(costs[is_valid].min()) / _LARGE)
    is_valid &= costs < INFEASIBLE
    valid = costs[is_valid]
    is_low = valid <= (valid.min() + valid.max()) / 2
    low, high = valid[is_low], valid[~is_low]
    if len(high) and 0 < _CLIFF * np.ptp(low) < high.min() - low.max():
        is_valid &= costs <= low.max()
    return np.where(is_valid, costs, np.inf)
