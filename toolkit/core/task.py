"""What a model is trained on: prepared rows, an objective, folds, a seed and a deadline."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.folds import Fold, make_folds
from toolkit.core.objective import Objective
from toolkit.core.threads import thread_map
from toolkit.errors import ToolkitError

Member = TypeVar("Member")


@dataclass(frozen=True, eq=False)
class Task:
    X: Array
    """Finite float64 in column-major order, standardised unless the model takes raw columns."""
    y: Array
    """Float64. For events, 1 or 0."""
    objective: Objective
    weights: Array | None = None
    groups: Array | None = None
    cv: Any = None
    names: tuple[str, ...] = ()
    seed: int = 0
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    validation: "Task | None" = None
    """While a fold is fitted, its held-out rows: for deciding when to stop, and nothing else."""

    @property
    def is_event(self) -> bool:
        return self.objective.is_event

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    @property
    def relative_weights(self) -> Array:
        """Case weights with a mean of one, so that penalties do not depend on their unit."""
        if self.weights is None:
            return np.ones(len(self.y))
        return np.asarray(self.weights / (self.weights.mean() or 1.0))

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def repeat(self, fit: Callable[[np.random.Generator], Member], count: int) -> list[Member]:
        """`count` fits in parallel, each with its own generator. Fewer once time is up."""

        def unless_late(number: int) -> list[Member]:
            return [] if number and self.out_of_time else [fit(self.rng(number))]

        return [member for done in thread_map(unless_late, range(count)) for member in done]

    def target_scale(self) -> tuple[float, float]:
        """The centre and spread that standardise a numeric target. Events stay as they are."""
        if self.is_event:
            return 0.0, 1.0
        centre = float(np.average(self.y, weights=self.weights))
        spread = math.sqrt(np.average((self.y - centre) ** 2, weights=self.weights))
        return centre, spread if np.ptp(self.y) and spread else 1.0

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
        )

    def sample(self, most_rows: int, rng: np.random.Generator) -> "Task":
        """At most about `most_rows` rows, weighted to stand for all. A rare class is kept whole."""
        if len(self.y) <= most_rows:
            return self
        chance = np.full(len(self.y), most_rows / len(self.y))
        if self.is_event:
            rare = self.y == (self.y.mean() < 0.5)
            kept = min(rare.sum(), max(most_rows / 4, rare.mean() * most_rows))
            chance = np.where(rare, kept / max(rare.sum(), 1), (most_rows - kept) / (~rare).sum())
        rows = np.flatnonzero(rng.random(len(chance)) < chance)
        weights = 1.0 if self.weights is None else self.weights[rows]
        return self.take(rows, weights / chance[rows])

    def folds(self) -> list[Fold]:
        """The folds whose training rows hold something to learn."""
        folds = make_folds(self.cv, self.y, self.groups, self.is_event, self.seed)
        usable = [(train, test) for train, test in folds if len(test) and self._teaches(train)]
        if not usable:
            lacking = "both events and non-events" if self.is_event else "any weight"
            raise ToolkitError(f"Too few rows to fit: no fold's training rows have {lacking}.")
        return usable

    def _teaches(self, rows: Array) -> bool:
        y = self.y[rows if self.weights is None else rows[self.weights[rows] > 0]]
        return len(y) > 0 and (not self.is_event or bool(np.ptp(y)))
