"""`np.interp` for a few knots: every knot is tried on every row, which vectorises."""

import numpy as np

from toolkit import Array, thread_map

from .compiling import exact

_BLOCK = 1024


def warp(knots: list[Array], X: Array) -> Array:
    """Each column has two rows of knots: rising values, and what they become."""
    columns, warped = np.ascontiguousarray(X.T, np.float64), np.empty(X.shape[::-1])
    if len(knots) != len(columns) or any(len(each) != 2 or not each[0].size for each in knots):
        raise ValueError("its knots are damaged")  # compiled code checks no index
    thread_map(
        lambda at: _warp(np.array(knots[at], float), columns[at], warped[at]), range(len(knots))
    )
    return warped.T


@exact
def _warp(knots: Array, column: Array, warped: Array) -> None:
    values, scores = knots[0], knots[1]
    for start in range(0, len(column), _BLOCK):
        block, output = column[start : start + _BLOCK], warped[start : start + _BLOCK]
        for row in range(len(block)):
            output[row] = scores[0]
        for knot in range(len(values)):
            value, score, slope = values[knot], scores[knot], 0.0
            if knot + 1 < len(values):
                slope = (scores[knot + 1] - score) / (values[knot + 1] - value)
            for row in range(len(block)):
                on_line = slope * (block[row] - value) + score
                output[row] = on_line if block[row] >= value else output[row]
