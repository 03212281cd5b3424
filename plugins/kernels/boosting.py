"""One round of gradient boosting."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from toolkit import Array

from .compiling import exact
from .growing import TreeOptions, grow
from .tanh import tanh64
from .trees import Tree

_ROWS_IN_STEP = 64


class Rows(NamedTuple):
    bins: Array
    y: Array
    weights: Array
    outputs: Array
    """The sum of the trees so far, which each round adds to."""


def boost(
    training: Rows,
    held_out: Rows,
    logistic: bool,
    options: TreeOptions,
    share: float,
    rate: float,
    rng: Generator,
    adjust: Callable[[Array, Array, Array], None] | None = None,
) -> tuple[Tree, float]:
    """The next tree, grown on a `share` of the rows, and then the held-out rows' loss."""
    bins, y, weights, outputs = training
    derivatives, chosen = np.empty((len(y), 2)), np.empty(len(y), np.uint32)
    count = _choose(y, weights, outputs, logistic, rng.random(len(y)), share, chosen, derivatives)
    feature, cut, children, value = tree = grow(bins, chosen[:count], derivatives, options, rng)
    if adjust:  # which may change the values in place
        adjust(feature, children, value)
    value *= rate
    nodes = np.empty(_ROWS_IN_STEP, np.uint32)
    _add_tree(feature, cut, children, value, bins, outputs, nodes)
    _add_tree(feature, cut, children, value, held_out.bins, held_out.outputs, nodes)
    return tree, _squared_error(held_out.y, held_out.weights, held_out.outputs, logistic)


@exact
def _choose(
    y: Array,
    weights: Array,
    outputs: Array,
    logistic: bool,
    draws: Array,
    share: float,
    chosen: Array,
    derivatives: Array,
) -> int:
    """List the rows whose draws are below `share`, find their derivatives, and count them."""
    count = 0
    for row in range(len(chosen)):
        chosen[count] = row
        count += (draws[row] < share) & (weights[row] > 0)
    for row in chosen[:count]:
        predicted, curvature = outputs[row], 1.0
        if logistic:
            predicted = 0.5 + 0.5 * tanh64(predicted / 2)
            curvature = max(predicted * (1 - predicted), 1e-9)
        derivatives[row, 0] = weights[row] * (y[row] - predicted)
        derivatives[row, 1] = weights[row] * curvature
    return count


@exact
def _add_tree(
    feature: Array,
    cut: Array,
    children: Array,
    value: Array,
    rows: Array,
    total: Array,
    nodes: Array,
) -> None:
    # Many rows descend in step, without branches, so that their memory reads overlap.
    for start in range(0, len(rows), len(nodes)):
        block = rows[start : start + len(nodes)]
        for row in range(len(block)):
            nodes[row] = 0
        moved = True
        while moved:
            moved = False
            for row in range(len(block)):
                node = nodes[row]
                child = children[node, np.uint32(block[row, feature[node]] > cut[node])]
                nodes[row] = child
                moved |= child != node
        for row in range(len(block)):
            total[start + row] += value[nodes[row]]


@exact
def _squared_error(y: Array, weights: Array, outputs: Array, logistic: bool) -> float:
    loss = 0.0
    for row in range(len(y)):
        error = (0.5 + 0.5 * tanh64(outputs[row] / 2) if logistic else outputs[row]) - y[row]
        loss += weights[row] * (error * error)
    return loss
