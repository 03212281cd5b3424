"""Training on a grid: a sample of its rows, and a threshold for a score of neighbourhoods."""

from dataclasses import replace

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.reading import Cases
from toolkit.estimators.base import Estimator
from toolkit.estimators.fitted.classifier import FittedClassifier
from toolkit.metrics.fitness import Fitness
from toolkit.metrics.totals import PlainTotals
from toolkit.model_selection.dataset import Dataset
from toolkit.preprocessing.predictors import Predictors

MOST_ROWS = 100_000
"""Neighbouring cells say much the same, so more of them cost time and teach little."""
_FEWEST_OF_A_CLASS = 3_000
_BIASES = np.geomspace(0.25, 4, 25)


def thinned(data: Dataset, rows: Array | None = None) -> Array | None:
    """Choose the rows to train on, among some or all. Of a table, that is every one."""
    if not data.places:
        return rows
    rows = np.arange(len(data.y)) if rows is None else rows
    return np.asarray(rows[np.random.default_rng(0).random(len(data.y))[rows] < _share(data)])


def _share(data: Dataset) -> float:
    """A rare event needs more rows."""
    rarest = np.bincount(data.y) if data.y.dtype.kind == "i" else np.array([np.inf])
    return float(max(MOST_ROWS / len(data.y), _FEWEST_OF_A_CLASS / rarest[rarest > 0].min()))


def note_training(cases: Cases) -> list[str]:
    notes, leading = [], cases.windowed.leading
    if cases.data.places and (share := _share(cases.data)) < 1:
        notes.append(f"Models learn from a random {share:.1%} of the rows, and are scored on all.")
    if leading:
        own = cases.objective.fitness.spec
        notes.append(f"Models train for {own}, and then their threshold is set for {leading.spec}.")
    return notes


def cut_for(
    score: Fitness | None, fitted: Estimator, data: Dataset, rows: Array | None = None
) -> Estimator:
    """Move the threshold to where a score of neighbourhoods is best on the training fields.

    The candidates warn from a quarter as often as the event occurs to four times as often.
    """
    if score is None or not isinstance(fitted, FittedClassifier):
        return fitted
    part = data if rows is None else data.take(rows)
    values = fitted.event_values(Predictors(part.X))
    totals = PlainTotals(
        np.ones(len(values)) if part.weights is None else part.weights, part.places
    )
    cuts = np.unique(np.quantile(values, 1 - np.minimum(part.y.mean() * _BIASES, 1)))
    found = np.array([score(score.reads.resampled(totals, part.y, values >= cut)) for cut in cuts])
    best = np.nan_to_num(score.merit(found), nan=-np.inf).argmax()
    fitted.threshold_, fitted.result_ = (
        cuts[best],
        replace(fitted.result_, value=float(found[best])),
    )
    fitted.provenance_["threshold_for"] = score.spec
    return fitted
