"""The search of bits, choices and permutations, alone or beside real parameters."""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from toolkit import Array

from .cma import IpopCma
from .large_scale import MANY_GENES, LargeRun
from .restarts import INFEASIBLE, MOST_DOUBLINGS, Restarting, Slsqp, UnitCube

Move = Callable[[Array], None]
"""Changes a point's genes in place."""

_PATIENCE, _COOLING = 2, 30  # moves, for each neighbour of a point
_ROUNDS = 60  # more moves for each gene before annealing, as on a plateau few of them gain
_FIRST_ACCEPTANCE, _LAST_ACCEPTANCE = 0.2, 0.02  # the share of uphill moves that are taken
_STEPS_AT_A_TEMPERATURE = 50
_REPEATS_TO_WIDEN, _MOST_WIDENINGS = 8, 3
_MOST_REPEATS = 5_000  # beside reals, every option may be known while the search goes on

_MEMORY = 0.995  # of each kind of move's successes
_LEAST_SHARE = 0.03  # of the best kind's
_LEVELS_OF_A_REAL, _NEIGHBOURS_OF_A_NUMBER = 256, 8

_FEW_NEIGHBOURS, _RIVALS = 60, 4
_SHORT_DESCENT, _FULL_DESCENT = 6, 40  # evaluations, for each real gene
_TOLERANCE = 1e-3


