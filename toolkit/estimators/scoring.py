"""Any score as a scikit-learn scorer."""

from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from toolkit.core.arrays import case_weights, finite_column
from toolkit.core.contingency import Contingency
from toolkit.core.fitness import Errors, Fitness, TableScore, as_fitness
from toolkit.core.labels import event_mask


def scorer(fitness: Any, pos_label: Any = None) -> Any:
    """A scorer for any estimator's `predict`, signed so that larger is better."""
    found = as_fitness(fitness)
    found.try_once()
    label = {} if pos_label is None else {"pos_label": pos_label}
    return make_scorer(_merit, fitness=found, **label)


def _merit(
    y_true: Any, y_pred: Any, *, fitness: Fitness, pos_label: Any = None, sample_weight: Any = None
) -> float:
    weights = case_weights(sample_weight, len(y_true))
    summary: Contingency | Errors
    if isinstance(fitness, TableScore):
        # Read together, since a fold or a forecast may hold one label only.
        events = event_mask(np.concatenate([np.ravel(y_true), np.ravel(y_pred)]), pos_label)
        summary = Contingency.count(events[: len(y_true)], events[len(y_true) :], weights)
    else:
        observed = finite_column(np.ravel(y_true), "The target")
        summary = Errors(observed, np.ravel(y_pred), weights)
    return float(fitness.merit(fitness(summary)))
