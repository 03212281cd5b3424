"""A forest on binned features: much quicker than `bagged-trees`, and a single member."""

from dataclasses import dataclass

import numpy as np

from toolkit import Array, Learner, State, Task

from ..kernels import trees
from ..kernels.growing import Bins, TreeOptions, grow

_MOST_ROWS_PER_TREE = 50_000
_MOST_LEAVES = 2_000  # keeps a saved forest small
_DEPTH = 40


@dataclass(frozen=True, kw_only=True)
class Forest(Learner):
    """The mean of bagged trees that each try a random share of the features at a node."""

    name = "forest"
    targets = Learner.targets | {"categories"}
    predicts_probability = True

    count: int = 100
    features: float = 0.5
    rows: float = 0.7
    """The share of the rows that each tree sees."""
    leaf: float = 1.0
    """The least weight in a leaf, where the mean row weighs 1."""
    bins: int = 255
    random_cuts: bool = False

    def __post_init__(self) -> None:
        self.check_range("count", 1, 100_000)
        self.check_range("features", 0, 1)
        self.check_range("rows", 0.01, 1)
        self.check_range("leaf", 1e-6)
        self.check_range("bins", 2, 255)

    def fit(self, task: Task) -> State:
        bins, weights = Bins(task.X, self.bins), task.relative_weights
        binned, candidates = bins.of(task.X), np.flatnonzero(weights).astype(np.uint32)
        centre = task.target_scale()[0]
        derivatives = np.column_stack([weights * (task.y - centre), weights])
        size = min(max(round(self.rows * len(candidates)), 1), _MOST_ROWS_PER_TREE)
        tried = max(1, round(self.features * task.X.shape[1]))
        leaf = max(self.leaf, size / _MOST_LEAVES / 2) * (1 - 1e-9)  # a sum of weights may round
        options = TreeOptions(_DEPTH, tried, leaf, 0.0, self.random_cuts)

        def grow_one(rng: np.random.Generator) -> trees.Tree:
            rows = np.sort(rng.choice(candidates, size, replace=False, shuffle=False))
            return grow(binned, rows, derivatives, options, rng)

        return bins.unbinned(trees.pack(task.repeat(grow_one, self.count))) | {"base": centre}

    def predict(self, state: State, X: Array) -> Array:
        totals = trees.predict(state, X, separately=False)
        return np.asarray(state["base"] + totals / len(state["roots"]))