@dataclass(frozen=True, kw_only=True)
class Discrete(Restarting):
    """Anneals bits, choices and permutations, in turn with descents on any real parameters."""

    name = "discrete"

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        (genes,) = cube.search.problem.snap(cube.genes(start))
        effort = 2 ** min(restart, MOST_DOUBLINGS)
        if cube.levels.all() or not cube.levels.any():
            Walk(Moves(cube, with_reals=True), genes).search(effort, _evaluations_left(cube))
            return
        best = _search_in_turn(Moves(cube, with_reals=False), genes, effort)
        if restart % 2 or not best.is_smooth:  # the reals may have a better basin
            reals = UnitCube(cube.search, held=cube.genes(cube.best)[0])
            if reals.dimensions > MANY_GENES:
                LargeRun(reals, reals.start).evolve(1)
            elif not best.is_smooth and cube.search.check_noise():
                IpopCma().run_in_noise(reals, reals.start)
            else:
                IpopCma().run(reals, reals.start, restart // 2)


def _evaluations_left(cube: UnitCube) -> float:
    """Count those of the plan, or as many again if the search has outlasted it."""
    search = cube.search
    return search.budget - search.evaluations % search.budget


class Moves:
    """Small changes to a point. Each kind is drawn by how often it has lately succeeded."""

    def __init__(self, cube: UnitCube, with_reals: bool) -> None:
        self.cube, problem = cube, cube.search.problem
        self.random = random.Random(int(cube.rng.integers(2**63)))  # faster for single draws
        self._levels = np.where(problem.levels, problem.levels, _LEVELS_OF_A_REAL)
        self._unordered = problem.unordered
        self._first, self._last = problem.snap(np.array([problem.lower, problem.upper]))
        is_single = (problem.lower < problem.upper) & (with_reals | (problem.levels > 0))
        self._is_movable = is_single.copy()
        self._kinds: list[Move] = []
        self.neighbours = 0
        """About how many points are one move away."""
        for places in problem.permutations:
            is_single[places] = False
            pairs = math.comb(places.stop - places.start, 2)
            if pairs:
                moves = self._reverse, self._swap, self._shift
                self._kinds += [partial(move, places) for move in moves]
                self.neighbours += pairs
        self.singles, self._turn = cube.rng.permutation(np.flatnonzero(is_single)).tolist(), 0
        self.of_one_parameter = self._kinds + [partial(self._change, i) for i in self.singles]
        if self.singles:
            self._kinds += [self._change_next, self._change_several]
            others = self._levels - 1
            others = np.where(self._unordered, others, np.minimum(others, _NEIGHBOURS_OF_A_NUMBER))
            self.neighbours += int(others[is_single].sum())
        self._successes = dict.fromkeys(self._kinds, 1.0)
        self._tries = dict.fromkeys(self._kinds, 1.0)

    def draw(self, count: int) -> list[Move]:
        rates = [self._successes[kind] / self._tries[kind] for kind in self._kinds]
        least = _LEAST_SHARE * max(rates)
        return self.random.choices(self._kinds, [max(rate, least) for rate in rates], k=count)

    def learn(self, kind: Move, has_succeeded: bool) -> None:
        # A little credit for a failure evens the shares out while nothing succeeds.
        self._successes[kind] = _MEMORY * self._successes[kind] + max(has_succeeded, 1e-3)
        self._tries[kind] = _MEMORY * self._tries[kind] + 1

    def apply(self, moves: list[Move], genes: Array, times: int = 1) -> Array:
        """Make a point of each move."""
        points = np.tile(genes, (len(moves), 1))
        for move, point in zip(moves, points, strict=True):
            for _ in range(times):
                move(point)
        return self.cube.search.problem.snap(points)

    def anywhere(self, genes: Array, count: int) -> Array:
        problem = self.cube.search.problem
        drawn = self.cube.rng.uniform(problem.lower, problem.upper, (count, len(genes)))
        return problem.snap(np.where(self._is_movable, drawn, genes))

    def _heavy_tailed(self, least: int, most: int) -> int:
        return min(int(least * self.random.paretovariate(1)), most)

    def _change_next(self, genes: Array) -> None:
        """Take the genes in turn, since random draws would return to some before trying all."""
        self._turn += 1
        self._change(self.singles[self._turn % len(self.singles)], genes)

    def _change_several(self, genes: Array) -> None:
        count = min(1 + self._heavy_tailed(1, len(self.singles) // 2 + 1), len(self.singles))
        for place in self.random.sample(self.singles, count):
            self._change(place, genes)

    def _change(self, place: int, genes: Array) -> None:
        levels, first, last = int(self._levels[place]), self._first[place], self._last[place]
        if levels == 2:
            genes[place] = first if genes[place] == last else last
        elif self._unordered[place]:
            genes[place] = (genes[place] + self.random.randrange(1, levels)) % levels
        else:  # a number, with steps of every scale
            step = (last - first) / (levels - 1) * (levels / 2) ** self.random.random()
            step *= self.random.choice([-1, 1])
            is_inside = first <= genes[place] + step <= last
            genes[place] = min(max(genes[place] + (step if is_inside else -step), first), last)

    def _two_places(self, places: slice) -> list[int]:
        return sorted(self.random.sample(range(places.start, places.stop), 2))

    def _reverse(self, places: slice, genes: Array) -> None:
        left, right = self._two_places(places)
        genes[left : right + 1] = genes[left : right + 1][::-1]

    def _swap(self, places: slice, genes: Array) -> None:
        left, right = self._two_places(places)
        genes[left], genes[right] = genes[right], genes[left]

    def _shift(self, places: slice, genes: Array) -> None:
        """Move an item, or a few neighbours, to another place."""
        left, right = self._two_places(places)
        cut = self._heavy_tailed(1, right - left) * self.random.choice([-1, 1])
        stretch = genes[left : right + 1]
        stretch[:] = np.concatenate([stretch[cut:], stretch[:cut]])


class Walk:
    """One point, which takes each move that is no worse, and while it anneals some that are."""

    def __init__(self, moves: Moves, genes: Array) -> None:
        self._moves, self._search = moves, moves.cube.search
        self._genes = self.best = genes
        self._cost = self.best_cost = float(self._search.evaluate(genes)[0])
        self._rises: deque[float] = deque(maxlen=100)
        self._repeats = 0

    def search(self, effort: int, evaluations: float) -> None:
        """Descend, anneal for a time in proportion to `effort`, and descend from the best point."""
        end, neighbours = self._search.evaluations + evaluations, self._moves.neighbours
        self.descend(end, extra_patience=_ROUNDS * len(self._moves.singles))
        length = _COOLING * neighbours * effort
        left = end - self._search.evaluations - neighbours
        self._anneal(left if left < 2 * length else length)
        self._genes, self._cost = self.best, self.best_cost
        self.descend(end)

    def descend(self, end: float, extra_patience: int = 0) -> None:
        """Go downhill, until no neighbour seems better or the search has made `end` evaluations."""
        failures, patience = 0, _PATIENCE * self._moves.neighbours + extra_patience
        while failures < patience and self._search.evaluations < end:
            before = self._cost
            moves = self._step(temperature=0)
            failures = 0 if self._cost < before else failures + moves

    def _anneal(self, length: float) -> None:
        first = self._search.evaluations
        while (
            self._rises
            and self._search.evaluations < first + length
            and self._repeats < _MOST_REPEATS
        ):
            done = (self._search.evaluations - first) / length
            acceptance = _FIRST_ACCEPTANCE * (_LAST_ACCEPTANCE / _FIRST_ACCEPTANCE) ** done
            temperature = _temperature(np.array(self._rises), acceptance)
            moves = 0
            while moves < _STEPS_AT_A_TEMPERATURE:
                moves += self._step(temperature)

    def _step(self, temperature: float) -> int:
        """Try a move for each worker, or longer ones where all is known. Count the points."""
        moves, search = self._moves, self._search
        evaluations, widenings = search.evaluations, self._repeats // _REPEATS_TO_WIDEN
        if widenings <= _MOST_WIDENINGS:
            kinds = moves.draw(moves.cube.workers)
            points = moves.apply(kinds, self._genes, times=1 + widenings)
        else:  # the space is nearly exhausted
            kinds, points = [], moves.anywhere(self._genes, count=widenings)
        costs = search.evaluate(points).tolist()
        is_new = search.evaluations > evaluations
        self._repeats = self._repeats // 2 if is_new else self._repeats + len(points)
        for kind, cost in zip(kinds, costs, strict=False):
            if is_new:
                moves.learn(kind, cost < self._cost)
            if self._cost < cost < INFEASIBLE:
                self._rises.append(cost - self._cost)
        cost = min(costs)
        if cost <= self._cost + temperature * moves.random.expovariate(1):
            self._genes, self._cost = points[costs.index(cost)], cost
        if self._cost <= self.best_cost:
            self.best, self.best_cost = self._genes, self._cost
        return len(points)


def _temperature(rises: Array, acceptance: float) -> float:
    """Find that at which this share of the uphill moves would be taken."""
    logs = np.log(rises)  # as those of a probability may span every scale of a float
    candidates = np.linspace(logs.min() - math.log(10), logs.max(), 60)
    ratios = np.exp((logs - candidates[:, np.newaxis]).clip(max=10))
    return float(np.interp(acceptance, np.exp(-ratios).mean(axis=1), np.exp(candidates)))


# Beside real parameters.


class _Optimum(NamedTuple):
    cost: float
    genes: Array
    is_smooth: bool


_by_cost = attrgetter("cost")


def _search_in_turn(moves: Moves, genes: Array, effort: int) -> _Optimum:
    """Search the discrete genes and the real ones in turn, while that gains."""
    cube, best = moves.cube, _Optimum(math.inf, genes, is_smooth=False)
    has_few_neighbours, is_smooth = moves.neighbours <= _FEW_NEIGHBOURS, False
    while True:
        before, walk, turn = best, Walk(moves, best.genes), _evaluations_left(cube) / 3
        if has_few_neighbours or before.cost == math.inf:
            walk.descend(cube.search.evaluations + turn)
        else:
            walk.search(effort, turn)
        best = _descend_reals(cube, walk.best, _FULL_DESCENT)
        is_smooth = is_smooth or best.is_smooth  # at a minimum there is no slope to tell by
        is_settled = not walk.best_cost < before.cost
        if is_settled and has_few_neighbours and is_smooth:
            best = _try_rivals(moves, best)
        if not best.cost + _TOLERANCE * abs(best.cost) < before.cost:
            best = _descend_reals(cube, best.genes, _FULL_DESCENT, tolerance=0)
            return best._replace(is_smooth=is_smooth)


def _try_rivals(moves: Moves, best: _Optimum) -> _Optimum:
    """Change each parameter, and descend a little: an option may win once the reals suit it."""
    for move in moves.of_one_parameter:
        rivals = np.unique(moves.apply([move] * moves.neighbours * 2, best.genes), axis=0)
        ranking = moves.cube.search.evaluate(rivals).argsort(kind="stable")
        for genes in rivals[ranking[:_RIVALS]]:
            best = min(best, _descend_reals(moves.cube, genes, _SHORT_DESCENT), key=_by_cost)
    return best


def _descend_reals(
    cube: UnitCube, genes: Array, iterations: int, tolerance: float = _TOLERANCE
) -> _Optimum:
    reals = UnitCube(cube.search, held=genes)
    if reals.dimensions > MANY_GENES:
        run = LargeRun(reals, reals.start)
        run.sweep_axes(0.1)
        return _Optimum(run.cost, reals.genes(run.point)[0], is_smooth=False)
    descent = Slsqp(iterations=iterations, tolerance=tolerance).descend(reals, reals.start)
    return _Optimum(descent.cost, reals.genes(descent.point)[0], bool(descent.step))
