"""A k-d tree without pointers: rows are put in an order in which every run of them is compact.

A box holds `FAN` consecutive rows, a box of the next level `FAN` consecutive boxes, and so on.
Only the last box of a level can be short.
"""

from typing import NamedTuple

import numpy as np

from toolkit import Array

from .blocks import aligned_zeros

FAN_BITS = 4
FAN = 1 << FAN_BITS
_MOST_TOP_BOXES = 192
_ROWS_SPLIT_TOGETHER = 2**15  # they fit the cache


class Tree(NamedTuple):
    size: int
    rows: Array
    """Features × rows. Like each level of boxes, they are padded to a multiple of `FAN`."""
    centres: Array
    """Features × boxes, level after level from the smallest boxes."""
    radii: Array
    starts: Array
    """Where each level begins."""
    reach: Array
    """Each feature's greatest magnitude."""


def grow(X: Array, chosen: Array) -> Tree:
    """The tree of the rows of `X` that a mask chooses, of which there must be some."""
    size = int(np.count_nonzero(chosen))
    rows = aligned_zeros(X.shape[1], size + -size % FAN)
    for column, values in zip(rows, X.T, strict=True):
        column[:size] = values[chosen]
    _arrange(rows[:, :size])
    rows[:, size:] = rows[:, size - 1 : size]

    low = high = rows
    centres: list[Array] = []
    radii: list[Array] = []
    while not centres or low.shape[1] > _MOST_TOP_BOXES:
        low, high = _merged(np.minimum, low), _merged(np.maximum, high)
        centres.append(low / 2 + high / 2)
        radii.append(high / 2 - low / 2)
    starts = np.cumsum([0] + [level.shape[1] for level in centres[:-1]])
    reach = np.maximum(-low, high).max(axis=1)
    return Tree(size, rows, np.hstack(centres), np.hstack(radii), starts, reach)


def _merged(extreme: np.ufunc, edges: Array) -> Array:
    merged = extreme.reduceat(edges, np.arange(0, edges.shape[1], FAN), axis=1)
    return np.ascontiguousarray(np.pad(merged, [(0, 0), (0, -merged.shape[1] % FAN)], "edge"))


def _arrange(rows: Array) -> None:
    """Split in place, again and again, so that the first part's size is a power of two."""
    features, size = rows.shape
    if size <= FAN:
        return
    half = 1 << (size - 1).bit_length() - 1
    if size == 2 * half and size <= _ROWS_SPLIT_TOGETHER:
        while half >= FAN:
            _split(rows.reshape(features, -1, 2 * half), half)
            half //= 2
    else:
        _split(rows[:, np.newaxis], half)
        _arrange(rows[:, :half])
        _arrange(rows[:, half:])


def _split(nodes: Array, place: int) -> None:
    """Partition each node along its widest feature. `nodes` is features × nodes × rows."""
    _, count, size = nodes.shape
    firsts = np.arange(0, count * size, size)
    columns = nodes.reshape(len(nodes), -1)
    widths = np.maximum.reduceat(columns, firsts, 1) - np.minimum.reduceat(columns, firsts, 1)
    order = nodes[widths.argmax(axis=0), np.arange(count)].argpartition(place)
    order += firsts[:, np.newaxis]
    for column in columns:
        column[:] = column.take(order.ravel())
