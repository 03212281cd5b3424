"""Trees and networks that only rise, or only fall, with the features that have a direction."""

import numpy as np
import scipy

from toolkit import Array, Task

_DIRECT_PENALTY = 0.1  # as in the kernel that trains a network without directions


def constrain_tree(feature: Array, children: Array, value: Array, directions: Array) -> None:
    """Clip a tree's values in place, so that the two sides of a split never cross its own value."""
    limits = np.tile([-np.inf, np.inf], (len(value), 1))
    for node, (left, right) in enumerate(children.tolist()):
        low, high = limits[node]
        value[node] = min(max(value[node], low), high)
        if left != node:
            limits[left] = limits[right] = low, high
            if direction := directions[feature[node]]:
                lower, upper = (left, right) if direction > 0 else (right, left)
                limits[lower, 1] = limits[upper, 0] = value[node]


def train_network(
    task: Task, y: Array, start: Array, hidden: int, penalty: float, iterations: int
) -> Array:
    """Fit a network whose output weights are positive, and whose inputs' have their direction.

    The vector holds the tanh units' (bias, weights), their output weights, and a linear path.
    """
    X, shares = np.column_stack([np.ones(len(y)), task.X]), task.relative_weights / len(y)
    unit_signs, free = np.append(0, task.signs), np.append(0.0, np.ones(task.X.shape[1]))
    signs = np.concatenate([np.tile(unit_signs, hidden), np.ones(hidden), unit_signs])
    direct = free * (_DIRECT_PENALTY if hidden else 1)
    decay = np.concatenate([np.tile(free, hidden), np.ones(hidden), direct]) * penalty / len(y)

    def loss(point: Array) -> tuple[float, Array]:
        layer, strengths, line = np.split(point, [hidden * len(free), hidden * (len(free) + 1)])
        units = np.tanh(X @ layer.reshape(hidden, len(free)).T)
        losses, slopes = task.target.loss.rows(units @ strengths + X @ line, y)
        slopes = shares * slopes
        toward_layer = (np.outer(slopes, strengths) * (1 - units**2)).T @ X
        gradient = np.concatenate([toward_layer.ravel(), slopes @ units, slopes @ X])
        return shares @ losses + decay @ point**2 / 2, gradient + decay * point

    found = scipy.optimize.minimize(
        loss,
        np.where(signs, signs * np.abs(start), start),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs],
        options={"maxiter": iterations},
    )
    return np.asarray(found.x)
