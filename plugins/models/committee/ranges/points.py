"""The one number to forecast from a distribution, when a score judges a number."""

import numpy as np

from toolkit import LEVELS, Array, Pinball, Task, level_widths

_WIDTHS = level_widths(LEVELS)
_TILTS = (0, 0.5, 1, 2)
_MOST_ROWS = 5_000


def points(quantiles: Array, level: float, tilt: float) -> Array:
    """The quantile at `level`, once each value has been weighted by its size to the power -tilt."""
    masses = np.broadcast_to(_WIDTHS, quantiles.shape)
    if tilt:
        sizes = np.abs(quantiles)
        masses = masses * np.where(sizes > 0, sizes, np.inf) ** -tilt
    reached = masses.cumsum(axis=1) - masses / 2
    wanted, rows = level * masses.sum(axis=1), np.arange(len(quantiles))
    above = np.clip((reached < wanted[:, np.newaxis]).sum(axis=1), 1, len(LEVELS) - 1)
    low, high = reached[rows, above - 1], reached[rows, above]
    share = np.divide(wanted - low, high - low, out=np.zeros(len(rows)), where=high > low)
    share = np.where(masses[rows, above - 1] > 0, np.clip(share, 0, 1), 1)
    return np.asarray((1 - share) * quantiles[rows, above - 1] + share * quantiles[rows, above])


def best_point(task: Task, quantiles: Array) -> tuple[float, float]:
    """The level and tilt: those of the score's loss, or else the best on these held-out rows."""
    loss = task.objective.fitness.implied_loss
    if isinstance(loss, Pinball):
        return float(loss.level), float(loss.relative)
    rows = np.arange(0, len(task.y), len(task.y) // _MOST_ROWS + 1)
    part, choices = task.outcomes(rows), [(q, tilt) for tilt in _TILTS for q in LEVELS[1:-1:2]]
    costs = [task.objective.cost(part.summary(points(quantiles[rows], *each))) for each in choices]
    level, tilt = choices[np.argmin(costs)]
    return float(level), float(tilt)


def best_constant(task: Task) -> float:
    choices = np.quantile(task.y, np.append(0, LEVELS))
    costs = [task.objective.cost(task.summary(np.full(len(task.y), each))) for each in choices]
    return float(choices[np.argmin(costs)])
