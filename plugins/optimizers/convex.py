"""Exact weights for a blend: non-negative, summing to one, with the least error."""

import numpy as np
from scipy.optimize import linprog, nnls

from toolkit import Array, Pinball, Task

_REWEIGHTINGS = 30


def _triangle(residuals: Array) -> Array:
    """A matrix with no more rows than members, and the same ‖Rw‖ for every w."""
    return np.asarray(np.linalg.qr(residuals, mode="r"))


def least_square_weights(residuals: Array) -> Array:
    """The weights that minimise ‖Rw‖.

    Non-negative least squares on ‖Ru‖² + (Σu - 1)² finds a multiple of them: for u = s·w the
    best s leaves q / (1 + q), where q = ‖Rw‖², and that rises with q.
    """
    members = residuals.shape[1]
    factor = _triangle(residuals)
    norms = np.linalg.norm(factor, axis=0)
    if not norms.all():
        return np.asarray((norms == 0) / np.count_nonzero(norms == 0))
    system = np.vstack([factor / norms.min(), np.ones(members)])
    target = np.append(np.zeros(len(factor)), 1)
    multiple, _ = nnls(system, target, maxiter=100 * members)
    return np.asarray(multiple / multiple.sum())


def least_pinball_weights(residuals: Array, shares: Array, level: float | Array) -> Array:
    """The weights that minimise the pinball loss of Rw: at the median, Σ shares·|Rw|.

    The linear programme is solved in its dual form, which has a constraint for each member rather
    than for each row: maximise t with t ≤ Rᵀu and each u between the loss's two slopes. The weights
    are its multipliers.
    """
    scaled = residuals * shares[:, np.newaxis]
    scaled /= np.abs(scaled).mean() or 1.0
    rows, members = scaled.shape
    solution = linprog(
        c=np.append(np.zeros(rows), -1),
        A_ub=np.column_stack([-scaled.T, np.ones(members)]),
        b_ub=np.zeros(members),
        bounds=np.vstack(
            [np.tile([0, 2], (rows, 1)) - 2 * np.reshape(level, (-1, 1)), [-np.inf, np.inf]]
        ),
        method="highs-ipm" if rows > 5_000 else "highs",
    )
    if not solution.success:
        raise RuntimeError(solution.message)
    weights = np.maximum(-solution.ineqlin.marginals, 0)
    return np.asarray(weights / weights.sum())


def optimal_weights(task: Task) -> Array:
    """The optimum for the score's loss. For a score that implies none, the least squares."""
    residuals, shares = task.X - task.y[:, np.newaxis], _row_shares(task)
    if isinstance(loss := task.objective.fitness.implied_loss, Pinball):
        return least_pinball_weights(residuals, shares, loss.level)
    return least_square_weights(residuals * np.sqrt(shares)[:, np.newaxis])


def shrunk_weights(task: Task, strength: float) -> Array:
    """The most probable weights under a normal prior around equal ones.

    Pinball losses are handled as reweighted squares.
    """
    residuals, shares = task.X - task.y[:, np.newaxis], _row_shares(task)
    members = residuals.shape[1]
    effective_rows = len(task.y) / np.mean(task.relative_weights**2)
    from_equal, emphasis = np.eye(members) - 1 / members, shares
    loss = task.objective.fitness.implied_loss
    level = loss.level if isinstance(loss, Pinball) else None
    units = (loss or task.target.loss).shares(task.y)
    for _ in range(1 if level is None else _REWEIGHTINGS):
        factor = _triangle(residuals * np.sqrt(emphasis)[:, np.newaxis])
        noise = np.linalg.norm(factor @ least_square_weights(factor))
        prior = noise * np.sqrt(strength / effective_rows) * from_equal
        weights = least_square_weights(np.vstack([factor, prior]))
        if level is not None:
            errors = residuals @ weights * units  # relative, for a relative loss
            sizes = np.maximum(np.abs(errors), np.abs(errors).mean() / 10 or 1.0)
            emphasis = shares * units * np.abs((errors > 0) - level) / sizes
    return weights


def _row_shares(task: Task) -> Array:
    loss = task.objective.fitness.implied_loss or task.target.loss
    return np.asarray(task.relative_weights * loss.shares(task.y))
