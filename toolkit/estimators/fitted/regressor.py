"""A fitted forecast of a number, or of its distribution."""

import numpy as np
from numpy.typing import ArrayLike

from toolkit.arrays import Array, finite_column
from toolkit.estimators.fitted.base import FittedModel
from toolkit.estimators.inputs import Rows
from toolkit.metrics.quantiles import LEVELS, checked_levels, exceedance, quantiles_at


class FittedRegressor(FittedModel):
    def predict(self, X: Rows) -> Array:
        """One number a row. Of a distribution, it is the median."""
        forecast = self._forecast(X)
        return self.target_.point(forecast)

    def predict_quantiles(self, X: Rows, levels: ArrayLike) -> Array:
        """Rows by levels, which are above 0 and below 1."""
        return quantiles_at(self._forecast(X), LEVELS, checked_levels(levels))

    def predict_exceedance(self, X: Rows, values: ArrayLike) -> Array:
        """Rows by values: the chance of more than each."""
        quantiles, wanted = self._forecast(X), finite_column(np.ravel(values), "The values")
        return np.column_stack([exceedance(quantiles, value) for value in wanted])

    def predict_below(self, X: Rows, values: ArrayLike) -> Array:
        """Rows by values: the chance of less than each."""
        mirrored, wanted = (
            -self._forecast(X)[:, ::-1],
            finite_column(np.ravel(values), "The values"),
        )
        return np.column_stack([exceedance(mirrored, -value) for value in wanted])

    def readings(self, values: Array) -> dict[str, Array]:
        return {"prediction": self.target_.point(self.decision_.forecast(values))}
