"""`auto` for a plain function: several optimizers in turn, in an order that suits the budget."""

from dataclasses import dataclass

import numpy as np

from toolkit import Array

from .differential import DifferentialEvolution
from .ipop import IpopCma
from .lines import is_separable, search_lines
from .restarts import Restarting, UnitCube
from .slsqp import Slsqp
from .surrogate import Surrogate, SurrogateRun

# Counts of evaluations, for each gene.
_SMALL_BUDGET, _SURROGATE_FIRST, _FEWEST_TO_DESCEND = 60, 8, 6
_FIRST_DESCENT = 80, 500  # at least and at most
_SHORT_DESCENT, _SHORT_DESCENTS = 30, 60

_MOST_GENES_FOR_A_SURROGATE = 20


@dataclass(frozen=True, kw_only=True)
class Portfolio(Restarting):
    """Quick local methods first, and then ever larger populations in turn with short descents."""

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        n = cube.dimensions
        if restart:
            self._descend_from_random_points(cube)
        elif cube.search.budget <= _SMALL_BUDGET * n and n <= _MOST_GENES_FOR_A_SURROGATE:
            self._spend_a_small_budget(cube, start)
        else:
            half_the_budget = int(np.clip(cube.search.budget / n / 2, *_FIRST_DESCENT))
            Slsqp(iterations=half_the_budget).descend(cube, start)
            if cube.workers == 1 and is_separable(cube):  # its batches are too small to share
                search_lines(cube)

        start = start if restart else cube.best
        if cube.levels.any():  # CMA-ES stops moving an integer once its steps are below a level
            (DifferentialEvolution() if restart % 2 else IpopCma()).run(cube, start, restart // 2)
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

    def _descend_from_random_points(self, cube: UnitCube) -> None:
        end = cube.search.evaluations + _SHORT_DESCENTS * cube.dimensions
        local = Slsqp(iterations=_SHORT_DESCENT)
        while cube.search.evaluations < end:
            if not local.descend(cube, cube.rng.random(cube.dimensions)).step:
                return
