"""CMA-ES: one strategy, run a generation at a time as `cma`, or with restarts as `ipop-cma`."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from deap.cma import Strategy

from toolkit import Array, PopulationOptimizer, Problem, State, Within

from .restarts import INFEASIBLE, MOST_DOUBLINGS, Restarting, UnitCube

_SMALLEST_STEP = 1e-12
_WORST_CONDITION = 1e7
_LONGEST_STEP = 1e3
_FIRST_NOISY_FACTOR = 1.5
_NOISY_GROWTH = 20  # evaluations for each gene: the population grows with the root of their count


class _Ordered(list[Array]):
    """Points that are in order already, which DEAP would sort by a `fitness` of each."""

    def sort(self, **options: object) -> None:
        pass


class _Strategy(Strategy):
    """DEAP's strategy, on arrays and on the search's own generator."""

    C: Array
    sigma: float
    lambda_: int

    @classmethod
    def restore(cls, attributes: State) -> Self:
        strategy = cls.__new__(cls)
        strategy.__dict__ = dict(attributes)
        return strategy

    @property
    def longest_step(self) -> float:
        return self.sigma * self.diagD.max()

    @property
    def is_moving(self) -> bool:
        return bool(self.longest_step > _SMALLEST_STEP and self.cond < _WORST_CONDITION)

    def points(self, normal: Array) -> Array:
        """Make a point of each standard normal vector. `generate` would draw from a global."""
        return self.centroid + self.sigma * normal @ self.BD.T

    def tell(self, points: Array) -> None:
        """Update from points in order of cost."""
        with np.errstate(invalid="ignore", divide="ignore"):
            self.update(_Ordered(points))

    def avoid(self, worst: Array) -> None:
        """The active update, before `tell`: shrink along the worse points' normal vectors."""
        n, kept = self.dim, 1 - self.ccov1 - self.ccovmu
        if kept <= 1e-9:
            return
        weights = np.log(np.arange(self.mu + 1, self.lambda_ + 1) / (self.mu + 0.5))
        effective = weights.sum() ** 2 / (weights @ weights)
        # The three limits of Hansen's tutorial, of which the last keeps C positive definite.
        limits = (
            self.ccovmu + self.ccov1,
            self.ccovmu * (1 + 2 * effective / (self.mueff + 2)),
            kept / n,
        )
        weights *= min(limits) / weights.sum()
        steps = (worst @ self.BD.T).T * np.sqrt(n * weights / np.square(worst).sum(axis=1))
        # Divided by the share of C that DEAP's update keeps.
        self.C = self.C + (weights.sum() * self.C - steps @ steps.T) / kept


@dataclass(frozen=True, kw_only=True)
class Cma(PopulationOptimizer):
    """The covariance matrix adaptation evolution strategy."""

    name = "cma"

    generations: int | None = 500
    population: Annotated[int, Within(4, 1_000_000)] = 32
    sigma: Annotated[float, Within(_SMALLEST_STEP, 1)] = 0.2
    """The first step, as a share of each gene's range."""

    def start(self, problem: Problem, rng: np.random.Generator) -> State:
        if problem.initial is None:
            return self.start_at(rng.uniform(0.25, 0.75, len(problem.lower)))
        ranges = problem.upper - problem.lower
        return self.start_at((problem.initial - problem.lower) / np.where(ranges, ranges, 1))

    def start_at(self, centroid: Array) -> State:
        return {"strategy": vars(_Strategy(centroid, self.sigma, lambda_=self.population))}

    def ask(self, state: State, problem: Problem, rng: np.random.Generator) -> Array:
        strategy = _Strategy.restore(state["strategy"])
        state["points"] = strategy.points(rng.standard_normal((self.population, strategy.dim)))
        return self.genes(state["points"], problem)

    def genes(self, points: Array, problem: Problem) -> Array:
        """DEAP ignores bounds, so space is folded into them as if they were mirrors."""
        folded = 1 - np.abs(points % 2 - 1)
        return np.clip(
            problem.lower + (problem.upper - problem.lower) * folded, None, problem.upper
        )

    def tell(self, state: State, population: Array, costs: Array) -> State:
        strategy = _Strategy.restore(state["strategy"])
        strategy.tell(state["points"][costs.argsort(kind="stable")])
        if costs.min() == costs.max():  # a plateau is not convergence: look further
            strategy.sigma = min(strategy.sigma * 1.5, 1 / strategy.diagD.max())
        return {"strategy": vars(strategy), "converged": not strategy.is_moving}


