"""How a model's output follows one predictor, the others being as they are: partial dependence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.estimators.columns import days_since_1970
from toolkit.inspection.predictors import Predictor, predictors, values_with
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import Category, Raw
from toolkit.preprocessing.ensembles import Ensemble

_BACKGROUND_ROWS, _MOST_ROWS = 200, 5_000
_QUANTILES = (0.02, 0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.88, 0.94, 0.98)
_MOST_LEVELS = 10
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
GAP = "(missing)"


def responses(
    model: Any, frame: pd.DataFrame, weights: Array | None, names: Sequence[str], seed: int
) -> pd.DataFrame:
    """For the named predictors: the columns predictor, at, output and value."""
    rng = np.random.default_rng([seed, 4])
    if weights is not None or len(frame) > _MOST_ROWS:
        shares = None if weights is None else weights / weights.sum()
        frame = frame.iloc[rng.choice(len(frame), _MOST_ROWS, p=shares)]
    features, known = model.features_of(frame), {p.name: p for p in predictors(model.encoding_)}
    background = features[rng.permutation(len(frame))[:_BACKGROUND_ROWS]]
    points = [
        (known[name], at, rows)
        for name in names
        for at, rows in _settings(known[name], frame).items()
        if len(rows)
    ]
    changes = (
        (each.span, features[rng.choice(rows, len(background)), each.span])
        for each, _, rows in points
    )
    values = values_with(model, background, changes)
    found = [
        (each.name, at, output, float(reading.mean()))
        for (each, at, _), own in zip(points, values, strict=True)
        for output, reading in model.readings(own).items()
    ]
    return pd.DataFrame(found, columns=["predictor", "at", "output", "value"])


def _settings(predictor: Predictor, frame: pd.DataFrame) -> dict[float | str, Array]:
    """Values of the predictor, each with the rows that have it."""
    encoder = predictor.encoder
    column = encoder.read(frame, frame.iloc[:, predictor.place])
    if isinstance(encoder, Ensemble):
        return _by_mean(encoder.statistics(column)[:, 0])
    if isinstance(encoder, Raw):
        values = encoder.values(column)
        return {at: np.flatnonzero(values == at) for at in _grid(values)}
    if isinstance(encoder, Category):
        places = encoder.places(column)
        commonest = np.argsort(-np.bincount(places[places >= 0]), kind="stable")[:_MOST_LEVELS]
        return {encoder.levels[k] or GAP: np.flatnonzero(places == k) for k in sorted(commonest)}
    if isinstance(encoder, Calendar) and encoder.parts:
        times = pd.to_datetime(days_since_1970(encoder.name, column), unit="D").round("s")
        if "hour" in encoder.parts and "season sine" not in encoder.parts:
            return {float(hour): np.flatnonzero(times.hour == hour) for hour in range(24)}
        return {name: np.flatnonzero(times.month == k) for k, name in enumerate(_MONTHS, 1)}
    return {}


def _grid(values: Array) -> list[float]:
    known = values[~np.isnan(values)]
    if not len(known):
        return []
    return list(np.unique(np.quantile(known, _QUANTILES, method="nearest")).tolist())


def _by_mean(means: Array) -> dict[float | str, Array]:
    """An ensemble is set to that of a row whose mean is near, so that its spread stays real."""
    grid, rows = np.array(_grid(means)), np.flatnonzero(~np.isnan(means))
    nearest = np.searchsorted(grid[1:] / 2 + grid[:-1] / 2, means[rows])
    return {float(means[own].mean()): own for k in range(len(grid)) for own in [rows[nearest == k]]}
