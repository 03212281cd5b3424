"""What `fit` learns about its model from the folds: importance, and a held-out curve."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from toolkit.arrays import Array
from toolkit.estimators.base import Estimator
from toolkit.estimators.fitted.classifier import FittedClassifier
from toolkit.inspection import plots
from toolkit.inspection.importance import Permutation
from toolkit.model_selection.curves import Curve
from toolkit.model_selection.grouping import independent_units
from toolkit.reports.report import Section
from toolkit.workflows.cross_validation import CrossValidator, OutOfFold
from toolkit.workflows.jobs import Outcome


def keep_importance(
    final: Estimator,
    validator: CrossValidator,
    permutation: Permutation,
    outcomes: Sequence[Outcome],
) -> Section:
    fitness = validator.cases.objective.fitness
    parts = [each["permuted"] for each in outcomes[: len(validator.folds)]]
    found = permutation.importance(parts, validator.resampled_data, fitness, validator.seed)
    final.provenance_["importance"] = {name: vars(each) for name, each in found.items()}
    shown = plots.importance_parts(found, fitness.label, "held-out rows")
    return Section(shown, results={"importance": found})


def keep_curve(final: Estimator, validator: CrossValidator, leading: OutOfFold) -> Section:
    if not (isinstance(final, FittedClassifier) and final.curve_):
        return Section()
    if "margin" in leading.outputs[0]:
        data, threshold = validator.resampled_data.take(leading.rows), final.threshold_
        margins = leading.outputs[0]["margin"][leading.rows]
        values = _on_own_scale(np.sort(final.curve_.values), threshold, margins)
        units = None if data.groups is None else independent_units(data.y, data.groups, data.cv)
        final.curve_ = Curve.of(data.y, values, data.weights, units, threshold, True)
    points = final.operating_points_
    return Section(plots.menu_parts(points), listings={"operating_points": points})


def _on_own_scale(own: Array, threshold: float, margins: Array) -> Array:
    """The folds' margins as values of the saved model, which need not share their scale.

    A row takes the value of its rank on its own side of the threshold, so that the point in use
    has the very scores that the report gives.
    """
    sides = [
        (margins < 0, own[own < threshold], np.nextafter(threshold, -np.inf)),
        (margins >= 0, own[own >= threshold], threshold),
    ]
    values = np.empty(len(margins))
    for rows, known, nearest in sides:
        shares = (stats.rankdata(margins[rows]) - 0.5) / max(rows.sum(), 1)
        known = known if len(known) else np.array([nearest])
        values[rows] = np.interp(shares, np.linspace(0, 1, len(known)), known)
    return values
