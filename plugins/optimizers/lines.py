"""Line searches for a function that is a sum of one term for each gene (Pošík and Baudiš's
Brent-STEP). Each round tries one more value of every gene."""

import numpy as np

from toolkit import Array

from .restarts import INFEASIBLE, UnitCube

_ROUNDS = 150
_LOPSIDED, _GOLDEN = 10, 0.38


def is_separable(cube: UnitCube) -> bool:
    """Tell whether swapping genes between two random points keeps the sum of their costs."""
    first, second = cube.rng.random((2, cube.dimensions))
    swapped = np.arange(cube.dimensions) % 2 == 0
    children = np.where(swapped, second, first), np.where(swapped, first, second)
    costs = cube.costs(np.array([first, second, *children]))
    return bool(costs.max() < INFEASIBLE and abs(costs @ [1, 1, -1, -1]) < 1e-9 * np.ptp(costs))


def search_lines(cube: UnitCube) -> None:
    """Search along each axis through the best point, and join the best value of each gene."""
    base, n = cube.best, cube.dimensions
    xs, costs = base[:, np.newaxis], np.full((n, 1), cube.search.best_cost)
    for turn in range(_ROUNDS):
        new = np.full(n, float(turn)) if turn < 2 else _next_values(xs, costs)
        new = np.where((new == xs.T).any(axis=0), cube.rng.random(n), new)
        found = cube.costs(np.where(np.eye(n, dtype=bool), new, base))
        if not found.max() < INFEASIBLE:
            return
        xs, costs = np.column_stack([xs, new]), np.column_stack([costs, found])
        order = xs.argsort(axis=1)
        xs, costs = np.take_along_axis(xs, order, 1), np.take_along_axis(costs, order, 1)
        if turn % 5 == 4:
            cube.costs(xs[np.arange(n), costs.argmin(axis=1)])


def _next_values(xs: Array, costs: Array) -> Array:
    """Take the bottom of a parabola that promises a gain, or else halve the likeliest interval."""
    genes, widths = np.arange(len(xs)), np.diff(xs)
    above = costs - costs.min(axis=1, keepdims=True)

    # The least curvature with which an interval could hide a cost below the best.
    depths = np.sqrt(above + 1e-3 * np.median(above, axis=1, keepdims=True))
    likeliest = ((depths[:, 1:] + depths[:, :-1]) / widths).argmin(axis=1)
    halves = xs[genes, likeliest] + widths[genes, likeliest] / 2

    slopes, middle = np.diff(costs) / widths, xs[:, 1:-1]
    left, right = widths[:, :-1], widths[:, 1:]
    is_valley = (slopes[:, :-1] < 0) & (slopes[:, 1:] > 0)
    curvature = np.where(is_valley, np.diff(slopes) / (left + right), 1)
    vertex = middle - (left + slopes[:, :-1] / curvature) / 2
    bottom = np.where(is_valley, above[:, 1:-1] - curvature * (vertex - middle) ** 2, np.inf)
    # Parabolas creep up on a minimum from one side. A golden section brings in the other.
    vertex = np.where(left > _LOPSIDED * right, middle - _GOLDEN * left, vertex)
    vertex = np.where(right > _LOPSIDED * left, middle + _GOLDEN * right, vertex)
    lowest = bottom.argmin(axis=1)
    gains = bottom[genes, lowest] < -1e-13 * np.abs(costs).min()
    return np.where(gains, vertex[genes, lowest], halves)
