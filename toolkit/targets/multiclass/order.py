"""Whether a model should lean on the order of the classes."""

import numpy as np

from toolkit.models.task import Task

_MOST_ROWS = 20_000
_LEAST_SHARE = 0.6


def follows_order(task: Task) -> bool:
    """Numbers are often only names, as digits and codes of weather types are.

    So unless the score itself reads the order, the predictors must bear it out: a line must
    explain the classes' ranks nearly as well as it explains any other numbering of them.
    """
    if not getattr(task.target, "ordered", False):
        return False
    if getattr(task.objective.fitness, "ordered", False) or task.directions:
        return True
    step = len(task.y) // _MOST_ROWS + 1
    X, y = task.X[::step], np.unique(task.y[::step], return_inverse=True)[1]
    indicators = np.eye(y.max() + 1)[y]
    numberings = np.linalg.qr(indicators[:, 1:] - indicators[:, 1:].mean(axis=0))[0]
    design = X - X.mean(axis=0)
    explained = design @ np.linalg.lstsq(design, numberings, rcond=1e-8)[0]
    ranks = numberings.T @ (y - y.mean())
    by_ranks = np.sum((explained @ ranks) ** 2) / (ranks @ ranks)
    by_chance = X.shape[1] / len(y)
    return bool(by_ranks + by_chance >= _LEAST_SHARE * np.linalg.norm(explained, 2) ** 2)
