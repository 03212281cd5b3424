"""Held-out skill against size, and the smallest size that is not clearly worse."""

from collections.abc import Sequence

import numpy as np
import scipy

from toolkit import Array, Task

_BLOCKS = 20
_CLEARLY = 0.5  # standard errors of a paired difference; a whole one gives away too much skill
_NEGLIGIBLE = 0.01  # of the merit itself


class Jackknife:
    """Scores of held-out forecasts with each block of rows left out in turn. No group is split."""

    def __init__(self, task: Task) -> None:
        self._task = task
        if task.groups is None:
            units = task.rng().permutation(len(task.y))
        else:
            units = np.unique(task.groups, return_inverse=True)[1]
        count = min(_BLOCKS, units.max() + 1)
        blocks = units * count // (units.max() + 1)
        self._kept = [np.ones(len(blocks), bool), *(blocks != block for block in range(count))]

    def scores(self, forecast: Array) -> Array:
        """Score on all rows, and then without each block."""
        task, weights = self._task, self._task.relative_weights
        tables = (task.target.summarise(task.y, forecast, weights * kept) for kept in self._kept)
        return np.array([task.objective.fitness(table) for table in tables])

    def means(self, values: Array) -> Array:
        weights = self._task.relative_weights
        return np.array([weights @ (values * kept) / (weights @ kept) for kept in self._kept])


def standard_error(estimates: Array) -> float:
    partial = estimates[1:][np.isfinite(estimates[1:])]
    return float(np.sqrt((len(partial) - 1) * partial.var())) if len(partial) > 1 else np.nan


def interval(scores: Array, limits: tuple[float, float]) -> dict[str, float]:
    """Give the score and the ends of its 95% interval."""
    reach = scipy.stats.t.ppf(0.975, len(scores) - 2) * standard_error(scores)
    low, high = np.clip([scores[0] - reach, scores[0] + reach], *limits)
    return {"held_out": float(scores[0]), "low": float(low), "high": float(high)}


def smallest_not_clearly_worse(measures: Sequence[Sequence[Array]]) -> int:
    """Find the first size that no later one clearly beats, on any of its jackknifed merits."""

    def is_beaten(own: Array, other: Array) -> bool:
        shortfall = other - own
        reach = max(
            _NEGLIGIBLE * abs(other[0]), _CLEARLY * np.nan_to_num(standard_error(shortfall))
        )
        return bool(np.isnan(own[0]) or shortfall[0] > reach)

    for place, merits in enumerate(measures):
        pairs = (
            pair for later in measures[place + 1 :] for pair in zip(merits, later, strict=True)
        )
        if not any(is_beaten(*pair) for pair in pairs):
            break
    return place
