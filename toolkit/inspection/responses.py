"""How a model's output follows one predictor, the others being as they are: partial dependence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.estimators.fitted.base import FittedModel
from toolkit.inspection.predictors import Predictor, predictors, values_with
from toolkit.preprocessing.calendars import Calendar, days_since_1970
from toolkit.preprocessing.encoding import Category, Raw
from toolkit.preprocessing.ensembles import Ensemble

_BACKGROUND_ROWS, _MOST_ROWS = 200, 5_000
_QUANTILES = (0.02, 0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.88, 0.94, 0.98)
_MOST_LEVELS = 10
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
MISSING = "(missing)"


def responses(
    model: FittedModel, frame: pd.DataFrame, weights: Array | None, names: Sequence[str], seed: int
) -> pd.DataFrame:
    """For the named predictors: the columns predictor, at, output and value."""
    rng = np.random.default_rng([seed, 4])
    if weights is not None or len(frame) > _MOST_ROWS:
        shares = None if weights is None else weights / weights.sum()
        frame = frame.iloc[rng.choice(len(frame), _MOST_ROWS, p=shares)]
    features, known = model.features_of(frame), {p.name: p for p in predictors(model)}
    background = features[rng.permutation(len(frame))[:_BACKGROUND_ROWS]]
    points = [
        (known[name], at, rows)
        for name in names
        for at, rows in _settings(known[name], frame).items()
        if len(rows)
    ]
    changes = (
        (each.span, features[rng.choice(rows, len(background))][:, each.span])
        for each, _, rows in points
    )
    values = values_with(model, background, changes)
    found = [
        (each.name, at, *reading)
        for (each, at, _), own in zip(points, values, strict=True)
        for reading in _mean_readings(model, own).items()
    ]
    return pd.DataFrame(found, columns=["predictor", "at", "output", "value"])


def _mean_readings(model: FittedModel, values: Array) -> dict[str, float]:
    """As differences from a central reading, so that a target may wrap round."""
    centres = model.readings(values.mean(axis=0, keepdims=True))
    return {
        name: float(centres[name][0] + model.target_.difference(each, centres[name]).mean())
        for name, each in model.readings(values).items()
    }


def _settings(predictor: Predictor, frame: pd.DataFrame) -> dict[float | str, Array]:
    """Values of the predictor, each with the rows that have it."""
    encoder = predictor.encoder
    if isinstance(encoder, Ensemble):
        return _by_mean(encoder.statistics(frame)[:, 0])
    if isinstance(encoder, Raw):
        values = encoder.values(frame)
        return {at: np.flatnonzero(values == at) for at in _grid(values)}
    if isinstance(encoder, Category):
        places = encoder.places(frame)
        commonest = np.argsort(-np.bincount(places[places >= 0]), kind="stable")[:_MOST_LEVELS]
        return {
            encoder.levels[k] or MISSING: np.flatnonzero(places == k) for k in sorted(commonest)
        }
    if isinstance(encoder, Calendar) and encoder.parts:
        times = pd.to_datetime(days_since_1970(frame[encoder.name]), unit="D").round("s")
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
