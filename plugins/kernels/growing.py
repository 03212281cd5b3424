"""The growing of a tree on binned features, for forests and for boosting alike.

Each row has a negative gradient g and a Hessian h. A leaf's value is Σg / (Σh + shrinkage): a
Newton step, which is a weighted mean when these are w·y and w.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from toolkit import Array, State

from .compiling import exact, inlined
from .trees import Tree, single_precision

_ROWS_FOR_EDGES = 50_000


class TreeOptions(NamedTuple):
    depth: int
    features: int
    """How many are tried at each node."""
    least_hessian: float
    shrinkage: float
    random_cuts: bool
    """One random cut for each feature tried, rather than its best."""


class Bins:
    """Each feature as a byte: the number of its quantile."""

    def __init__(self, X: Array, count: int) -> None:
        sample = np.sort(single_precision(X[:: -(-len(X) // _ROWS_FOR_EDGES)]).T)
        self._edges = np.full((X.shape[1], 256), np.inf)
        for edges, ordered in zip(self._edges, sample.astype(np.float64), strict=True):
            below = np.flatnonzero(ordered[1:] > ordered[:-1])
            if len(below) >= count:
                wanted = below.searchsorted(np.arange(1, count) * len(ordered) // count)
                below = below[np.unique(wanted.clip(max=len(below) - 1))]
            edges[: len(below)] = (ordered[below] + ordered[below + 1]) / 2

    def of(self, X: Array) -> Array:
        bins = np.empty(X.shape, np.uint8)
        _bin(single_precision(X), self._edges, bins)
        return bins

    def unbinned(self, forest: State) -> State:
        """The same trees, with cuts in the features' own units."""
        return forest | {"cut": self._edges[forest["feature"], forest["cut"]]}


@exact
def _bin(rows: Array, edges: Array, bins: Array) -> None:
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            below = 0
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                below += step * (edges[feature, below + step - 1] < rows[row, feature])
            bins[row, feature] = below


def grow(
    bins: Array, rows: Array, derivatives: Array, options: TreeOptions, rng: Generator
) -> Tree:
    """`derivatives` has a (g, h) for each row of `bins`. `rows` is reordered."""
    most = min(2 * len(rows), 2 ** min(options.depth + 1, 30)) + 1
    feature, cut = np.zeros(most, np.uint32), np.zeros(most, np.uint8)
    children, value = np.empty((most, 2), np.uint32), np.empty(most)
    order, histogram = (
        np.arange(bins.shape[1], dtype=np.uint32),
        np.zeros((options.features, 256, 2)),
    )
    scratch = np.empty((most, 3), np.int64), order, np.empty_like(rows), histogram
    nodes = _grow(bins, rows, derivatives, options, rng, feature, cut, children, value, *scratch)
    return feature[:nodes].copy(), cut[:nodes].copy(), children[:nodes].copy(), value[:nodes].copy()


@exact
def _grow(
    bins: Array,
    rows: Array,
    derivatives: Array,
    options: TreeOptions,
    rng: Generator,
    feature: Array,
    cut: Array,
    children: Array,
    value: Array,
    extent: Array,
    order: Array,
    spare: Array,
    histogram: Array,
) -> int:
    """How many nodes it made. `extent` has each one's first row, last row and depth."""
    extent[0, 0], extent[0, 1], extent[0, 2] = 0, len(rows), 0
    node, nodes = 0, 1
    while node < nodes:
        first, last, depth = extent[node, 0], extent[node, 1], extent[node, 2]
        own = rows[first:last]
        g, h, mixed = _totals(own, derivatives)
        value[node] = g / (h + options.shrinkage) if h > 0 else 0.0
        children[node, 0] = children[node, 1] = node
        if mixed and depth < options.depth and h >= 2 * options.least_hessian:
            best, at = _best_split(bins, own, derivatives, g, h, options, order, histogram, rng)
            middle = first + _partition(bins, own, best, at, spare) if best >= 0 else first
            if first < middle < last:
                feature[node], cut[node] = best, at
                for side in range(2):
                    children[node, side] = nodes
                    extent[nodes, 0] = middle if side else first
                    extent[nodes, 1] = last if side else middle
                    extent[nodes, 2] = depth + 1
                    nodes += 1
        node += 1
    return nodes


@inlined
def _totals(rows: Array, derivatives: Array) -> tuple[float, float, bool]:
    """Sum g and h, and say whether the rows' own steps differ at all."""
    g, h, mixed = 0.0, 0.0, False
    for row in rows:
        row_g, row_h = derivatives[row, 0], derivatives[row, 1]
        g, h = g + row_g, h + row_h
        mixed |= row_g * derivatives[rows[0], 1] != derivatives[rows[0], 0] * row_h
    return g, h, mixed


@inlined
def _best_split(
    bins: Array,
    rows: Array,
    derivatives: Array,
    g: float,
    h: float,
    options: TreeOptions,
    order: Array,
    histogram: Array,
    rng: Generator,
) -> tuple[int, int]:
    """The feature and the last bin on the left, or -1. Leaves `histogram` zeroed again."""
    tried = options.features
    for slot in range(tried):
        other = slot + int(rng.random() * (len(order) - slot))
        order[slot], order[other] = order[other], order[slot]
    for row in rows:
        row_g, row_h = derivatives[row, 0], derivatives[row, 1]
        for slot in range(tried):
            level = bins[row, order[slot]]
            histogram[slot, level, 0] += row_g
            histogram[slot, level, 1] += row_h

    best_feature, best_cut = -1, 0
    best_gain = g * g / (h + options.shrinkage) * (1 + 1e-12)
    for slot in range(tried):
        low, high = _occupied(bins, rows, order[slot], histogram[slot])
        drawn = low + int(rng.random() * (high - low)) if options.random_cuts else -1
        left_g, left_h, previous = 0.0, 0.0, low
        for level in range(low, high + 1):
            if histogram[slot, level, 1] == 0:
                continue
            allowed = min(left_h, h - left_h) >= options.least_hessian and level > low
            if allowed and (drawn < 0 or previous <= drawn < level):
                right_g = g - left_g
                gain = left_g * left_g / (left_h + options.shrinkage)
                gain += right_g * right_g / (h - left_h + options.shrinkage)
                if gain > best_gain:
                    best_gain, best_feature = gain, int(order[slot])
                    best_cut = (previous + level - 1) // 2 if drawn < 0 else drawn
            left_g += histogram[slot, level, 0]
            left_h += histogram[slot, level, 1]
            histogram[slot, level, 0] = histogram[slot, level, 1] = 0.0
            previous = level
    return best_feature, best_cut


@inlined
def _occupied(bins: Array, rows: Array, feature: int, histogram: Array) -> tuple[int, int]:
    """The lowest and the highest bin in use, from the rows or the bins, whichever are fewer."""
    low, high = 0, 255
    if len(rows) < 64:
        low, high = high, low
        for row in rows:
            level = int(bins[row, feature])
            low, high = min(low, level), max(high, level)
    while low < high and histogram[low, 1] == 0:
        low += 1
    while high > low and histogram[high, 1] == 0:
        high -= 1
    return low, high


@inlined
def _partition(bins: Array, rows: Array, feature: int, cut: int, spare: Array) -> int:
    """Move the rows that go left to the front, keeping their order, and count them."""
    left, right = 0, 0
    for position in range(len(rows)):
        row = rows[position]
        goes_left = bins[row, feature] <= cut
        rows[left], spare[right] = row, row
        left += goes_left
        right += 1 - goes_left
    for position in range(right):
        rows[left + position] = spare[position]
    return left
