"""The default search, which uses whatever the problem offers."""

from dataclasses import dataclass
from typing import Annotated, cast

import numpy as np

from toolkit import Aim, Array, ModelProblem, Optimizer, Problem, Search, State, Within

from .cma import Cma, IpopCma
from .discrete import Discrete
from .genetic import Nsga2
from .gradient import Climb
from .large_scale import MANY_GENES, LargeScale
from .restarts import (
    DifferentialEvolution,
    Restarting,
    Slsqp,
    UnitCube,
    is_separable,
    search_lines,
)
from .surrogate import GuidedSearch
from .weightings import optimal_weights

_MOST_ROWS_FOR_GRADIENTS = 200_000
_POLISH_CELLS = 4e10  # rows × genes × evaluations: a few seconds of the kernel
_FEWEST_GENERATIONS = 20  # fewer could not improve on a good start
_MOST_GENES_TO_POLISH = 300  # CMA's update is cubic in the genes
_BLEND_ROWS = 5e7  # rows × evaluations, each of which sorts the rows
_BLEND_POPULATION = 16
_FRONT_GENERATIONS = 25  # at least, if a smaller population allows it

# What a Gaussian process is used for.
_MOST_GENES, _MOST_GENES_FOR_A_FRONT, _MOST_OPTIONS = 20, 40, 100
_FEW_ROUNDS, _FEW_BATCHES = 100, 8
_FEW_TRIALS, _SHORT_FRONT, _MOST_GUIDED = 300, 1000, 2000

# Counts of evaluations, for each gene.
_SHORT_ROUNDS, _GUIDED_FIRST = 60, 10
_DEFAULT_BUDGET = 1000
_FIRST_DESCENT = 80, 500  # at least and at most
_SHORT_DESCENT = 30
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
            _find_front(search)
        elif not isinstance(problem, ModelProblem):
            self._for_a_function(search).search(search)
        elif "gradient" in problem.offers:
            self._follow_gradients(search, problem)
        elif "members" in problem.offers:
            self._weight_members(search, problem)
        else:
            Cma().configured(evaluations=self.evaluations).search(search)

    def _for_a_function(self, search: Search) -> Optimizer:
        problem, levels = search.problem, search.problem.levels
        if len(levels) > MANY_GENES:
            return Discrete() if levels.max() > 1 else LargeScale()
        is_discrete = levels.max() == 2 or problem.unordered[levels > 1].any()
        suits_a_model = _is_short(search) and (search.budget <= _FEW_TRIALS or not levels.all())
        if problem.permutations or (is_discrete and not suits_a_model):
            return Discrete()
        return Portfolio(starts=self.starts)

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


def _is_short(search: Search) -> bool:
    """Tell whether trials are so few that each is worth the milliseconds of a Gaussian process."""
    problem = search.problem
    n = int((problem.lower < problem.upper).sum())
    if not n or problem.permutations or problem.levels[problem.unordered].sum() > _MOST_OPTIONS:
        return False
    if search.budget >= _DEFAULT_BUDGET * n:  # nothing then says that the function is costly
        return False
    if problem.goals > 1:
        return n <= _MOST_GENES_FOR_A_FRONT and search.budget <= _SHORT_FRONT
    trials = max(_SHORT_ROUNDS * n, _FEW_ROUNDS) * problem.plan.workers
    return n <= _MOST_GENES and search.budget <= min(trials, _MOST_GUIDED)


def _find_front(search: Search) -> None:
    problem = search.problem
    population = int(np.clip(search.budget / _FRONT_GENERATIONS, 12, Nsga2.population))
    nsga2 = Nsga2(population=population, generations=None)
    if isinstance(problem, ModelProblem) or not _is_short(search):
        nsga2.search(search)
        return
    guided = max(_FEW_TRIALS, _FEW_BATCHES * problem.plan.workers)
    GuidedSearch(UnitCube(search)).extend(guided)
    search.wait()
    search.spare, trials = None, search.trials()
    nsga2.evolve(search, nsga2.tell({}, trials.genes, trials.costs))


@dataclass(frozen=True, kw_only=True)
class Portfolio(Restarting):
    """A model or a descent first, and then ever larger populations, each polished by a descent."""

    starts: int = 1

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        if not restart:
            if _is_short(cube.search):
                self._begin_with_a_model(cube)
            else:
                self._begin_with_a_descent(cube, start)
            start = cube.best

        if cube.levels.any():  # CMA-ES stops moving an integer once its steps are below a level
            optimizer = DifferentialEvolution() if restart % 2 else IpopCma()
            optimizer.run(cube, start, restart // 2)
        else:
            IpopCma().run(cube, start, restart)
        Slsqp(iterations=_SHORT_DESCENT).run(cube, cube.best, restart)

    def _begin_with_a_model(self, cube: UnitCube) -> None:
        """Leave the model only for a slope, where many trials remain and few workers would idle."""
        search, n = cube.search, cube.dimensions
        guided, has_descended = GuidedSearch(cube), False
        if search.budget > _FEW_TRIALS and 2 * cube.workers <= n:
            guided.extend(_GUIDED_FIRST * n)
            search.wait()
            has_descended = bool(Slsqp().descend(cube, cube.best, steps=[1e-9]).step)
        if not has_descended:
            guided.extend(_MOST_GUIDED)
            search.wait()
        search.spare = search.recommended = None

    def _begin_with_a_descent(self, cube: UnitCube, start: Array) -> None:
        n = cube.dimensions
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
