"""From out-of-fold probabilities to a threshold that does not chase a few lucky rows."""

import numpy as np
import scipy
from scipy.special import expit, logit

from toolkit import Array, Task, best_rule

_SUREST = 1e-4


def logistic_fit(scores: Array, y: Array, weights: Array) -> Array:
    """The offset and slope that turn scores into log-odds, drawn lightly toward 0 and 1."""
    design, prior = np.array([np.ones(len(y)), scores]), np.array([0.0, 1.0])

    def loss(line: Array) -> tuple[float, Array]:
        odds, away = line @ design, line - prior
        value = weights @ (np.logaddexp(0, odds) - y * odds) + away @ away / 2
        return value / len(y), (design @ (weights * (expit(odds) - y)) + away) / len(y)

    found = scipy.optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", tol=1e-9)
    return np.asarray(found.x)


def expected_best_threshold(task: Task, probabilities: Array) -> float:
    """The exact sweep, with each row counted by its recalibrated probability.

    The score against the threshold is jagged where events are few, and its highest tooth is luck.
    Counting expected events smooths it. A requirement has to hold for the real ones, though.
    """
    objective, weights = task.objective, task.relative_weights
    if objective.constraints:
        return best_rule(objective, task.y, probabilities, task.weights).threshold
    odds = logit(np.clip(probabilities, _SUREST, 1 - _SUREST))
    offset, slope = logistic_fit(odds, task.y, weights)
    chances = expit(offset + slope * odds)
    shares = np.ravel([chances, 1 - chances] * (weights if task.weights is None else task.weights))
    outcomes = np.repeat([1, 0], len(odds))
    return best_rule(objective, outcomes, np.tile(probabilities, 2), shares).threshold
