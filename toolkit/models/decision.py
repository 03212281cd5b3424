"""From a model's values to a forecast."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from toolkit.arrays import Array
from toolkit.files.tagged import Tagged


class Decision(Tagged):
    kinds: ClassVar[dict[str, type]] = {}

    def forecast(self, values: Array) -> Array:
        """One forecast a row, in the form that the target summarises."""
        raise NotImplementedError

    def margins(self, values: Array) -> Array:
        """Among classes: a column for each, which is highest for the one that is forecast."""
        raise NotImplementedError


@dataclass(frozen=True)
class AsIs(Decision):
    kind = "as is"

    def forecast(self, values: Array) -> Array:
        return values


@dataclass(frozen=True)
class AtLeast(Decision):
    kind = "at least"

    floor: float

    def forecast(self, values: Array) -> Array:
        return np.maximum(values, self.floor)


@dataclass(frozen=True)
class Threshold(Decision):
    kind = "threshold"

    value: float

    def forecast(self, values: Array) -> Array:
        return values >= self.value

    def margins(self, values: Array) -> Array:
        return np.column_stack([self.value - values, values - np.nextafter(self.value, -np.inf)])
