"""How a summary adds its rows up: once as they are, or once for each draw of a bootstrap."""

import math
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from toolkit.arrays import Array, Value
from toolkit.grids.windows import Places

Summary: TypeAlias = Any
"""What a score's formula gets, such as a `Contingency`. Each kind of target has its own."""


class Totals(Protocol):
    """Sums over the rows, which may have a leading axis of draws."""

    @property
    def weights(self) -> Array: ...

    @property
    def places(self) -> Places | None: ...

    def unweighted_total(self, values: Array) -> Value: ...

    def counts(self, cells: Array, shape: tuple[int, int]) -> Array: ...


@dataclass(frozen=True)
class PlainTotals:
    """The rows as they are."""

    weights: Array
    places: Places | None = None

    def unweighted_total(self, values: Array) -> Value:
        return values.sum(axis=-1)

    def counts(self, cells: Array, shape: tuple[int, int]) -> Array:
        return np.bincount(cells, self.weights, math.prod(shape)).reshape(shape)


class Summariser(Protocol):
    """Whatever makes the summary that a score's formula gets."""

    def resampled(self, totals: Totals, observed: Array, forecast: Array) -> object: ...
