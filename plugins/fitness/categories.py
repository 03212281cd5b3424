"""Scores of forecasts of classes. Tables have forecasts in rows and observations in columns."""

import numpy as np

from toolkit import CategoryTable, ToolkitError, Value

from . import tables

_POWERS = {"linear": 1, "quadratic": 2}


def frc(t: CategoryTable) -> Value:
    return t.hits.sum(axis=-1) / t.total


def hss(t: CategoryTable) -> Value:
    chance = _agreement(t.forecast, t.observed)
    return (frc(t) - chance) / (1 - chance)


def pss(t: CategoryTable) -> Value:
    return (frc(t) - _agreement(t.forecast, t.observed)) / (1 - _agreement(t.observed, t.observed))


def mcc(t: CategoryTable) -> Value:
    spreads = (1 - _agreement(t.forecast, t.forecast)) * (1 - _agreement(t.observed, t.observed))
    return (frc(t) - _agreement(t.forecast, t.observed)) / np.sqrt(spreads)


def gerrity(t: CategoryTable) -> Value:
    """Gerrity's score of ordered classes: the mean Peirce score of the cuts between them."""
    cuts = t.by_cut()
    observed_on_both_sides = np.minimum(cuts.events, cuts.non_events) > 1e-12 * cuts.total
    scores = np.where(observed_on_both_sides, tables.pss(cuts), 0)
    return scores.sum(axis=-1) / observed_on_both_sides.sum(axis=-1)


def kappa(t: CategoryTable, weights: str = "quadratic") -> Value:
    """Cohen's weighted kappa of ordered classes, where a miss by more classes counts for more."""
    if weights not in _POWERS:
        raise ToolkitError(f"kappa: weights must be linear or quadratic, not {weights!r}.")
    distances = np.abs(np.subtract.outer(range(t.size), range(t.size))) ** _POWERS[weights]
    by_chance = (t.forecast @ distances * t.observed).sum(axis=-1) / t.total**2
    return 1 - t.mean(distances) / by_chance


def _agreement(first: Value, second: Value) -> Value:
    """The chance that independent draws from two sets of class counts agree."""
    return (first * second).sum(axis=-1) / (first.sum(axis=-1) * second.sum(axis=-1))
