"""Totals as they might come out on other units like these: the draws behind every interval.

A resampled array has the data as it is first, then the random draws, then the data without each
unit in turn. Any formula maps such arrays to another, which `Draws.split` takes apart.
"""

import copy
import math
import zlib
from collections.abc import Iterator
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from toolkit.arrays import Array
from toolkit.grids.windows import Places
from toolkit.model_selection.spread import Spread
from toolkit.schema.bounds import UNBOUNDED
from toolkit.threads import using_threads

Summable: TypeAlias = Array | sparse.csr_array


class Draws:
    """Rubin's Bayesian bootstrap: each draw reweights whole units, and drops none."""

    places: Places | None = None
    """Where the rows lie on a grid, for a score of neighbourhoods."""

    def __init__(
        self,
        units: Array,
        weights: Array | None,
        rng: np.random.Generator,
        count: int = 2_000,
        most_units: int = 2_000,
    ) -> None:
        self.weights = np.ones(len(units)) if weights is None else np.asarray(weights, np.float64)
        self.count = count
        self._units = np.zeros(len(units), dtype=np.intp)  # a weightless row may lie in any unit
        counted = self.weights > 0
        distinct, self._units[counted] = np.unique(units[counted], return_inverse=True)
        self.unit_count = len(distinct)

        # Random bundles of independent units are independent too, and bound the work.
        size = max(min(self.unit_count, most_units), 1)
        self._bundles = self._units
        if self.unit_count > most_units:
            self._bundles = (rng.permutation(self.unit_count) % size)[self._units]
        rows = np.arange(len(units))
        self._membership = sparse.csr_array(
            (np.ones(len(rows)), (self._bundles, rows)), shape=(size, len(rows))
        )
        self._multipliers = rng.standard_exponential((count, size))
        self._multipliers /= self._multipliers.mean(axis=1, keepdims=True)
        self._seed, self._signature = int(rng.integers(2**63)), 0
        sizes = self._membership @ self.weights
        self._effective_units = sizes.sum() ** 2 / (sizes**2).sum() if counted.any() else 0.0

    def __len__(self) -> int:
        """The length of a resampled array."""
        return int(1 + self.count + self._membership.shape[0])

    def within(self, rows: Array) -> Self:
        """The same draws, in which only the marked rows count."""
        part = copy.copy(self)
        part.weights = self.weights * rows
        return part

    def about(self, *columns: Array) -> Self:
        """The same draws, for the forecast that `columns` describe.

        Equal forecasts then agree on the unseen cases of `counts`, and others need not.
        """
        sizes = np.maximum(np.bincount(self._bundles), 1)
        means = [np.bincount(self._bundles, column) / sizes for column in columns]
        signed = copy.copy(self)
        signed._signature = zlib.crc32(np.array(means).tobytes())
        return signed

    def total(self, values: Summable) -> Array:
        """Weighted sums of one value a row, or of rows by k values (dense or sparse), by draw."""
        return self._sums(self._membership.multiply(self.weights).tocsr(), values)

    def unweighted_total(self, values: Summable) -> Array:
        """As `total`, for values that the caller has weighted."""
        return self._sums(self._membership, values)

    def counts(self, cells: Array, shape: tuple[int, int], squares: Array | None = None) -> Array:
        """Weighted tables by draw. `cells` numbers each row's place in forecasts by observations.

        No reweighting puts anything in an empty cell, so five hits out of five would prove a POD
        of 1. Each draw therefore adds one unseen case of each observed class, with a forecast
        picked at random. For a proportion this gives the mid-P binomial interval.

        Where each row stands for many cases, `squares` has the sum of their squared weights.
        """
        size, bundles = math.prod(shape), self._membership.shape[0]
        filled = np.flatnonzero(np.bincount(cells))  # of many classes' cells, most are empty
        places = self._bundles * len(filled) + np.searchsorted(filled, cells)
        by_bundle = np.bincount(places, self.weights, bundles * len(filled))
        drawn, by_unit = self._resample(by_bundle.reshape(bundles, -1)), self._by_unit(cells, size)
        if np.diff(by_unit.indptr).max() <= 1:
            drawn = self.without_jackknife(drawn)
        tables = np.zeros((len(drawn), *shape))
        tables.reshape(len(drawn), size)[:, filled] = drawn
        unseen = self.unseen_cases(cells, shape, by_unit, squares)
        chooser = np.random.default_rng([self._seed, self._signature])
        forecasts = chooser.integers(shape[0], size=unseen.shape)
        if shape[0] > 2:
            # Picked at random, most would be wrong, and so many would drag every draw down.
            # In half the draws all are right instead, and in the rest all are wrong.
            are_wrong = chooser.integers(2, size=(len(unseen), 1))
            offsets = are_wrong * chooser.integers(1, shape[0], size=unseen.shape)
            forecasts = (np.arange(shape[1]) + offsets) % shape[0]
        tables[np.arange(len(tables))[:, None], forecasts, np.arange(shape[1])] += unseen
        return tables

    def unseen_cases(
        self,
        cells: Array,
        shape: tuple[int, int],
        by_unit: sparse.csr_array | None = None,
        squares: Array | None = None,
    ) -> Array:
        """The weight of one more independent case of each observed class, by draw."""
        size = math.prod(shape)
        by_unit = self._by_unit(cells, size) if by_unit is None else by_unit
        squares = np.bincount(cells, self.weights**2 if squares is None else squares, size)
        case = _case_weights(by_unit.sum(axis=0).reshape(shape), squares.reshape(shape))
        drawn = np.random.default_rng(self._seed).standard_exponential((self.count, shape[1]))
        only_in_draws = [(1, self._membership.shape[0]), (0, 0)]
        return np.pad(drawn * case * _design_effect(by_unit, squares), only_in_draws)

    def without_jackknife(self, counts: Array) -> Array:
        """Where no unit spans two cells, the counts fix their variance and none is estimated."""
        left_out = np.broadcast_to(counts[0], counts[1 + self.count :].shape)
        return np.concatenate([counts[: 1 + self.count], left_out])

    def split(self, values: Array, range: tuple[float, float] = UNBOUNDED) -> Spread:
        """A statistic of this object's totals, taken apart."""
        draws, left_out = values[1 : 1 + self.count], values[1 + self.count :]
        return Spread(values[0], draws, left_out, self._effective_units, range)

    def samples(self) -> Iterator[Array]:
        """The rows of each draw, with repeats, for a statistic that is no function of totals."""
        size, rows = self._membership.shape[0], np.flatnonzero(self.weights)
        bundles, rng = self._bundles[rows], np.random.default_rng(self._seed)
        yield rows
        for repeats in rng.multinomial(size, np.full(size, 1 / size), self.count):
            yield np.repeat(rows, repeats[bundles])
        for bundle in range(size):
            yield rows[bundles != bundle]

    def _sums(self, membership: sparse.csr_array, values: Summable) -> Array:
        if sparse.issparse(values):
            return self._resample((membership @ values).toarray())
        return self._resample(membership @ np.asarray(values, dtype=np.float64))

    def _by_unit(self, cells: Array, size: int) -> sparse.csr_array:
        shape = (max(self.unit_count, 1), size)
        by_unit = sparse.csr_array((self.weights, (self._units, cells)), shape=shape)
        by_unit.eliminate_zeros()
        return by_unit

    def _resample(self, by_bundle: Array) -> Array:
        size, whole = len(by_bundle), by_bundle.sum(axis=0, keepdims=True)
        with using_threads(None):  # or the sums would vary with the number of cores
            drawn = self._multipliers @ by_bundle
        return np.concatenate([whole, drawn, (whole - by_bundle) * (size / max(size - 1, 1))])


def _case_weights(table: Array, squares: Array) -> Array:
    """What one case of each observed class weighs, heavy cases counting for more."""
    totals = table.sum(axis=0)
    overall = squares.sum() / totals.sum() if totals.any() else 0.0
    return np.divide(
        squares.sum(axis=0), totals, out=np.full(len(totals), overall), where=totals > 0
    )


def _design_effect(by_unit: sparse.csr_array, squares: Array) -> float:
    """How many rows make one independent case, in the cell where that is fewest."""
    cells, sizes = by_unit.sum(axis=0), by_unit.sum(axis=1)
    filled = cells > 0
    if filled.sum() < 2:
        return float((sizes**2).sum() / squares.sum()) if filled.any() else 1.0
    share = cells / cells.sum()
    among_units = (
        by_unit.power(2).sum(axis=0) - 2 * share * (sizes @ by_unit) + share**2 * (sizes**2).sum()
    )
    among_rows = squares * (1 - 2 * share) + share**2 * squares.sum()
    return max(float((among_units[filled] / among_rows[filled]).min()), 1.0)
