"""Sums that are gathered a few rows at a time, and then resampled as if all had been there.

A formula is run on each batch of rows with a `Recorder`, which adds up whatever sums it asks for,
unit by unit. It is then run once with a `Replay`, which answers the same requests, in the same
order, with the draws of the whole.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from scipy import sparse

from toolkit.arrays import Array
from toolkit.grids.windows import Places
from toolkit.model_selection.intervals import Bootstrap

Tally = dict[int, Array]
"""Each request's sums, with a row for each unit. The first is of the weights."""


@dataclass(eq=False)
class Recorder:
    tally: Tally
    units: Array
    """Each row's, numbered from 0."""
    unit_count: int
    weights: Array
    places: Places | None
    _requests: Iterator[int] = field(default_factory=count)

    def __post_init__(self) -> None:
        self._keep(np.bincount(self.units, self.weights, self.unit_count))

    def total(self, values: Array | sparse.csr_array) -> Array:
        return self.unweighted_total(values * self.weights)

    def unweighted_total(self, values: Array) -> Array:
        return self._keep(np.bincount(self.units, values, self.unit_count))

    def counts(self, cells: Array, shape: tuple[int, int]) -> Array:
        size = math.prod(shape)
        pairs = self.units * size + cells
        tables, _ = (
            self._keep(np.bincount(pairs, self.weights**power, self.unit_count * size))
            for power in (1, 2)
        )
        return tables.reshape(-1, *shape)

    def _keep(self, sums: Array) -> Array:
        request = next(self._requests)
        self.tally[request] = self.tally.get(request, 0) + sums
        return sums


class Replay:
    """Its draws are those of `bootstrap`, which holds some rows of each of the same units."""

    def __init__(self, tally: Tally, bootstrap: Bootstrap, weights: Array) -> None:
        self.weights = weights
        # The rows' windows go unused, so they lie in one line, and not in fields of full size.
        self.places: Places | None = Places(np.arange(len(weights)), (1, len(weights)), False)
        self._sums, self._bootstrap = iter(tally.values()), bootstrap
        self._units = np.arange(len(tally[0]))
        self.draws = bootstrap.draws_of(self._units, next(self._sums))

    def total(self, values: Array | sparse.csr_array) -> Array:
        return self.unweighted_total(values)

    def unweighted_total(self, values: Array) -> Array:
        return self.draws.unweighted_total(next(self._sums))

    def counts(self, cells: Array, shape: tuple[int, int]) -> Array:
        size, tables, squares = math.prod(shape), next(self._sums), next(self._sums)
        draws = self._bootstrap.draws_of(np.repeat(self._units, size), tables)
        return draws.counts(np.tile(np.arange(size), len(self._units)), shape, squares)
