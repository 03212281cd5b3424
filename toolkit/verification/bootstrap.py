"""Scores with 95% intervals and paired differences."""

import math
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import special

from toolkit.core.arrays import UNBOUNDED, Array, Bounds, Value, unmasked
from toolkit.core.errors import PluginError
from toolkit.core.fitness.contingency import Contingency
from toolkit.core.fitness.resampling import Draws, Estimate, Spread, Summable
from toolkit.core.fitness.scores import Fitness, PlainTotals, Summariser
from toolkit.core.models.folds import FEWEST_BLOCKS, TimeBlocks, independent_units
from toolkit.core.threads import spans, thread_map
from toolkit.data.datasets import Dataset
from toolkit.data.grids.windows import summariser

LEVEL = 0.95
FEWEST_UNITS = 5
_LEAST_DEFINED = 0.9  # of the draws; with fewer, the rest would give too narrow an interval
_SPENT_ON_FITTING = 5  # units, set by simulation: it widens an interval of ten by up to 30%
_USUAL_SKEW, _ERRORS_PER_SKEW = 0.1, 10  # set by simulation, on the squared errors of rain
_HIDDEN_CORRELATION = 6  # n blocks show too little, by about 6/n of it: set by simulation
_ROUNDING = 1e-12
_SUMMARIES_KEPT = 2
_SCORES_AT_ONCE = 64
_SLOW_DRAWS, _SLOW_UNITS = 1_000, 200

Total = Callable[[Summable], Array]
Statistic = tuple[Callable[[Total], Array], tuple[float, float]]
"""A function of sums over the rows, and its range."""


def mean_of(values: Array, range: tuple[float, float] = UNBOUNDED) -> Statistic:
    return lambda total: total(values) / total(np.ones(len(values))), range


