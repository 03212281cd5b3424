"""`drivers`: what each predictor did to each row's forecast."""

from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.estimators.profiles import typical
from toolkit.estimators.saving import opened
from toolkit.inspection.predictors import predictors, values_with
from toolkit.models.model import Inputs
from toolkit.threads import spans

_ROWS_AT_ONCE = 20_000
_ROUNDING = 1e-12


def drivers(model: Any, X: Any) -> pd.DataFrame:
    """Rows by predictors: the model's output, less what it would be were that predictor typical.

    Typical is the training median, or a category's training mix. Among several classes, the
    output is the probability of the class that is forecast.
    """
    model = opened(model)
    frame, found = model.checked_frame(X), predictors(model.encoding_)
    usual, parts = _typical(model, frame), []
    for span in spans(len(frame), _ROWS_AT_ONCE):
        features = model.features_of(frame.iloc[span])
        values = model.values_of(features)
        forecast = model.decision_.forecast(values)
        changed = values_with(model, features, [(each.span, usual[each.span]) for each in found])
        others = np.column_stack([_output(model, each, forecast) for each in changed])
        own = _output(model, values, forecast)[:, np.newaxis]
        parts.append(np.where(np.isclose(own, others, _ROUNDING, 0), 0.0, own - others))
    return pd.DataFrame(np.vstack(parts), frame.index, [each.name for each in found])


def leading_drivers(model: Any, X: Any, count: int) -> dict[str, Array]:
    """Columns for a table: the names and the effects of each row's strongest few."""
    effects = drivers(model, X)
    names, sizes = effects.columns.to_numpy(object), effects.to_numpy()
    columns = {}
    for number, places in enumerate(np.argsort(-np.abs(sizes), kind="stable").T[:count], 1):
        own = sizes[np.arange(len(sizes)), places]
        columns[f"driver_{number}"] = np.where(own == 0, np.array(None), names[places])
        columns[f"effect_{number}"] = own
    return columns


def _typical(model: Any, frame: pd.DataFrame) -> Array:
    """A model from before these were kept has the means that it standardised by, or nothing."""
    if "typical" in model.provenance_:
        return np.array(model.provenance_["typical"], np.float64)
    if model.model_.inputs is Inputs.STANDARDISED:
        return np.zeros(predictors(model.encoding_)[-1].span.stop)
    return typical(model.features_of(frame))


def _output(model: Any, values: Array, forecast: Array) -> Array:
    readings = np.array(list(model.readings(values).values()))
    if len(readings) == 1:
        return np.asarray(readings[0])
    return np.asarray(readings[forecast, np.arange(len(values))])
