"""Trees as flat arrays, and their predictions.

A row at a node goes to `children[node, 1]` if its `feature` is above `cut`, and otherwise to
`children[node, 0]`. A leaf is its own child, and every other child comes after its parent.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from toolkit import Array, State, spans, thread_map

from .compiling import exact

Tree = tuple[Array, Array, Array, Array]
"""feature, cut, children, value."""
_PARTS = ("feature", "cut", "children", "value")
_ROWS_IN_STEP = 64


def pack(trees: Sequence[Tree]) -> State:
    roots = np.cumsum([0, *(len(tree[0]) for tree in trees)])[:-1].astype(np.uint32)
    shifted = [(f, c, kids + root, v) for (f, c, kids, v), root in zip(trees, roots, strict=True)]
    parts = map(np.concatenate, zip(*shifted, strict=True))
    return {"roots": roots, **dict(zip(_PARTS, parts, strict=True))}


def export(fitted: Any) -> Tree:
    """A scikit-learn regression tree."""
    tree = fitted.tree_
    is_leaf = tree.children_left < 0
    children = np.column_stack([tree.children_left, tree.children_right])
    children[is_leaf] = np.flatnonzero(is_leaf)[:, np.newaxis]
    feature = np.where(is_leaf, 0, tree.feature).astype(np.uint32)
    return feature, tree.threshold.copy(), children.astype(np.uint32), tree.value[:, 0, 0].copy()


def single_precision(X: Array) -> Array:
    """Rows as scikit-learn's trees compare them."""
    largest = np.finfo(np.float32).max
    return np.ascontiguousarray(np.clip(X, -largest, largest), dtype=np.float32)


def predict(forest: State, X: Array, separately: bool) -> Array:
    """A column for each tree, or one column with their sum."""
    parts = _checked(forest, X.shape[1])
    totals = np.zeros((len(forest["roots"]) if separately else 1, len(X)))

    def fill(span: slice) -> None:
        rows = single_precision(X[span])
        _predict(*parts, forest["roots"], rows, totals, span.start)

    thread_map(fill, spans(len(X), 4096))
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
    rows: Array,
    totals: Array,
    start: int,
) -> None:
    for number in range(len(roots)):
        total = totals[min(number, len(totals) - 1), start:]
        add_tree(feature, cut, children, value, roots[number], rows, total)


@exact
def add_tree(
    feature: Array, cut: Array, children: Array, value: Array, root: int, rows: Array, total: Array
) -> None:
    # Many rows descend in step, without branches, so that their memory reads overlap.
    nodes = np.empty(_ROWS_IN_STEP, np.uint32)
    for start in range(0, len(rows), _ROWS_IN_STEP):
        block = rows[start : start + _ROWS_IN_STEP]
        nodes[:] = root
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
