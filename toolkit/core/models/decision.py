"""From a model's values to a forecast."""

import math
from dataclasses import dataclass

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.runs.archive import Tagged


class Decision(Tagged):
    """The last step of a forecast, which is fitted after the model."""

    def forecast(self, values: Array) -> Array:
        """One forecast a row, in the form that the target summarises."""
        raise NotImplementedError

    def margins(self, values: Array) -> Array:
        """Among classes: a column for each, which is highest for the one that is forecast."""
        raise NotImplementedError


@dataclass(frozen=True)
class Clip(Decision):
    """Forecast the value itself, within the target's bounds if it has any."""

    kind = "clip"

    low: float = -math.inf
    high: float = math.inf

    def forecast(self, values: Array) -> Array:
        is_bounded = math.isfinite(self.low) or math.isfinite(self.high)
        return np.clip(values, self.low, self.high) if is_bounded else values

    def around(self, formula: str) -> str:
        """Write the bounds into a formula."""
        if math.isfinite(self.low):
            formula = f"max({formula}, {self.low:.10g})"
        return f"min({formula}, {self.high:.10g})" if math.isfinite(self.high) else formula


@dataclass(frozen=True)
class Threshold(Decision):
    """The decision to forecast an event where the model's value is high enough.

    Parameters
    ----------
    value : float
    """

    kind = "threshold"

    value: float

    def forecast(self, values: Array) -> Array:
        return values >= self.value

    def margins(self, values: Array) -> Array:
        return np.column_stack([self.value - values, values - np.nextafter(self.value, -np.inf)])


@dataclass(frozen=True, eq=False)
class Gains(Decision):
    """Forecast the class whose row of the matrix has the highest expected entry."""

    kind = "gains"

    matrix: np.ndarray

    def margins(self, probabilities: Array) -> Array:
        # Class by class, because BLAS may round equal rows differently.
        pairs = zip(probabilities.T, self.matrix.T, strict=True)
        return np.asarray(sum(np.outer(chances, gains) for chances, gains in pairs))

    def forecast(self, values: Array) -> Array:
        return np.asarray(self.margins(values).argmax(axis=1))


@dataclass(frozen=True, eq=False)
class Cuts(Decision):
    """Forecast the class that is numbered by how many of the rising cuts the value reaches."""

    kind = "cuts"

    cuts: np.ndarray

    def margins(self, values: Array) -> Array:
        beyond = values[:, np.newaxis] - np.nextafter(self.cuts, -np.inf)
        return np.pad(beyond.cumsum(axis=1), [(0, 0), (1, 0)])

    def forecast(self, values: Array) -> Array:
        return np.asarray(np.searchsorted(self.cuts, values, side="right"))


@dataclass(frozen=True, eq=False)
class CutsOfMean(Cuts):
    """From the probabilities of ordered classes, cut the mean class. It rises as they move up."""

    kind = "cuts of mean"

    def margins(self, values: Array) -> Array:
        return super().margins(mean_class(values))

    def forecast(self, values: Array) -> Array:
        return super().forecast(mean_class(values))


def mean_class(probabilities: Array) -> Array:
    return np.asarray(sum(place * chances for place, chances in enumerate(probabilities.T)))


@dataclass(frozen=True)
class Chance(Decision):
    """Forecast an event's probability itself."""

    kind = "chance"

    def forecast(self, values: Array) -> Array:
        return np.clip(values, 0.0, 1.0)

    def margins(self, values: Array) -> Array:
        return Threshold(0.5).margins(values)


DECISIONS = (Clip, Threshold, Gains, Cuts, CutsOfMean, Chance)
