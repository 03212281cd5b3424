"""Fronts of costs, which have a row for each candidate and a column for each goal."""

from dataclasses import dataclass

import moocore
import numpy as np

from toolkit.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Front:
    """The candidates that no other beats on every goal, a row each, in order of the first goal."""

    x: Array
    values: Array
    """A column for each goal."""

    def __len__(self) -> int:
        return len(self.x)


def undominated(costs: Array) -> Array:
    """List the rows that no other beats, in order of the first goal. Of equal rows, the first."""
    # With four goals or more, moocore does not see that two infinite rows are equal.
    rows = np.flatnonzero(moocore.is_nondominated(np.minimum(costs, 1e300)))
    return rows[np.lexsort(costs[rows].T[::-1])]


def compromise(costs: Array) -> int:
    """Find the row nearest to the best of every goal, each measured by its range on the front."""
    if len(costs) == 1:
        return 0
    return int(counterparts(costs.min(axis=0, keepdims=True), costs, np.ptp(costs, axis=0))[0])


def counterparts(points: Array, others: Array, ranges: Array) -> Array:
    """Find the nearest row of `others` to each of `points`, measuring each goal by its range."""
    offsets = (points[:, np.newaxis] - others) / np.where(ranges > 0, ranges, 1)
    return np.asarray(np.fmin(np.square(offsets).sum(axis=2), np.inf).argmin(axis=1))
