"""A fitted forecast of a number, or of its range."""

from typing import Any

import numpy as np

from toolkit.arrays import Array, finite_column
from toolkit.estimators.fitted.base import FittedModel
from toolkit.targets.numbers import Number
from toolkit.targets.ranges import LEVELS, checked_levels, exceedance, quantiles_at


class FittedRegressor(FittedModel):
    target_: Number

    def predict(self, X: Any) -> Array:
        """One number a row. Of a range, it is the median."""
        forecast = self._forecast(X)
        return self.target_.point(forecast)

    def predict_quantiles(self, X: Any, levels: Any) -> Array:
        """Rows by levels, which are above 0 and below 1."""
        return quantiles_at(self._forecast(X), LEVELS, checked_levels(levels))

    def predict_exceedance(self, X: Any, values: Any) -> Array:
        """Rows by values: the chance of more than each."""
        quantiles, wanted = self._forecast(X), finite_column(np.ravel(values), "The values")
        return np.column_stack([exceedance(quantiles, value) for value in wanted])

    def readings(self, values: Array) -> dict[str, Array]:
        return {"prediction": self.target_.point(self.decision_.forecast(values))}
