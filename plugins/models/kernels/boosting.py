"""One round of gradient boosting."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from toolkit import Array

from .compiling import exact, exact_part
from .growing import Growth, grow
from .tanh import tanh64
from .trees import Tree

_ROWS_IN_STEP = 64


class Rows(NamedTuple):
    bins: Array
    y: Array
    weights: Array
    outputs: Array
    """The sum of the trees so far, which each round adds to."""


@exact
def boost(
    training: Rows,
    held_out: Rows,
    logistic: bool,
    growth: Growth,
    share: float,
    rate: float,
    rng: Generator,
) -> tuple[Tree, float]:
    """The next tree, grown on a `share` of the rows, and then the held-out rows' loss."""
    forces, chosen = np.empty((len(training.y), 2)), np.empty(len(training.y), np.uint32)
    count = 0
    for row in range(len(chosen)):
        chosen[count] = row
        count += (rng.random() < share) & (training.weights[row] > 0)
    for row in chosen[:count]:
        predicted, curvature = training.outputs[row], 1.0
        if logistic:
            predicted = 0.5 + 0.5 * tanh64(predicted / 2)
            curvature = max(predicted * (1 - predicted), 1e-9)
        forces[row, 0] = training.weights[row] * (training.y[row] - predicted)
        forces[row, 1] = training.weights[row] * curvature
    feature, cut, children, value = grow(training.bins, chosen[:count], forces, growth, rng)
    for node in range(len(value)):
        value[node] *= rate
    _add_tree(feature, cut, children, value, training.bins, training.outputs)
    _add_tree(feature, cut, children, value, held_out.bins, held_out.outputs)

    loss = 0.0
    for row in range(len(held_out.y)):
        output = held_out.outputs[row]
        predicted = 0.5 + 0.5 * tanh64(output / 2) if logistic else output
        loss += held_out.weights[row] * (predicted - held_out.y[row]) ** 2
    return (feature, cut, children, value), loss


@exact_part
def _add_tree(
    feature: Array, cut: Array, children: Array, value: Array, rows: Array, total: Array
) -> None:
    # Many rows descend in step, without branches, so that their memory reads overlap.
    nodes = np.empty(_ROWS_IN_STEP, np.uint32)
    for start in range(0, len(rows), _ROWS_IN_STEP):
        block = rows[start : start + _ROWS_IN_STEP]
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
