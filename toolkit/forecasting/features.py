"""Choosing and learning each predictor's encoder, and the training rows as a model sees them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.models.folds import TimeBlocks, independent_units
from toolkit.core.models.model import Inputs, Model
from toolkit.core.models.task import Task
from toolkit.core.registry.catalogue import catalogue, configure
from toolkit.data.columns import category_codes
from toolkit.data.dependence import find_dependence
from toolkit.data.schema import FORECAST_LEAD, Column, Schema
from toolkit.data.times import days_since_1970
from toolkit.forecasting.baseline_model import FromBaseline
from toolkit.forecasting.encoders import (
    AsIssued,
    Calendar,
    Category,
    Encoder,
    Ensemble,
    Filled,
    Levels,
    Raw,
    Standardised,
    encode,
    feature_names,
    helps_forward,
    with_effects,
)
from toolkit.targets.target import Target

ENCODERS = (Raw, Filled, Standardised, Category, Levels, Calendar, Ensemble, AsIssued)
MOST_FEATURES = 20_000
_MOST_INDICATORS = 8
_LEAST_DAYS_TO_GROUP = 20


def as_trained(
    model: Model, target: Target, schema: Schema, encoding: Sequence[Encoder] = ()
) -> Model:
    """Give the model as it is trained for a target, and from any baseline.

    Only training needs the `encoding`.
    """

    def made_from(columns: Collection[str]) -> tuple[str, ...]:
        return tuple(
            feature_names([encoder for encoder in encoding if set(encoder.columns) & set(columns)])
        )

    if not (schema.baseline and _starts_from_baseline(model, target)):
        return target.adapted(model)
    return FromBaseline(
        target.adapted(model.for_probabilities()),
        target.adapted(configure("model", target.default_regression)),
        partial(target.issued, schema.baseline),
        len(schema.baseline.columns),
        made_from(schema.baseline.columns),
        made_from([*schema.recent, FORECAST_LEAD]),
    )


def _starts_from_baseline(model: Model, target: Target) -> bool:
    """A model that is one equation stays one, and has the baseline only among its predictors."""
    is_blend = model.cross_fits and model.inputs is Inputs.STANDARDISED
    return is_blend and not model.exportable and bool(target.default_regression)


def prepare(
    schema: Schema, frame: pd.DataFrame, task: Task, model: Model
) -> tuple[list[Encoder], Task]:
    """Learn the encoding for new rows, and fill in the task's features."""
    inputs, target = model.inputs, cast(Target, task.target)
    task = replace(task, directions=_directions(schema, model, target))
    encoding = _learn_encoding(schema, frame, task.weights, model)
    if task.groups is None and task.cv is None:
        task = replace(task, groups=_infer_groups(schema, frame, task))
    effects = None
    if any(isinstance(encoder, Levels) for encoder in encoding):
        units = independent_units(task.y, task.groups, task.cv, frame)
        encoding, effects = with_effects(
            encoding,
            frame,
            _outcomes(task),
            task.relative_weights,
            units,
            inputs is Inputs.STANDARDISED,
        )
    names = feature_names(encoding)
    if len(names) > MOST_FEATURES:
        raise ToolkitError(
            f"The columns make {len(names):,} features; the limit is {MOST_FEATURES:,}."
        )
    X = features(encoding, frame, inputs)
    if effects:
        X[:, effects.places] = effects.out_of_fold()
    encoding, kept = _without_useless_trends(encoding, X, task)
    if len(kept) < len(names):
        X, names = np.asfortranarray(X[:, kept]), [names[place] for place in kept]
        if effects:
            effects = replace(effects, places=np.searchsorted(kept, effects.places))
    if not names:
        raise ToolkitError("There is nothing to predict from: a date needs a season or an hour.")
    if schema.baseline and _starts_from_baseline(model, target):
        last = AsIssued.learn(schema.baseline, frame)
        encoding, names = [*encoding, last], [*names, *last.features]
        X = np.asfortranarray(np.hstack([X, encode([last], frame)]))
    return encoding, replace(task, X=X, names=tuple(names), effects=effects)


def _directions(schema: Schema, model: Model, target: Target) -> dict[str, int]:
    directions = {column.name: column.direction for column in schema.predictors if column.direction}
    if directions and not model.is_monotone:
        able = [n for n, entry in catalogue.entries("model").items() if entry.plugin.is_monotone]
        raise ToolkitError(
            f"The model {model.spec} cannot keep to --increasing or --decreasing. These can: "
            f"{', '.join(sorted(able))}."
        )
    if directions and not getattr(target, "ordered", True):
        raise ToolkitError("A direction needs classes in an order. Give it with --classes.")
    return directions


