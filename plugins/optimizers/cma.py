"""CMA-ES, on DEAP's strategy."""

from dataclasses import dataclass

import numpy as np
from deap.cma import Strategy

from toolkit import Array, PopulationOptimizer, Problem, State

_SMALLEST_STEP = 1e-12
_WORST_CONDITION = 1e7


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
