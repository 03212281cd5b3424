"""Scores with 95% intervals, and paired differences between them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, stats

from toolkit.core.arrays import Array
from toolkit.core.contingency import Contingency, cell_index
from toolkit.core.dataset import Dataset
from toolkit.core.fitness import Errors, Fitness, TableScore

DRAWS = 2_000
_MOST_UNITS = 2_000
_LEAST_DEFINED = 0.9  # of the draws; with fewer, the rest would give too narrow an interval


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float = math.nan
    high: float = math.nan

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval is above or below zero, and otherwise 0."""
        return int(self.low > 0) - int(self.high < 0)


@dataclass(frozen=True, eq=False)
class Resampled:
    """A score, with its value in each draw. Those of one `Bootstrap` subtract in pairs."""

    value: float
    draws: Array

    def __sub__(self, other: "Resampled") -> "Resampled":
        return Resampled(self.value - other.value, self.draws - other.draws)

    def estimate(self) -> Estimate:
        if np.isfinite(self.draws).mean() < _LEAST_DEFINED:
            return Estimate(self.value)
        return Estimate(self.value, *np.nanpercentile(self.draws, [2.5, 97.5]).tolist())


class Bootstrap:
    """Resamples whole groups of a data set, or its rows if it has none."""

    def __init__(self, data: Dataset, seed: int = 0) -> None:
        rng = np.random.default_rng([seed, 1])
        self._y, self._weights = data.y, data.weights
        groups = np.arange(len(data.y)) if data.groups is None else data.groups
        distinct, units = np.unique(groups, return_inverse=True)
        if len(distinct) > _MOST_UNITS:  # random bundles of independent units are independent too
            units = (rng.permutation(len(distinct)) % _MOST_UNITS)[units]
        self._units, count = units, min(len(distinct), _MOST_UNITS)
        counts = rng.multinomial(count, np.full(count, 1 / count), DRAWS).astype(np.float64)
        # The first row is the data as it is. A single group cannot be resampled.
        self._counts = np.vstack([np.ones(count), counts if count > 1 else counts * np.nan])

    def score(self, fitness: Fitness, forecasts: Array) -> Resampled:
        """NaN marks a row with no forecast. Several rows of `forecasts`, such as the starts of one
        method, have their scores averaged: they are not samples, and do not narrow the interval.
        """
        summarise = self._tables if isinstance(fitness, TableScore) else self._errors
        values = np.mean([fitness(summarise(each)) for each in np.atleast_2d(forecasts)], axis=0)
        return Resampled(float(values[0]), values[1:])

    def table(self, forecast: Array) -> Contingency:
        known = ~np.isnan(forecast)
        weights = None if self._weights is None else self._weights[known]
        return Contingency.count(self._y[known], forecast[known], weights)

    def _known_weights(self, forecast: Array) -> Array:
        return np.where(np.isnan(forecast), 0.0, 1.0 if self._weights is None else self._weights)

    def _tables(self, forecast: Array) -> Contingency:
        cells = 4 * self._units + cell_index(self._y, forecast)
        by_unit = np.bincount(cells, self._known_weights(forecast), 4 * self._counts.shape[1])
        return Contingency(*np.einsum("du,uc->cd", self._counts, by_unit.reshape(-1, 4)))

    def _errors(self, forecast: Array) -> Errors:
        filled = np.where(np.isnan(forecast), self._y, forecast)
        errors = _ResampledErrors(self._y, filled, self._known_weights(forecast))
        errors.counts, errors.membership = self._counts, self._membership
        return errors

    @cached_property
    def _membership(self) -> Any:
        rows = np.arange(len(self._units))
        return sparse.csr_array((np.ones(len(rows)), (self._units, rows)))


class _ResampledErrors(Errors):
    counts: Array
    membership: Any

    def total(self, values: Array) -> Any:
        return np.einsum("du,u->d", self.counts, self.membership @ values)


def over_repeated_splits(values: Array, test_per_train: float, level: float = 0.95) -> Estimate:
    """The mean over random splits of one table, with Nadeau and Bengio's corrected interval.

    The splits share rows, so the usual variance of a mean, s²/n, becomes s²(1/n + test/train).
    """
    count, mean = len(values), float(np.mean(values))
    if count < 2:
        return Estimate(mean)
    error = math.sqrt(np.var(values, ddof=1) * (1 / count + test_per_train))
    margin = float(stats.t.ppf((1 + level) / 2, count - 1)) * error
    return Estimate(mean, mean - margin, mean + margin)
