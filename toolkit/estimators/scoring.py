"""Any score as a scikit-learn scorer."""

from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from toolkit.core.arrays import case_weights, unmasked
from toolkit.core.fitness import Fitness, as_fitness
from toolkit.targets.events import TableScore

_WORST = -1e150  # finite, since scikit-learn averages and interpolates scores


def scorer(fitness: Any, pos_label: Any = None) -> Any:
    """A scorer for any estimator's `predict`, signed so that larger is better.

    scikit-learn's tuners would take NaN for the best score, so an undefined one is the worst.
    """
    found = as_fitness(fitness, TableScore)
    found.try_once()
    label = {} if pos_label is None else {"pos_label": pos_label}
    return make_scorer(_merit, fitness=found, **label)


def _merit(
    y_true: Any, y_pred: Any, *, fitness: Fitness, pos_label: Any = None, sample_weight: Any = None
) -> float:
    observed, forecast = np.ravel(unmasked(y_true)), np.ravel(unmasked(y_pred))
    weights = case_weights(sample_weight, len(observed))
    summary = fitness.target.summary_of_labels(observed, forecast, weights, pos_label)
    merit = float(fitness.merit(fitness(summary)))
    if np.isnan(merit):
        return max(float(min(map(fitness.merit, fitness.range))), _WORST)
    return merit
