"""Fronts of costs, which have a row for each candidate and a column for each goal."""

from dataclasses import dataclass

import numpy as np

from toolkit.arrays import Array


@dataclass(frozen=True, eq=False)
class Front:
    """The candidates that no other beats on every goal, a row each, in order of the first goal."""

    x: Array
    values: Array
    """A column for each goal."""

    def __len__(self) -> int:
        return len(self.x)


def undominated(costs: Array) -> Array:
    """The rows that no other beats, in order of the first goal. Of equal rows, the first."""
    waiting, kept = np.lexsort(costs.T[::-1]), []
    while len(waiting):
        kept.append(waiting[0])
        waiting = waiting[(costs[waiting] < costs[waiting[0]]).any(axis=1)]
    return np.array(kept, dtype=int)


def compromise(costs: Array) -> int:
    """The row nearest to the best of every goal, with each measured by its range on the front."""
    if len(costs) == 1:
        return 0
    return int(counterparts(costs.min(axis=0, keepdims=True), costs, np.ptp(costs, axis=0))[0])


def counterparts(points: Array, others: Array, ranges: Array) -> Array:
    """For each of `points`, the nearest row of `others`, with each goal measured by its range."""
    gaps = (points[:, np.newaxis] - others) / np.where(ranges > 0, ranges, 1)
    return np.asarray(np.fmin(np.square(gaps).sum(axis=2), np.inf).argmin(axis=1))
