"""Where rows lie on a grid, and statistics of the square window around each cell."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from toolkit.arrays import Array
from toolkit.rules import Comparison


@dataclass(frozen=True, eq=False)
class Places:
    """The field and the cell of each of some rows."""

    index: Array
    """The field's number times the cells in a field, plus the cell's number."""
    shape: tuple[int, int]
    wraps: bool
    """Whether the grid goes round the globe, so that a window continues past its last column."""

    @property
    def fields(self) -> Array:
        return self.index // (self.shape[0] * self.shape[1])

    @property
    def cells(self) -> Array:
        return self.index % (self.shape[0] * self.shape[1])

    def take(self, rows: Array) -> Self:
        return replace(self, index=self.index[rows])

    def window_sums(self, values: Array, window: int) -> Array:
        """Sum one value a row over each row's window. A cell that has no row counts as zero."""
        fields, places = self._as_fields(values, 0)
        for axis in (1, 2):
            fields = _running_sums(fields, window, axis, wraps=self.wraps and axis == 2)
        return np.asarray(fields.ravel()[places])

    def statistic(self, values: Array, window: int, name: str) -> Array:
        """Give the "mean" or the "max" of each window, or the share that passes a rule.

        Only cells with a value count, and a cell without one gets none.
        """
        known = ~np.isnan(values)
        if name == "max":
            fields, places = self._as_fields(np.where(known, values, -np.inf), -np.inf)
            modes = ("nearest", "nearest", "wrap" if self.wraps else "nearest")
            found = scipy.ndimage.maximum_filter(fields, (1, window, window), mode=modes)
            return np.where(known, found.ravel()[places], np.nan)
        summed = values if name == "mean" else Comparison.parse(name, "A share")(values)
        counts = np.where(known, self.window_sums(known.astype(np.int32), window), np.nan)
        return np.asarray(self.window_sums(np.where(known, summed, 0), window) / counts)

    def _as_fields(self, values: Array, absent: float) -> tuple[Array, Array]:
        """Lay the values out as fields, and give each row's place among their cells."""
        size, fields = self.shape[0] * self.shape[1], self.fields
        first = fields.min()
        is_used = np.bincount(fields - first) > 0
        places = self.index - first * size
        if not is_used.all():
            places = (np.cumsum(is_used) - 1)[fields - first] * size + self.cells
        laid_out = np.full(is_used.sum() * size, absent, values.dtype)
        laid_out[places] = values
        return laid_out.reshape(-1, *self.shape), places


def _running_sums(fields: Array, window: int, axis: int, wraps: bool) -> Array:
    """Differences of cumulative sums, which leave a dry window at exactly zero."""
    length, padding = fields.shape[axis], [(0, 0)] * fields.ndim
    window = min(window, length if wraps else 2 * length + 1)
    padding[axis] = (window // 2 + 1, (window - 1) // 2)
    padded = np.pad(fields, padding, "wrap") if wraps else np.pad(fields, padding)
    sums = np.moveaxis(padded.cumsum(axis, fields.dtype), axis, 0)
    return np.moveaxis(sums[window:] - sums[:length], 0, axis)
