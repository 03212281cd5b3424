"""What each threshold gives, kept so that a model can move to another without a refit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.metrics.contingency import Contingency
from toolkit.metrics.objective import Objective
from toolkit.metrics.threshold import best_rule, sweep
from toolkit.model_selection.confidence import NestedRules, confident_rule, evenly_spread

_MOST_THRESHOLDS = 600
_MOST_UNITS, _MOST_SORTED = 200, 50_000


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
        if len({each.shape for each in by_set}) > 1 or self.steps.max() >= len(self.thresholds):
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
        events, weights = events.astype(bool), np.ones(len(events)) if weights is None else weights
        units = np.zeros(len(events), int) if units is None else units
        if not (counted := weights > 0).all():
            events, values, weights, units = (a[counted] for a in (events, values, weights, units))
        thresholds = np.union1d(_thresholds(events, values), [chosen, values.min()])[::-1]
        steps = np.searchsorted(-thresholds, -values)
        # Rows are alike if their weights are within a factor of two.
        sizes = np.frexp(weights)[1]
        columns = np.array(
            [pd.factorize(units)[0] % _MOST_UNITS, steps, events, sizes - sizes.min()]
        )
        shape = tuple(columns.max(axis=1) + 1)
        sets, keys = pd.factorize(np.ravel_multi_index(columns, shape), sort=True)
        (units, steps, events, _), counts = np.unravel_index(keys, shape), np.bincount(sets)
        means = np.bincount(sets, weights) / counts
        return cls(held_out, thresholds, steps, events.astype(bool), counts, means, units)

    @property
    def tables(self) -> Contingency:
        """One for each threshold."""
        hits, false_alarms = (
            np.bincount(self.steps, self.counts * self.weights * own, len(self.thresholds)).cumsum()
            for own in (self.events, ~self.events)
        )
        return Contingency.of_forecast_events(hits, false_alarms, hits[-1], false_alarms[-1])

    @property
    def values(self) -> Array:
        """Each row's, rounded down to a threshold."""
        return np.repeat(self.thresholds[self.steps], self.counts)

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
        events, own, weights, units = self._rows()
        first_to_warn = np.searchsorted(steps, own)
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
        return [np.repeat(each, self.counts) for each in by_set]


def _thresholds(events: Array, values: Array) -> Array:
    """Some of every distinct rule, found from a sample of each class if the rows are many."""
    classes = (np.flatnonzero(each) for each in (events, ~events))
    rows = np.concatenate([each[:: len(each) // _MOST_SORTED + 1] for each in classes])
    every, tables = sweep(events[rows], values[rows])
    return np.asarray(every[evenly_spread(np.arange(1, len(every)), tables, _MOST_THRESHOLDS)])


def _generator() -> np.random.Generator:
    """A saved model shows the same intervals wherever it is opened."""
    return np.random.default_rng(0)