def features(encoding: list[Encoder], frame: pd.DataFrame, inputs: Inputs) -> Array:
    """Encode some rows. A missing prediction to blend is the mean of the row's others."""
    X = encode(encoding, frame)
    if inputs is Inputs.PREDICTIONS:
        missing = np.isnan(X)
        rows = np.flatnonzero(missing.any(axis=1))
        empty = missing[rows].all(axis=1)
        if empty.any():
            raise ToolkitError(
                f"Row {frame.index[rows[empty.argmax()]]} has no prediction to blend."
            )
        X[rows] = np.where(missing[rows], np.nanmean(X[rows], axis=1, keepdims=True), X[rows])
    return X


def _learn_encoding(
    schema: Schema, frame: pd.DataFrame, weights: Array | None, model: Model
) -> list[Encoder]:
    members, inputs, encoding = schema.members, model.inputs, []
    if members and inputs not in (Inputs.STANDARDISED, Inputs.RAW):
        if "baseline" not in schema[members[0]].roles:
            raise ToolkitError("This model reads its columns one by one, and so takes no ensemble.")
        members = []
    for column in schema.predictors:
        if column.name not in members:
            encoding.append(_learn_encoder(column, frame[column.name], weights, model))
        elif not column.is_numeric:
            raise ToolkitError(f"The ensemble's member {column.name!r} must hold numbers.")
        elif column.name == members[0]:
            ensemble, is_raw = Ensemble.of(members), inputs is Inputs.RAW
            encoding.append(ensemble if is_raw else ensemble.standardised(frame, weights))
    return encoding


def _learn_encoder(
    column: Column, cells: pd.Series, weights: Array | None, model: Model
) -> Encoder:
    name, inputs = column.name, model.inputs
    is_standardised = inputs is Inputs.STANDARDISED
    if column.is_numeric:
        if inputs is Inputs.NAMED:
            return Filled.learn(name, cells.to_numpy(), weights)
        if is_standardised:
            return Standardised.learn(column, cells.to_numpy(), weights)
        return Raw(name, list(column.doubtful) if inputs is Inputs.RAW else [])
    if inputs is Inputs.NAMED:
        raise ToolkitError(f"The model reads column {name!r}, which must hold numbers.")
    if inputs is Inputs.PREDICTIONS:  # a date or a station is no member of a blend
        return Calendar(name, [], [], []) if column.type == "time" else Category(name, [], [])
    if column.type == "time":
        calendar = Calendar.learn(column, cells)
        return calendar if is_standardised else calendar.in_own_units()
    few = Category.learn(name, cells, weights)
    if "lead" in column.roles:  # which tells the spread, where an effect would tell only the mean
        return few
    is_many = (is_standardised or model.takes_effects) and len(few.levels) > _MOST_INDICATORS
    return Levels.learn(name, cells, weights) if is_many else few


def _infer_groups(schema: Schema, frame: pd.DataFrame, task: Task) -> Array | None:
    """Where the user has said nothing, find the rows that inner folds should keep together.

    Those are blocks of a date column. Other dependence is sought only for a requirement, whose
    chance is a claim about new rows. Otherwise the caller's own split says what new rows are like.
    """
    dates = [column.name for column in schema.predictors if column.type == "time"]
    if dates:
        days = np.floor(days_since_1970(frame[max(dates, key=lambda name: frame[name].nunique())]))
        days = np.unique(days, return_inverse=True)[1]
        if days.max() >= _LEAST_DAYS_TO_GROUP:
            return independent_units(task.y, days, TimeBlocks())
    if not task.objective.constraints:
        return None
    station = schema.with_role("station")
    stations = category_codes(frame[station.name])[0] if station and station.name in frame else None
    dependence = find_dependence(frame.drop(columns=dates), task.y, stations)
    return dependence.groups if dependence else None


def _outcomes(task: Task) -> Array:
    outcomes = task.target.as_numbers(task.y)
    centred = outcomes - np.average(outcomes, axis=0, weights=task.weights)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=task.weights))
    return np.asarray(centred / np.where(spreads > 0, spreads, 1))


def _without_useless_trends(
    encoding: list[Encoder], X: Array, task: Task
) -> tuple[list[Encoder], Array]:
    """The encoding, and the places of the features that it keeps."""
    ends = np.cumsum([len(encoder.features) for encoder in encoding]) - 1
    trends = {
        place: encoder.without_trend()
        for place, encoder in enumerate(encoding)
        if isinstance(encoder, Calendar) and "trend" in encoder.parts
    }
    kept, encoding = np.setdiff1d(np.arange(X.shape[1]), ends[list(trends)]), list(encoding)
    for place, without in trends.items():
        if helps_forward(X[:, ends[place]], X[:, kept], _outcomes(task)):
            kept = np.union1d(kept, ends[place])
        else:
            encoding[place] = without
    return encoding, kept
