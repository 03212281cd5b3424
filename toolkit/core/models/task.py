"""What a model is trained on: prepared rows, an objective, folds, a seed and a deadline."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.scores import FitnessSpec, Summary, as_fitness
from toolkit.core.models.folds import CrossValidation, Fold, TimeBlocks, make_folds, whole_units
from toolkit.core.registry.catalogue import configure
from toolkit.core.runs.archive import Checkpoint
from toolkit.core.threads import thread_map

if TYPE_CHECKING:
    from toolkit.core.models.target import TargetTraining


_FOLDS = 5
_SWEEPS = 4
_PENALTY = 10.0


@dataclass(frozen=True, eq=False)
class Effects:
    """Features that read the target. A fold refits them on its own training rows."""

    codes: Array
    """Columns by rows: each row's level."""
    sizes: Sequence[int]
    outcomes: Array
    """Rows by one or more numbers that stand for the target, standardised."""
    others: Array
    """The other features, which explain what they can before any level does."""
    weights: Array
    units: Array
    """Rows of one unit never inform each other."""
    places: Array
    """The features that they fill, column by column."""
    scales: Array

    def take(self, rows: Array) -> Self:
        by_row = {
            key: getattr(self, key)[rows] for key in ("outcomes", "others", "weights", "units")
        }
        return replace(self, codes=self.codes[:, rows], **by_row)

    def tables(self) -> list[Array]:
        """For each column, levels by outcomes. A level with no rows gets zeros."""
        weighted = self.others.T * self.weights
        ridge = weighted @ self.others + _PENALTY * np.eye(len(weighted))
        residuals = self.outcomes - self.others @ np.linalg.solve(ridge, weighted @ self.outcomes)
        by_outcome = [self._fitted(outcome) for outcome in residuals.T]
        return [np.column_stack(effects) for effects in zip(*by_outcome, strict=True)]

    def looked_up(self, tables: Sequence[Array]) -> Array:
        effects = [table[codes] for table, codes in zip(tables, self.codes, strict=True)]
        return np.asarray(np.hstack(effects) * self.scales)

    def out_of_fold(self) -> Array:
        units = np.unique(self.units, return_inverse=True)[1]
        folds = (np.random.default_rng(0).permutation(units.max() + 1) % _FOLDS)[units]
        features = np.zeros((len(folds), len(self.places)))
        for fold in np.unique(folds):
            tables = self.take(np.flatnonzero(folds != fold)).tables()
            features[folds == fold] = self.take(np.flatnonzero(folds == fold)).looked_up(tables)
        return features

    def _fitted(self, outcome: Array) -> list[Array]:
        """Random effects, by backfitting. Units get one too: a wet day is no station's doing."""
        factors = list(zip(self.codes, self.sizes, strict=True))
        if not self.weights.any():
            return [np.zeros(size) for _, size in factors]
        distinct, units = np.unique(self.units, return_inverse=True)
        if len(distinct) < len(units) / 3:
            factors.append((units, len(distinct)))
        residuals = outcome - np.average(outcome, weights=self.weights)
        effects = [np.zeros(size) for _, size in factors]
        for _ in range(_SWEEPS if len(factors) > 1 else 1):
            for number in np.argsort([size for _, size in factors], kind="stable"):
                codes, size = factors[number]
                residuals += effects[number][codes]
                effects[number] = _shrunken_means(codes, size, residuals, self.weights)
                residuals -= effects[number][codes]
        return effects[: len(self.codes)]


def _shrunken_means(codes: Array, size: int, values: Array, weights: Array) -> Array:
    """Each is drawn toward zero as far as the analysis of variance says that it is noise."""
    masses, totals = np.bincount(codes, weights, size), np.bincount(codes, weights * values, size)
    used, whole = np.count_nonzero(masses), masses.sum()
    among = float((totals[masses > 0] ** 2 / masses[masses > 0]).sum())
    squares = float(weights @ values**2)
    if used < 2 or not squares or whole - used < 1:
        return np.zeros(size)
    noise = max(squares - among, 1e-9 * squares) / (whole - used)
    signal = (among - (used - 1) * noise) / (whole - masses @ masses / whole)
    return np.asarray(totals / (masses + noise / max(signal, 1e-4 * noise)))


Member = TypeVar("Member")


