"""From class probabilities, or from one ordered value, to the classes that score best."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from toolkit.arrays import Array
from toolkit.metrics.category_table import CategoryScore
from toolkit.models.decision import Cuts, Gains
from toolkit.models.task import Task

Cost = Callable[[Array], Array]
"""From many K × K tables of counts to their costs."""

_SLOPE_STEPS = 30
_PASSES = 8
_STOPS = 200
_CLASSES_AT_FULL_EFFORT = 10


def _affordable(count: int, classes: int) -> int:
    """Fewer steps for many classes, as each scores tables of K × K cells."""
    return max(round(count * min(_CLASSES_AT_FULL_EFFORT / classes, 1) ** 2), 2)


def cost_of_counts(task: Task) -> Cost:
    tables = cast(CategoryScore, task.objective.fitness).reads
    return lambda counts: np.asarray(task.objective.cost(tables.of(counts)))


def outcomes_of(task: Task) -> Array:
    """Give each row's weight, in the column of its class."""
    weights = 1.0 if task.weights is None else task.weights[:, np.newaxis]
    return np.asarray(np.eye(len(task.target.class_names))[task.target.classes(task.y)] * weights)


def expected_best(task: Task, probabilities: Array) -> Gains:
    """Count each row by its probabilities, as the best observed score is partly luck."""
    free = replace(task, objective=replace(task.objective, constraints=()))
    expected = probabilities * outcomes_of(task).sum(axis=1, keepdims=True)
    start = gains_from_slopes(cost_of_counts(free), probabilities, expected)
    return best_gains(cost_of_counts(task), probabilities, expected, start)


def best_gains(
    cost: Cost, probabilities: Array, outcomes: Array, start: Gains, only_weights: bool = False
) -> Gains:
    """`outcomes` has each row's weight in each observed class: real, or expected.

    With `only_weights`, just the diagonal moves.
    """
    matrix, size = start.matrix.copy(), len(start.matrix)
    for _ in range(_affordable(_PASSES, size)):
        before, margins = matrix.copy(), Gains(matrix).margins(probabilities)
        for chosen in range(size):
            # A class is favoured in two ways: where it is right, or whatever happens.
            for direction in [np.eye(size)[chosen], np.ones(size)][: 1 if only_weights else 2]:
                pull = probabilities @ direction
                matrix[chosen] += direction * _best_step(
                    cost, margins.copy(), chosen, pull, outcomes
                )
                margins[:, chosen] = Gains(matrix[[chosen]]).margins(probabilities)[:, 0]
        if np.array_equal(before, matrix):
            break
    return Gains(matrix)


def _best_step(cost: Cost, margins: Array, chosen: int, pull: Array, outcomes: Array) -> float:
    """How much of `pull` to add to one class's margins."""
    size, own = margins.shape[1], margins[:, chosen].copy()
    margins[:, chosen] = -np.inf
    rivals = margins.argmax(axis=1)
    needed = (margins.max(axis=1) - own) / np.maximum(pull, 1e-12)
    steps = np.union1d(_stops(needed, _affordable(_STOPS, size)), 0.0)
    cells = np.searchsorted(steps, needed, side="right") * size + rivals
    moved = _sums(cells, outcomes, (len(steps) + 1) * size).reshape(-1, size, size).cumsum(axis=0)
    tables = np.maximum(moved[-1] - moved[:-1], 0)
    tables[:, chosen] = moved[:-1].sum(axis=1)
    costs = cost(tables)
    is_better = costs.min() < costs[steps == 0][0] - 1e-12
    return float(steps[costs.argmin()]) if is_better else 0.0


def gains_from_slopes(cost: Cost, probabilities: Array, expected: Array) -> Gains:
    """The best rule for a smooth score is linear in the score's slopes at its own table.

    Frank and Wolfe's method finds that table. For a mean of a matrix it takes one step.
    """
    size = probabilities.shape[1]
    blurred = probabilities.T @ expected + 1e-9 * expected.sum()
    nudges = np.eye(size * size).reshape(-1, size, size)
    shares = blurred.sum(axis=0) / blurred.sum()

    def table_of(gains: Gains) -> Array:
        return _sums(gains.forecast(probabilities), expected, size)

    # Slopes mislead on a score with corners, so weights from none to balanced are tried too.
    tried = [Gains(np.diag((shares.min() / shares) ** power)) for power in (0, 0.5, 1)]
    tables = list(map(table_of, tried))
    for step in range(_affordable(_SLOPE_STEPS, size)):
        small = 1e-4 * blurred
        slopes = (cost(blurred - small * nudges) - cost(blurred + small * nudges)) / small.ravel()
        if not (np.isfinite(slopes).all() and slopes.any()):
            break
        tried.append(Gains(slopes.reshape(size, size) / np.abs(slopes).max()))
        tables.append(table_of(tried[-1]))
        blurred += (tables[-1] - blurred) * 2 / (step + 3)
    return tried[cost(np.array(tables)).argmin()]


def best_cuts(cost: Cost, values: Array, outcomes: Array) -> Cuts:
    """Move one cut at a time, from where each class is forecast as often as it is observed."""
    stops, size = _stops(values, _STOPS), outcomes.shape[1]
    below = _sums(np.searchsorted(stops, values, side="right"), outcomes, len(stops) + 1)
    below = below.cumsum(axis=0)
    places = np.searchsorted(below[:-2].sum(axis=1), below[-1].cumsum()[:-1])

    def tables(options: Array) -> Array:
        ends = np.pad(options, [(0, 0), (0, 1)], constant_values=len(stops))
        return np.diff(below[ends], axis=1, prepend=0)

    for _ in range(_PASSES):
        before = places
        for cut in range(size - 1):
            to = np.append(places[cut], np.arange(len(stops)))[:, np.newaxis]
            options = np.hstack(
                [np.minimum(places[:cut], to), to, np.maximum(places[cut + 1 :], to)]
            )
            places = options[cost(tables(options)).argmin()]
        if np.array_equal(before, places):
            break
    return Cuts(stops[places])


def _stops(values: Array, most: int) -> Array:
    """Points between and beyond the values: all if they are few, and closer toward the ends."""
    levels = np.unique(values)
    gaps = np.arange(len(levels) - 1)
    if len(gaps) > 3 * most:
        ends = np.geomspace(1, len(gaps), most).astype(int) - 1
        gaps = np.unique([ends, gaps[-1] - ends, np.linspace(0, gaps[-1], most).astype(int)])
    beyond = 1e-9 * max(np.abs(levels).max(), 1.0)
    between = levels[gaps] / 2 + levels[gaps + 1] / 2
    return np.concatenate([levels[:1] - beyond, between, levels[-1:] + beyond])


def _sums(cells: Array, outcomes: Array, count: int) -> Array:
    return np.column_stack([np.bincount(cells, column, count) for column in outcomes.T])