@dataclass(frozen=True, eq=False)
class Resampled(Spread):
    """A score, with its value in each bootstrap draw. Those of one `Bootstrap` subtract in pairs.

    Attributes
    ----------
    value : float
    draws : array
    """

    is_in_time: bool = False
    """Whether the units are successive blocks of time."""
    crossed: "Resampled | None" = None
    """The same score in draws of groups that cross these units, as stations cross days."""
    slack: Bounds = (0.0, 0.0)
    """What is added to the interval's ends, for a doubt that no draw holds."""
    luck: float = 1.0
    """How many times as wide the interval is, for a rule that varies from fit to fit."""

    def __sub__(self, other: "Resampled") -> "Resampled":
        return Resampled(
            self.value - other.value,
            self.draws - other.draws,
            self.left_out - other.left_out,
            self.effective_units,
            (self.range[0] - other.range[1], self.range[1] - other.range[0]),
            self.is_in_time,
            self.crossed - other.crossed if self.crossed and other.crossed else None,
            luck=max(self.luck, other.luck),
        )

    def stretch(self, level: float) -> Value:
        """Errors may outlast a block of time, so take the blocks for an AR(1) process."""
        stretch = self.luck * super().stretch(level)
        if not self.is_in_time:
            return stretch
        influence, count = self.left_out - self.left_out.mean(axis=0), len(self.left_out)
        varies = influence.std(axis=0) > _ROUNDING * np.abs(self.left_out).max(axis=0)
        steps, squares = (np.diff(influence, axis=0) ** 2).sum(axis=0), (influence**2).sum(axis=0)
        seen = np.where(varies, 1 - steps / (2 * squares), 0)  # von Neumann's
        most = 1 - 2 / (np.maximum(self.effective_units, 1) + 1)  # at which all count as one block
        correlation = np.clip(seen * (1 + _HIDDEN_CORRELATION / max(count, FEWEST_BLOCKS)), 0, most)
        # The draws may also hold doubt that is not the blocks', such as a simulation's own noise.
        share = np.fmin(squares * (count - 1) / count / self.draws.var(axis=0), 1)
        return stretch * np.sqrt(1 + share * 2 * correlation / (1 - correlation))

    def _with_unseen_errors(self, high: Array) -> Array:
        """A loss that rests on a few large errors has seldom met the largest: no draw holds it."""
        if self.range != (0, math.inf):
            return high
        influence = self.left_out.mean(axis=0) - self.left_out
        error = np.sqrt((influence**2).sum(axis=0))
        skew = ((influence / error) ** 3).sum(axis=0) - _USUAL_SKEW
        margin = error * (special.ndtri((1 + LEVEL) / 2) + _ERRORS_PER_SKEW * skew)
        is_skewed = (error > _ROUNDING * np.abs(self.value)) & (skew > 0)
        return np.where(is_skewed, np.maximum(high, self.value + margin), high)

    def _ends(self) -> Array:
        """The low and high ends for a row of scores. NaN where the data cannot support them."""
        draws = np.sort(self.plausible(LEVEL), axis=0)  # `np.nanquantile` is many times as slow
        last = (~np.isnan(draws)).sum(axis=0) - 1
        places = np.outer([(1 - LEVEL) / 2, (1 + LEVEL) / 2], last)
        below, above = (
            np.take_along_axis(draws, side(places).astype(int), 0) for side in (np.floor, np.ceil)
        )
        low, high = below + (above - below) * (places % 1)
        low, high = np.fmin(low, self.value), np.fmax(high, self.value)
        is_supported = np.isfinite(self.left_out).all(axis=0)  # or it rests on one unit
        is_supported &= np.isfinite(self.draws).mean(axis=0) >= _LEAST_DEFINED
        if np.isfinite(self.range).all():
            # A share that is 0 or 1 in every draw was short of cases, and is not thereby certain.
            for end in self.range:
                is_supported &= np.maximum(abs(low - end), abs(high - end)) > _ROUNDING
        return np.where(is_supported, [low, self._with_unseen_errors(high)], np.nan)

    def _widened(self, low: float, high: float) -> Estimate:
        if math.isnan(low):
            return Estimate(self.value)
        if self.crossed:
            other = self.crossed.estimate()
            low, high = float(np.fmin(low, other.low)), float(np.fmax(high, other.high))
        least, most = self.range
        ends = low + min(self.slack), high + max(self.slack)
        lower, higher = (float(min(max(end, least), most)) for end in ends)
        return Estimate(self.value, min(low, lower), max(high, higher))

    def estimate(self) -> Estimate:
        """The value, with no interval where the data cannot support one."""
        return estimates([self])[self]


def estimates(scores: Iterable[Resampled]) -> dict[Resampled, Estimate]:
    """Estimate like scores side by side, which is several times as fast as one by one."""
    alike: dict[object, list[Resampled]] = {}
    for score in scores:
        least, most = score.range
        is_outside = score.value < least or score.value > most  # which may void its batch's range
        kind = (least, most, score.luck, score.is_in_time, len(score.draws), len(score.left_out))
        alike.setdefault(score if is_outside else kind, []).append(score)

    def ends(batch: list[Resampled]) -> Array:
        stacked: dict[str, Value] = {
            key: np.array([getattr(score, key) for score in batch]).T
            for key in ("value", "draws", "left_out", "effective_units")
        }
        with np.errstate(all="ignore"):
            return replace(batch[0], **stacked)._ends().T

    batches = [like[span] for like in alike.values() for span in spans(len(like), _SCORES_AT_ONCE)]
    pairs = zip(chain(*batches), chain(*thread_map(ends, batches)), strict=True)
    return {score: score._widened(*interval.tolist()) for score, interval in pairs}


