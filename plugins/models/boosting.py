"""Gradient-boosted trees whose early stopping respects groups and time."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from toolkit import Array, Learner, State, Task, unlinked

from ..kernels import trees
from ..kernels.boosting import Rows, boost
from ..kernels.growing import Bins, TreeOptions
from .monotone import constrain_tree

_MOST_ROWS_PER_TREE = 150_000
_MOST_VALIDATION_ROWS = 100_000
_PATIENCE = 2.0  # stop once rounds × rate has grown by this with no gain on the held-out rows


@dataclass(frozen=True, kw_only=True)
class BoostedTrees(Learner):
    """Gradient-boosted trees, stopped early on a held-out fold."""

    name = "boosted-trees"
    targets = Learner.targets | {"categories"}
    predicts_probability = True

    rounds: int = 1000
    rate: float = 0.05
    depth: int = 5
    features: float = 0.5
    """The share of the features tried at each node."""
    rows: float = 0.6
    """The share of the rows that each tree sees."""
    leaf: float = 2.0
    """The least weight in a leaf. For events a row weighs p(1 - p)."""
    bins: int = 255
    random_cuts: bool = False

    def __post_init__(self) -> None:
        self.check_range("rounds", 1)
        self.check_range("rate", 1e-4, 1)
        self.check_range("depth", 1, 20)
        self.check_range("features", 0, 1)
        self.check_range("rows", 0.01, 1)
        self.check_range("leaf", 1e-6)
        self.check_range("bins", 2, 255)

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

        def rows_of(part: Task) -> Rows:
            y = (part.y - centre) / spread
            return Rows(bins.of(part.X), y, part.relative_weights, np.full(len(y), base))

        unseen = task.validation or task.take(np.arange(1))
        training, held_out = rows_of(task), rows_of(unseen.sample(_MOST_VALIDATION_ROWS, rng))
        tried = max(1, round(self.features * task.X.shape[1]))
        options = TreeOptions(self.depth, tried, float(self.leaf), 1.0, self.random_cuts)
        share = float(min(self.rows, _MOST_ROWS_PER_TREE / len(task.y)))

        adjust = partial(constrain_tree, directions=task.signs) if task.directions else None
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
