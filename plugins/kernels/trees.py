"""Trees as flat arrays, and their predictions.

A row at a node goes to `children[node, 1]` if its `feature` is above `cut`, and otherwise to
`children[node, 0]`. A leaf is its own child, and every other child comes after its parent.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from toolkit import Array, State, spans, thread_map

from .compiling import exact, inlined

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeRegressor

Tree = tuple[Array, Array, Array, Array]
"""feature, cut, children, value."""
_PARTS = ("feature", "cut", "children", "value")
_ROWS_AT_ONCE = 16_384
_ROWS_IN_A_SWEEP = 512
_MOST_NODES_TO_SWEEP = 100


def pack(trees: Sequence[Tree]) -> State:
    roots = np.cumsum([0, *(len(tree[0]) for tree in trees)])[:-1].astype(np.uint32)
    shifted = [(f, c, kids + root, v) for (f, c, kids, v), root in zip(trees, roots, strict=True)]
    parts = map(np.concatenate, zip(*shifted, strict=True))
    return {"roots": roots, **dict(zip(_PARTS, parts, strict=True))}


def export(fitted: "DecisionTreeRegressor") -> Tree:
    """Convert a fitted scikit-learn tree."""
    tree = fitted.tree_
    is_leaf = tree.children_left < 0
    children = np.column_stack([tree.children_left, tree.children_right])
    children[is_leaf] = np.flatnonzero(is_leaf)[:, np.newaxis]
    feature = np.where(is_leaf, 0, tree.feature).astype(np.uint32)
    return feature, tree.threshold.copy(), children.astype(np.uint32), tree.value[:, 0, 0].copy()


def single_precision(X: Array) -> Array:
    """Rows as scikit-learn's trees compare them."""
    largest = np.finfo(np.float32).max
    with np.errstate(over="ignore"):
        rounded = np.array(X, dtype=np.float32, order="C")
    return np.clip(rounded, -largest, largest, out=rounded)


def predict(forest: State, X: Array, separately: bool) -> Array:
    """A column for each tree, or one column with their sum."""
    feature, cut, children, value = _checked(forest, X.shape[1])
    roots = np.append(forest["roots"], len(feature)).astype(np.int64)
    totals = np.zeros((len(roots) - 1 if separately else 1, len(X)))
    # A float32 is above a cut exactly when it is above the cut rounded down to a float32.
    near = single_precision(cut)
    cut = np.where(near > cut, np.nextafter(near, np.float32(-np.inf)), near)

    def fill(span: slice) -> None:
        columns = single_precision(X[span].T)
        scratch = np.empty((2, columns.shape[1]), np.uint32), np.zeros((len(feature), 3), np.uint32)
        _predict(feature, cut, children, value, roots, columns, totals, span.start, *scratch)

    thread_map(fill, spans(len(X), _ROWS_AT_ONCE))
    return totals.T


def _checked(forest: State, features: int) -> Tree:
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
        own, left, right = rows[side, start:end], children[node, 0], children[node, 1]
        if left == node:
            for row in own:
                total[row] += value[node]
            continue
        dealt, column, limit = rows[1 - side, start:end], columns[feature[node]], cut[node]
        low, high = np.uint64(0), np.uint64(len(own)) - one
        for row in own:  # written at both ends, so that there is no branch
            goes_right = np.uint64(column[row] > limit)
            dealt[low] = dealt[high] = row
            low, high = low + one - goes_right, high - goes_right
        extents[left, 0], extents[left, 1], extents[left, 2] = start, start + low, 1 - side
        extents[right, 0], extents[right, 1], extents[right, 2] = start + low, end, 1 - side
