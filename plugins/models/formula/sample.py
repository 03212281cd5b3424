"""The training sample of a formula search, with distilled targets and importance weights."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from toolkit import Array, Task, configure

from .factors import are_flags

_MOST_ROWS = 20_000
_MOST_ROWS_TO_DISTIL = 3_000
_MOST_FLAGS_TO_DISTIL = 32
_DISTILLED_MODELS = (
    "ridge:penalty=3,ranks=1,iterations=40",
    "networks:count=1,hidden=12,penalty=1,ranks=0.5,iterations=60",
    "forest:count=20,leaf=2,rows=1,bins=64,random_cuts=true",
    "boosted-trees:rate=0.2,features=0.33,leaf=1,depth=4,rounds=50,bins=64",
)
_EVENTS_FOR_HALF_SHRINKAGE = 400


@dataclass(frozen=True, eq=False)
class TrainingSample:
    X: Array
    y: Array
    """A probability, if `logistic`. Otherwise a number, in `spread`s from `centre`."""
    weights: Array
    logistic: bool
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, task: Task) -> "TrainingSample":
        task = task.take(np.flatnonzero(task.relative_weights))
        task = replace(task, weights=task.relative_weights).sample(_MOST_ROWS, task.rng(0))
        weights = np.asarray(task.weights)
        if not task.target.has_decision:
            centre, spread = task.target_scale()
            return cls(task.X, (task.y - centre) / spread, weights, False, centre, spread)
        # An ordered class counts as a share of an event, so that one index serves every cut.
        highest = len(task.target.class_names) - 1
        shares, probabilities = task.y / highest, _distilled(task, highest)
        y = shrunk_outcomes(shares, probabilities, _EVENTS_FOR_HALF_SHRINKAGE)
        return cls(task.X, y, weights, True)

    @property
    def guess(self) -> Array:
        """Outputs that are near the best for each row."""
        return logit(np.clip(self.y, 0.02, 0.98)) if self.logistic else self.y

    def subsample(self, rows: int, rng: np.random.Generator) -> "TrainingSample":
        """Draw about so many rows, weighted to stand for all. Uncertain rows are drawn most."""
        if len(self.y) <= rows:
            return self
        doubt = np.sqrt(self.y * (1 - self.y)) + 0.02 if self.logistic else 1.0
        inclusion = doubt * self.weights
        for _ in range(5):
            inclusion = np.minimum(inclusion * rows / inclusion.sum(), 1)
        # One draw along the outcomes' order, so that the sample has their distribution.
        order = np.argsort(self.y, kind="stable")
        passed = np.floor(np.cumsum(inclusion[order]) + rng.random())
        kept = np.sort(order[np.diff(passed, prepend=0) > 0])
        X, weights = np.asfortranarray(self.X[kept]), self.weights[kept] / inclusion[kept]
        return replace(self, X=X, y=self.y[kept], weights=weights)


def _distilled(task: Task, highest: int) -> Array:
    """Predict the task's own rows with a few flexible models, and average the probabilities.

    Among thousands of formulas some would fit the noise in a few dozen events, which this smooths.
    """
    X = _standardised(task)
    rows = replace(task, X=X).sample(_MOST_ROWS_TO_DISTIL, task.rng(1))
    rows = rows.scored_by("csi", rows.y / highest)
    rows = replace(rows, validation=rows)  # boosting then takes all of its few rounds
    models = [configure("model", spec) for spec in _DISTILLED_MODELS]
    probabilities = np.mean([each.columns([each.fit(rows)], X)[:, 0] for each in models], axis=0)
    return np.asarray(np.clip(probabilities, 1e-4, 1 - 1e-4))


def _standardised(task: Task) -> Array:
    """Standardise and impute the numbers, and keep the most informative 0/1 indicators."""
    is_flag = are_flags(task.X)
    numbers = task.X[:, ~is_flag]
    known = ~np.isnan(numbers)
    centres = np.nansum(numbers, axis=0) / np.maximum(known.sum(axis=0), 1)
    numbers = np.where(known, numbers - centres, 0.0)
    numbers /= numbers.std(axis=0) + 1e-300
    flags = np.column_stack([task.X[:, is_flag], ~known[:, ~known.all(axis=0)]])
    relevance = np.abs((task.y - task.y.mean()) @ flags) / np.sqrt(flags.sum(axis=0) + 30)
    kept = np.argsort(-relevance, kind="stable")[:_MOST_FLAGS_TO_DISTIL]
    return np.asfortranarray(np.column_stack([numbers, flags[:, kept]]))


def shrunk_outcomes(outcomes: Array, probabilities: Array, events_for_half: float) -> Array:
    """Shrink the outcomes toward the probabilities, the less so the more events there are."""
    events = min(outcomes.sum(), (1 - outcomes).sum())
    share = float(events / (events + events_for_half))
    return share * outcomes + (1 - share) * probabilities
