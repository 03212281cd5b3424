"""The sort of model that fits itself and yields columns of predictions for a blend to weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from toolkit.core.arrays import Array, State
from toolkit.core.errors import PluginError
from toolkit.core.models.folds import Fold
from toolkit.core.models.model import Fit, Model, Scale
from toolkit.core.models.parametric import EqualWeights, WeightedMean, best_shift
from toolkit.core.models.task import Task
from toolkit.core.registry.plugin import Within, blame
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.threads import thread_map

_ENOUGH_HELD_OUT_ROWS = 40_000
_ENOUGH_OF_EACH_CLASS = 2_000
_ENOUGH_GROUPS = 8
_MOST_FITS_TO_KEEP = 10
_MOST_ROWS = 2_000_000
_LEAST_OF_A_CLASS_TO_KEEP = 100_000


class Learner(Model):
    """A model that fits itself. A subclass defines `fit` and `predict`."""

    cross_fits = True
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

    def scale(self, optimizer: Optimizer | None = None) -> Scale:
        return Scale.PROBABILITY if self.predicts_probability else Scale.ANY

    def usual_optimizer(self) -> Optimizer:
        return EqualWeights()  # a bag's members are interchangeable draws

    def columns(self, fits: Sequence[State], X: Array) -> Array:
        """Each member's predictions, averaged over the folds' fits."""
        with blame(self.kind, self.name):
            total = sum(np.asarray(self.predict(fit, X), dtype=np.float64) for fit in fits)
            columns = np.reshape(total, (len(X), -1)) / len(fits)
        if not np.isfinite(columns).all():
            raise PluginError(f"The model {self.name!r} predicted a NaN or infinite value.")
        return columns

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        fitness = task.objective.fitness
        if task.target.needs_held_out_values(fitness):
            (fitted,) = cross_fit([self], task)
        else:  # Stelmach weights on the training rows
            fits = [self.fit(task)]
            fitted = CrossFit(self, fits, self.columns(fits, task.X), np.arange(len(task.y)))
        names = [f"member {number + 1}" for number in range(fitted.columns.shape[1])]
        shift = 0.0
        if task.target.needs_shift(fitness):
            shift = best_shift(task.outcomes(fitted.rows), fitted.columns.mean(axis=1))
        blended = replace(fitted, columns=fitted.columns + shift).blend(task, optimizer, names)
        blend = blended.state | {"centre": blended.state["centre"] + shift}
        return replace(blended, state={"fits": fitted.fits, "blend": blend})

    def member_values(self, state: State, X: Array) -> Array:
        return self.columns(state["fits"], X)

    def values(self, state: State, X: Array) -> Array:
        return WeightedMean().values(state["blend"], self.member_values(state, X))


@dataclass(frozen=True, eq=False)
class CrossFit:
    """What `cross_fit` gives for one learner.

    Attributes
    ----------
    learner : Learner
    fits : list of dict
        Its fitted states.
    columns, rows : array
        Its out-of-fold predictions, and the rows that they are for.
    """

    learner: Learner
    fits: list[State]
    columns: Array
    rows: Array

    def blend(self, task: Task, optimizer: Optimizer, names: Sequence[str]) -> Fit:
        """Weight the columns. The fit's values cover all of the task's rows."""
        columns, part = np.asfortranarray(self.columns), task.outcomes(self.rows)
        part = replace(part, X=columns, names=tuple(names), checkpoint=task.checkpoint)
        blended = WeightedMean().train(part, optimizer)
        values = np.full(len(task.y), np.nan)
        values[self.rows] = blended.values
        return replace(blended, values=values)


def cross_fit(learners: Sequence[Learner], task: Task) -> list[CrossFit]:
    """Fit each learner on each fold, and predict the rows held out.

    Parameters
    ----------
    learners : sequence of Learner
    task : Task

    Returns
    -------
    list of CrossFit
        Once time is up, learners that are not finished are left out, except for the first.
    """
    folds = task.folds()
    # The folds' fits are averaged, unless they are very many, or some saw few of the rows, as
    # with time-ordered splits. Then one fit on all rows is kept instead.
    fewest_rows = min(len(train) for train, _ in folds)
    refit = len(folds) > _MOST_FITS_TO_KEEP or fewest_rows < 0.45 * len(task.y)
    folds = folds if refit else _enough_folds(_thinned(folds, task), task)
    parts = [
        replace(task.split(train, test), seed=_seed(task, number))
        for number, (train, test) in enumerate(folds)
    ]
    if refit:
        parts.append(replace(task, checkpoint=None))

    def fit_part(job: tuple[Learner, Task]) -> _Part | None:
        learner, part = job
        if task.out_of_time and learner is not learners[0]:
            return None
        with blame(learner.kind, learner.name):
            fit = learner.fit(part)
        held_out = learner.columns([fit], part.validation.X) if part.validation else np.empty(0)
        return _Part(fit, held_out)

    outcomes = iter(
        thread_map(fit_part, [(learner, part) for learner in learners for part in parts])
    )
    finished = []
    for learner in learners:
        done = list(filter(None, islice(outcomes, len(parts))))
        if len(done) == len(parts):
            fits = [part.fit for part in (done[-1:] if refit else done)]
            finished.append(CrossFit(learner, fits, *_pooled(folds, done, len(task.y))))
    return finished


class _Part(NamedTuple):
    fit: State
    held_out: Array


def _pooled(folds: list[Fold], parts: list[_Part], length: int) -> tuple[Array, Array]:
    """The held-out columns, averaged where a row is tested twice, and the rows that they cover."""
    times_tested = np.bincount(np.concatenate([test for _, test in folds]), minlength=length)
    rows, members = np.flatnonzero(times_tested), parts[0].held_out.shape[1]
    columns = np.zeros((len(rows), members))
    for (_, test), part in zip(folds, parts, strict=False):
        columns[np.searchsorted(rows, test)] += part.held_out / times_tested[test, np.newaxis]
    return columns, rows


def _thinned(folds: list[Fold], task: Task) -> list[Fold]:
    """Each fold copies its rows, and beyond some millions more of them teach nothing more."""
    rarest = max(task.target.census(task.y).min(), 1)
    share = max(_MOST_ROWS / len(task.y), _LEAST_OF_A_CLASS_TO_KEEP / rarest)
    if share >= 1:
        return folds
    kept = task.rng().random(len(task.y), np.float32) < share
    return [(train[kept[train]], test[kept[test]]) for train, test in folds]


def _enough_folds(folds: list[Fold], task: Task) -> list[Fold]:
    """On a large table the first folds already hold out all the rows that a blend can use."""
    counts = np.cumsum([task.target.census(task.y[test]) for _, test in folds], axis=0)
    enough = counts.sum(axis=1) >= _ENOUGH_HELD_OUT_ROWS
    enough &= counts.min(axis=1) >= _ENOUGH_OF_EACH_CLASS
    if task.groups is not None:  # the cells of a field or two are too few cases, however many
        enough &= np.cumsum([len(np.unique(task.groups[t])) for _, t in folds]) >= _ENOUGH_GROUPS
    return folds[: np.argmax(enough) + 1] if enough.any() else folds


def _seed(task: Task, fold: int) -> int:
    return int(task.rng(fold).integers(2**32))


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
    members: Annotated[int, Within(1, 10_000)] = 30
    name: str = field(default="bagged", repr=False)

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
