"""SciPy's differential evolution."""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.optimize import differential_evolution

from toolkit import Array

from .restarts import Restarting, UnitCube

_WORST = 1e140  # SciPy squares the costs to find their spread
_FEWEST_GENERATIONS = 40


@dataclass(frozen=True, kw_only=True)
class DifferentialEvolution(Restarting):
    """SciPy's differential evolution, restarted whenever it converges."""

    name = "differential-evolution"

    population: int | None = None
    """None is ten for each gene, or fewer if the budget is small."""
    strategy: str = "best1bin"
    recombination: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("population", 6, 1_000_000)
        self.check_range("recombination", 0, 1)

    def run(self, cube: UnitCube, start: Array, restart: int) -> None:
        usual = max(8, min(10 * cube.dimensions, cube.search.budget / _FEWEST_GENERATIONS))
        size = self.population or cube.whole_batches(usual)
        differential_evolution(
            lambda columns: np.minimum(cube.generation(columns.T), _WORST),
            [(0, 1)] * cube.dimensions,
            strategy=self.strategy,
            recombination=self.recombination,
            init=cube.latin_hypercube(size),
            x0=start,
            tol=1e-9,
            maxiter=sys.maxsize,
            rng=cube.rng,
            polish=False,
            vectorized=True,
            updating="deferred",
        )
