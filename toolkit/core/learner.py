"""The sort of model that fits itself and yields columns of predictions for a blend to weight."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from toolkit.core.arrays import Array, State
from toolkit.core.folds import Fold
from toolkit.core.model import Fit, Model
from toolkit.core.optimizer import Optimizer
from toolkit.core.task import Task
from toolkit.core.threads import thread_map
from toolkit.errors import PluginError
from toolkit.registry.catalogue import configure
from toolkit.registry.plugin import blame

_ENOUGH_HELD_OUT_ROWS = 40_000
_ENOUGH_HELD_OUT_EVENTS = 2_000
_MOST_FITS_TO_KEEP = 10


class Learner(Model):
    """Define `fit` and `predict`."""

    usual_optimizer = "w1"  # a bag's members are interchangeable draws
    predicts_probability: ClassVar[bool] = False
    """True if, for events, each column is a probability."""

    def fit(self, task: Task) -> State:
        raise NotImplementedError("it does not define fit()")

    def predict(self, state: State, X: Array) -> Array:
        """One column for each member, or a single value a row."""
        raise NotImplementedError("it does not define predict()")

    @property
    def offers(self) -> frozenset[str]:
        return frozenset({"members"})

    def gives_probabilities(self, optimizer: Optimizer) -> bool:
        return self.predicts_probability

    def columns(self, fits: Sequence[State], X: Array) -> Array:
        """Each member's predictions, averaged over the folds' fits."""
        with blame(self.kind, self.name):
            total = sum(np.asarray(self.predict(fit, X), dtype=np.float64) for fit in fits)
            columns = np.reshape(total, (len(X), -1)) / len(fits)
        if not np.isfinite(columns).all():
            raise PluginError(f"The model {self.name!r} predicted a NaN or infinite value.")
        return columns

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        if task.is_event:  # a threshold set on fitted rows would be far too bold
            (fitted,) = cross_fit([self], task)
        else:  # Stelmach weights on the training rows
            fits = [self.fit(task)]
            fitted = CrossFit(self, fits, self.columns(fits, task.X), np.arange(len(task.y)))
        names = [f"member {number + 1}" for number in range(fitted.columns.shape[1])]
        blended = fitted.blend(task, optimizer, names)
        return replace(blended, state={"fits": fitted.fits, "blend": blended.state})

    def member_values(self, state: State, X: Array) -> Array:
        return self.columns(state["fits"], X)

    def values(self, state: State, X: Array) -> Array:
        blend: Model = configure("model", "blend")
        return blend.values(state["blend"], self.member_values(state, X))


@dataclass(frozen=True, eq=False)
class CrossFit:
    """A learner's fits, and their predictions for `rows`."""

    learner: Learner
    fits: list[State]
    columns: Array
    rows: Array

    def blend(self, task: Task, optimizer: Optimizer, names: Sequence[str]) -> Fit:
        """Weight the columns. The fit's values cover all of the task's rows."""
        held_out = replace(task, X=task.X[:, :0]).take(self.rows)
        held_out = replace(held_out, X=np.asfortranarray(self.columns), names=tuple(names))
        blended: Fit = configure("model", "blend").train(held_out, optimizer)
        values = np.full(len(task.y), np.nan)
        values[self.rows] = blended.values
        return replace(blended, values=values)


def cross_fit(learners: Sequence[Learner], task: Task) -> list[CrossFit]:
    """Fit each learner on each fold, and predict the rows held out.

    Once time is up, learners that are not finished are left out, except for the first.
    """
    folds = task.folds()
    # The folds' fits are averaged, unless they are very many, or some saw few of the rows, as
    # with time-ordered splits. Then one fit on all rows is kept instead.
    refit = len(folds) > _MOST_FITS_TO_KEEP or any(len(f[0]) < 0.45 * len(task.y) for f in folds)
    folds = folds if refit else _enough_folds(folds, task)
    parts = [
        replace(task.take(train), seed=_seed(task, number), validation=task.take(test))
        for number, (train, test) in enumerate(folds)
    ] + [task] * refit

    def fit_part(job: tuple[Learner, Task]) -> tuple[State, Array | None] | None:
        learner, part = job
        if task.out_of_time and learner is not learners[0]:
            return None
        with blame(learner.kind, learner.name):
            fit = learner.fit(part)
        return fit, learner.columns([fit], part.validation.X) if part.validation else None

    outcomes = thread_map(fit_part, [(learner, part) for learner in learners for part in parts])
    times_tested = np.bincount(np.concatenate([test for _, test in folds]), minlength=len(task.y))
    rows = np.flatnonzero(times_tested)
    finished = []
    for number, learner in enumerate(learners):
        own: list[Any] = outcomes[number * len(parts) : (number + 1) * len(parts)]
        if all(own):
            columns = np.zeros((len(rows), own[0][1].shape[1]))
            for (_, test), (_, predicted) in zip(folds, own, strict=False):
                columns[np.searchsorted(rows, test)] += predicted / times_tested[test, np.newaxis]
            fits = [fit for fit, _ in (own[-1:] if refit else own)]
            finished.append(CrossFit(learner, fits, columns, rows))
    return finished


def _enough_folds(folds: list[Fold], task: Task) -> list[Fold]:
    """On a large table the first folds already hold out all the rows that a blend can use."""
    rows = np.cumsum([len(test) for _, test in folds])
    enough = rows >= _ENOUGH_HELD_OUT_ROWS
    if task.is_event:
        events = np.cumsum([task.y[test].sum() for _, test in folds])
        enough &= np.minimum(events, rows - events) >= _ENOUGH_HELD_OUT_EVENTS
    return folds[: np.argmax(enough) + 1] if enough.any() else folds


def _seed(task: Task, fold: int) -> int:
    return int(task.rng(fold).integers(2**32))


@dataclass(frozen=True)
class Bagged(Learner):
    """Any scikit-learn regressor, fitted to bootstrap samples."""

    estimator: Any
    members: int = 30
    name: str = field(default="bagged", repr=False)

    def __post_init__(self) -> None:
        self.check_range("members", 1, 10_000)

    def fit(self, task: Task) -> State:
        def fit_member(rng: np.random.Generator) -> Any:
            member = clone(self.estimator)
            seeds = [key for key in member.get_params() if key.endswith("random_state")]
            member.set_params(**{key: int(rng.integers(2**31)) for key in seeds})
            shares = task.relative_weights / len(task.y)
            if task.weights is not None and has_fit_parameter(member, "sample_weight"):
                rows = rng.choice(np.flatnonzero(shares), np.count_nonzero(shares))
                return member.fit(task.X[rows], task.y[rows], sample_weight=task.weights[rows])
            rows = rng.choice(len(shares), len(shares), p=shares)
            return member.fit(task.X[rows], task.y[rows])

        fitted = task.repeat(fit_member, self.members)
        return {"members": [fitted[number % len(fitted)] for number in range(self.members)]}

    def predict(self, state: State, X: Array) -> Array:
        return np.column_stack([member.predict(X) for member in state["members"]])
