"""From a model's values to a forecast."""

from dataclasses import dataclass
from typing import ClassVar

from toolkit.core.arrays import Array
from toolkit.core.tagged import Tagged


class Decision(Tagged):
    kinds: ClassVar[dict[str, type]] = {}

    def forecast(self, values: Array) -> Array:
        """One forecast a row, in the form that the target summarises."""
        raise NotImplementedError


@dataclass(frozen=True)
class AsIs(Decision):
    kind = "as is"

    def forecast(self, values: Array) -> Array:
        return values


@dataclass(frozen=True)
class Threshold(Decision):
    kind = "threshold"

    value: float

    def forecast(self, values: Array) -> Array:
        return values >= self.value
