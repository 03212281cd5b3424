"""Decision trees: how they are stored, predict, grow and are boosted.

A row at a node goes to `children[node, 1]` if its `feature` is above `cut`, and otherwise to
`children[node, 0]`. A leaf is its own child, and every other child comes after its parent.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator

from toolkit import Array, State, spans, thread_map

from .compiler import exact, inlined
from .network import tanh64

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeRegressor

Tree = tuple[Array, Array, Array, Array]
"""feature, cut, children, value."""
_PARTS = ("feature", "cut", "children", "value")
_ROWS_AT_ONCE = 16_384
_ROWS_IN_A_SWEEP = 512
_MOST_NODES_TO_SWEEP = 100

_ROWS_FOR_EDGES = 50_000

_ROWS_IN_STEP = 64


def pack(trees: Sequence[Tree]) -> State:
    """Lay trees end to end, as one forest."""
    roots = np.cumsum([0, *(len(tree[0]) for tree in trees)])[:-1].astype(np.uint32)
    shifted = [
        (feature, cut, children + root, value)
        for (feature, cut, children, value), root in zip(trees, roots, strict=True)
    ]
    parts = map(np.concatenate, zip(*shifted, strict=True))
    return {"roots": roots, **dict(zip(_PARTS, parts, strict=True))}


def join(forests: Sequence[State]) -> State:
    """Make one forest of several."""
    joined = pack([tuple(forest[part] for part in _PARTS) for forest in forests])
    starts = zip(joined["roots"], forests, strict=True)
    return joined | {"roots": np.concatenate([start + forest["roots"] for start, forest in starts])}


def export(fitted: "DecisionTreeRegressor") -> Tree:
    """Convert a fitted scikit-learn tree."""
    tree = fitted.tree_
    is_leaf = tree.children_left < 0
    children = np.column_stack([tree.children_left, tree.children_right])
    children[is_leaf] = np.flatnonzero(is_leaf)[:, np.newaxis]
    feature = np.where(is_leaf, 0, tree.feature).astype(np.uint32)
    return feature, tree.threshold.copy(), children.astype(np.uint32), tree.value[:, 0, 0].copy()


def _single_precision(X: Array) -> Array:
    """Rows as scikit-learn's trees compare them."""
    largest = np.finfo(np.float32).max
    with np.errstate(over="ignore"):
        rounded = np.array(X, dtype=np.float32, order="C")
    return np.clip(rounded, -largest, largest, out=rounded)


def predict(forest: State, X: Array, separately: bool) -> Array:
    """A column for each tree, or one column with their sum."""
    feature, cut, children, value = _checked_arrays(forest, X.shape[1])
    roots = np.append(forest["roots"], len(feature)).astype(np.int64)
    totals = np.zeros((len(roots) - 1 if separately else 1, len(X)))
    # A float32 is above a cut exactly when it is above the cut rounded down to a float32.
    near = _single_precision(cut)
    cut = np.where(near > cut, np.nextafter(near, np.float32(-np.inf)), near)

    def fill(span: slice) -> None:
        columns = _single_precision(X[span].T)
        scratch = np.empty((2, columns.shape[1]), np.uint32), np.zeros((len(feature), 3), np.uint32)
        _predict(feature, cut, children, value, roots, columns, totals, span.start, *scratch)

    thread_map(fill, spans(len(X), _ROWS_AT_ONCE))
    return totals.T


def _checked_arrays(forest: State, features: int) -> Tree:
    """Compiled code checks no index, and these arrays may come from a file."""
    feature, cut, children, value = (forest[part] for part in _PARTS)
    nodes = np.arange(len(feature))[:, np.newaxis]
    if not (
        cut.shape == value.shape == feature.shape
        and children.shape == (len(nodes), 2)
        and feature.dtype == children.dtype == forest["roots"].dtype == np.uint32
        and feature.max() < features
        and max(children.max(), forest["roots"].max()) < len(nodes)
        and (children >= nodes).all()
    ):
        raise ValueError("its trees are damaged")
    return feature, cut, children, value


@exact
def _predict(
    feature: Array,
    cut: Array,
    children: Array,
    value: Array,
    roots: Array,
    columns: Array,
    totals: Array,
    start: int,
    rows: Array,
    extents: Array,
) -> None:
    count = columns.shape[1]
    for number in range(len(roots) - 1):
        first, last = roots[number], roots[number + 1]
        total = totals[min(number, len(totals) - 1), start : start + count]
        if last - first <= _MOST_NODES_TO_SWEEP:
            _sweep(feature, cut, children, value, first, last, columns, total, rows[0])
        else:
            _divide(feature, cut, children, value, first, last, columns, total, rows, extents)


@inlined
def _sweep(
    feature: Array,
    cut: Array,
    children: Array,
    value: Array,
    first: int,
    last: int,
    columns: Array,
    total: Array,
    at: Array,
) -> None:
    """A small tree: every node tests every row, which vectorises."""
    for start in range(0, len(total), _ROWS_IN_A_SWEEP):
        block = total[start : start + _ROWS_IN_A_SWEEP]
        for row in range(len(block)):
            at[row] = first
        for node in range(first, last):
            here, left, right = np.uint32(node), children[node, 0], children[node, 1]
            if left != here:
                column, limit = columns[feature[node], start:], cut[node]
                for row in range(len(block)):
                    child = right if column[row] > limit else left
                    at[row] = child if at[row] == here else at[row]
        for row in range(len(block)):
            block[row] += value[at[row]]


