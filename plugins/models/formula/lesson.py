"""The rows that a search learns from: few, telling, and with less noise in their outcomes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from toolkit import Array, Objective, Rule, Task, best_rule, configure

from .factors import are_flags

_MOST_ROWS = 20_000
_MOST_ROWS_TO_TEACH = 3_000
_MOST_FLAGS_TO_TEACH = 32
_TEACHERS = (
    "ridge:penalty=3,ranks=1,iterations=40",
    "networks:count=1,hidden=12,penalty=1,ranks=0.5,iterations=60",
    "forest:count=20,leaf=2,rows=1,bins=64,random_cuts=true",
    "boosted-trees:rate=0.2,features=0.33,leaf=1,depth=4,rounds=50,bins=64",
)
_EVENTS_FOR_HALF_TRUST = 400
_EVENTS_FOR_HALF_FOCUS = 100
_FOCUS_WIDTH = 1.5  # in log-odds
_LEAST_FOCUS = 0.15


@dataclass(frozen=True, eq=False)
class Lesson:
    X: Array
    y: Array
    """A chance, if `logistic`. Otherwise a number, in `spread`s from `centre`."""
    weights: Array
    focus: Array
    """How much each row's loss counts, beyond its weight."""
    logistic: bool
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, task: Task) -> "Lesson":
        task = task.take(np.flatnonzero(task.relative_weights))
        task = replace(task, weights=task.relative_weights).sample(_MOST_ROWS, task.rng(0))
        weights, even = np.asarray(task.weights), np.ones(len(task.y))
        if not task.target.has_decision:
            centre, spread = task.target_scale()
            return cls(task.X, (task.y - centre) / spread, weights, even, False, centre, spread)
        # An ordered class counts as a share of an event, so that one index serves every cut.
        highest = len(task.target.class_names) - 1
        shares, chances = task.y / highest, _taught(task, highest)
        y = steadied(shares, chances, _EVENTS_FOR_HALF_TRUST)
        return cls(task.X, y, weights, _focus(task, chances) if task.is_event else even, True)

    @property
    def guess(self) -> Array:
        """Outputs that are near the best for each row."""
        return logit(np.clip(self.y, 0.02, 0.98)) if self.logistic else self.y

    def sample(self, rows: int, rng: np.random.Generator) -> "Lesson":
        """About so many rows, weighted to stand for all. Those in doubt are kept most often."""
        if len(self.y) <= rows:
            return self
        doubt = np.sqrt(self.y * (1 - self.y)) + 0.02 if self.logistic else 1.0
        chance = doubt * self.weights * self.focus
        for _ in range(5):
            chance = np.minimum(chance * rows / chance.sum(), 1)
        # One draw along the outcomes' order, so that the sample has their distribution.
        order = np.argsort(self.y, kind="stable")
        passed = np.floor(np.cumsum(chance[order]) + rng.random())
        kept = np.sort(order[np.diff(passed, prepend=0) > 0])
        X, weights = np.asfortranarray(self.X[kept]), self.weights[kept] / chance[kept]
        return replace(self, X=X, y=self.y[kept], weights=weights, focus=self.focus[kept])


def _taught(task: Task, highest: int) -> Array:
    """The chances that a few flexible models give the task's own rows.

    Among thousands of candidates, some fit the luck in a few dozen events. These have less of it.
    """
    X = _for_teachers(task)
    rows = replace(task, X=X).sample(_MOST_ROWS_TO_TEACH, task.rng(1))
    rows = rows.scored_by("csi", rows.y / highest)
    rows = replace(rows, validation=rows)  # boosting then takes all of its few rounds
    teachers = [configure("model", spec) for spec in _TEACHERS]
    chances = np.mean([each.columns([each.fit(rows)], X)[:, 0] for each in teachers], axis=0)
    return np.asarray(np.clip(chances, 1e-4, 1 - 1e-4))


def _for_teachers(task: Task) -> Array:
    """Standardised numbers without gaps, and the most telling of the levels and gaps as 0/1."""
    is_flag = are_flags(task.X)
    numbers = task.X[:, ~is_flag]
    known = ~np.isnan(numbers)
    centres = np.nansum(numbers, axis=0) / np.maximum(known.sum(axis=0), 1)
    numbers = np.where(known, numbers - centres, 0.0)
    numbers /= numbers.std(axis=0) + 1e-300
    flags = np.column_stack([task.X[:, is_flag], ~known[:, ~known.all(axis=0)]])
    telling = np.abs((task.y - task.y.mean()) @ flags) / np.sqrt(flags.sum(axis=0) + 30)
    kept = np.argsort(-telling, kind="stable")[:_MOST_FLAGS_TO_TEACH]
    return np.asfortranarray(np.column_stack([numbers, flags[:, kept]]))


def _focus(task: Task, chances: Array) -> Array:
    """Most near the threshold that the score and the requirements call for, if events are many.

    A short formula cannot be right everywhere, and only there does an error change a forecast.
    """
    rule = expected_rule(task.objective, chances, chances, task.relative_weights)
    nearness = np.exp(-(((logit(chances) - logit(rule.threshold)) / _FOCUS_WIDTH) ** 2) / 2)
    least = max(1 - _trust(task.y, _EVENTS_FOR_HALF_FOCUS), _LEAST_FOCUS)
    return np.asarray(least + 1.4 * (1 - least) * nearness)


def _trust(outcomes: Array, events_for_half: float) -> float:
    events = min(outcomes.sum(), (1 - outcomes).sum())
    return float(events / (events + events_for_half))


def steadied(outcomes: Array, chances: Array, events_for_half_trust: float) -> Array:
    """A mean of both, in which the outcomes count for more the more events there are."""
    trust = _trust(outcomes, events_for_half_trust)
    return trust * outcomes + (1 - trust) * chances


def expected_rule(objective: Objective, values: Array, chances: Array, weights: Array) -> Rule:
    """The best threshold, with each row counted as an event by its chance."""
    shares = np.ravel([chances, 1 - chances] * weights)
    return best_rule(objective, np.repeat([1, 0], len(values)), np.tile(values, 2), shares)
