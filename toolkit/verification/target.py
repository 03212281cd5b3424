"""How a kind of target is verified, and the rows that it is given. Defaults are a number's."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from itertools import chain
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array, Bounds, Value
from toolkit.core.errors import PluginError
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.residuals import TRANSFORMS, Errors, ErrorScore
from toolkit.core.fitness.scores import Fitness, Pinball, PlainTotals, Squared
from toolkit.core.models.folds import time_blocks
from toolkit.core.models.model import Decision
from toolkit.data.cases import Cases, Strata, find_places
from toolkit.data.distributions import Layout
from toolkit.data.forecasts import (
    Forecast,
    Outputs,
)
from toolkit.data.target import TargetReading
from toolkit.reports.estimate_charts import scatter_diagram
from toolkit.reports.maps import Panel
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.verification.bootstrap import Bootstrap, Resampled, Statistic

_ROUNDING = 1e-9
_FEWEST_IN_A_STRATUM = 5
_LEAST_DAYS_FOR_SEASONS = 700  # each time of year must come twice
_DAYS_ALIKE = 45  # half a season
_LEAST_GAIN, _STANDARD_ERRORS = 0.01, 3.0
_NOTICEABLE, _STRETCHES = 0.2, 4
_ROUND = 2 * _STRETCHES * 14  # days in which each stretch gets two spells of up to a fortnight
_HIDDEN_FLATTERY = 2.5  # at most, times what is seen and the persistence: set by simulation
_FOLDS = 20
_NEGLIGIBLE = 0.03
_MOST_SEARCHED = 100
_SEARCHED_LEVELS = np.arange(1, 20) / 20
_INVERSES: dict[str, Callable[[Array, float], Array]] = {
    "sqrt": lambda roots, mean: roots**2,
    "log": lambda logarithms, mean: np.exp(logarithms) - mean / 100,
}


@dataclass(frozen=True, eq=False)
class Whereabouts:
    """Where and when each case is, which says whose climate it shares."""

    places: Array
    """A number for its cell or station."""
    times: Array | None
    by_season: bool

    @classmethod
    def of(cls, cases: Cases, by_season: bool) -> Self:
        times, grid = cases.times, cases.grid
        places = cases.data.places.cells if cases.data.places else find_places(cases)
        valid = grid.fields.get("valid") if grid else None
        if cases.data.places and valid is not None and valid.dtype.kind == "M":
            times = valid.loc[cases.data.places.fields].to_numpy()
        if times is not None and pd.isna(times).any():
            times = None
        return cls(np.zeros(len(cases.rows), int) if places is None else places, times, by_season)

    def take(self, rows: Array) -> Self:
        times = None if self.times is None else self.times[rows]
        return replace(self, places=self.places[rows], times=times)

    def divide(self, sample: "Sample", strata: Strata | None) -> "Sample":
        """Give each place a climatology, and part it by stratum and the time of year and day."""
        rows = np.arange(len(sample.y))
        moments = rows if self.times is None else pd.factorize(self.times)[0]
        # A yes or a no has no unbiased score, so a station needs more cases for one of its own.
        is_discrete = sample.y.dtype.kind == "i" and not sample.are_cells
        fewest = _FEWEST_IN_A_STRATUM if is_discrete else 2
        climates = _refined(np.zeros_like(rows), self.places, moments, fewest)
        if strata:
            climates = _refined(climates, strata.codes, rows, _FEWEST_IN_A_STRATUM)
        # Several leads repeat one observation.
        repeats = moments if self.times is None else _pairs(moments, pd.factorize(sample.y)[0])
        are_cells = sample.are_cells and bool(climates.any())
        sample = replace(sample, climates=climates, occasions=repeats, are_cells=are_cells)
        persistence = 0.0 if sample.is_pooled else self._persistence(sample)
        if persistence > _NOTICEABLE:
            sample = self._in_stretches(sample)
        if persistence > 0:  # weather that outlasts an occasion hides some of the flattery
            hidden = _HIDDEN_FLATTERY * persistence * sample.flattery / sample.variance
            sample = replace(sample, doubt=(0.0, hidden))
        if self.times is None or not self.by_season:
            return sample
        dates = pd.DatetimeIndex(self.times)
        return _part_hours(_part_seasons(sample, dates), dates)

    def pooled_over(self, sample: "Sample") -> dict[str, str]:
        """Name what may differ within one climate, each with the option that would part it."""
        times, pooled = pd.Series(self.times), {}
        if sample.is_pooled and (times.empty or not times.is_unique):
            pooled["places"] = "--station"
        if times.empty:
            pooled["seasons"] = "--time"
        elif (times.max() - times.min()).days < _LEAST_DAYS_FOR_SEASONS:
            since = times - times.groupby(sample.climates).transform("min")
            pooled |= {"seasons": "--by month"} if since.max().days > _DAYS_ALIKE else {}
        return pooled if self.by_season and not sample.usual else {}

    def _in_stretches(self, sample: "Sample") -> "Sample":
        """Make the occasions a few stretches, whose weather is all but independent."""
        unbroken = replace(sample, occasions=time_blocks(sample.bootstrap.units, _STRETCHES))
        days = 0 if self.times is None else np.ptp(self.times) / np.timedelta64(1, "D")
        if self.times is None or not _ROUND <= days < _LEAST_DAYS_FOR_SEASONS:
            return unbroken
        # Seasons would pass for the luck of the record, unless each stretch has a spell of each.
        turns = np.r_[:_STRETCHES, _STRETCHES - 1 : -1 : -1]  # there and back cancels a slope
        spells = time_blocks(self.times, int(days // _ROUND + 1) * len(turns))
        mixed = replace(sample, occasions=turns[spells % len(turns)])
        return mixed if unbroken.flattery > 2 * mixed.flattery else unbroken

    def _persistence(self, sample: "Sample") -> float:
        """Correlate each climate's successive anomalies. Where they persist, it has few cases."""
        rows = np.unique(_pairs(sample.climates, cast(Array, sample.occasions)), return_index=True)[
            1
        ]
        times = rows if self.times is None else self.times[rows]
        rows = rows[np.lexsort((times, sample.climates[rows]))]
        anomalies, is_pair = (
            (sample.y - sample.means(sample.y))[rows],
            np.diff(sample.climates[rows]) == 0,
        )
        return float((anomalies[1:] * anomalies[:-1]) @ is_pair / (anomalies @ anomalies or 1))


