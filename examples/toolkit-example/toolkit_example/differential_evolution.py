"""An optimizer that wraps a library's own loop."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, differential_evolution

from toolkit import Array, Optimizer, Search

_WORST = 1e150  # SciPy takes the spread of the costs, so they must be finite


@dataclass(frozen=True, kw_only=True)
class DifferentialEvolution(Optimizer):
    """SciPy's differential evolution."""

    name = "de"

    generations: int = 200
    members_per_gene: int = 5

    def search(self, search: Search) -> None:
        # The search keeps the best candidate, and leaves SciPy's loop when a limit is reached.
        def costs(columns: Array) -> Array:
            return np.minimum(search.evaluate(columns.T), _WORST)

        differential_evolution(
            costs,
            Bounds(search.problem.lower, search.problem.upper),
            maxiter=self.generations,
            popsize=self.members_per_gene,
            rng=search.rng,
            vectorized=True,
            updating="deferred",
            polish=False,
            tol=0,
        )
