"""Moving a point to where it meets the constraints, which costs no trial."""

import warnings
import zlib

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.optimization.trials import Evaluator

_DRAWS, _DRAWS_PER_PROJECTION = 20_000, 20
_MOST_PROJECTIONS = 30
_MARGIN = 1e-7  # inside each constraint, since SLSQP ends a rounding error to either side


def nearest_feasible(evaluator: Evaluator, genes: Array) -> Array:
    """Project the real genes onto the constraints. Failing that, keep redraws that come nearer."""
    space = evaluator.space
    rng = np.random.default_rng(zlib.crc32(genes.tobytes()))
    candidate, least = genes, np.inf
    for draw in range(_DRAWS):
        if (violation := _violation(evaluator, candidate)) == 0:
            return candidate
        if violation < least:
            genes, least = candidate, violation
        projections, remainder = divmod(draw, _DRAWS_PER_PROJECTION)
        if not remainder and projections < _MOST_PROJECTIONS and not space.levels.all():
            projected = _project(evaluator, candidate)
            if _violation(evaluator, projected) == 0:
                return projected
        # Every other draw changes ever more genes, to leave a plateau or a local minimum.
        is_redrawn = rng.random(len(genes)) < 1 / len(genes) + draw % 2 * draw / 200
        drawn = np.where(is_redrawn, rng.uniform(space.lower, space.upper), genes)
        (candidate,) = space.snap(drawn[np.newaxis])
    raise ToolkitError("Found no point that meets the constraints. Check them and the bounds.")


def _violation(evaluator: Evaluator, genes: Array) -> float:
    return float(np.maximum(evaluator.excesses_at(genes), 0).sum())


def _project(evaluator: Evaluator, genes: Array) -> Array:
    from scipy.optimize import Bounds, minimize  # slow to import

    space = evaluator.space
    free = np.flatnonzero((space.levels == 0) & (space.lower < space.upper))
    low, high = space.lower[free], space.upper[free]
    if not len(free):
        return genes

    def moved(shares: Array) -> Array:
        point = genes.copy()
        point[free] = (low + np.nan_to_num(shares) * (high - low)).clip(low, high)
        return point

    start = (genes[free] - low) / (high - low)
    scale = np.fmax(np.abs(evaluator.excesses_at(genes)), 1e-12)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        solution = minimize(
            lambda shares: np.square(shares - start).sum() / 2,
            start,
            jac=lambda shares: shares - start,
            method="SLSQP",
            bounds=Bounds(0, 1),
            constraints={
                "type": "ineq",
                "fun": lambda shares: evaluator.excesses_at(moved(shares)) / -scale - _MARGIN,
            },
            tol=1e-10,
        )
    return moved(solution.x)
