"""Numeric predictions against observations."""

from functools import cached_property
from typing import Any

import numpy as np

from toolkit.arrays import Array, unmasked
from toolkit.model_selection.resampling import Draws, Undrawn


class Errors:
    """Predictions against observations. `predicted` is one row of values, or one a candidate."""

    def __init__(self, observed: Array, predicted: Array, weights: Array | None = None) -> None:
        self.observed = unmasked(observed)
        self.weights = unmasked(weights)
        self._predicted: Array = unmasked(predicted)

    @classmethod
    def resampled(cls, draws: Draws | Undrawn, observed: Array, forecast: Array) -> "Errors":
        """Errors whose means have one value a draw."""
        return _ResampledErrors(draws, observed, forecast)

    @property
    def predicted(self) -> Array:
        return self._predicted

    @cached_property
    def residuals(self) -> Array:
        return np.asarray(self.predicted - self.observed)

    @property
    def mean_square(self) -> Any:
        return self.mean(self.residuals**2)

    def mean(self, values: Array, where: Array | None = None) -> Any:
        """The weighted mean over the cases, or over those that `where` marks."""
        weights = np.ones(len(self.observed)) if self.weights is None else self.weights
        if where is not None:
            values, weights = np.where(where, values, 0), weights * where
        return self.total(values * weights) / self.total(weights)

    def total(self, values: Array) -> Any:
        return values.sum(axis=-1)


class _ResampledErrors(Errors):
    def __init__(self, draws: Draws | Undrawn, observed: Array, predicted: Array) -> None:
        super().__init__(observed, predicted, draws.weights)
        self._draws = draws

    def total(self, values: Array) -> Any:
        return self._draws.unweighted_total(values)
