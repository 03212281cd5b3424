"""`drivers`: what each predictor did to each row's forecast."""

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.estimators.fitted.base import FittedModel
from toolkit.estimators.inputs import Rows
from toolkit.estimators.profiles import typical
from toolkit.estimators.saving import ModelSource, opened
from toolkit.inspection.predictors import predictors, values_with
from toolkit.models.model import Inputs
from toolkit.preprocessing.encoding import feature_names
from toolkit.threads import spans

_ROWS_AT_ONCE = 20_000
_ROUNDING = 1e-12


def drivers(model: ModelSource, X: Rows) -> pd.DataFrame:
    """Find what each predictor did to each row's forecast.

    Parameters
    ----------
    model : fitted estimator or path
    X : data frame, array or path

    Returns
    -------
    DataFrame
        Rows by predictors: the model's output, less what it would be were that predictor typical.
        Typical is the training median, or a category's training mix. Among several classes, the
        output is the probability of the class that is forecast.
    """
    model = opened(model)
    frame, found = model.predictors(X).frame, predictors(model)
    usual, parts = _typical(model, frame), []
    for span in spans(len(frame), _ROWS_AT_ONCE):
        features = model.features_of(frame.iloc[span])
        values = model.values_of(features)
        forecast = model.decision_.forecast(values)
        changed = values_with(model, features, [(each.span, usual[each.span]) for each in found])
        others = np.column_stack([_output(model, each, forecast) for each in changed])
        own = _output(model, values, forecast)[:, np.newaxis]
        parts.append(
            np.where(
                np.isclose(own, others, _ROUNDING, 0), 0.0, model.target_.difference(own, others)
            )
        )
    return pd.DataFrame(
        np.vstack(parts),
        X.index if isinstance(X, pd.DataFrame) else None,
        [each.name for each in found],
    )


def leading_drivers(model: FittedModel, X: Rows, count: int) -> dict[str, Array]:
    """Columns for a table: the names and the effects of each row's strongest few."""
    effects = drivers(model, X)
    names, sizes = effects.columns.to_numpy(object), effects.to_numpy()
    columns = {}
    for number, places in enumerate(np.argsort(-np.abs(sizes), kind="stable").T[:count], 1):
        own = sizes[np.arange(len(sizes)), places]
        columns[f"driver_{number}"] = np.where(own == 0, np.array(None), names[places])
        columns[f"effect_{number}"] = own
    return columns


def _typical(model: FittedModel, frame: pd.DataFrame) -> Array:
    """Where the medians were not kept, the means that it standardised by serve, or these rows."""
    if "typical" in model.provenance_:
        return np.array(model.provenance_["typical"], np.float64)
    if model.model_.inputs is Inputs.STANDARDISED:
        return np.zeros(len(feature_names(model.encoding_)))
    return typical(model.features_of(frame))


def _output(model: FittedModel, values: Array, forecast: Array) -> Array:
    readings = np.array(list(model.readings(values).values()))
    if len(readings) == 1:
        return np.asarray(readings[0])
    return np.asarray(readings[forecast, np.arange(len(values))])
