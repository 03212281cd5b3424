"""What can be said from a model alone: its predictors, and the scores to expect of it."""

import math
from typing import Any

import pandas as pd

from toolkit.inspection.predictors import predictors
from toolkit.inspection.responses import GAP
from toolkit.model_selection.intervals import Estimate
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import Category, Encoder, Raw
from toolkit.preprocessing.ensembles import Ensemble

_MOST_LEVELS = 6


def predictor_table(model: Any) -> pd.DataFrame:
    """By predictor: its kind, its training range and mean, and its levels or parts."""
    found = {each.name: _described(each.encoder) for each in predictors(model.encoding_)}
    columns = ["kind", "low", "high", "mean", "holds"]
    return pd.DataFrame(list(found.values()), list(found), columns).rename_axis("predictor")


def _described(encoder: Encoder) -> dict[str, Any]:
    if isinstance(encoder, Category):
        shown = ", ".join(level or GAP for level in encoder.levels[:_MOST_LEVELS])
        more = len(encoder.levels[_MOST_LEVELS:])
        return {"kind": "category", "holds": f"{shown} and {more:,} more" if more else shown}
    if isinstance(encoder, Calendar):
        parts = dict.fromkeys(part.split()[0] for part in encoder.parts)
        return {"kind": "date", "holds": ", ".join(parts)}
    found: dict[str, Any] = {"kind": "number", "mean": getattr(encoder, "centre", math.nan)}
    if isinstance(encoder, Raw) and math.isfinite(encoder.low):
        found |= {"low": encoder.low, "high": encoder.high}
        if encoder.low == encoder.high:
            found["mean"] = encoder.low
    if isinstance(encoder, Ensemble):
        found |= {"kind": "ensemble", "holds": f"{len(encoder.places)} members"}
    return found


def stored_estimates(model: Any, key: str) -> dict[str, Estimate]:
    return {name: Estimate(**each) for name, each in model.provenance_.get(key, {}).items()}


def expected_scores(model: Any) -> tuple[dict[str, Estimate], str]:
    """What it scored on rows that it had not seen, by spec, and where that comes from."""
    if scores := stored_estimates(model, "held_out"):
        return scores, "On held-out rows, when it was fitted."
    if not (model.curve_ and model.curve_.held_out):
        return {}, ""
    points = model.operating_points_
    own = points[points["chosen"]].iloc[0]
    names = [name for name in points if f"{name}_low" in points]
    scores = {n: Estimate(*(float(own[n + end]) for end in ("", "_low", "_high"))) for n in names}
    return scores, "On its held-out curve. A threshold chosen on that curve flatters them a little."
