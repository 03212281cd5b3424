"""A number's whole distribution, forecast as quantiles, and the scores that read it."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, Value, finite_column
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.residuals import Errors
from toolkit.core.fitness.scores import Fitness, Pinball, Totals

LEVELS = np.concatenate([[0.001], np.arange(1, 100) / 100, [0.999]])
"""A model of a distribution gives a quantile for each of these."""


class Quantiles:
    """Forecast distributions beside their observations, as a `QuantileScore` gets them.

    Parameters
    ----------
    observed : array
    predicted : array
        A row for each case, and a column for each level.
    weights : array, optional
    levels : array
        Rising probabilities. By default `LEVELS`, which a model forecasts.
    """

    def __init__(
        self,
        observed: Array,
        predicted: Array,
        weights: Array | None = None,
        levels: Array = LEVELS,
    ) -> None:
        self.observed, self._predicted, self.levels = observed, predicted, np.asarray(levels)
        self._cases = Errors(observed, observed, weights)

    @classmethod
    def resampled(
        cls, totals: Totals, observed: Array, forecast: Array, levels: Array = LEVELS
    ) -> "Quantiles":
        """Quantiles whose means have one value a draw."""
        drawn = cls(observed, forecast, None, levels)
        drawn._cases = Errors.resampled(totals, observed, observed)
        return drawn

    @property
    def predicted(self) -> Array:
        return self._predicted

    def mean(self, values: Array) -> Value:
        """The weighted mean over the cases."""
        return self._cases.mean(values)

    @property
    def pinball(self) -> Array:
        """The loss of each row at each level."""
        return Pinball(self.levels).rows(self.predicted, self.observed[:, np.newaxis])[0]

    @property
    def widths(self) -> Array:
        """The probability that each level stands for."""
        return level_widths(self.levels)

    def at(self, level: float) -> Array:
        return quantiles_at(self.predicted, self.levels, np.array([level]))[..., 0]


def level_widths(levels: Array) -> Array:
    """Give the probability that each quantile stands for.

    Parameters
    ----------
    levels : array
        Rising probabilities.

    Returns
    -------
    array
        It sums to one.
    """
    return np.diff((levels[1:] + levels[:-1]) / 2, prepend=0, append=1)


def quantiles_at(quantiles: Array, levels: Array, wanted: Array) -> Array:
    """Straight lines between the known levels, and flat beyond them."""
    places = np.interp(wanted, levels, np.arange(len(levels)))
    below = places.astype(int)
    low, high = quantiles[..., below], quantiles[..., np.minimum(below + 1, len(levels) - 1)]
    return np.asarray(np.minimum(low + (places - below) * (high - low), high))


def exceedance(quantiles: Array, value: float) -> Array:
    """The chance of more than `value`, from quantiles at `LEVELS`."""
    reached, rows = (quantiles <= value).sum(axis=1), np.arange(len(quantiles))
    above = np.clip(reached, 1, len(LEVELS) - 1)
    low, high = quantiles[rows, above - 1], quantiles[rows, above]
    share = np.divide(value - low, high - low, out=np.ones(len(rows)), where=high > low)
    # A point mass, such as rain's at zero, ends somewhere before the next level.
    in_mass = (above > 1) & (quantiles[rows, above - 2] == low)
    share = np.where(in_mass, (1 + share) / 2, share)
    at_most = LEVELS[above - 1] + np.clip(share, 0, 1) * np.diff(LEVELS)[above - 1]
    return 1 - np.select([reached == 0, reached == len(LEVELS)], [0.0, 1.0], at_most)


def quantile_name(level: float) -> str:
    """The column of a file that holds this quantile."""
    return f"quantile_{np.format_float_positional(level)}"


def checked_levels(levels: ArrayLike) -> Array:
    wanted = finite_column(np.atleast_1d(levels), "The levels")
    if not ((wanted > 0) & (wanted < 1)).all():
        raise ToolkitError(f"Each level must be above 0 and below 1, unlike in {wanted.tolist()}.")
    return wanted


@dataclass(frozen=True)
class QuantileScore(Fitness):
    """A score of forecast distributions. By default, smaller is better.

    Parameters
    ----------
    name, formula
        As for `Fitness`. The formula gets `Quantiles`.
    """

    forecast_axes = 1
    reads = Quantiles
    subject = "distributions"

    _: KW_ONLY
    target: str = field(default="range", repr=False)
    greater_is_better: bool = False

    def trial_batch(self) -> Quantiles:
        observed, shifts = np.arange(1.0, 6.0), np.array([0, 0.5, 2]).reshape(3, 1, 1)
        return Quantiles(observed, observed[:, np.newaxis] + LEVELS - 0.5 + shifts)

    def without_skill(self) -> tuple[Quantiles, dict[str, Quantiles]]:
        observed = np.arange(1.0, 6.0)
        perfect = np.repeat(observed[:, np.newaxis], len(LEVELS), axis=1)
        poor = Quantiles(observed, perfect[::-1] + LEVELS)
        return Quantiles(observed, perfect), {"a poor forecast": poor}
