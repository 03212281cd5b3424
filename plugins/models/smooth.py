"""Penalised linear regression, and an average of small penalised networks."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from toolkit import Array, Learner, State, Task

from ..kernels.warping import warp
from . import small_networks

_KNOTS = 33
_MOST_ROWS = 500_000
_ROWS_FOR_KNOTS = 50_000


@dataclass(frozen=True, kw_only=True)
class Networks(Learner):
    """The mean of a few small penalised networks, on inputs with their long tails drawn in."""

    name = "networks"
    targets = Learner.targets | {"categories"}
    predicts_probability = True

    count: int = 3
    hidden: int = 12
    penalty: float = 3.0
    iterations: int = 100
    ranks: float = 1.0
    """How far each input is moved toward its normal score, from 0 to 1."""

    def __post_init__(self) -> None:
        self.check_range("count", 1, 10_000)
        self.check_range("hidden", 0, 1024)
        self.check_range("penalty", 0)
        self.check_range("iterations", 1)
        self.check_range("ranks", 0, 1)

    @property
    def is_monotone(self) -> bool:
        return True

    def fit(self, task: Task) -> State:
        task = task.sample(_MOST_ROWS, task.rng())
        sample = task.X[:: -(-len(task.y) // _ROWS_FOR_KNOTS)]
        knots = [_knots(column, self.ranks) for column in sample.T] if self.ranks else []
        warped = replace(task, X=_warp(knots, task.X))
        fit = partial(small_networks.fit, warped, self.hidden, self.penalty, self.iterations)
        return {"knots": knots, "networks": task.repeat(fit, self.count)}

    def predict(self, state: State, X: Array) -> Array:
        warped = _warp(state["knots"], X)
        total = sum(small_networks.predict(each, warped) for each in state["networks"])
        return np.asarray(total / len(state["networks"]))


@dataclass(frozen=True, kw_only=True)
class Ridge(Networks):
    """Penalised linear or logistic regression."""

    name = "ridge"

    count: int = field(default=1, repr=False)
    hidden: int = field(default=0, repr=False)
    penalty: float = 1.0
    ranks: float = 0.0


def normal_scores(column: Array, count: int, reach: float) -> Array:
    """Tabulate a column's normal scores, at about `count` knots within ±`reach` and at its ends.

    The first row has the column's values, and the second their scores.
    """
    ordered = np.sort(column)
    places = ndtr(np.linspace(-reach, reach, count)) * len(ordered)
    values = np.unique(np.concatenate([ordered[[0, -1]], ordered[places.astype(int)]]))
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2
    return np.array([values, ndtri(ranks / len(ordered))])


def _knots(column: Array, share: float) -> Array:
    """Move a column's values by `share` toward their normal scores. A 0/1 column stays as it is."""
    values, scores = normal_scores(column, _KNOTS, reach=3)
    return np.array([values, share * scores + (1 - share) * values if len(values) > 2 else values])


def _warp(knots: list[Array], X: Array) -> Array:
    return warp(knots, X) if knots else X
