"""Conjugate gradient: the usual two-stage method's first stage."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from toolkit import Aim, Array, ModelProblem, Optimizer, Search

_STOP_REASONS = {0: "converged", 1: "iterations"}  # SciPy's others: precision was lost, or a NaN


@dataclass(frozen=True, kw_only=True)
class ConjugateGradient(Optimizer):
    """Conjugate gradient on cross-entropy (or squared error), then an exact threshold."""

    name = "cg"
    needs = frozenset({"gradient"})
    keeps_bounds = False
    aim = Aim.LOSS

    iterations: int = 5000
    tolerance: float = 1e-5
    """Converged once no element of the mean loss's gradient is larger."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("iterations", 1)
        self.check_range("tolerance", 0)

    def search(self, search: Search) -> None:
        problem = cast(ModelProblem, search.problem)
        descent = Descent(search, problem.loss, problem.start(search.rng))
        try:
            outcome = descent.run("CG", maxiter=self.iterations, gtol=self.tolerance)
            search.stop_reason = _STOP_REASONS.get(outcome.status, "precision")
        finally:
            search.propose(descent.best)


class Descent:
    """A SciPy minimiser under the driver's limits. `best` survives being cut short."""

    def __init__(
        self, search: Search, loss: Callable[[Array], tuple[float, Array]], start: Array
    ) -> None:
        self.best = start
        self._least = math.inf
        self._search = search
        self._loss = loss
        self._last: tuple[bytes, Array] = b"", start

    def run(self, method: str, **options: float) -> OptimizeResult:
        with np.errstate(over="ignore"):
            return minimize(self._value, self.best, jac=self._slope, method=method, options=options)

    def _value(self, point: Array) -> float:
        self._search.spend()
        loss, gradient = self._loss(point)
        if loss < self._least:
            self.best, self._least = point.copy(), loss
        self._last = point.tobytes(), gradient
        return loss

    def _slope(self, point: Array) -> Array:
        """As SciPy's `jac=True` does it, but comparing bytes is much quicker than arrays."""
        if point.tobytes() != self._last[0]:
            self._value(point)
        return self._last[1]
