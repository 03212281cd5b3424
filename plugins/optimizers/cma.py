"""CMA-ES, on DEAP's strategy."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from deap.cma import Strategy

from toolkit import Array, PopulationOptimizer, Problem, State

from .restarts import Restarting, UnitCube

_SMALLEST_STEP = 1e-12
_WORST_CONDITION = 1e7

_MOST_DOUBLINGS = 8


class _Ranked(list[float]):
    """A point, with the attribute by which DEAP sorts: larger is better."""

    fitness: float


@dataclass(frozen=True, kw_only=True)
class Cma(PopulationOptimizer):
    """The covariance matrix adaptation evolution strategy."""

    name = "cma"

    generations: int | None = 500
    population: int = 32
    sigma: float = 0.2
    """The first step, as a share of each gene's range."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("population", 4, 1_000_000)
        self.check_range("sigma", _SMALLEST_STEP, 1)

    def start(self, problem: Problem, rng: np.random.Generator) -> State:
        if problem.initial is None:
            return self.start_at(rng.uniform(0.25, 0.75, len(problem.lower)))
        ranges = problem.upper - problem.lower
        return self.start_at((problem.initial - problem.lower) / np.where(ranges, ranges, 1))

    def start_at(self, centroid: Array) -> State:
        return {"strategy": vars(Strategy(centroid, self.sigma, lambda_=self.population))}

    def ask(self, state: State, problem: Problem, rng: np.random.Generator) -> Array:
        # Strategy.generate would draw these from NumPy's global generator.
        strategy = state["strategy"]
        normal = rng.standard_normal((self.population, strategy["dim"]))
        state["points"] = strategy["centroid"] + strategy["sigma"] * normal @ strategy["BD"].T
        return self.genes(state["points"], problem)

    def genes(self, points: Array, problem: Problem) -> Array:
        """DEAP ignores bounds, so space is folded into them as if they were mirrors."""
        folded = 1 - np.abs(points % 2 - 1)
        return np.clip(
            problem.lower + (problem.upper - problem.lower) * folded, None, problem.upper
        )

    def tell(self, state: State, population: Array, costs: Array) -> State:
        strategy = Strategy.__new__(Strategy)
        vars(strategy).update(state["strategy"])
        ranked = [_Ranked(point) for point in state["points"].tolist()]
        for point, cost in zip(ranked, costs.tolist(), strict=True):
            point.fitness = -cost
        with np.errstate(invalid="ignore", divide="ignore"):
            strategy.update(ranked)
        if costs.min() == costs.max():  # a plateau is not convergence: look further
            strategy.sigma = min(strategy.sigma * 1.5, 1 / strategy.diagD.max())
        step, condition = strategy.sigma * strategy.diagD.max(), strategy.cond
        moving = step > _SMALLEST_STEP and condition < _WORST_CONDITION
        return {"strategy": vars(strategy), "converged": not moving}


# Active CMA-ES with restarts, each with twice the population (Auger and Hansen's IPOP).


@dataclass(frozen=True, kw_only=True)
class IpopCma(Restarting):
    """Active CMA-ES, restarted with twice the population whenever it converges."""

    name = "ipop-cma"

    population: int | None = None
    """That of the first run. None grows with the number of genes and with the budget."""
    sigma: float = 0.2
    """The first step, as a share of each gene's range."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("population", 4, 1_000_000)
        self.check_range("sigma", 1e-9, 1)

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        n = cube.dimensions
        size = cube.whole_batches(self._first_population(cube) * 2 ** min(restart, _MOST_DOUBLINGS))
        strategy = _ActiveStrategy(start, self.sigma, lambda_=size)
        recent: deque[float] = deque(maxlen=10 + 30 * n // size)
        while strategy.is_moving:
            normal = _mirrored_orthogonal_normal(size, n, cube.rng)
            points = strategy.centroid + strategy.sigma * normal @ strategy.BD.T
            inside = points.clip(0, 1)
            costs = cube.generation(inside)
            # A point outside loses rank by its distance, or the search would drift along a bound.
            outside = np.square((points - inside) / strategy.sigma).sum(axis=1) / strategy.C.trace()
            ranking = (np.sort(costs).searchsorted(costs) / size + outside).argsort(kind="stable")
            strategy.tell(points[ranking], normal[ranking])
            recent.append(float(costs.min()))
            if len(recent) == recent.maxlen and math.isclose(
                min(recent), max(recent), rel_tol=1e-12
            ):
                return

    def _first_population(self, cube: UnitCube) -> int:
        """Enlarge Hansen's usual size up to twofold, where the budget allows a wider look."""
        for_each_gene = cube.search.budget / cube.dimensions
        factor = np.clip(math.sqrt(for_each_gene / 250), 1, 2)
        return self.population or int((4 + 3 * math.log(cube.dimensions)) * factor)


def _mirrored_orthogonal_normal(count: int, n: int, rng: np.random.Generator) -> Array:
    """Draw normal vectors at right angles to each other, and their opposites, to spread evenly."""
    half = math.ceil(count / 2)
    normal = rng.standard_normal((math.ceil(half / n), n, min(half, n)))
    directions, triangle = np.linalg.qr(normal)
    lengths = np.linalg.norm(normal, axis=1) * np.sign(triangle.diagonal(axis1=1, axis2=2))
    vectors = (directions * lengths[:, np.newaxis]).transpose(0, 2, 1).reshape(-1, n)[:half]
    return np.vstack([vectors, -vectors])[:count]


class _Ordered(list[Array]):
    """Points that are in order already, which DEAP would sort by a `fitness` of each."""

    def sort(self, **options: object) -> None:
        pass


class _ActiveStrategy(Strategy):
    """DEAP's strategy, which also learns to avoid the directions of the worst points."""

    C: Array

    @property
    def is_moving(self) -> bool:
        step = self.sigma * self.diagD.max()
        return bool(_SMALLEST_STEP < step < 1e3 and self.cond < _WORST_CONDITION)

    def tell(self, points: Array, normal: Array) -> None:
        """Update from points in order of cost, and the normal vectors that they came from."""
        n, worst, kept = self.dim, normal[self.mu :], 1 - self.ccov1 - self.ccovmu
        weights = np.log(np.arange(self.mu + 1, len(points) + 1) / (self.mu + 0.5))
        effective = weights.sum() ** 2 / (weights @ weights)
        # The three limits of Hansen's tutorial, of which the last keeps C positive definite.
        limits = (
            self.ccovmu + self.ccov1,
            self.ccovmu * (1 + 2 * effective / (self.mueff + 2)),
            kept / n,
        )
        if kept > 1e-9:
            weights *= min(limits) / weights.sum()
            steps = (worst @ self.BD.T).T * np.sqrt(n * weights / np.square(worst).sum(axis=1))
            # Divided by the share of C that DEAP's update keeps.
            self.C = self.C + (weights.sum() * self.C - steps @ steps.T) / kept
        with np.errstate(invalid="ignore", divide="ignore"):
            self.update(_Ordered(points))
