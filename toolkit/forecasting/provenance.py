"""What a model remembers of its training table: a hash, a period, and how each column lay."""

import hashlib
from collections.abc import Collection, Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.data.schema import Schema
from toolkit.data.times import days_since_1970
from toolkit.forecasting.encoders import Category, Encoder

PROFILED_ROWS = 5_000
_MOST_LEVELS = 10
_CUTS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


class Profile(TypedDict, total=False):
    """How a column lay in training."""

    cuts: list[float]
    levels: list[int]
    """The places of a category's commonest."""
    shares: list[float]
    """Of the rows, with each of the column's `traits`."""
    are_ceilings: bool
    """True if the shares are only the most that they could have been."""


class Provenance(TypedDict, total=False):
    """Where a model came from, and what was measured of it. No forecast depends on any of it."""

    versions: dict[str, str]
    saved: str
    rows: int
    hash: str
    period: list[str] | None
    columns: dict[str, Profile]
    typical: list[float]
    data: dict[str, object]
    target: str
    event: str | None
    threshold_for: str
    """The score of neighbourhoods that chose the threshold, if one did."""
    held_out: dict[str, dict[str, float]]
    importance: dict[str, dict[str, float]]


def record(
    schema: Schema, encoding: Sequence[Encoder], frame: pd.DataFrame, y: Array, features: Array
) -> Provenance:
    """Sum up the training rows. Of many, a sample is profiled."""
    rows = np.arange(len(frame))
    if len(rows) > PROFILED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(frame), PROFILED_ROWS, replace=False))
    dated = next((column.name for column in schema.predictors if column.type == "time"), None)
    sample, categories = frame.iloc[rows], categories_of(encoding)
    return {
        "rows": len(frame),
        "hash": digest(schema, encoding, frame, y),
        "period": period(_as_times(days_since_1970(frame[dated]))) if dated else None,
        "columns": {
            column.name: _profile(column.name, categories.get(column.name), sample)
            for column in schema.predictors
            if column.type != "time" and "recent" not in column.roles
        },
        "typical": typical(features[rows]).tolist(),
    }


def categories_of(encoding: Sequence[Encoder]) -> dict[str, Category]:
    return {encoder.name: encoder for encoder in encoding if isinstance(encoder, Category)}


def digest(schema: Schema, encoding: Sequence[Encoder], frame: pd.DataFrame, y: Array) -> str:
    """The SHA-256 of the predictors' and the target's values, whatever types they are held in."""
    sha256 = hashlib.sha256(np.ascontiguousarray(y, np.float64).data)
    encoded: Collection[str] = {encoder.name for encoder in encoding if encoder.features}
    for column in schema.predictors:
        if column.is_numeric:
            sha256.update(np.ascontiguousarray(frame[column.name], np.float64).data)
        elif column.name in encoded:  # a later table may lack the others
            hashes = pd.util.hash_pandas_object(frame[column.name], index=False)
            sha256.update(hashes.to_numpy().data)
    return sha256.hexdigest()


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


def traits(
    name: str, category: Category | None, frame: pd.DataFrame, profile: Profile
) -> dict[str, Array]:
    """What may be true of a cell, in words, and the rows of which it is."""
    if category is None:
        return _of_numbers(frame[name].to_numpy(), profile["cuts"])
    return _of_levels(category, category.places(frame), profile["levels"])


def _of_numbers(values: Array, cuts: Sequence[float]) -> dict[str, Array]:
    below = {f"below {cut:.10g}": values < cut for cut in cuts}
    above = {f"above {cut:.10g}": values > cut for cut in cuts}
    return {"missing": np.isnan(values), **below, **above}


def _of_levels(encoder: Category, places: Array, commonest: Sequence[int]) -> dict[str, Array]:
    names = {place: encoder.levels[place] for place in commonest}
    known = {repr(name) if name else "missing": places == place for place, name in names.items()}
    return {"not among the levels that it learned": places < 0, **known}


def _profile(name: str, category: Category | None, frame: pd.DataFrame) -> Profile:
    profile: Profile = {}
    if category is None:
        ranked = np.sort(frame[name].dropna())
        cuts = ranked[(len(ranked) * np.array(_CUTS)).astype(int)] if len(ranked) else []
        profile["cuts"] = sorted({float(f"{cut:.6g}") for cut in cuts})
    else:
        places = category.places(frame)
        counts = np.bincount(places[places >= 0], minlength=len(category.levels))
        profile["levels"] = np.argsort(-counts, kind="stable")[:_MOST_LEVELS].tolist()
    marks = traits(name, category, frame, profile)
    profile["shares"] = np.mean(list(marks.values()), axis=1).tolist()
    return profile


def _as_times(days: Array) -> Array:
    return np.floor(days[~np.isnan(days)]).astype(np.int64).astype("datetime64[D]")