class Bootstrap:
    """Intervals, by resampling a data set's groups, its stretches of time, or else its rows.

    Parameters
    ----------
    data : Dataset
    seed : int
    is_cross_validated : bool
        Whether the forecasts were fitted to other folds of these rows. A model's own luck is in no
        draw, so its intervals get fewer degrees of freedom.

    Attributes
    ----------
    caution : str
        Why there are no intervals. It is empty if there are.
    """

    def __init__(self, data: Dataset, seed: int = 0, is_cross_validated: bool = False) -> None:
        self._y, self._weights, self._seed = np.asarray(data.y), data.weights, seed
        self.units = independent_units(self._y, data.groups, data.cv, data.X)
        self._places, self._is_in_time = data.places, isinstance(data.cv, TimeBlocks)
        self._summaries: dict[object, list[object]] = {}
        self.caution = _caution(self._draws.unit_count, data)
        self._spent = _SPENT_ON_FITTING if is_cross_validated else 0
        self._crossed = None
        if data.crossed is not None:
            by_group = replace(data, groups=data.crossed, cv=None, crossed=None)
            self._crossed = Bootstrap(by_group, seed, is_cross_validated)

    @cached_property
    def _draws(self) -> Draws:
        return self.draws_of(self.units, self._weights)

    def undrawn(self) -> "Bootstrap":
        """Give a small copy, which makes the same draws again when it needs them."""
        bootstrap = copy(self)
        vars(bootstrap).pop("_draws", None)
        bootstrap._summaries = {}
        bootstrap._crossed = self._crossed and self._crossed.undrawn()
        return bootstrap

    def draws_of(self, units: Array, weights: Array | None) -> Draws:
        """Make these same draws for other rows of the same units."""
        return Draws(units, weights, np.random.default_rng([self._seed, 1]))

    def score(
        self, fitness: Fitness, forecasts: Array, reads: Summariser | None = None
    ) -> Resampled:
        """NaN marks a row with no forecast. Several rows of `forecasts`, such as the starts of one
        method, have their scores averaged: they are not samples, and do not narrow the interval.

        Where one case's forecast is itself a row of numbers, as a range is, those are the last
        axis. `reads` replaces the score's own way to summarise them.
        """
        starts = np.asarray(unmasked(forecasts), dtype=np.float64)
        reads = reads or summariser(fitness, self._places)
        if starts.ndim == 1 + fitness.forecast_axes:
            starts = starts[np.newaxis]
        try:
            values = np.mean(
                [fitness(summary) for summary in self._summarised(reads, starts)], axis=0
            )
        except PluginError:  # a formula that is itself at fault fails again below
            values = None
        if values is None or np.shape(values) != (len(self._draws),):
            score = self._draw_by_draw(fitness, reads, starts)
        else:
            score = self.resampled(self._draws, values, fitness.range)
        if not self._crossed:
            return score
        return replace(score, crossed=self._crossed.score(fitness, starts, reads))

    def statistic(
        self, formula: Callable[[Total], Array], range: tuple[float, float] = UNBOUNDED
    ) -> Resampled:
        """Any function of sums over the rows, such as `lambda total: total(a) / total(b)`.

        `total` applies the case weights. It turns one value a row into one sum a draw, and rows by
        k values, dense or sparse, into draws by k sums. `formula` returns one value a draw.
        """
        (only,) = self.statistics(formula, range)
        return only

    def mean(self, values: Array, range: tuple[float, float] = UNBOUNDED) -> Resampled:
        """The weighted mean of one value a row."""
        return self.statistic(*mean_of(values, range))

    def skill(self, losses: Array, reference: Array, doubt: Bounds = (0.0, 0.0)) -> Resampled:
        """1 less the ratio of two losses with one value a row. `doubt` is as in `Sample`."""
        skill = self.statistic(lambda total: 1 - total(losses) / total(reference), (-np.inf, 1))
        return replace(skill, slack=doubt)

    def statistics(
        self, formula: Callable[[Total], Array], range: tuple[float, float] = UNBOUNDED
    ) -> list[Resampled]:
        """As `statistic`, for a formula that returns draws by k values."""
        with np.errstate(all="ignore"):
            values = np.asarray(formula(self._draws.total), dtype=np.float64)
        columns = np.where(np.isfinite(values), values, np.nan).reshape(len(values), -1).T
        scores = [self.resampled(self._draws, column, range) for column in columns]
        if not self._crossed:
            return scores
        pairs = zip(scores, self._crossed.statistics(formula, range), strict=True)
        return [replace(score, crossed=other) for score, other in pairs]

    def table(self, forecast: Array) -> Contingency:
        known = ~np.isnan(forecast)
        weights = None if self._weights is None else self._weights[known]
        return Contingency.count(self._y[known], forecast[known], weights)

    def _summarised(self, reads: Summariser, starts: Array) -> list[object]:
        """Remembered, since each forecast is asked for many scores."""
        key = (reads, starts.shape, hash(starts.tobytes()))
        if key not in self._summaries:
            if len(self._summaries) == _SUMMARIES_KEPT:
                del self._summaries[next(iter(self._summaries))]
            typical = np.nan_to_num([_leading(start) for start in starts]).mean(axis=0)
            draws = self._draws.about(typical, typical * self._y)
            self._summaries[key] = [self._summary(reads, draws, start) for start in starts]
        return self._summaries[key]

    def _summary(self, reads: Summariser, draws: Draws, forecast: Array) -> object:
        known = ~np.isnan(_leading(forecast))
        filled = forecast if known.all() else np.where(known, forecast.T, self._y).T
        return reads.resampled(draws.within(known), self._y, filled)

    def _draw_by_draw(self, fitness: Fitness, reads: Summariser, starts: Array) -> Resampled:
        """For a formula that does more with the rows than add them up, such as a median."""
        rng = np.random.default_rng([self._seed, 2])
        draws = Draws(self.units, self._weights, rng, _SLOW_DRAWS, _SLOW_UNITS)

        def score(forecast: Array, sample: Array) -> float:
            rows = sample[~np.isnan(_leading(forecast)[sample])]
            if not len(rows):
                return math.nan
            as_they_are = PlainTotals(draws.weights[rows])
            return float(fitness(reads.resampled(as_they_are, self._y[rows], forecast[rows])))

        values = [np.mean([score(start, sample) for start in starts]) for sample in draws.samples()]
        return self.resampled(draws, np.array(values), fitness.range)

    def resampled(self, draws: Draws, values: Array, range: tuple[float, float]) -> Resampled:
        spread = draws.split(values)
        drawn = np.full_like(spread.draws, np.nan) if self.caution else spread.draws
        units = max(spread.effective_units - self._spent, spread.effective_units / 2)
        return Resampled(
            float(spread.value), drawn, spread.left_out, units, range, self._is_in_time
        )


