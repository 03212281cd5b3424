"""`auto`'s gradient stages: fit the usual loss, then climb the smoothed score as it sharpens."""

import math

import numpy as np

from toolkit import Array, ModelProblem, Search

from .gradient import Descent
from .smoothing import SmoothedScore

_WIDTHS = (0.1, 0.03)  # as shares of the outputs' interquartile range


class Climb:
    """`parameters` are the best so far by the true score, whenever a limit ends the search."""

    def __init__(self, search: Search, problem: ModelProblem, iterations: int) -> None:
        self._search, self._problem, self._iterations = search, problem, iterations
        self._genes, self._cost = np.empty(0), math.inf

    @property
    def parameters(self) -> Array:
        return self._problem.parameters(self._genes)

    def run(self) -> None:
        task = self._problem.task
        if "threshold" not in self._problem.offers:  # there is no one step to smooth
            self._fit(self._problem, (3 if self._problem.cuts else 15) * self._iterations)
            return
        self._fit(self._problem, 2 * self._iterations)
        if 0.5 < (typical := _typical_rows(task.X)).mean() < 1:
            # Outliers can turn that fit further from the best rule than a climb can mend.
            self._fit(self._problem.on(task.take(np.flatnonzero(typical))), 2 * self._iterations)
        genes = self._genes
        for share in _WIDTHS:
            genes = self._sharpen(genes, share)

    def _fit(self, rows: ModelProblem, iterations: int) -> None:
        descent = Descent(self._search, rows.loss, rows.start(self._search.rng))
        try:
            descent.run("L-BFGS-B", maxiter=iterations, ftol=1e-10)
        finally:
            self._consider(descent.best)

    def _sharpen(self, genes: Array, share: float) -> Array:
        outputs = self._problem.outputs(genes[:-1])
        spread = np.subtract(*np.percentile(outputs, [75, 25])) or np.ptp(outputs)
        if not spread > 0:
            return genes
        descent = Descent(self._search, SmoothedScore(self._problem, share * spread), genes)
        try:
            descent.run("L-BFGS-B", maxiter=self._iterations, maxfun=2 * self._iterations)
        finally:
            self._consider(descent.best[:-1])
        return descent.best

    def _consider(self, parameters: Array) -> None:
        genes, cost = self._problem.cost_of(parameters)
        if cost < self._cost or not len(self._genes):
            self._genes, self._cost = genes, cost


def _typical_rows(X: Array) -> Array:
    """Those with no value beyond Tukey's outer fences, in any column that has a spread."""
    low, high = np.percentile(X, [25, 75], axis=0)
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return np.asarray(((low - reach <= X) & (high + reach >= X)).all(axis=1))
