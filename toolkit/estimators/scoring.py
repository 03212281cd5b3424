"""Any score as a scikit-learn scorer."""

from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from toolkit.arrays import case_weights, unmasked
from toolkit.metrics.category_table import CategoryTable, as_category_score
from toolkit.metrics.fitness import Fitness, as_fitness
from toolkit.metrics.labels import distinct_labels
from toolkit.targets.events import TableScore

_WORST = -1e150  # finite, since scikit-learn averages and interpolates scores


def scorer(fitness: Any, pos_label: Any = None, order: Any = None) -> Any:
    """A scorer for any estimator's `predict`, signed so that larger is better.

    scikit-learn's tuners would take NaN for the best score, so an undefined one is the worst.
    """
    found = as_fitness(fitness, TableScore)
    if order is None and not getattr(found, "ordered", False):
        found.try_once()
    label = {} if pos_label is None else {"pos_label": pos_label}
    return make_scorer(_merit, fitness=found, order=None if order is None else list(order), **label)


def _merit(
    y_true: Any,
    y_pred: Any,
    *,
    fitness: Fitness,
    order: Any,
    pos_label: Any = None,
    sample_weight: Any = None,
) -> float:
    observed, forecast = np.ravel(unmasked(y_true)), np.ravel(unmasked(y_pred))
    weights = case_weights(sample_weight, len(observed))
    both = np.concatenate([observed, forecast])
    if fitness.target.has_decision and (order or len(distinct_labels(both)) > 2):
        summary = CategoryTable.count(observed, forecast, weights, order)
        fitness = as_category_score(fitness)
    else:
        fitness = fitness.for_two_classes()
        summary = fitness.target.summary_of_labels(observed, forecast, weights, pos_label)
    merit = float(fitness.merit(fitness(summary)))
    if np.isnan(merit):
        return max(float(min(map(fitness.merit, fitness.range))), _WORST)
    return merit
