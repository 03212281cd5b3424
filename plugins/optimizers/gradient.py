"""Following a model's gradient: conjugate gradient, and the climb of a smoothed score."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, cast

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from toolkit import Aim, Array, Contingency, ModelProblem, Optimizer, Search, Within

_STOP_REASONS = {0: "converged", 1: "iterations"}  # SciPy's others: precision was lost, or a NaN

_WIDTHS = (0.1, 0.03)  # as shares of the outputs' interquartile range

_PENALTY = 20.0  # for each unit by which a constraint is broken, against a score of range 1
_NUDGES = np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])


@dataclass(frozen=True, kw_only=True)
class ConjugateGradient(Optimizer):
    """Conjugate gradient on cross-entropy (or squared error), then an exact threshold."""

    name = "cg"
    needs = frozenset({"gradient"})
    keeps_bounds = False
    aim = Aim.LOSS

    iterations: Annotated[int, Within(1)] = 5000
    tolerance: Annotated[float, Within(0)] = 1e-5
    """Converged once no element of the mean loss's gradient is larger."""

    def search(self, search: Search) -> None:
        problem = cast(ModelProblem, search.problem)
        descent = GradientDescent(search, problem.loss, problem.start(search.rng))
        try:
            outcome = descent.run("CG", maxiter=self.iterations, gtol=self.tolerance)
            search.stop_reason = _STOP_REASONS.get(outcome.status, "precision")
        finally:
            search.propose(descent.best)


class GradientDescent:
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


# `auto`'s gradient stages: fit the usual loss, then climb the smoothed score as it sharpens.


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
        typical = _typical_rows(task.X)
        if 0.5 < typical.mean() < 1:
            # Outliers can turn that fit further from the best rule than a climb can mend.
            self._fit(self._problem.on(task.take(np.flatnonzero(typical))), 2 * self._iterations)
        genes = self._genes
        for share in _WIDTHS:
            genes = self._sharpen(genes, share)

    def _fit(self, rows: ModelProblem, iterations: int) -> None:
        descent = GradientDescent(self._search, rows.loss, rows.start(self._search.rng))
        try:
            descent.run("L-BFGS-B", maxiter=iterations, ftol=1e-10)
        finally:
            self._consider(descent.best)

    def _sharpen(self, genes: Array, share: float) -> Array:
        outputs = self._problem.outputs(genes[:-1])
        spread = np.subtract(*np.percentile(outputs, [75, 25])) or np.ptp(outputs)
        if not spread > 0:
            return genes
        descent = GradientDescent(self._search, SmoothedScore(self._problem, share * spread), genes)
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


# A contingency table in which each row counts as partly forecast, so that it has a gradient.


class SmoothedScore:
    """The cost of (parameters, threshold) when forecasts fade in over `width` around the cut."""

    def __init__(self, problem: ModelProblem, width: float) -> None:
        self._problem = problem
        self._width = width
        task = problem.task
        weights = np.ones(len(task.y)) if task.weights is None else task.weights
        self._by_class = np.array([weights * task.y, weights * (1 - task.y)])
        self._totals = self._by_class.sum(axis=1)
        self._unit = self._range_of_merit()

    def __call__(self, genes: Array) -> tuple[float, Array]:
        parameters, threshold = genes[:-1], genes[-1]
        margins = (self._problem.outputs(parameters) - threshold) / self._width
        # An algebraic sigmoid: cheaper than the logistic, and far rows still pull a little.
        damping = 1 / np.sqrt(1 + margins * margins)
        counts = (self._totals + self._by_class @ (margins * damping)) / 2
        cost, toward_counts = self._cost_and_slopes(counts)
        slopes = toward_counts / (2 * self._width) @ self._by_class * (damping * damping * damping)
        return cost, np.append(self._problem.pullback(parameters, slopes), -slopes.sum())

    def _cost_and_slopes(self, counts: Array) -> tuple[float, Array]:
        """By differences in hits and false alarms, so that any formula will do."""
        steps = 1e-5 * np.minimum(counts, self._totals - counts) + 1e-12 * self._totals
        tables = self._tables(counts[:, np.newaxis] + steps[:, np.newaxis] * _NUDGES)
        objective = self._problem.task.objective
        merits = objective.fitness.merit(objective.fitness(tables))
        violation = objective.violation(tables)
        costs = _PENALTY * violation**2 / (violation + 0.01) - merits / self._unit
        if not np.isfinite(costs).all():
            return np.inf, np.zeros(2)
        return float(costs[0]), (costs[1::2] - costs[2::2]) / (2 * steps)

    def _tables(self, counts: Array) -> Contingency:
        return Contingency.of_forecast_events(counts[0], counts[1], *self._totals)

    def _range_of_merit(self) -> float:
        """From a coin toss to a nearly perfect forecast. A cost in dollars then climbs like CSI."""
        fitness = self._problem.task.objective.fitness
        shares = np.array([[0.5, 0.99], [0.5, 0.01]])
        toss, good = fitness(self._tables(shares * self._totals[:, np.newaxis]))
        return float(abs(good - toss)) if abs(good - toss) > 0 else 1.0
