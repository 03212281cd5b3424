"""Boosted trees and forests, on binned features."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from toolkit import Array, Learner, State, Task, Within, unlinked

from ..kernels import trees
from ..kernels.trees import Bins, BoostingRows, TreeOptions, boost, grow

_MOST_ROWS_PER_BOOSTED_TREE = 150_000
_MOST_VALIDATION_ROWS = 100_000
_PATIENCE = 2.0  # stop once rounds × rate has grown by this with no gain on the held-out rows

_MOST_ROWS_PER_FOREST_TREE = 50_000
_MOST_LEAVES = 2_000  # keeps a saved forest small
_FOREST_DEPTH = 40


@dataclass(frozen=True, kw_only=True)
class BoostedTrees(Learner):
    """Gradient-boosted trees, stopped early on a held-out fold."""

    name = "boosted-trees"
    targets = Learner.targets | {"categories"}
    predicts_probability = True

    rounds: Annotated[int, Within(1)] = 1000
    rate: Annotated[float, Within(1e-4, 1)] = 0.05
    depth: Annotated[int, Within(1, 20)] = 5
    features: Annotated[float, Within(0, 1)] = 0.5
    """The share of the features tried at each node."""
    rows: Annotated[float, Within(0.01, 1)] = 0.6
    """The share of the rows that each tree sees."""
    leaf: Annotated[float, Within(1e-6)] = 2.0
    """The least weight in a leaf. For events a row weighs p(1 - p)."""
    bins: Annotated[int, Within(2, 255)] = 255
    random_cuts: bool = False

    @property
    def is_monotone(self) -> bool:
        return True

    def fit(self, task: Task) -> State:
        if task.validation is not None:
            return self._boost(task, self.rounds)
        train, test = task.folds()[-1]
        trial = self._boost(task.split(train, test), self.rounds)
        final = self._boost(task, len(trial["roots"]))
        return final if len(final["roots"]) == len(trial["roots"]) else trial  # if time ran out

    def _boost(self, task: Task, rounds: int) -> State:
        rng, bins = task.rng(), Bins(task.X, self.bins)
        centre, spread = task.target_scale()
        loss = task.target.loss
        base = loss.link(np.average(task.y, weights=task.weights)) - centre

        def rows_of(part: Task) -> BoostingRows:
            y = (part.y - centre) / spread
            return BoostingRows(bins.of(part.X), y, part.relative_weights, np.full(len(y), base))

        unseen = task.validation or task.take(np.arange(1))
        training, held_out = rows_of(task), rows_of(unseen.sample(_MOST_VALIDATION_ROWS, rng))
        tried = max(1, round(self.features * task.X.shape[1]))
        options = TreeOptions(self.depth, tried, float(self.leaf), 1.0, self.random_cuts)
        share = float(min(self.rows, _MOST_ROWS_PER_BOOSTED_TREE / len(task.y)))

        adjust = partial(_constrain_tree, directions=task.signs) if task.directions else None
        grown: list[trees.Tree] = []
        least, keep = np.inf, 0
        while len(grown) < rounds and (len(grown) - keep) * self.rate < _PATIENCE:
            tree, error = boost(
                training, held_out, loss.logistic, options, share, float(self.rate), rng, adjust
            )
            grown.append(tree)
            if error < least or task.validation is None:
                least, keep = error, len(grown)
            if task.out_of_time:
                break
        forest = bins.unbinned(trees.pack(grown[: max(keep, 1)]))
        forest["value"] *= spread
        return forest | {"base": centre + base, "logistic": loss.logistic}

    def predict(self, state: State, X: Array) -> Array:
        totals = state["base"] + trees.predict(state, X, separately=False)
        return unlinked(totals, state["logistic"])


def _constrain_tree(feature: Array, children: Array, value: Array, directions: Array) -> None:
    """Clip a tree's values in place, so that the two sides of a split never cross its own value."""
    limits = np.tile([-np.inf, np.inf], (len(value), 1))
    for node, (left, right) in enumerate(children.tolist()):
        low, high = limits[node]
        value[node] = min(max(value[node], low), high)
        if left != node:
            limits[left] = limits[right] = low, high
            direction = directions[feature[node]]
            if direction:
                lower, upper = (left, right) if direction > 0 else (right, left)
                limits[lower, 1] = limits[upper, 0] = value[node]


# A forest on binned features: much quicker than `bagged-trees`, and a single member.


@dataclass(frozen=True, kw_only=True)
class Forest(Learner):
    """The mean of bagged trees that each try a random share of the features at a node."""

    name = "forest"
    targets = Learner.targets | {"categories"}
    predicts_probability = True

    count: Annotated[int, Within(1, 100_000)] = 100
    features: Annotated[float, Within(0, 1)] = 0.5
    rows: Annotated[float, Within(0.01, 1)] = 0.7
    """The share of the rows that each tree sees."""
    leaf: Annotated[float, Within(1e-6)] = 1.0
    """The least weight in a leaf, where the mean row weighs 1."""
    bins: Annotated[int, Within(2, 255)] = 255
    random_cuts: bool = False

    def fit(self, task: Task) -> State:
        bins, weights = Bins(task.X, self.bins), task.relative_weights
        binned, candidates = bins.of(task.X), np.flatnonzero(weights).astype(np.uint32)
        centre = task.target_scale()[0]
        derivatives = np.column_stack([weights * (task.y - centre), weights])
        size = min(max(round(self.rows * len(candidates)), 1), _MOST_ROWS_PER_FOREST_TREE)
        tried = max(1, round(self.features * task.X.shape[1]))
        leaf = max(self.leaf, size / _MOST_LEAVES / 2) * (1 - 1e-9)  # a sum of weights may round
        options = TreeOptions(_FOREST_DEPTH, tried, leaf, 0.0, self.random_cuts)

        def grow_one(rng: np.random.Generator) -> trees.Tree:
            rows = np.sort(rng.choice(candidates, size, replace=False, shuffle=False))
            return grow(binned, rows, derivatives, options, rng)

        return bins.unbinned(trees.pack(task.repeat(grow_one, self.count))) | {"base": centre}

    def predict(self, state: State, X: Array) -> Array:
        totals = trees.predict(state, X, separately=False)
        return np.asarray(state["base"] + totals / len(state["roots"]))
