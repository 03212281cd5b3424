"""Learners whose members are fitted to bootstrap samples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from toolkit.arrays import Array, State
from toolkit.models.learner import Learner
from toolkit.models.task import Task

Member = TypeVar("Member")


def bag(
    task: Task,
    members: int,
    fit: Callable[[Array, Array, Generator], Member],
    bootstrap: bool = True,
) -> list[Member]:
    """Fit to bootstrap samples of a task's rows, in parallel.

    Parameters
    ----------
    task : Task
    members : int
        How many samples.
    fit : callable
        `fit(rows, draws, rng)` gets a sample's distinct rows, and how often each was drawn.
    bootstrap : bool
        If false, every sample is all the rows.

    Returns
    -------
    list
        What `fit` returned for each.
    """
    candidates = np.flatnonzero(task.relative_weights)

    def fit_one(rng: Generator) -> Member:
        size = len(candidates)
        draws = np.bincount(rng.integers(size, size=size)) if bootstrap else np.ones(size, int)
        return fit(candidates[np.flatnonzero(draws)], draws[draws > 0], rng)

    fitted = task.repeat(fit_one, members)
    return [fitted[number % len(fitted)] for number in range(members)]  # if time ran out


@dataclass(frozen=True)
class Bagged(Learner):
    """A scikit-learn regressor, fitted to bootstrap samples.

    Parameters
    ----------
    estimator : scikit-learn regressor
    members : int
        How many samples to fit.
    """

    targets = Learner.targets | {"categories"}
    storable = False

    estimator: Any
    members: int = 30
    name: str = field(default="bagged", repr=False)

    def __post_init__(self) -> None:
        self.check_range("members", 1, 10_000)

    def fit(self, task: Task) -> State:
        from sklearn.base import clone  # here, so that a saved model predicts without it
        from sklearn.utils.validation import has_fit_parameter

        def fit_member(distinct: Array, draws: Array, rng: Generator) -> Any:
            member, rows = clone(self.estimator), np.repeat(distinct, draws)
            seeds = [key for key in member.get_params() if key.endswith("random_state")]
            member.set_params(**{key: int(rng.integers(2**31)) for key in seeds})
            if task.weights is not None:
                weights = task.weights[rows]
                if has_fit_parameter(member, "sample_weight"):
                    return member.fit(task.X[rows], task.y[rows], sample_weight=weights)
                rows = rng.choice(rows, len(rows), p=weights / weights.sum())
            return member.fit(task.X[rows], task.y[rows])

        return {"members": bag(task, self.members, fit_member)}

    def predict(self, state: State, X: Array) -> Array:
        return np.column_stack([member.predict(X) for member in state["members"]])