def _leading(forecast: Array) -> Array:
    """The first number of each case's forecast, which is NaN if it has none."""
    return forecast.reshape(len(forecast), -1)[:, 0]


def _caution(units: int, data: Dataset) -> str:
    if units >= FEWEST_UNITS:
        return ""
    kind = "row" if data.groups is None else "group"
    counted = f"1 independent {kind} is" if units == 1 else f"{units} independent {kind}s are"
    return f"{counted} too few for an interval or a verdict, which need at least {FEWEST_UNITS}."


def over_repeated_splits(values: Array, test_per_train: float, level: float = 0.95) -> Estimate:
    """Average a score over random splits of one table, with Nadeau and Bengio's interval.

    The splits share rows, so the usual variance of a mean, s²/n, becomes s²(1/n + test/train).

    Parameters
    ----------
    values : array
        The score on each split.
    test_per_train : float
        Test rows over training rows.
    level : float
        Of the interval.

    Returns
    -------
    Estimate
    """
    count, mean = len(values), float(np.mean(values))
    if count < 2:
        return Estimate(mean)
    error = math.sqrt(np.var(values, ddof=1) * (1 / count + test_per_train))
    margin = float(special.stdtrit(count - 1, (1 + level) / 2)) * error
    return Estimate(mean, mean - margin, mean + margin)
