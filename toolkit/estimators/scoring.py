"""Any score as a scikit-learn scorer."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import make_scorer

from toolkit.arrays import case_weights, finite_column, unmasked
from toolkit.errors import ToolkitError
from toolkit.metrics.category_table import CategoryScore, CategoryTable, as_category_score
from toolkit.metrics.contingency import Contingency, TableScore
from toolkit.metrics.fitness import Fitness, FitnessSpec, as_fitness
from toolkit.metrics.labels import distinct_labels, event_mask
from toolkit.metrics.residuals import Errors, ProbabilityScore

_WORST = -1e150  # finite, since scikit-learn averages and interpolates scores


def scorer(
    fitness: FitnessSpec, pos_label: object = None, order: Sequence[object] | None = None
) -> Callable[..., float]:
    """Make a scikit-learn scorer of any score.

    Parameters
    ----------
    fitness : str, Fitness or function
    pos_label : label, optional
        The event.
    order : sequence, optional
        The classes, from least to most.

    Returns
    -------
    callable
        It is signed so that larger is better: for `bias` that is -abs(bias - 1). An undefined score
        is the worst of its range, since scikit-learn's tuners would take NaN for the best.
    """
    found = as_fitness(fitness, TableScore)
    if order is None and not getattr(found, "ordered", False):
        found.try_once()
    label = {} if pos_label is None else {"pos_label": pos_label}
    if isinstance(found, ProbabilityScore):
        label["response_method"] = "predict_proba"
    listed = None if order is None else list(order)
    made: Callable[..., float] = make_scorer(_merit, fitness=found, order=listed, **label)
    return made


def _merit(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    fitness: Fitness,
    order: list[object] | None,
    pos_label: object = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    observed, forecast = np.ravel(unmasked(y_true)), np.ravel(unmasked(y_pred))
    weights = case_weights(sample_weight, len(observed))
    both = np.concatenate([observed, forecast])
    summary: object
    if fitness.forecast_axes:
        raise ToolkitError(
            "Quantiles are not in what predict gives. Use the estimator's own score."
        )
    if isinstance(fitness, ProbabilityScore):  # scikit-learn gives the last label's by default
        event = np.unique(observed)[-1] if pos_label is None else pos_label
        event = 1 if pos_label is None and np.isin(observed, (0, 1)).all() else event
        summary = Errors(1.0 * (observed == event), forecast, weights)
    elif not isinstance(fitness, TableScore | CategoryScore):
        summary = Errors(finite_column(observed, "The target"), forecast, weights)
    elif order or len(distinct_labels(both)) > 2:
        summary = CategoryTable.count(observed, forecast, weights, order)
        fitness = as_category_score(fitness)
    else:
        # Read together, since a fold or a forecast may hold one label only.
        events, fitness = event_mask(both, pos_label), fitness.for_two_classes()
        summary = Contingency.count(events[: len(observed)], events[len(observed) :], weights)
    merit = float(fitness.merit(fitness(summary)))
    if np.isnan(merit):
        return max(float(min(map(fitness.merit, fitness.range))), _WORST)
    return merit
