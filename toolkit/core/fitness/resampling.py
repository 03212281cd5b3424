"""Totals as they might come out on other units like these: the draws behind every interval.

A resampled array has the data as it is first, then the random draws, then the data without each
unit in turn. Any formula maps such arrays to another, which `Draws.split` takes apart.
"""

import copy
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse, special

from toolkit.core.arrays import UNBOUNDED, Array, Value
from toolkit.core.threads import using_threads


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval.

    Parameters
    ----------
    value, low, high : float
    """

    value: float
    low: float = math.nan
    high: float = math.nan

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval is above or below zero, and otherwise 0."""
        return int(self.low > 0) - int(self.high < 0)


_ROUNDING = 1e-9
# Units' scores are lopsided, which Student's t does not expect and a few units do not reveal. So it
# gets fewer degrees of freedom: 3 for 5 units, 6 for 10, and all but 4 beyond. Set by simulation.
_SHARE_WITHHELD, _MOST_WITHHELD = 0.4, 4


@dataclass(frozen=True, eq=False)
class Spread:
    """A statistic on the data, in each draw, and without each unit. It may be a row of many."""

    value: Value
    draws: Array
    left_out: Array
    effective_units: float
    """Kish's count, which is lower where a few units hold most of the weight."""
    range: tuple[float, float] = UNBOUNDED

    def stretch(self, level: float) -> Value:
        """How many times too narrow the draws are, at this two-sided level.

        They know nothing of units unlike those seen. The jackknife with Student's t does, on the
        degrees of freedom that the units' uneven influence leaves (Satterthwaite's).
        """
        count = len(self.left_out)
        withheld = np.minimum(_SHARE_WITHHELD * self.effective_units, _MOST_WITHHELD)
        with np.errstate(all="ignore"):
            squares = (self.left_out - self.value) ** 2
            shares = squares / squares.sum(axis=0)
            freedom = 2 / np.abs((shares**2).sum(axis=0) - 1 / count)
            freedom = np.minimum(freedom, np.maximum(self.effective_units - withheld, 2))
            influential = (shares > _ROUNDING).sum(axis=0)  # events may lie in a few of many units
            freedom = np.minimum(freedom, np.maximum(influential - 1, 1))
            tail = (1 + level) / 2
            margin = special.stdtrit(freedom, tail) * np.sqrt(squares.mean(axis=0) * (count - 1))
            deviation = np.where(np.isnan(self.draws), self.value, self.draws).std(axis=0)
            ratio = margin / (special.ndtri(tail) * deviation)
        return np.where(np.isfinite(ratio), np.maximum(ratio, 1), 1.0)

    def plausible(self, level: float) -> Array:
        """The draws, stretched so that their central `level` covers the truth that often."""
        least, most = self.range
        if np.any((self.value < least - _ROUNDING) | (self.value > most + _ROUNDING)):
            least, most = UNBOUNDED  # the declared range is wrong
        draws, stretch = np.clip(self.draws, least, most), self.stretch(level)
        with np.errstate(all="ignore"):
            free = _unbounded(draws, least, most)
            filled = np.where(np.isnan(free), _unbounded(self.value, least, most), free)
            centre = np.sort(filled, axis=0)[[(len(free) - 1) // 2, len(free) // 2]].mean(axis=0)
            stretched = _bounded(centre + stretch * (free - centre), least, most)
        usable = (stretch > 1) & np.isfinite(stretched)
        return np.where(usable, np.clip(stretched, least, most), draws)


def _unbounded(values: Array, least: float, most: float) -> Value:
    """On a scale with no ends: the logit of a range with two, the logarithm of one with one."""
    if math.isinf(least):
        return values if math.isinf(most) else -np.log(most - values)
    if math.isinf(most):
        return np.log(values - least)
    return special.logit((values - least) / (most - least))


def _bounded(free: Array, least: float, most: float) -> Value:
    if math.isinf(least):
        return free if math.isinf(most) else most - np.exp(-free)
    if math.isinf(most):
        return least + np.exp(free)
    return least + (most - least) * special.expit(free)


Summable: TypeAlias = Array | sparse.csr_array


class Draws:
    """Rubin's Bayesian bootstrap: each draw reweights whole units, and drops none."""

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
        # With as many values as rows, a formula that mixes the two would broadcast, and not fail.
        if len(self) == len(units):
            self.count += 1
        self._multipliers = rng.standard_exponential((self.count, size))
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
        return self.unweighted_total((np.transpose(values) * self.weights).T)

    def unweighted_total(self, values: Summable) -> Array:
        """As `total`, for values that the caller has weighted."""
        if sparse.issparse(values):
            return self._resample((self._membership @ values).toarray())
        return self._resample(self._membership @ np.asarray(values, dtype=np.float64))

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
