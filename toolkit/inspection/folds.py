"""What `fit` learns about its model from the folds: importance, and a held-out curve."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy import stats

from toolkit.arrays import Array
from toolkit.estimators.profiles import period
from toolkit.inspection import plots as showing
from toolkit.inspection.describing import stored_estimates
from toolkit.inspection.importance import Shuffle
from toolkit.model_selection.curves import Curve
from toolkit.model_selection.resampling import units_in_time
from toolkit.reports.report import Chart, Report, Sheet
from toolkit.verification.scoring import label
from toolkit.verification.trial import Pass, Trial


def keep_findings(
    final: Any, trial: Trial, leading: Pass, shuffle: Shuffle, outcomes: Sequence[Any]
) -> None:
    """Add them to the model, while it still has the labels that it was fitted with."""
    kind = trial.kind
    # A run that an earlier version began has no shuffled forecasts.
    parts = [each.get("probed") for each in outcomes[: len(trial.folds)]]
    found = {}
    if all(each is not None for each in parts):
        found = shuffle.importance(parts, trial.resampled_data, kind.objective.fitness, trial.seed)
    final.provenance_ |= {
        "importance": {name: vars(each) for name, each in found.items()},
        "selection": asdict(kind.selection),
        "period": period(kind.cases.times) or final.provenance_.get("period"),
    }
    if final.curve_ and "margin" in leading.outputs[0]:
        data = trial.resampled_data.take(leading.rows)
        values = _on_own_scale(final, leading.outputs[0]["margin"][leading.rows])
        units = units_in_time(data.groups, data.cv)
        final.curve_ = Curve.of(data.y, values, data.weights, units, final.threshold_, True)


def _on_own_scale(final: Any, margins: Array) -> Array:
    """The folds' margins as values of the saved model, which need not share their scale.

    A row takes the value of its rank on its own side of the threshold, so that the point in use
    has the very scores that the report gives.
    """
    own, threshold = np.sort(final.curve_.values), final.threshold_
    sides = [
        (margins < 0, own[own < threshold], np.nextafter(threshold, -np.inf)),
        (margins >= 0, own[own >= threshold], threshold),
    ]
    values = np.empty(len(margins))
    for rows, known, nearest in sides:
        shares = (stats.rankdata(margins[rows]) - 0.5) / max(rows.sum(), 1)
        known = known if len(known) else [nearest]
        values[rows] = np.interp(shares, np.linspace(0, 1, len(known)), known)
    return values


def with_findings(report: Report, final: Any, trial: Trial) -> Report:
    found = stored_estimates(final, "importance")
    score = label(trial.kind.objective.fitness)
    parts: list[Sheet | Chart] = showing.importance_parts(found, score, "held-out rows")
    listings = dict(report.listings)
    if final.curve_:
        listings["operating_points"] = points = final.operating_points_
        parts += showing.menu_parts(points)
    results = report.results | {"importance": found}
    return replace(report, parts=[*report.parts, *parts], results=results, listings=listings)
