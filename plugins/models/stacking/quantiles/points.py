"""Point forecasts from a predictive distribution, for scores that judge a single number."""

import numpy as np

from toolkit import LEVELS, Array, Pinball, Task, level_widths

_WIDTHS = level_widths(LEVELS)
_POWERS = (0, 0.5, 1, 2)
_MOST_ROWS = 5_000


def points(quantiles: Array, level: float, power: float) -> Array:
    """Take the quantile at `level`, after weighting each value by |value| ** -power."""
    masses = np.broadcast_to(_WIDTHS, quantiles.shape)
    if power:
        sizes = np.abs(quantiles)
        masses = masses * np.where(sizes > 0, sizes, np.inf) ** -power
    reached = masses.cumsum(axis=1) - masses / 2
    wanted, rows = level * masses.sum(axis=1), np.arange(len(quantiles))
    above = np.clip((reached < wanted[:, np.newaxis]).sum(axis=1), 1, len(LEVELS) - 1)
    low, high = reached[rows, above - 1], reached[rows, above]
    share = np.divide(wanted - low, high - low, out=np.zeros(len(rows)), where=high > low)
    share = np.where(masses[rows, above - 1] > 0, np.clip(share, 0, 1), 1)
    return np.asarray((1 - share) * quantiles[rows, above - 1] + share * quantiles[rows, above])


def best_point(task: Task, quantiles: Array) -> tuple[float, float]:
    """Choose the level and power: those of the score's loss, or the best on these held-out rows."""
    loss = task.objective.fitness.implied_loss
    if isinstance(loss, Pinball):
        return float(loss.level), float(loss.relative)
    rows = np.arange(0, len(task.y), len(task.y) // _MOST_ROWS + 1)
    part = task.outcomes(rows)
    choices = [(level, power) for power in _POWERS for level in LEVELS[1:-1:2]]
    costs = [task.objective.cost(part.summary(points(quantiles[rows], *each))) for each in choices]
    level, power = choices[np.argmin(costs)]
    return float(level), float(power)


def best_constant(task: Task) -> float:
    choices = np.quantile(task.y, np.append(0, LEVELS))
    costs = [task.objective.cost(task.summary(np.full(len(task.y), each))) for each in choices]
    return float(choices[np.argmin(costs)])