def _part_seasons(sample: "Sample", dates: pd.DatetimeIndex) -> "Sample":
    """Take seasons, months, half months or pentads, as far as they clearly differ."""
    if (dates.max() - dates.min()).days < _LEAST_DAYS_FOR_SEASONS:
        return sample
    years, months = np.asarray(dates.year - dates.year.min()), np.asarray(dates.month)
    halves, pentads = 2 * months + (dates.day > 15), np.minimum((dates.day_of_year - 1) // 5, 72)
    best = replace(sample, occasions=years)
    whole = least = best.variance
    for parts in (months % 12 // 3, months, halves, np.asarray(pentads)):
        climates = _refined(sample.climates, parts, years, 2)
        finer = replace(best, climates=climates, cycles=("year",))
        best, least = _clearer(best, finer), min(least, finer.variance)
    if best.cycles:
        return replace(best, doubt=(-_coarseness(best, sample, dates), 0.0))
    faint = min(1 - least / whole, _LEAST_GAIN) if whole else 0.0  # a season too weak to part by
    return replace(sample, doubt=(-faint, sample.doubt[1]))


def _coarseness(steps: "Sample", whole: "Sample", dates: pd.DatetimeIndex) -> float:
    """The share of the variance that a smooth cycle would explain within its steps."""
    rows = np.lexsort((dates, whole.climates))
    is_next = (np.diff(whole.climates[rows]) == 0) & (np.diff(dates.values[rows]).astype(int) > 0)
    rises = np.diff(steps.means(steps.y)[rows])[is_next & (np.diff(steps.climates[rows]) != 0)]
    if not (len(rises) and steps.variance):
        return 0.0
    # A line that rises by 1 over a step of n times has this variance.
    within = (1 - (len(rises) / is_next.sum()) ** 2) / 12
    return float(within * np.mean(rises**2) / steps.variance)


def _part_hours(sample: "Sample", dates: pd.DatetimeIndex) -> "Sample":
    """Take quarters of the day, eighths or hours, as far as they clearly differ."""
    best, hours = sample, np.asarray(dates.hour)
    if np.ptp(hours) <= 1:  # summer time alone moves an hour
        return sample
    days = pd.factorize(dates.normalize())[0]
    for width in (6, 3, 1):
        climates = _refined(sample.climates, hours // width, days, _FEWEST_IN_A_STRATUM)
        best = _clearer(best, replace(sample, climates=climates, cycles=(*sample.cycles, "day")))
    return best


def _clearer(coarser: "Sample", finer: "Sample") -> "Sample":
    """Take the finer climates only if they explain more than chance would."""
    by_chance = np.sqrt(2 * max(finer.climates.max() - coarser.climates.max(), 0)) / len(finer.y)
    least = max(_STANDARD_ERRORS * by_chance, _LEAST_GAIN)
    return finer if finer.variance < coarser.variance * (1 - least) else coarser


def _pairs(first: Array, second: Array) -> Array:
    """Number the distinct pairs, from 0."""
    second = second.astype(np.int64) - second.min()
    keys = first.astype(np.int64) * (second.max() + 1) + second
    if keys.max() < 4 * len(keys):  # as on a grid, where hashing would take several times as long
        return np.asarray((np.cumsum(np.bincount(keys) > 0) - 1)[keys])
    return np.asarray(pd.factorize(keys)[0])


def _refined(climates: Array, codes: Array, occasions: Array, fewest: int) -> Array:
    """Part each climate by `codes`. A part of too few occasions stays in what is left of it."""
    if not np.ptp(codes):
        return climates
    finer = _pairs(climates, codes)
    pairs = _pairs(finer, occasions)
    parts = np.empty(pairs.max() + 1, int)
    parts[pairs] = finer
    is_enough = np.bincount(parts)[finer] >= fewest
    return _pairs(is_enough, np.where(is_enough, finer, climates))


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that are being scored.

    Attributes
    ----------
    y, weights : ndarray
        The observations, as the target encodes them, and any case weights.
    objective : Objective
        The score and the requirements.
    bootstrap : Bootstrap
        The draws behind every interval.
    climates : ndarray
        A number for each row's station or stratum, which has a climatology of its own.
    are_cells : bool
        Whether those are the cells of a grid.
    cycles : tuple of str
        Those of "year" and "day" by whose time they are parted.
    occasions : ndarray, optional
        Rows of one climate that share a number here are not independent of each other.
    usual : Forecast, optional
        The user's own climatology.
    doubt : pair of float
        The least and the most by which the true climate's loss exceeds ours, as shares of ours.
    """

    y: Array
    weights: Array | None
    objective: Objective
    bootstrap: Bootstrap
    climates: Array
    are_cells: bool = False
    cycles: tuple[str, ...] = ()
    occasions: Array | None = None
    usual: Forecast | None = None
    doubt: Bounds = (0.0, 0.0)

    @property
    def own_climatology(self) -> str:
        """What a report calls climatology, where it is not pooled."""
        unit = "cell" if self.are_cells else "station or group"
        if self.cycles:
            unit = (
                f"{'cell' if self.are_cells else 'place'} and time of {' and '.join(self.cycles)}"
            )
        return f"the best constant forecast for each {unit}"

    @property
    def is_pooled(self) -> bool:
        """Whether all rows share one climatology."""
        return not self.climates.any()

    def means(self, values: Array) -> Array:
        """Give each row its climatological mean of `values`, quickly even for many cells."""
        means = np.bincount(self.climates, self._shares * values)[self.climates]
        # A constant climate must score exactly 0, or skill would be a ratio to rounding errors.
        return np.where(np.abs(means - values) <= _ROUNDING * np.abs(means), values, means)

    def means_elsewhere(self, values: Array) -> Array:
        """As `means`, without the row's own occasion, if its climate has any other."""
        occasions, means = self._occasions, self.means(values)
        sums, shares = (np.bincount(occasions, self._shares * terms) for terms in (values, 1))
        rest = 1 - shares[occasions]
        return np.where(rest > _ROUNDING, (means - sums[occasions]) / rest.clip(_ROUNDING), means)

    def quantiles(self, levels: Sequence[float] | Array) -> Array:
        """Give each row its climatological quantiles of `y`. Each climate may have its levels."""
        by_climate = self._quantiles(self._shares, levels)
        if self.is_pooled:
            return np.broadcast_to(by_climate[0], (len(self.y), len(levels)))
        return np.asarray(by_climate[self.climates])

    def quantile_elsewhere(self, level: Array) -> Array:
        """Give each row one quantile, without its own twentieth of its climate's occasions."""
        ranks = pd.Series(self._occasions).groupby(self.climates).rank(method="dense")
        folds, quantiles = ranks.to_numpy(int) % _FOLDS, np.array(self.quantiles(level)[:, 0])
        for fold in np.unique(folds):
            shares = self._shares * (folds != fold)
            rows = (folds == fold) & (np.bincount(self.climates, shares)[self.climates] > _ROUNDING)
            quantiles[rows] = self._quantiles(shares, level)[self.climates[rows], 0]
        return quantiles

    def fair(self, usual: Array, observed: Array, power: int) -> Array:
        """Move a climatology away from the observations, so that it scores as the true one would.

        That of n cases has seen them, and its squared error, Brier score and CRPS are too low by
        the factor (n - 1) / n. `power` is 2 for the first two, and 1 for the CRPS. One climatology
        of all the rows is left as it is, as the usual definitions of skill have it.
        """
        if self.is_pooled:
            return usual
        seen, unseen = self._variances if power == 2 else self._mean_differences
        stretch = np.divide(unseen, seen, out=np.ones(len(seen)), where=seen > 0) ** (1 / power)
        return np.asarray(observed + ((usual - observed).T * stretch).T)

    @cached_property
    def variance(self) -> float:
        """An unbiased estimate of the observations' mean variance about their true climates."""
        return float(np.average(self._variances[1], weights=self.weights))

    @property
    def flattery(self) -> float:
        """How much of that variance a climatology hides by having seen the cases."""
        return self.variance - float(np.average(self._variances[0], weights=self.weights))

    @property
    def is_ample(self) -> bool:
        """Whether a climatology gains next to nothing by having seen the cases that score it."""
        return self.is_pooled or self.flattery <= _NEGLIGIBLE * (self.variance - self.flattery)

    @cached_property
    def _variances(self) -> tuple[Array, Array]:
        """Of each row's climate: about its own mean, and from pairs of different occasions."""
        anomalies = self.y - self.means(self.y)
        seen = self.means(anomalies**2)
        unseen = self.means(anomalies * (self.y - self.means_elsewhere(self.y)))
        is_constant = seen <= (_ROUNDING * self.means(np.abs(self.y))) ** 2
        return np.where(is_constant, 0, seen), np.maximum(unseen, seen)

    @cached_property
    def _mean_differences(self) -> tuple[Array, Array]:
        """Within each row's climate: of all pairs of cases, and of pairs of different occasions."""

        def within(groups: Array) -> Array:
            order = self._order[np.argsort(groups[self._order], kind="stable")]
            shares, masses = self._shares[order], np.bincount(groups, self._shares)
            beyond_middle = np.cumsum(shares) - (np.cumsum(masses) - masses / 2)[groups[order]]
            terms = 4 * shares * anomalies[order] * (beyond_middle - shares / 2)
            return np.asarray(np.bincount(self.climates[order], terms)[self.climates])

        anomalies, occasions = self.y - self.means(self.y), self._occasions
        seen = np.where(self._variances[0] > 0, within(self.climates), 0)
        apart = 1 - self.means(np.bincount(occasions, self._shares)[occasions])
        unseen = np.where(apart > _ROUNDING, (seen - within(occasions)) / apart.clip(_ROUNDING), 0)
        return seen, np.maximum(unseen, seen)

    @cached_property
    def _shares(self) -> Array:
        """Each row's part of its climate's weight."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        masses = np.bincount(self.climates, weights)[self.climates]
        return np.asarray(weights / np.where(masses > 0, masses, 1))

    @cached_property
    def _occasions(self) -> Array:
        if self.occasions is None:
            return np.arange(len(self.y))
        return _pairs(self.climates, self.occasions)

    @cached_property
    def _order(self) -> Array:
        return np.lexsort((self.y, self.climates))

    def _quantiles(self, shares: Array, levels: Sequence[float] | Array) -> Array:
        """Climates by levels."""
        masses = np.bincount(self.climates, shares)[:, np.newaxis]
        starts = np.cumsum(masses, axis=0) - masses
        wanted = starts + (np.asarray(levels) - _ROUNDING) * masses
        places = np.searchsorted(np.cumsum(shares[self._order])[:-1], wanted)
        return np.asarray(self.y[self._order[places]])


@dataclass(frozen=True)
class _ClimateTotals(PlainTotals):
    """A sum for each climate, so that one call of a formula scores them all."""

    climates: Array

    def unweighted_total(self, values: Array) -> Value:
        return np.bincount(self.climates, values)


@dataclass(frozen=True, eq=False)
class ReferenceForecast:
    """What anyone could forecast without looking at the case, such as climatology.

    Parameters
    ----------
    name, phrase : str
        What it is called in a table, and in a sentence.
    scored : array
        As for `Forecast`.
    """

    name: str
    phrase: str
    scored: Array
    more_scores: Mapping[str, float] = field(default_factory=dict)
    adapt: Callable[[Fitness], Fitness] = lambda fitness: fitness
    """Changes a score, for a reference that no one column of forecasts stands for."""
    layout: Layout | None = None
    unseen: Array | None = None
    """The same forecast without each case's own outcome, for a score with no fair form.

    `scored` then flatters the true climate and this is too hard on it, so a verdict must hold
    against both.
    """

    @property
    def forms(self) -> list[Array]:
        """`scored`, and any `unseen`."""
        return [form for form in (self.scored, self.unseen) if form is not None]


def _by_chance(fitness: Fitness) -> Fitness:
    """Score a shuffle of the observations with no covariance, whatever its luck."""

    @wraps(fitness.formula)  # whose signature holds the options
    def formula(errors: Errors, **arguments: object) -> Value:
        exact = errors.with_values(errors.observed, errors.predicted)
        exact.covariance = np.zeros_like(errors.covariance)
        return fitness.formula(exact, **arguments)

    return replace(fitness, formula=formula) if isinstance(fitness, ErrorScore) else fitness


@dataclass(frozen=True)
class TargetVerification(TargetReading):
    """The part of `toolkit.Target` that gives references, further scores, tables and diagrams."""

    headline: ClassVar[tuple[str, ...]] = ()
    """Those of `more_scores` that lead a report."""

    def as_forecast(
        self, name: str, outputs: Outputs, decision: Decision | None = None
    ) -> Forecast:
        """Make `outputs` a forecast. `decision` is given if they are all one model's."""
        return Forecast(name, outputs["prediction"], probabilities=outputs.get("probability"))

    # Scores

    def scores_among(self, known: Iterable[Fitness]) -> list[Fitness]:
        """Choose those of the registered scores that a report gives."""
        return [score for score in known if score.target == self.name]

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        """Work out what is worth knowing beside the registered scores."""
        return {}

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        """Give those of `more_scores` that are functions of sums, which add up field by field.

        `centre` is a typical observation, and the same for every field.
        """
        return {}

    def shown_apart(self) -> Collection[str]:
        """List those of `more_scores` that the main table leaves out."""
        return ()

    def references(self, sample: Sample, forecast: Forecast) -> list[ReferenceForecast]:
        """Give climatology, which here is the best constant, and any other way without skill."""
        best, unseen = self._best_constants(sample)
        phrase = f"always forecasting {best[0]:.4g}" if sample.is_pooled else sample.own_climatology
        references = [ReferenceForecast("climatology", phrase, best, unseen=unseen)]
        if sample.is_pooled and sample.objective.fitness.implied_loss is None:
            # A score such as KGE rewards the observed spread, which noise has and a constant lacks.
            shuffled = np.random.default_rng(0).permutation(sample.y)
            summary = self.summarise(sample.y, shuffled, sample.weights)
            by_chance = replace(sample.objective, fitness=_by_chance(sample.objective.fitness))
            if by_chance.cost(summary) < self._cost(sample, best) - _ROUNDING:
                phrase = "the observations in random order"
                references.append(ReferenceForecast("chance", phrase, shuffled, adapt=_by_chance))
        return references

    def _best_constants(self, sample: Sample) -> tuple[Array, Array | None]:
        """Give each row its climate's best constant, and any `ReferenceForecast.unseen`."""
        fitness, y, is_local = sample.objective.fitness, sample.y, not sample.is_pooled
        loss, transform = fitness.implied_loss, None
        if isinstance(fitness, ErrorScore):
            loss, transform = replace(fitness, transform=None).implied_loss, fitness.transform
        with np.errstate(all="ignore"):
            values = TRANSFORMS[transform](y, y.mean()) if transform else y

        def restored(usual: Array) -> Array:
            return _INVERSES[transform](usual, y.mean()) if transform else usual

        def average(means: Callable[[Array], Array], is_inflated: bool = False) -> Array:
            with np.errstate(all="ignore"):
                usual = means(values)
                if is_inflated:
                    variances = np.cov(values, usual, aweights=sample.weights).diagonal()
                    anomalies = usual - np.average(usual, weights=sample.weights)
                    usual = usual + anomalies * (np.sqrt(variances[0] / variances[1]) - 1)
                return restored(usual)

        if loss == Squared():
            sample = replace(sample, y=values) if transform else sample
            return restored(sample.fair(sample.means(values), values, power=2)), None
        if isinstance(loss, Pinball):
            # A climate whose every case is ignored still needs a quantile.
            shares, level = np.maximum(loss.shares(values), np.finfo(np.float32).tiny), [loss.level]
            weights = shares if sample.weights is None else shares * sample.weights
            sample = replace(sample, weights=weights)
            unseen = sample.quantile_elsewhere(np.array(level)) if is_local else None
            return sample.quantiles(np.array(level))[:, 0], unseen

        # Each climate takes its mean or one of its quantiles, whichever scores best there.
        means = average(sample.means)
        quantiles = (sample.quantiles([level])[:, 0] for level in _SEARCHED_LEVELS)
        choices = np.argmin([self._costs(sample, each) for each in chain([means], quantiles)], 0)
        levels, is_mean = _SEARCHED_LEVELS[choices - 1, np.newaxis], (choices == 0)[sample.climates]
        best = np.where(is_mean, means, sample.quantiles(levels)[:, 0])
        if not is_local:
            return best, None
        # A score such as KGE also rewards the spread between climates, which none of them shows.
        inflated = average(sample.means, is_inflated=True)
        if self._cost(sample, inflated) < self._cost(sample, best) - _ROUNDING:
            return inflated, average(sample.means_elsewhere, is_inflated=True)
        unseen = average(sample.means_elsewhere)
        if not is_mean.all():
            unseen = np.where(is_mean, unseen, sample.quantile_elsewhere(levels))
        return best, unseen

    def _cost(self, sample: Sample, forecast: Array, rows: Array | slice = slice(None)) -> Value:
        weights = None if sample.weights is None else sample.weights[rows]
        return sample.objective.cost(self.summarise(sample.y[rows], forecast[rows], weights))

    def _costs(self, sample: Sample, forecast: Array) -> Array:
        """Give a forecast's cost in each climate, or that of all where this would take long."""
        count, objective = sample.climates.max() + 1, sample.objective
        weights = np.ones(len(forecast)) if sample.weights is None else sample.weights
        totals = _ClimateTotals(weights, sample.climates)
        with suppress(PluginError):  # of a formula that does more with the rows than add them up
            costs = objective.cost(objective.fitness.reads.resampled(totals, sample.y, forecast))
            if np.shape(costs) == (count,):
                return np.asarray(costs)
        if count > _MOST_SEARCHED:
            return np.full(count, self._cost(sample, forecast))
        return np.array([self._cost(sample, forecast, sample.climates == k) for k in range(count)])

    def comparable(self, first: Forecast, second: Forecast) -> tuple[Forecast, Forecast]:
        """Give two forecasts in a form in which neither gains by how it is written down."""
        return first, second

    @property
    def table_size(self) -> int:
        """How many classes its table of forecasts by observations has. 0 if it has none."""
        return len(self.class_names) if self.has_decision else 0

    def error_sizes(self, errors: Array) -> Array:
        """Say how wrong each forecast is, from its `difference`."""
        return np.asarray(errors != 0) if self.has_decision else np.abs(errors)

    # Reports

    def section(
        self, sample: Sample, forecast: Forecast, scores: Mapping[str, Estimate]
    ) -> Section:
        """Give the tables that come before the scores, and what to conclude from `more_scores`."""
        return Section()

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        return [scatter_diagram(f"Forecast: {forecasts[0].name}", forecasts[0].scored, sample.y)]

    def field_unit(self, observed_unit: str) -> str:
        """Give the unit of a map of forecasts."""
        return "" if self.has_decision else observed_unit

    def error_panels(self, errors: Array, sizes: Array, unit: str) -> list[Panel]:
        """Map each cell's mean `difference`, and its mean of `error_sizes`."""
        if self.has_decision:
            return [Panel("share of forecasts wrong", sizes, "")]
        return [Panel("mean error", errors, unit, True), Panel("mean absolute error", sizes, unit)]

    def subject(self, name: str) -> str:
        """Say what is forecast of the column `name`."""
        return repr(name)
