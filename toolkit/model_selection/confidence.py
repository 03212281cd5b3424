"""Requirements that hold on new rows with a stated confidence, and not just on these."""

import itertools

import numpy as np
from scipy import sparse

from toolkit.arrays import Array
from toolkit.metrics.contingency import Contingency, cell_index
from toolkit.metrics.fitness import Fitness
from toolkit.metrics.objective import Objective
from toolkit.metrics.threshold import Rule, best_rule, sweep
from toolkit.model_selection.resampling import Draws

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
    ever_warns = (
        tables.hits + tables.false_alarms > 0
    )  # silence would meet some requirements too well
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

    def interval(self, score: Fitness, level: float) -> Array:
        """The low and the high end for each rule."""
        spread = self._draws.split(score(self._tables(self._coin_tosses)), score.range)
        with np.errstate(invalid="ignore"):
            return np.quantile(spread.plausible(level), [(1 - level) / 2, (1 + level) / 2], axis=0)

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
