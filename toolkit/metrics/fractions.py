"""The shares of each neighbourhood in which an event is forecast and observed, and their scores."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np

from toolkit.arrays import Array, Value
from toolkit.errors import ToolkitError
from toolkit.metrics.fitness import Fitness
from toolkit.metrics.totals import Totals
from toolkit.registry.plugin import format_options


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

    def resampled(self, totals: Totals, observed: Array, forecast: Array) -> Fractions:
        assert totals.places
        said, seen = (
            totals.places.window_sums(
                ((each > 0) & (totals.weights > 0)).astype(np.int32), self.window
            )
            / self.window**2
            for each in (forecast, observed)
        )
        sums = (said * seen, said**2, seen**2)
        return Fractions(*(totals.unweighted_total(each * totals.weights) for each in sums))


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

    @property
    def reads(self) -> _InWindow:
        return _InWindow(self.window or 1)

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


def checked_window(given: object) -> int:
    text = str(given).strip().removesuffix(".0")
    if not (text.isdecimal() and 0 < int(text) <= 100_000):
        raise ToolkitError(f"A window is a number of cells from 1 to 100,000, not {given!r}.")
    return int(text)
