"""A model's predictors, as they were in training."""

import math

import pandas as pd

from toolkit.estimators.fitted.base import FittedModel
from toolkit.inspection.responses import MISSING
from toolkit.preprocessing.baselines import AsIssued
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import Category, Encoder
from toolkit.preprocessing.ensembles import Ensemble
from toolkit.schema.columns import Schema

_MOST_LEVELS = 6


def predictor_table(model: FittedModel) -> pd.DataFrame:
    """By predictor: its kind, its training range and mean, and its levels or parts."""
    own = [each for each in model.encoding_ if not isinstance(each, AsIssued)]
    found = {each.name: _described(each, model.schema_) for each in own}
    columns = ["kind", "low", "high", "mean", "holds"]
    return pd.DataFrame(list(found.values()), list(found), columns).rename_axis("predictor")


def _described(encoder: Encoder, schema: Schema) -> dict[str, str | float]:
    if isinstance(encoder, Category):
        shown = ", ".join(level or MISSING for level in encoder.levels[:_MOST_LEVELS])
        more = len(encoder.levels[_MOST_LEVELS:])
        return {"kind": "category", "holds": f"{shown} and {more:,} more" if more else shown}
    if isinstance(encoder, Calendar):
        parts = dict.fromkeys(part.split()[0] for part in encoder.parts)
        return {"kind": "date", "holds": ", ".join(parts)}
    found: dict[str, str | float] = {"kind": "number", "mean": getattr(encoder, "centre", math.nan)}
    names = [encoder.name]
    if isinstance(encoder, Ensemble):
        names = encoder.members
        found |= {"kind": "ensemble", "holds": f"{len(names)} members"}
    if ends := [end for name in names for end in schema[name].range if math.isfinite(end)]:
        found |= {"low": min(ends), "high": max(ends)}
        if min(ends) == max(ends):
            found["mean"] = ends[0]
    return found
