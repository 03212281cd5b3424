"""Thresholds: the best one, the one that keeps a requirement with confidence, and their curve."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from toolkit.core.arrays import Array, case_weights, finite_column, pd
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.contingency import Contingency, as_table_score, cell_index
from toolkit.core.fitness.labels import event_mask
from toolkit.core.fitness.objective import Objective, Requirements
from toolkit.core.fitness.resampling import Draws, Spread
from toolkit.core.fitness.scores import Fitness, FitnessSpec
from toolkit.core.threads import spans


@dataclass(frozen=True)
class Rule:
    """A threshold, with its score.

    Attributes
    ----------
    threshold : float
        The event is forecast where the value is at or above it.
    value : float
        Its score, on the rows that chose it.
    table : Contingency
    """

    threshold: float
    value: float
    table: Contingency


def sweep(events: Array, values: Array, weights: Array | None = None) -> tuple[Array, Contingency]:
    """Count the contingency table of every distinct threshold.

    Parameters
    ----------
    events : array
        Whether each event happened.
    values : array
        Higher values forecast the event.
    weights : array, optional

    Returns
    -------
    thresholds : array
        From "never" down to "always".
    tables : Contingency
    """
    if any(map(np.ma.is_masked, (events, values, weights))):
        events, values = finite_column(events, "events"), finite_column(values, "values")
        weights = case_weights(weights, len(events))
    if weights is not None and not weights.all():
        events, values, weights = events[weights > 0], values[weights > 0], weights[weights > 0]
    order = np.argsort(values)[::-1]
    ranked, happened = values[order], events.astype(bool)[order]
    last_of_tie = np.append(np.flatnonzero(ranked[1:] != ranked[:-1]), len(ranked) - 1)
    row_weights = 1.0 if weights is None else weights[order]
    hits = np.append(0.0, np.cumsum(happened * row_weights)[last_of_tie])
    false_alarms = np.append(0.0, np.cumsum(~happened * row_weights)[last_of_tie])

    levels = ranked[last_of_tie]
    midpoints = levels[:-1] / 2 + levels[1:] / 2
    # The midpoint of two adjacent floats can round onto the lower, which would let it through.
    cuts = np.where(midpoints > levels[1:], midpoints, levels[:-1])
    thresholds = np.concatenate([[np.nextafter(levels[0], np.inf)], cuts, levels[-1:]])
    return thresholds, Contingency.of_forecast_events(
        hits, false_alarms, hits[-1], false_alarms[-1]
    )


def best_rule(objective: Objective, events: Array, values: Array, weights: Array | None) -> Rule:
    """Find the threshold of least cost, with no checks on the input.

    Parameters
    ----------
    objective : Objective
    events, values, weights
        As for `sweep`.

    Returns
    -------
    Rule
        The nearest miss, where none meets the requirements.
    """
    thresholds, tables = sweep(events, values, weights)
    costs = np.concatenate([objective.cost(tables.at(span)) for span in spans(len(thresholds))])
    tied = np.flatnonzero(costs == costs.min())
    best = tied[np.argmax(tables.hits[tied] - tables.false_alarms[tied])]  # fewest wrong calls
    table = Contingency(*map(float, vars(tables.at(best)).values()))
    return Rule(float(thresholds[best]), objective.fitness(table), table)


def best_threshold(
    observed: ArrayLike,
    values: ArrayLike,
    fitness: FitnessSpec = "csi",
    sample_weight: ArrayLike | None = None,
    require: Requirements = None,
    *,
    pos_label: object = None,
) -> Rule:
    """Find the threshold with the best score on these rows.

    Cuts fall only between distinct values. "Always" and "never" are candidates, and ties go to
    the fewest wrong forecasts.

    Parameters
    ----------
    observed : array
        Whether each event happened.
    values : array
        Higher values forecast the event.
    fitness : str, TableScore or function
    sample_weight : array, optional
    require : str or list of str, optional
        Constraints, such as "far<=0.3".
    pos_label : label, optional
        The event, where `observed` has labels of your own.

    Returns
    -------
    Rule
        Its score is in-sample: expect a little less on other rows.

    Examples
    --------
    >>> from toolkit import best_threshold
    >>> rule = best_threshold([0, 0, 1, 0, 1, 1], [1, 2, 3, 4, 5, 6], "csi")
    >>> rule.threshold, float(rule.value)
    (2.5, 0.75)
    """
    objective = Objective.of(fitness, require, as_score=as_table_score)
    events = event_mask(observed, pos_label)
    column = finite_column(values, "values", len(events))
    weights = case_weights(sample_weight, len(events))
    rule = best_rule(objective, events, column, weights)
    if not (rule.table.events and rule.table.non_events):
        raise ToolkitError("The observations hold one class only, so no threshold can be chosen.")
    objective.refuse_if_unmet(rule.table)
    return rule


DEFAULT_CONFIDENCE = 0.9
_DRAWS, _MOST_UNITS = 1_000, 500
_MOST_RULES = 150
_ONE_SIDED_LEVEL = 0.8  # a limit is missed on one side, so this leaves it 10%


def confident_rule(
    objective: Objective,
    events: Array,
    values: Array,
    weights: Array | None,
    units: Array | None,
    confidence: float,
    rng: np.random.Generator,
) -> tuple[Rule, float]:
    """The best rule whose requirements hold on new rows with this confidence, and its chance.

    `values` must be held out. `units` numbers the groups or stretches of time, if there are any.
    Where no rule is that sure, this is the likeliest of those that meet the requirements on these
    rows, and where none does, the nearest miss.
    """
    fitted = best_rule(objective, events, values, weights)
    if not objective.constraints:
        return fitted, 1.0
    if objective.violation(fitted.table):
        return fitted, chance_of(objective, events, values >= fitted.threshold, weights, units, rng)

    thresholds, tables = _candidates(objective, fitted, *sweep(events, values, weights))
    first_to_warn = np.searchsorted(-thresholds, -values)
    rules = NestedRules(events, first_to_warn, len(thresholds), weights, units, rng)
    chances = rules.chances(objective)
    if chances.max() < confidence:  # the highest of many doubtful chances is mostly luck
        chances = rules.wary_chances(objective)
    eligible = np.flatnonzero(chances >= min(confidence, chances.max()))
    wrong_calls = tables.false_alarms + tables.misses
    best = eligible[np.lexsort((wrong_calls[eligible], objective.cost(tables)[eligible]))[0]]
    table = Contingency(*map(float, vars(tables.at(best)).values()))
    return Rule(float(thresholds[best]), objective.fitness(table), table), float(chances[best])


def chance_of(
    objective: Objective,
    events: Array,
    forecast: Array,
    weights: Array | None,
    units: Array | None,
    rng: np.random.Generator,
) -> float:
    """The chance that a fixed yes/no forecast meets the requirements on new rows."""
    rule = NestedRules(events, np.where(forecast, 0, 1), 1, weights, units, rng)
    return float(rule.chances(objective)[0])


def _candidates(
    objective: Objective, fitted: Rule, thresholds: Array, tables: Contingency
) -> tuple[Array, Contingency]:
    """The best fit, and an even spread of the other rules that meet the requirements."""
    # Silence would meet some requirements too well.
    ever_warns = tables.hits + tables.false_alarms > 0
    met = np.flatnonzero(ever_warns & (objective.violation(tables) == 0))
    spread = evenly_spread(met, tables, _MOST_RULES)
    kept = np.union1d(spread, np.flatnonzero(thresholds == fitted.threshold))
    return thresholds[kept], tables.at(kept)


def evenly_spread(rules: Array, tables: Contingency, most: int) -> Array:
    """At most `most` of some places in `tables`, which run from strict to lenient."""
    if len(rules) <= most:
        return rules
    # Rare events crowd the top of the ranking, so steps are even in hits as well as in rank.
    progress = np.linspace(0, 1, len(rules))
    if hits := np.ptp(tables.hits[rules]):
        progress += 2 * (tables.hits[rules] - tables.hits[rules[0]]) / hits
    return np.asarray(rules[np.searchsorted(progress, np.linspace(0, progress[-1], most))])


class NestedRules:
    """Resampled tables of rules that run from strict to lenient.

    `first_to_warn` is each row's first rule that warns of it, or `count` if none does.
    """

    def __init__(
        self,
        events: Array,
        first_to_warn: Array,
        count: int,
        weights: Array | None,
        units: Array | None,
        rng: np.random.Generator,
    ) -> None:
        rows = np.arange(len(events))
        if units is None or (units == units[0]).all():  # one group can only speak for its like
            units = rows
        self._draws = draws = Draws(units, weights, rng, _DRAWS, _MOST_UNITS)
        cells = sparse.csr_array(
            (np.ones(len(rows)), (rows, 2 * first_to_warn + np.logical_not(events))),
            shape=(len(rows), 2 * (count + 1)),
        )
        middle_rule = cell_index(events, first_to_warn <= count // 2)
        totals, unseen = draws.total(cells), draws.unseen_cases(middle_rule, (2, 2))
        if draws.unit_count == np.count_nonzero(draws.weights):
            totals = draws.without_jackknife(totals)
        running = totals.reshape(-1, count + 1, 2).cumsum(axis=1)
        self._warned, self._unwarned = running[:, :-1], running[:, -1:] - running[:, :-1]
        self._unseen = unseen[:, None]
        self._coin_tosses = rng.integers(2, size=self._unseen.shape)

    def chances(self, objective: Objective) -> Array:
        """Of meeting the requirements, where a coin decides if each unseen case is warned of."""
        return np.asarray(self._holds(objective, self._coin_tosses).mean(axis=0))

    def wary_chances(self, objective: Objective) -> Array:
        """Of meeting them however the unseen cases fall, which a few lucky warnings cannot do."""
        ways = [np.array(way) for way in itertools.product((0, 1), repeat=2)]
        return np.asarray(np.all([self._holds(objective, way) for way in ways], 0).mean(axis=0))

    def spread(self, score: Fitness) -> Spread:
        """The score of each rule, in each draw."""
        return self._draws.split(score(self._tables(self._coin_tosses)), score.range)

    def _tables(self, unseen_is_warned: Array) -> Contingency:
        yes = self._warned + self._unseen * unseen_is_warned
        no = self._unwarned + self._unseen * (1 - unseen_is_warned)
        return Contingency(yes[..., 0], yes[..., 1], no[..., 0], no[..., 1])

    def _holds(self, objective: Objective, unseen_is_warned: Array) -> Array:
        tables = self._tables(unseen_is_warned)
        holds = np.ones((_DRAWS, self._warned.shape[1]), dtype=bool)
        for constraint in objective.constraints:
            spread = self._draws.split(constraint.score(tables), constraint.score.range)
            scores = spread.plausible(_ONE_SIDED_LEVEL)
            holds &= (constraint.low <= scores) & (scores <= constraint.high)
        return holds


_MOST_THRESHOLDS = 600
_MOST_CURVE_UNITS, _MOST_CURVE_ROWS = 200, 50_000


@dataclass(frozen=True, eq=False)
class Curve:
    """Rows without their predictors, tallied so that its size does not grow with the table's.

    Every array but `thresholds` has an entry for each set of alike rows.
    """

    held_out: bool
    """False if the model had been fitted to these rows, which flatters it."""
    thresholds: Array
    """From strict to lenient. The last warns of every row."""
    steps: Array
    """The first threshold that warns of the rows."""
    events: Array
    counts: Array
    weights: Array
    units: Array
    """Their group or stretch of time. All are 0 where rows stand alone."""

    def __post_init__(self) -> None:
        by_set = (self.steps, self.events, self.counts, self.weights, self.units)
        if len({column.shape for column in by_set}) > 1 or self.steps.max() >= len(self.thresholds):
            raise ValueError("the parts of its curve disagree")

    @classmethod
    def of(
        cls,
        events: Array,
        values: Array,
        weights: Array | None,
        units: Array | None,
        chosen: float,
        held_out: bool,
    ) -> Self:
        """`chosen` is the model's own threshold, which is always on the curve."""
        events = events.astype(bool)
        weights = np.ones(len(events)) if weights is None else weights
        units = np.zeros(len(events), int) if units is None else units
        counted = weights > 0
        if not counted.all():
            events, values = events[counted], values[counted]
            weights, units = weights[counted], units[counted]
        thresholds = np.union1d(_thresholds(events, values), [chosen, values.min()])[::-1]
        steps = np.searchsorted(-thresholds, -values)
        # Rows are alike if their weights are within a factor of two.
        sizes = np.frexp(weights)[1]
        units = pd.factorize(units, sort=True)[0]  # blocks of time keep their order
        columns = np.array([units % _MOST_CURVE_UNITS, steps, events, sizes - sizes.min()])
        shape = tuple(columns.max(axis=1) + 1)
        sets, keys = pd.factorize(np.ravel_multi_index(columns, shape), sort=True)
        (units, steps, events, _), counts = np.unravel_index(keys, shape), np.bincount(sets)
        means = np.bincount(sets, weights) / counts
        return cls(held_out, thresholds, steps, events.astype(bool), counts, means, units)

    @property
    def tables(self) -> Contingency:
        """One for each threshold."""
        hits, false_alarms = (
            np.bincount(
                self.steps, self.counts * self.weights * in_class, len(self.thresholds)
            ).cumsum()
            for in_class in (self.events, ~self.events)
        )
        return Contingency.of_forecast_events(hits, false_alarms, hits[-1], false_alarms[-1])

    def ranks(self, values: Array) -> Array:
        """For each value, the share of the rows that lie above it. Ties count half."""
        masses = self._masses()
        steps = np.minimum(np.searchsorted(-self.thresholds, -values), len(masses) - 1)
        return np.asarray((masses.cumsum() - masses / 2)[steps])

    def at_ranks(self, ranks: Array) -> Array:
        """Give the values that have these `ranks`, each rounded down to a threshold."""
        return np.asarray(self.thresholds[np.searchsorted(self._masses().cumsum()[:-1], ranks)])

    def _masses(self) -> Array:
        masses = np.bincount(self.steps, self.counts * self.weights, len(self.thresholds))
        return np.asarray(masses / masses.sum())

    @property
    def unit_count(self) -> int:
        return int(self.units.max() + 1 if self.units.any() else self.counts.sum())

    @property
    def is_of_shares(self) -> bool:
        """Whether every value lay between 0 and 1."""
        return bool(self.thresholds[-1] >= 0 and self.thresholds[0] <= 1)

    def step_of(self, threshold: float) -> int:
        """The place of the nearest of `thresholds`."""
        return int(np.abs(self.thresholds - threshold).argmin())

    def resampled(self, steps: Array) -> NestedRules:
        """The rules at some rising `steps`."""
        events, row_steps, weights, units = self._rows()
        first_to_warn = np.searchsorted(steps, row_steps)
        return NestedRules(events, first_to_warn, len(steps), weights, units, _generator())

    def best(self, objective: Objective) -> tuple[float, float | None]:
        """The best threshold that meets the requirements, and under a confidence its chance."""
        events, steps, weights, units = self._rows()
        rule, chance = best_rule(objective, events, -1.0 * steps, weights), None
        objective.refuse_if_unmet(rule.table)
        if confidence := objective.confidence:
            rule, chance = confident_rule(
                objective, events, -1.0 * steps, weights, units, confidence, _generator()
            )
        warned = steps[-steps >= rule.threshold]
        return float(self.thresholds[warned.max()]) if len(warned) else np.inf, chance

    def _rows(self) -> list[Array]:
        by_set = (self.events, self.steps, self.weights, self.units)
        return [np.repeat(column, self.counts) for column in by_set]


def _thresholds(events: Array, values: Array) -> Array:
    """Some of every distinct rule, found from a sample of each class if the rows are many."""
    classes = np.flatnonzero(events), np.flatnonzero(~events)
    rows = np.concatenate([rows[:: len(rows) // _MOST_CURVE_ROWS + 1] for rows in classes])
    every, tables = sweep(events[rows], values[rows])
    return np.asarray(every[evenly_spread(np.arange(1, len(every)), tables, _MOST_THRESHOLDS)])


def _generator() -> np.random.Generator:
    """A saved model shows the same intervals wherever it is opened."""
    return np.random.default_rng(0)
