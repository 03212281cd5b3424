"""What an optimizer may see of a simulation beyond its score: the series, and its Jacobian."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.fitness.residuals import TRANSFORMS
from toolkit.core.search.driver import Search
from toolkit.core.search.optimizer import Optimizer

SERIES = "series"
"""The output of a trial that holds its scored values."""
_LEAST_SHARE = 0.1  # of a value that cannot be negative, to which a step is taken to lower it
_LINE_STEP = 0.0193  # not round, as a threshold often is
_BEYOND = 0.01  # of that step
_MOST_NOISE = 0.25


class SimulatedSeries:
    """The series of a calibration's runs, and the cost of any series, whether it was run or not.

    A series is one row: the scored values, scaled so that gauges count as their weights say.

    Attributes
    ----------
    observed : array
        The observations, scaled likewise.
    never_negative : array
        Which places of a series have observations that are never below zero.
    perfect_cost : float
        That of the observations themselves.
    """

    def __init__(
        self,
        observed: Sequence[Array],
        weights: Sequence[float],
        costs: Callable[[Array], Array],
        excesses: Callable[[Array], Array],
        constraints: Callable[[Array], Array],
    ) -> None:
        self._costs, self._excesses, self._constraints = costs, excesses, constraints
        self._by_gauge, self._weights = observed, weights
        lengths = np.array(list(map(len, observed)))
        spreads = [values.std() or 1 for values in observed]
        self._scales = (np.sqrt(np.divide(weights, lengths)) / spreads).repeat(lengths)
        perfect = np.concatenate(observed)[np.newaxis]
        self.observed = perfect[0] * self._scales
        self.never_negative = np.repeat([values.min() >= 0 for values in observed], lengths)
        self.perfect_cost = float(costs(perfect)[0, 0])

    def evaluate(self, search: Search, population: Array) -> tuple[Array, Array]:
        """Give the costs as `search.evaluate` does, and each series. A failed run's is NaN."""
        costs = search.evaluate(population)
        series = np.full((len(population), len(self.observed)), np.nan)
        for member, values in enumerate(search.outputs(population, SERIES)):
            if values is not None:
                series[member] = values * self._scales
        return costs, series

    def transformed(self, series: Array, transform: str) -> Array:
        """Give rows of series under a score's transform, with each gauge scaled anew."""
        apply, ends = TRANSFORMS[transform], np.cumsum(list(map(len, self._by_gauge)))
        gauges, parts = np.hsplit(series / self._scales, ends[:-1]), []
        for values, observed, weight in zip(gauges, self._by_gauge, self._weights, strict=True):
            mean = observed.mean()
            scale = np.sqrt(weight / len(observed)) / (apply(observed, mean).std() or 1)
            with np.errstate(all="ignore"):
                parts.append(scale * apply(values, mean))
        return np.hstack(parts)

    def costs(self, series: Array) -> Array:
        """Give each series a row with its cost for each goal."""
        return self._costs(series / self._scales)

    def outcomes(self, series: Array, population: Array) -> Array:
        """Give each series' costs, and then its and its genes' constraints, met at or below 0."""
        values = series / self._scales
        return np.hstack(
            [self._costs(values), self._excesses(values), self._constraints(population)]
        )


@dataclass(frozen=True, kw_only=True)
class SeriesOptimizer(Optimizer):
    """An optimizer that can use a simulation's series. It must also search without them.

    Parameters
    ----------
    series : SimulatedSeries, optional
        `calibrate` gives it where there is one score of numbers, and every parameter is real.
    """

    series: SimulatedSeries | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, eq=False)
class Linearisation:
    """A series and its Jacobian at a point of the unit cube. Its predictions cost no runs.

    Attributes
    ----------
    point, series : array
    jacobian : array
        A row for each parameter, with the slope of each value of the series.
    never_negative : array
        Which values stay above zero, so that a score may take their logarithm.
    """

    point: Array
    series: Array
    jacobian: Array
    never_negative: Array

    @classmethod
    def measure(
        cls, simulate: Callable[[Array], Array], point: Array, steps: Array, never_negative: Array
    ) -> Self:
        """Take a finite difference of each parameter, in one batch of runs.

        `simulate` gives a series for each row of points, which is NaN if the run failed. A step
        that leaves the cube or fails is taken the other way. If that fails too, the slope is 0.
        """
        steps = np.where(np.abs(point + steps - 0.5) <= 0.5, steps, -steps)
        runs = simulate(np.vstack([point, point + np.diag(steps)]))
        series, stepped = runs[0], runs[1:]
        is_retried = np.isnan(stepped).any(axis=1) & (np.abs(point - steps - 0.5) <= 0.5)
        if is_retried.any():
            steps = np.where(is_retried, -steps, steps)
            stepped[is_retried] = simulate(point + np.diag(steps)[is_retried])
        jacobian = np.nan_to_num((stepped - series) / steps[:, np.newaxis])
        return cls(point, series, jacobian, never_negative)

    def predict(self, points: Array) -> Array:
        """Give a series for each row of `points`."""
        is_floored = self.never_negative & (self.series >= 0)
        floor = np.where(is_floored, _LEAST_SHARE * self.series, -np.inf)
        return np.asarray(np.maximum(self.series + (points - self.point) @ self.jacobian, floor))

    def corrected(self, point: Array, series: Array) -> Self:
        """Change the Jacobian as little as makes it agree with one more run: Broyden's update."""
        step = point - self.point
        miss = series - self.series - step @ self.jacobian
        return replace(self, jacobian=self.jacobian + np.outer(step / (step @ step), miss))

    @staticmethod
    def line_from(point: Array, is_moved: Array | bool = True) -> Array:
        """Give the point, one a short step away, and one just beyond that, for `is_smooth`."""
        direction = np.where(point < 0.5, 1, -1) * np.linspace(1, 0.6, len(point)) * is_moved
        return np.asarray(point + np.outer([0, 1, 1 + _BEYOND], _LINE_STEP * direction))

    @staticmethod
    def is_smooth(series: Array) -> bool:
        """Tell whether the three series of a line show little noise beside the effect of its step.

        A threshold within a model, as between rain and snow, makes too few jumps to count.
        """
        step, beyond = np.diff(series, axis=0)
        return bool(np.linalg.norm(beyond - _BEYOND * step) <= _MOST_NOISE * np.linalg.norm(step))
