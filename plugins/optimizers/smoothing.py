"""A contingency table in which each row counts as partly forecast, so that it has a gradient."""

import numpy as np

from toolkit import Array, Contingency, ModelProblem

_PENALTY = 20.0  # for each unit by which a constraint is broken, against a score of range 1
_NUDGES = np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])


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