@inlined
def _divide(
    feature: Array,
    cut: Array,
    children: Array,
    value: Array,
    first: int,
    last: int,
    columns: Array,
    total: Array,
    rows: Array,
    extents: Array,
) -> None:
    """A large tree: each node deals its rows to its children, from one list to the other.

    `extents` has each node's first row, last row and list.
    """
    one = np.uint64(1)
    for row in range(len(total)):
        rows[0, row] = row
    extents[first, 0], extents[first, 1], extents[first, 2] = 0, len(total), 0
    for node in range(first, last):
        start, end, side = extents[node, 0], extents[node, 1], extents[node, 2]
        node_rows, left, right = rows[side, start:end], children[node, 0], children[node, 1]
        if left == node:
            for row in node_rows:
                total[row] += value[node]
            continue
        dealt, column, limit = rows[1 - side, start:end], columns[feature[node]], cut[node]
        low, high = np.uint64(0), np.uint64(len(node_rows)) - one
        for row in node_rows:  # written at both ends, so that there is no branch
            goes_right = np.uint64(column[row] > limit)
            dealt[low] = dealt[high] = row
            low, high = low + one - goes_right, high - goes_right
        extents[left, 0], extents[left, 1], extents[left, 2] = start, start + low, 1 - side
        extents[right, 0], extents[right, 1], extents[right, 2] = start + low, end, 1 - side


def quantile_bins(leaves: Array, shares: Array, bins: Array, starts: Array, levels: Array) -> Array:
    """For each row and level, the bin in which the sum of its leaves' histograms reaches the level.

    A leaf's histogram is the `shares` and `bins` from its place in `starts` to the next leaf's.
    """
    if bins.dtype != np.uint8 or not 0 <= starts.min() <= starts.max() <= len(bins) == len(shares):
        raise ValueError("its trees are damaged")  # compiled code checks no index
    places, starts = np.empty((len(leaves), len(levels)), np.uint8), starts.astype(np.uint32)
    firsts, lasts = (np.ascontiguousarray(ends[leaves]) for ends in (starts[:-1], starts[1:]))
    _quantile_bins(firsts, lasts, shares, bins, levels, np.empty(256), places)
    return places


@exact
def _quantile_bins(
    firsts: Array,
    lasts: Array,
    shares: Array,
    bins: Array,
    levels: Array,
    totals: Array,
    places: Array,
) -> None:
    for row in range(len(places)):
        for place in range(len(totals)):
            totals[place] = 0.0
        for tree in range(firsts.shape[1]):
            for entry in range(firsts[row, tree], lasts[row, tree]):
                totals[bins[entry]] += shares[entry]
        for place in range(1, len(totals)):
            totals[place] += totals[place - 1]
        place = 0
        for level in range(len(levels)):
            while place < len(totals) - 1 and totals[place] < levels[level] * totals[-1]:
                place += 1
            places[row, level] = place


# The growing of a tree on binned features, for forests and for boosting alike.
#
# Each row has a negative gradient g and a Hessian h. A leaf's value is Σg / (Σh + shrinkage): a
# Newton step, which is a weighted mean when these are w·y and w.


class TreeOptions(NamedTuple):
    """The limits within which one tree grows."""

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
        sample = np.sort(_single_precision(X[:: -(-len(X) // _ROWS_FOR_EDGES)]).T)
        self._edges = np.full((X.shape[1], 256), np.inf)
        for edges, ordered in zip(self._edges, sample.astype(np.float64), strict=True):
            below = np.flatnonzero(ordered[1:] > ordered[:-1])
            if len(below) >= count:
                wanted = below.searchsorted(np.arange(1, count) * len(ordered) // count)
                below = below[np.unique(wanted.clip(max=len(below) - 1))]
            edges[: len(below)] = (ordered[below] + ordered[below + 1]) / 2

    def of(self, X: Array) -> Array:
        bins = np.empty(X.shape, np.uint8)
        _bin(_single_precision(X), self._edges, bins)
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
    order = np.arange(bins.shape[1], dtype=np.uint32)
    histogram = np.zeros((options.features, 256, 2))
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
        node_rows = rows[first:last]
        g, h, mixed = _totals(node_rows, derivatives)
        value[node] = g / (h + options.shrinkage) if h > 0 else 0.0
        children[node, 0] = children[node, 1] = node
        if mixed and depth < options.depth and h >= 2 * options.least_hessian:
            best, at = _best_split(
                bins, node_rows, derivatives, g, h, options, order, histogram, rng
            )
            middle = first + _partition(bins, node_rows, best, at, spare) if best >= 0 else first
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


# One round of gradient boosting.


class BoostingRows(NamedTuple):
    """Binned rows, with what boosting has made of them so far."""

    bins: Array
    y: Array
    weights: Array
    outputs: Array
    """The sum of the trees so far, which each round adds to."""


def boost(
    training: BoostingRows,
    held_out: BoostingRows,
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
    count = _choose_rows(
        y, weights, outputs, logistic, rng.random(len(y)), share, chosen, derivatives
    )
    feature, cut, children, value = tree = grow(bins, chosen[:count], derivatives, options, rng)
    if adjust:  # which may change the values in place
        adjust(feature, children, value)
    value *= rate
    nodes = np.empty(_ROWS_IN_STEP, np.uint32)
    _add_tree(feature, cut, children, value, bins, outputs, nodes)
    _add_tree(feature, cut, children, value, held_out.bins, held_out.outputs, nodes)
    return tree, _squared_error(held_out.y, held_out.weights, held_out.outputs, logistic)


@exact
def _choose_rows(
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
