"""A number's whole distribution, as quantiles or an ensemble's members, and its scores.

Either way a row stands for one whole distribution, so that any two forecasts can be compared.
Rows are sorted, with NaN last.
"""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, Value, finite_column
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.residuals import Errors
from toolkit.core.fitness.scores import Fitness, Pinball, Totals
from toolkit.core.threads import spans

LEVELS = np.concatenate([[0.001], np.arange(1, 100) / 100, [0.999]])
"""A model of a distribution gives a quantile for each of these."""
_SHOWN_LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
_MOST_SHOWN = 19
_ROWS_AT_ONCE = 2_048
_TENTHS = tuple(number / 10 for number in range(1, 10))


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


def chance_below(quantiles: Array, value: float) -> Array:
    """Give the chance of less than `value`, as `exceedance` gives that of more."""
    return exceedance(-quantiles[:, ::-1], -value)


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


class Layout:
    shown_levels: tuple[float, ...] = _SHOWN_LEVELS
    """Where a report gives the pinball loss."""

    def at(self, columns: Array, levels: Array) -> Array:
        """Rows by levels."""
        raise NotImplementedError

    def grid(self, columns: Array) -> tuple[Array, Array]:
        """The levels over which a score sums, and the probability that each stands for."""
        raise NotImplementedError

    def on_grid(self, columns: Array, levels: Array) -> Array:
        return self.at(columns, levels)

    def rank_edges(self, columns: Array) -> Array:
        """The bins of a rank histogram, from 0 to 1."""
        raise NotImplementedError

    def places(self, columns: Array, observed: Array) -> tuple[Array, Array]:
        """Between which two probabilities each observation lies. Ties widen the span."""
        raise NotImplementedError

    def rank_shares(self, columns: Array, observed: Array, edges: Array) -> Array:
        """Rows by bins: each case is shared among the bins that its span covers."""
        low, high = (end[:, np.newaxis] for end in self.places(columns, observed))
        return np.diff(np.clip((edges - low) / (high - low), 0, 1))

    def summary(self, observed: Array, columns: Array, weights: Array | None = None) -> Quantiles:
        return _LaidOut(self, columns, Errors(observed, observed, weights))

    def resampled(self, totals: Totals, observed: Array, columns: Array) -> Quantiles:
        return _LaidOut(self, columns, Errors.resampled(totals, observed, observed))


@dataclass(frozen=True)
class AtLevels(Layout):
    """Quantiles, joined by straight lines and flat beyond the outermost."""

    levels: tuple[float, ...]

    @property
    def shown_levels(self) -> tuple[float, ...]:  # type: ignore[override]
        return self._all_or(_SHOWN_LEVELS)

    def _all_or(self, fewer: tuple[float, ...]) -> tuple[float, ...]:
        is_crowded = len(self.levels) > _MOST_SHOWN and set(fewer) <= set(self.levels)
        return fewer if is_crowded else self.levels

    def at(self, columns: Array, levels: Array) -> Array:
        return quantiles_at(columns, np.array(self.levels), levels)

    def grid(self, columns: Array) -> tuple[Array, Array]:
        # A sum over a few levels alone would leave out part of the loss, and flatter the forecast.
        return LEVELS, level_widths(LEVELS)

    def rank_edges(self, columns: Array) -> Array:
        return np.array([0, *self._all_or(_TENTHS), 1])

    def places(self, columns: Array, observed: Array) -> tuple[Array, Array]:
        edges = np.array([0, *self.levels, 1])
        below, reached = _ranks(columns, observed)
        # A point mass, such as rain's at zero, ends between two levels: halfway, on average.
        ends = np.concatenate([[0], (edges[1:-2] + edges[2:-1]) / 2, [1]])
        is_tied = reached > below
        low = np.where(is_tied, ends[below], edges[below])
        return low, np.where(is_tied, ends[reached], edges[reached + 1])


@dataclass(frozen=True)
class Members(Layout):
    """Equally likely values, of which a row may lack some. One alone is a plain forecast."""

    def at(self, columns: Array, levels: Array) -> Array:
        """The i-th of m members is at i/(m+1), where a reliable ensemble has it on average."""
        counts = _counts(columns)[:, np.newaxis]
        if (counts == counts[:1]).all():  # so all rows share their places
            counts = counts[:1]
        places = np.clip(levels * (counts + 1) - 1, 0, counts - 1)
        low, high = (
            np.take_along_axis(columns, to(places).astype(int), 1) for to in (np.floor, np.ceil)
        )
        return np.asarray(low + (places % 1) * (high - low))

    def grid(self, columns: Array) -> tuple[Array, Array]:
        """The middle of each stretch in which no row changes member, which makes CRPS exact."""
        steps = [np.arange(count + 1) / count for count in np.unique(_counts(columns))]
        edges = np.unique(np.concatenate(steps))
        return (edges[1:] + edges[:-1]) / 2, np.diff(edges)

    def on_grid(self, columns: Array, levels: Array) -> Array:
        return np.take_along_axis(columns, np.outer(_counts(columns), levels).astype(int), 1)

    def rank_edges(self, columns: Array) -> Array:
        return np.linspace(0, 1, _counts(columns).max() + 2)

    def places(self, columns: Array, observed: Array) -> tuple[Array, Array]:
        (below, reached), ranks = _ranks(columns, observed), _counts(columns) + 1
        return below / ranks, (reached + 1) / ranks


class _LaidOut(Quantiles):
    """Keeps only the columns: the fine grid is several times their size."""

    def __init__(self, layout: Layout, columns: Array, cases: Errors) -> None:
        self.observed, self._cases = cases.observed, cases
        self._layout, self._columns = layout, columns
        self.levels, self._widths = layout.grid(columns)

    @property
    def predicted(self) -> Array:
        return self._layout.on_grid(self._columns, self.levels)

    @property
    def pinball(self) -> Array:
        losses = np.empty((len(self.observed), len(self.levels)))
        for span in spans(len(losses), _ROWS_AT_ONCE):
            predicted = self._layout.on_grid(self._columns[span], self.levels)
            losses[span] = Pinball(self.levels).rows(predicted, self.observed[span, np.newaxis])[0]
        return losses

    @property
    def widths(self) -> Array:
        return self._widths

    def at(self, level: float) -> Array:
        return self._layout.at(self._columns, np.array([level]))[:, 0]


def _counts(columns: Array) -> Array:
    return np.asarray((~np.isnan(columns)).sum(axis=1))


def _ranks(columns: Array, observed: Array) -> tuple[Array, Array]:
    """How many of a row's values are below the observation, and how many are at or below it."""
    observed = observed[:, np.newaxis]
    return (columns < observed).sum(axis=1), (columns <= observed).sum(axis=1)
