"""Exact weights for a blend: non-negative, summing to one, with the least error."""

import numpy as np
from scipy.optimize import linprog, nnls

from toolkit import Array, Task


def residual_matrix(task: Task) -> Array:
    """Each member's residuals, scaled so that a column's norm is its root mean square."""
    shares = np.sqrt(task.relative_weights / len(task.y))
    return np.asarray((task.X - task.y[:, np.newaxis]) * shares[:, np.newaxis])


def least_square_weights(residuals: Array) -> Array:
    """The weights that minimise ‖Rw‖.

    Non-negative least squares on ‖Ru‖² + (Σu - 1)² finds a multiple of them: for u = s·w the
    best s leaves q / (1 + q), where q = ‖Rw‖², and that rises with q.
    """
    members = residuals.shape[1]
    factor = np.linalg.qr(residuals, mode="r")
    norms = np.linalg.norm(factor, axis=0)
    if not norms.all():
        return np.asarray((norms == 0) / np.count_nonzero(norms == 0))
    system = np.vstack([factor / norms.min(), np.ones(members)])
    target = np.append(np.zeros(len(factor)), 1)
    multiple, _ = nnls(system, target, maxiter=100 * members)
    return np.asarray(multiple / multiple.sum())


def least_absolute_weights(residuals: Array, shares: Array) -> Array:
    """The weights that minimise Σ shares·|Rw|.

    The linear programme is solved in its dual form, which has a constraint for each member rather
    than for each row: maximise t with t ≤ Rᵀu and |u| ≤ shares. The weights are its multipliers.
    """
    scaled = residuals * shares[:, np.newaxis]
    scaled /= np.abs(scaled).mean() or 1.0
    rows, members = scaled.shape
    solution = linprog(
        c=np.append(np.zeros(rows), -1),
        A_ub=np.column_stack([-scaled.T, np.ones(members)]),
        b_ub=np.zeros(members),
        bounds=np.vstack([np.tile([-1, 1], (rows, 1)), [-np.inf, np.inf]]),
        method="highs-ipm" if rows > 5_000 else "highs",
    )
    if not solution.success:
        raise RuntimeError(solution.message)
    weights = np.maximum(-solution.ineqlin.marginals, 0)
    return np.asarray(weights / weights.sum())


SOLVABLE = ("se", "mae", "mape")


def optimal_weights(task: Task) -> Array:
    """The optimum for `mae` and `mape`. For any other score, that of the squared error."""
    name, shares = task.objective.fitness.name, task.relative_weights
    if name not in ("mae", "mape"):
        return least_square_weights(residual_matrix(task))
    if name == "mape":
        shares = shares / np.where(task.y != 0, np.abs(task.y), np.inf)
    return least_absolute_weights(task.X - task.y[:, np.newaxis], shares)