@dataclass(frozen=True, kw_only=True)
class IpopCma(Restarting):
    """Active CMA-ES, restarted with twice the population whenever it converges.

    This is Auger and Hansen's IPOP.
    """

    name = "ipop-cma"

    population: Annotated[int, Within(4, 1_000_000)] | None = None
    """That of the first run. None grows with the number of genes and with the budget."""
    sigma: Annotated[float, Within(1e-9, 1)] = 0.2
    """The first step, as a share of each gene's range."""

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        n = cube.dimensions
        size = cube.whole_batches(self._first_population(cube) * 2 ** min(restart, MOST_DOUBLINGS))
        strategy = _Strategy(start, self.sigma, lambda_=size)
        recent: deque[float] = deque(maxlen=10 + 30 * n // size)
        while strategy.is_moving and strategy.longest_step < _LONGEST_STEP:
            recent.append(float(_advance(strategy, cube).min()))
            is_flat = math.isclose(min(recent), max(recent), rel_tol=1e-12)
            if is_flat and len(recent) == recent.maxlen:
                return

    def run_in_noise(self, cube: UnitCube, start: Array) -> None:
        """Average the noise out over a population that grows, and recommend its centre."""
        search, first = cube.search, self._first_population(cube) * _FIRST_NOISY_FACTOR
        strategy = _Strategy(start, self.sigma)
        while strategy.is_moving and strategy.longest_step < _LONGEST_STEP:
            growth = math.sqrt(1 + search.evaluations / cube.dimensions / _NOISY_GROWTH)
            strategy.lambda_ = cube.whole_batches(first * growth)
            strategy.computeParams({})
            costs = _advance(strategy, cube)
            is_safe = np.median(costs) < INFEASIBLE  # or else the centre may break a constraint
            search.recommended = cube.genes(strategy.centroid)[0] if is_safe else None

    def _first_population(self, cube: UnitCube) -> int:
        """Enlarge Hansen's usual size up to twofold, where the budget allows a wider look."""
        for_each_gene = cube.search.budget / cube.dimensions
        factor = np.clip(math.sqrt(for_each_gene / 250), 1, 2)
        return self.population or int((4 + 3 * math.log(cube.dimensions)) * factor)


def _advance(strategy: _Strategy, cube: UnitCube) -> Array:
    """Make one generation with the active update, and give its costs."""
    size = strategy.lambda_
    normal = _mirrored_orthogonal_normal(size, cube.dimensions, cube.rng)
    points = strategy.points(normal)
    inside = points.clip(0, 1)
    costs = cube.generation(inside)
    # A point outside loses rank by its distance, or the search would drift along a bound.
    outside = np.square((points - inside) / strategy.sigma).sum(axis=1) / strategy.C.trace()
    ranking = (np.sort(costs).searchsorted(costs) / size + outside).argsort(kind="stable")
    strategy.avoid(normal[ranking[strategy.mu :]])
    strategy.tell(points[ranking])
    return costs


def _mirrored_orthogonal_normal(count: int, n: int, rng: np.random.Generator) -> Array:
    """Draw normal vectors at right angles to each other, and their opposites, to spread evenly."""
    half = math.ceil(count / 2)
    normal = rng.standard_normal((math.ceil(half / n), n, min(half, n)))
    directions, triangle = np.linalg.qr(normal)
    lengths = np.linalg.norm(normal, axis=1) * np.sign(triangle.diagonal(axis1=1, axis2=2))
    vectors = (directions * lengths[:, np.newaxis]).transpose(0, 2, 1).reshape(-1, n)[:half]
    return np.vstack([vectors, -vectors])[:count]