@dataclass(frozen=True, eq=False)
class Task:
    """What a model trains on.

    Attributes
    ----------
    X : array
        Float64 in column-major order, in the form that the model's `inputs` declares.
    y : array
        Float64. For events, 1 or 0.
    objective : Objective
    weights, groups : array or None
    names : tuple of str
        Of the columns of `X`.
    validation : Task or None
        While a fold is fitted, its held-out rows: for deciding when to stop, and nothing else.
    checkpoint : Checkpoint or None
    """

    X: Array
    y: Array
    objective: Objective
    weights: Array | None = None
    groups: Array | None = None
    cv: CrossValidation = None
    names: tuple[str, ...] = ()
    seed: int = 0
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    validation: "Task | None" = None
    checkpoint: Checkpoint | None = None
    effects: Effects | None = None
    """The features that were learned from the target, which `split` learns afresh."""
    target: "TargetTraining" = None  # type: ignore[assignment]
    """By default, the kind that the score selects."""
    directions: Mapping[str, int] = field(default_factory=dict)
    """By name: 1 for a feature with which values may only rise, and -1 if they may only fall."""

    def __post_init__(self) -> None:
        if self.target is None:
            object.__setattr__(self, "target", _target_for(self.objective))

    @property
    def is_event(self) -> bool:
        return self.target.name == "event"

    @property
    def signs(self) -> Array:
        """Each feature's direction, or 0."""
        return np.array([self.directions.get(name, 0) for name in self.names])

    @property
    def weighted_y(self) -> Array:
        """The targets of the rows that have any weight."""
        return self.y if self.weights is None else self.y[self.weights > 0]

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    @property
    def relative_weights(self) -> Array:
        """Case weights with a mean of one, so that penalties do not depend on their unit."""
        if self.weights is None:
            return np.ones(len(self.y))
        return np.asarray(self.weights / (self.weights.mean() or 1.0))

    def with_share_of_time(self, fits: int) -> "Task":
        """For the first of `fits` that must share what time is left."""
        now = time.monotonic()
        return replace(self, deadline=now + (self.deadline - now) / fits)

    def scored_by(self, fitness: FitnessSpec, y: Array | None = None) -> "Task":
        """The same rows under another score, and so perhaps with another kind of target, `y`."""
        objective = Objective(as_fitness(fitness))
        target = _target_for(objective)
        return replace(self, y=self.y if y is None else y, objective=objective, target=target)

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def repeat(self, fit: Callable[[np.random.Generator], Member], count: int) -> list[Member]:
        """`count` fits in parallel, each with its own generator. Fewer once time is up."""

        def unless_late(number: int) -> list[Member]:
            return [] if number and self.out_of_time else [fit(self.rng(number))]

        return [member for done in thread_map(unless_late, range(count)) for member in done]

    def target_scale(self) -> tuple[float, float]:
        """The centre and spread that standardise a numeric target. Events stay as they are."""
        return self.target.scale(self.y, self.weights)

    def summary(self, forecast: Array) -> Summary:
        return self.target.summarise(self.y, forecast, self.weights)

    def take(self, rows: Array, weights: Array | None = None) -> "Task":
        """The same task on some of the rows, with new weights for them if these are given."""
        if weights is None and self.weights is not None:
            weights = self.weights[rows]
        return replace(
            self,
            X=self.X.T.take(rows, axis=1).T,
            y=self.y[rows],
            weights=weights,
            groups=None if self.groups is None else self.groups[rows],
            cv=self.cv if hasattr(self.cv, "split") else None,  # listed folds name the old rows
            checkpoint=None,
            effects=None,
        )

    def split(self, train: Array, test: Array) -> "Task":
        """The task on `train`, with `test` as its validation. Nothing in it has seen `test`."""
        part, unseen = self.take(train), self.take(test)
        if self.effects:
            known = self.effects.take(train)
            part.X[:, known.places] = known.out_of_fold()
            unseen.X[:, known.places] = self.effects.take(test).looked_up(known.tables())
        return replace(part, validation=unseen)

    def outcomes(self, rows: Array) -> "Task":
        """Some rows without their predictors, for weighting and deciding on held-out values."""
        return replace(self, X=self.X[:, :0]).take(rows)

    def where_known(self, values: Array) -> tuple["Task", Array]:
        """The outcomes and the values of the rows whose values are not NaN."""
        rows = np.flatnonzero(~np.isnan(values).reshape(len(values), -1).any(axis=1))
        return self.outcomes(rows), values[rows]

    def sample(self, most_rows: int, rng: np.random.Generator) -> "Task":
        """At most about `most_rows` rows, weighted to stand for all. A rare class is kept whole."""
        if len(self.y) <= most_rows:
            return self
        counts = self.target.census(self.y)
        kept = np.clip(counts * most_rows / len(self.y), most_rows / 2 / len(counts), counts)
        kept[counts.argmax()] += most_rows - kept.sum()
        chance = (kept / np.maximum(counts, 1))[self.target.classes(self.y)]
        rows = np.flatnonzero(rng.random(len(chance)) < chance)
        weights = 1.0 if self.weights is None else self.weights[rows]
        return self.take(rows, weights / chance[rows])

    def units(self) -> Array | None:
        """What no fold may split: the groups, with copies tied too."""
        if isinstance(self.cv, TimeBlocks):  # whose times were worked out for the whole table
            return self.groups
        return whole_units(self.X, self.y, self.groups, self.cv)

    def folds(self) -> list[Fold]:
        """The folds whose training rows hold something to learn."""
        folds = make_folds(self.cv, self.target.strata(self.y), self.units(), self.seed)
        usable = [
            (train, test)
            for train, test in folds
            if len(test) and self.target.is_learnable(self.outcomes(train).weighted_y)
        ]
        if not usable:
            lacking = " and ".join(self.target.class_names)
            raise ToolkitError(f"Too few rows to fit: no fold has {lacking} to train on.")
        return usable


def _target_for(objective: Objective) -> "TargetTraining":
    """The core has an event and a number. Any other kind is a plugin's."""
    # Imported here, because a target's methods take a task.
    from toolkit.core.models.target import EventTraining, NumberTraining

    name = objective.fitness.target
    in_core = {target.name: target for target in (EventTraining(), NumberTraining())}
    return in_core.get(name) or configure("target", name)


class Refit(NamedTuple):
    """One fold, for a model that is simply trained again on it."""

    task: Task
    rows: Array
    """Those that are held out."""
    features: Array
    """Of those rows, with any target encoding learned from `task` alone."""
