"""What a model remembers of its training table: a hash, a period, and how each column lay."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from toolkit.arrays import Array, State
from toolkit.estimators.columns import days_since_1970
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import Category, Encoder, Raw

PROFILED_ROWS = 5_000
_MOST_LEVELS = 10
_CUTS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


def record(encoding: Sequence[Encoder], frame: pd.DataFrame, y: Array, features: Array) -> State:
    """For `provenance_`."""
    rows = np.arange(len(frame))
    if len(rows) > PROFILED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(frame), PROFILED_ROWS, replace=False))
    columns = [(each, column) for each, (_, column) in zip(encoding, frame.items(), strict=True)]
    dated = next((pair for pair in columns if isinstance(pair[0], Calendar)), None)
    return {
        "rows": len(frame),
        "hash": digest(encoding, frame, y),
        "period": dated and period(_as_times(days_since_1970(dated[0].name, dated[1]))),
        "columns": {
            encoder.name: _profile(encoder, column, rows)
            for encoder, column in columns
            if isinstance(encoder, Raw | Category)
        },
        "typical": typical(features[rows]).tolist(),
    }


def digest(encoding: Sequence[Encoder], frame: pd.DataFrame, y: Array) -> str:
    """The SHA-256 of the predictors' and the target's values, whatever types they are held in."""
    found = hashlib.sha256(np.ascontiguousarray(y, np.float64).data)
    for encoder, (_, column) in zip(encoding, frame.items(), strict=True):
        if not (encoder.features or isinstance(encoder, Raw)):  # a later table may lack it
            continue
        if types.is_numeric_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
        else:
            values = pd.util.hash_pandas_object(column, index=False).to_numpy()
        found.update(np.ascontiguousarray(values).data)
    return found.hexdigest()


def period(times: Array | None) -> list[str] | None:
    """The first and the last day."""
    if times is None or np.isnat(times).all():
        return None
    return [str(end.astype("datetime64[D]")) for end in (np.nanmin(times), np.nanmax(times))]


def typical(features: Array) -> Array:
    """Each feature's median, or its mean where it is only 0 or 1."""
    ranked, counts = np.sort(features, axis=0), (~np.isnan(features)).sum(axis=0)
    medians = np.nan_to_num(ranked[counts // 2, np.arange(len(counts))])
    return np.where(((features == 0) | (features == 1)).all(axis=0), features.mean(axis=0), medians)


def traits(encoder: Encoder, column: pd.Series, profile: State) -> dict[str, Array]:
    """What may be true of a cell, in words, and the rows of which it is."""
    if isinstance(encoder, Raw):
        return _of_numbers(encoder.values(column), profile["cuts"])
    assert isinstance(encoder, Category)
    return _of_levels(encoder, encoder.places(column), profile["levels"])


def _of_numbers(values: Array, cuts: Sequence[float]) -> dict[str, Array]:
    below = {f"below {cut:.10g}": values < cut for cut in cuts}
    above = {f"above {cut:.10g}": values > cut for cut in cuts}
    return {"missing": np.isnan(values), **below, **above}


def _of_levels(encoder: Category, places: Array, commonest: Sequence[int]) -> dict[str, Array]:
    names = {place: encoder.levels[place] for place in commonest}
    known = {repr(name) if name else "missing": places == place for place, name in names.items()}
    return {"not among the levels that it learned": places < 0, **known}


def _profile(encoder: Raw | Category, column: pd.Series, rows: Array) -> State:
    """`shares` has the share of the rows with each of the column's `traits`."""
    column = column if len(rows) == len(column) else column.iloc[rows]
    profile: State = {}
    if isinstance(encoder, Raw):
        values = encoder.values(column)
        ranked = np.sort(values[~np.isnan(values)])
        cuts = ranked[(len(ranked) * np.array(_CUTS)).astype(int)] if len(ranked) else []
        profile["cuts"] = sorted({float(f"{cut:.6g}") for cut in cuts})
        found = _of_numbers(values, profile["cuts"])
    else:
        places = encoder.places(column)
        counts = np.bincount(places[places >= 0], minlength=len(encoder.levels))
        profile["levels"] = np.argsort(-counts, kind="stable")[:_MOST_LEVELS].tolist()
        found = _of_levels(encoder, places, profile["levels"])
    return profile | {"shares": np.mean(list(found.values()), axis=1).tolist()}


def _as_times(days: Array) -> Array:
    return np.floor(days[~np.isnan(days)]).astype(np.int64).astype("datetime64[D]")
