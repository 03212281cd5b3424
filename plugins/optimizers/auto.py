"""The default search, which uses whatever the problem offers."""

from dataclasses import dataclass
from typing import Annotated, cast

import numpy as np

from toolkit import Aim, Array, ModelProblem, Optimizer, Problem, Search, State, Within

from .cma import Cma, IpopCma
from .genetic import Nsga2
from .gradient import Climb
from .restarts import (
    DifferentialEvolution,
    Restarting,
    Slsqp,
    Surrogate,
    SurrogateRun,
    UnitCube,
    is_separable,
    search_lines,
)
from .weightings import optimal_weights

_MOST_ROWS_FOR_GRADIENTS = 200_000
_POLISH_CELLS = 4e10  # rows × genes × evaluations: a few seconds of the kernel
_FEWEST_GENERATIONS = 20  # fewer could not improve on a good start
_MOST_GENES_TO_POLISH = 300  # CMA's update is cubic in the genes
_BLEND_ROWS = 5e7  # rows × evaluations, each of which sorts the rows
_BLEND_POPULATION = 16
_FRONT_GENERATIONS = 25  # at least, if a smaller population allows it

# Counts of evaluations, for each gene.
_SMALL_BUDGET, _SURROGATE_FIRST, _FEWEST_TO_DESCEND = 60, 8, 6
_FIRST_DESCENT = 80, 500  # at least and at most
_SHORT_DESCENT, _SHORT_DESCENTS = 30, 60
_MOST_GENES_FOR_A_SURROGATE = 20
_ROUGH_TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True)
class Auto(Optimizer):
    """Chooses its methods by the problem and the budget, and follows a gradient if it can."""

    name = "auto"
    keeps_bounds = False  # when it follows a gradient
    aim = Aim.RANKING
    gives_way = True
    finds_fronts = True

    iterations: Annotated[int, Within(1)] = 70
    """For each stage of the climb."""
    polish: Annotated[int, Within(0)] = 200
    """Generations of the direct search."""
    starts: Annotated[int, Within(1)] = 1
    """For a smooth function: how many rough descents look for the best basin first."""

    def needs_budget(self, problem: Problem) -> bool:
        return not isinstance(problem, ModelProblem) or problem.goals > 1

    def search(self, search: Search) -> None:
        problem = search.problem
        if problem.goals > 1:
            population = int(np.clip(search.budget / _FRONT_GENERATIONS, 12, Nsga2.population))
            Nsga2(population=population, generations=None).search(search)
        elif not isinstance(problem, ModelProblem):
            Portfolio(starts=self.starts).search(search)
        elif "gradient" in problem.offers:
            self._follow_gradients(search, problem)
        elif "members" in problem.offers:
            self._weight_members(search, problem)
        else:
            Cma().configured(evaluations=self.evaluations).search(search)

    def _follow_gradients(self, search: Search, problem: ModelProblem) -> None:
        task, genes = problem.task, len(problem.lower)
        sample = problem.on(task.sample(_MOST_ROWS_FOR_GRADIENTS, search.rng))
        climb = Climb(search, sample, self.iterations)
        try:
            climb.run()
        finally:
            search.propose(climb.parameters)
        if task.objective.fitness.implied_loss == task.target.loss:
            return  # the gradient fit was already the true score's
        affordable = _POLISH_CELLS / (len(task.y) * (genes + 20) * Cma.population)
        if self.polish and affordable >= _FEWEST_GENERATIONS and genes <= _MOST_GENES_TO_POLISH:
            generations = int(min(self.polish, affordable))
            polish = _Polish(generations=generations, centre=cast(Array, search.best_x))
            polish.evolve(search, polish.start(problem, search.rng))
        search.stop_reason = "finished"

    def _weight_members(self, search: Search, problem: ModelProblem) -> None:
        task, members = problem.task, len(problem.lower)
        search.propose(optimal_weights(task))
        if members == 1 or task.objective.fitness.implied_loss:
            return
        search.evaluate(np.vstack([np.eye(members), np.full(members, 1 / members)]))
        generations = int(min(self.polish, _BLEND_ROWS / (len(task.y) * _BLEND_POPULATION)))
        if generations:
            cma = Cma(generations=generations, population=_BLEND_POPULATION)
            cma.evolve(search, cma.start_at(cast(Array, search.best_x)))
        search.stop_reason = "finished"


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


# `auto` for a plain function: several optimizers in turn, in an order that suits the budget.


@dataclass(frozen=True, kw_only=True)
class Portfolio(Restarting):
    """Quick local methods first, and then ever larger populations in turn with short descents."""

    starts: int = 1

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        n = cube.dimensions
        if restart:
            self._descend_from_random_points(cube, cube.search.evaluations + _SHORT_DESCENTS * n)
        elif cube.search.budget <= _SMALL_BUDGET * n and n <= _MOST_GENES_FOR_A_SURROGATE:
            self._spend_a_small_budget(cube, start)
        else:
            if self.starts > 1:
                start = self._best_of_several_descents(cube, start)
            half_the_budget = int(np.clip(cube.search.budget / n / 2, *_FIRST_DESCENT))
            descent = Slsqp(iterations=half_the_budget).descend(cube, start)
            if not descent.step and cube.search.check_noise():
                while True:
                    IpopCma().run_in_noise(cube, start)
                    start = cube.best
            if descent.is_constrained:  # their corners make many minima, which SLSQP finds soonest
                self._descend_from_random_points(cube, half_the_budget * n)
            if cube.workers == 1 and is_separable(cube):  # its batches are too small to share
                search_lines(cube)

        if not restart:
            start = cube.best
        if cube.levels.any():  # CMA-ES stops moving an integer once its steps are below a level
            optimizer = DifferentialEvolution() if restart % 2 else IpopCma()
            optimizer.run(cube, start, restart // 2)
        else:
            IpopCma().run(cube, start, restart)
        Slsqp(iterations=_SHORT_DESCENT).run(cube, cube.best, restart)

    def _spend_a_small_budget(self, cube: UnitCube, start: Array) -> None:
        n, budget = cube.dimensions, int(cube.search.budget)
        surrogate = SurrogateRun(cube, start, budget)
        if budget >= (_SURROGATE_FIRST + _FEWEST_TO_DESCEND) * n:
            surrogate.extend(_SURROGATE_FIRST * n)
            Slsqp().descend(cube, cube.best, steps=[1e-9])  # two trials, if the function is rough
        surrogate.extend(min(budget, Surrogate.trials))

    def _best_of_several_descents(self, cube: UnitCube, start: Array) -> Array:
        local = Slsqp(iterations=max(_FIRST_DESCENT), tolerance=_ROUGH_TOLERANCE)
        for point in [start, *cube.latin_hypercube(self.starts - 1)]:
            if not local.descend(cube, point).step:
                break
        return cube.best

    def _descend_from_random_points(self, cube: UnitCube, end: float) -> None:
        local = Slsqp(iterations=_SHORT_DESCENT)
        while cube.search.evaluations < end:
            if not local.descend(cube, cube.rng.random(cube.dimensions)).step:
                return
