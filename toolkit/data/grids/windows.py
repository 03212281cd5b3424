"""Where rows lie on a grid, statistics of the window around each cell, and scores of windows."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np
import scipy

from toolkit.core.arrays import Array, Value
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.scores import Fitness, Summariser, Totals
from toolkit.core.registry.plugin import format_options
from toolkit.core.text import Comparison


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
            highest = scipy.ndimage.maximum_filter(fields, (1, window, window), mode=modes)
            return np.where(known, highest.ravel()[places], np.nan)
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


@dataclass(frozen=True)
class Fractions:
    """Weighted sums, over the cells of every field, of the fractions of each cell's window.

    Attributes
    ----------
    products : float or ndarray
        Of the forecast fraction and the observed one.
    forecast_squares, observed_squares : float or ndarray
    """

    products: Value
    forecast_squares: Value
    observed_squares: Value


@dataclass(frozen=True)
class _InWindow:
    """A cell with no row, like one beyond the border, has no event and is no window's centre."""

    window: int
    places: Places

    def resampled(self, totals: Totals, observed: Array, forecast: Array) -> Fractions:
        def fractions(events: Array) -> Array:
            counted = ((events > 0) & (totals.weights > 0)).astype(np.int32)
            return np.asarray(self.places.window_sums(counted, self.window) / self.window**2)

        forecast, observed = fractions(forecast), fractions(observed)
        terms = (forecast * observed, forecast**2, observed**2)
        return Fractions(*(totals.unweighted_total(term * totals.weights) for term in terms))


@dataclass(frozen=True)
class NeighbourhoodScore(Fitness):
    """A score of yes/no forecasts on a grid.

    Parameters
    ----------
    name, formula
        As for `Fitness`. The formula gets the `Fractions` of a window.
    window : int, optional
        The cells along each side of a neighbourhood.
    """

    subject = "neighbourhoods on a grid"

    _: KW_ONLY
    target: str = field(default="event on a grid", repr=False)
    window: int | None = None

    def configured(self, **options: object) -> Self:
        window = options.pop("window", self.window)
        window = None if window is None else checked_window(window)
        return replace(super().configured(**options), window=window)

    @property
    def spec(self) -> str:
        if self.window is None:
            return super().spec
        return f"{self.name}:{format_options({**self.arguments, 'window': self.window})}"

    def trial_batch(self) -> Fractions:
        return Fractions(*np.array([[2.0, 5, 9], [8, 6, 10], [10, 10, 10]]))

    def without_skill(self) -> tuple[Fractions, dict[str, Fractions]]:
        return Fractions(10, 10, 10), {"always forecasting the event": Fractions(20, 1000, 10)}


def summariser(score: Fitness, places: Places | None) -> Summariser:
    """Give what makes a score's summary, which for neighbourhoods must know where the rows lie."""
    if isinstance(score, NeighbourhoodScore) and places:
        return _InWindow(score.window or 1, places)
    return score.reads


def checked_window(given: object) -> int:
    text = str(given).strip().removesuffix(".0")
    if not (text.isdecimal() and 0 < int(text) <= 100_000):
        raise ToolkitError(f"A window is a number of cells from 1 to 100,000, not {given!r}.")
    return int(text)
