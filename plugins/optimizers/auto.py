"""The default search, which uses whatever the problem offers."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from toolkit import Array, ModelProblem, Optimizer, Problem, Search, State

from . import convex
from .cma import Cma
from .gradient import Descent
from .smoothing import SmoothedScore

_MOST_ROWS_FOR_GRADIENTS = 200_000
_WIDTHS = (0.1, 0.03)  # as shares of the outputs' interquartile range
_POLISH_CELLS = 4e10  # rows × genes × evaluations: a few seconds of the kernel
_MOST_GENES_TO_POLISH = 300  # CMA's update is cubic in the genes


@dataclass(frozen=True, kw_only=True)
class Auto(Optimizer):
    """A gradient fit, a climb on the smoothed score, a direct search, and an exact threshold."""

    name = "auto"
    keeps_bounds = False  # when it follows a gradient
    searches_threshold = False

    iterations: int = 70
    """For each gradient stage."""
    polish: int = 200
    """Generations of the direct search."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("iterations", 1)
        self.check_range("polish", 0)

    def search(self, search: Search) -> None:
        problem = cast(ModelProblem, search.problem)
        if "gradient" in problem.offers:
            self._follow_gradients(search, problem)
        elif "members" in problem.offers:
            self._weight_members(search, problem)
        else:
            Cma().search(search)

    def _follow_gradients(self, search: Search, problem: ModelProblem) -> None:
        task = problem.task
        sample = problem.model.problem(task.sample(_MOST_ROWS_FOR_GRADIENTS, search.rng))
        self._fit(search, sample)
        if task.is_event and 0.5 < (typical := _typical_rows(sample.task.X)).mean() < 1:
            # Outliers can turn the gradient fit further from the best rule than a climb can mend.
            self._fit(search, problem.model.problem(sample.task.take(np.flatnonzero(typical))))
        if task.is_event:
            self._climb(search, sample)
        elif getattr(task.objective.fitness, "squared", False):
            return  # the gradient fit was already the true score's
        affordable = _POLISH_CELLS / (len(task.y) * (len(problem.lower) + 20) * Cma.population)
        generations = int(min(self.polish, affordable))
        if generations and len(problem.lower) <= _MOST_GENES_TO_POLISH:
            best = cast(Array, search.best_x)
            polish = _Polish(generations=generations, centre=best)
            polish.evolve(search, polish.start(problem, search.rng))
            search.propose(problem.decode(cast(Array, search.best_x))[0])
        search.stop_reason = "finished"

    def _fit(self, search: Search, problem: ModelProblem) -> None:
        iterations = self.iterations * (2 if problem.task.is_event else 15)
        descent = Descent(search, problem.loss, problem.start(search.rng))
        try:
            descent.run("L-BFGS-B", maxiter=iterations, ftol=1e-10)
        finally:
            search.propose(descent.best)

    def _climb(self, search: Search, sample: ModelProblem) -> None:
        genes = cast(Array, search.best_x)
        for share in _WIDTHS:
            outputs = sample.outputs(genes[:-1])
            spread = np.subtract(*np.percentile(outputs, [75, 25])) or np.ptp(outputs)
            if not spread > 0:
                return
            climb = Descent(search, SmoothedScore(sample, share * spread), genes)
            try:
                climb.run("L-BFGS-B", maxiter=self.iterations, maxfun=2 * self.iterations)
            finally:
                search.propose(climb.best[:-1])
            genes = climb.best

    def _weight_members(self, search: Search, problem: ModelProblem) -> None:
        task, members = problem.task, len(problem.lower)
        search.propose(convex.optimal_weights(task))
        if members == 1 or task.objective.fitness.name in convex.SOLVABLE:
            return
        search.evaluate(np.vstack([np.eye(members), np.full(members, 1 / members)]))
        if generations := int(min(self.polish, 2e8 / (len(task.y) * 16))):
            cma = Cma(generations=generations, population=16)
            cma.evolve(search, cma.start_at(cast(Array, search.best_x)))
        search.stop_reason = "finished"


def _typical_rows(X: Array) -> Array:
    """Those with no value beyond Tukey's outer fences, in any column that has a spread."""
    low, high = np.percentile(X, [25, 75], axis=0)
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return np.asarray(((low - reach <= X) & (high + reach >= X)).all(axis=1))


@dataclass(frozen=True, kw_only=True, eq=False)
class _Polish(Cma):
    """CMA-ES around a good point, without bounds, in steps that scale with each gene."""

    sigma: float = 0.25
    centre: Array

    def start(self, problem: Problem, rng: np.random.Generator) -> State:
        return self.start_at(np.zeros(len(self.centre)))

    def genes(self, points: Array, problem: Problem) -> Array:
        sizes = np.abs(self.centre)
        return np.asarray(self.centre + points * (sizes + np.median(sizes)) / 2)
