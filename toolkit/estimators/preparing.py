"""Choosing and learning each column's encoder, and the training rows as a model sees them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.estimators.columns import days_since_1970, is_category, is_time
from toolkit.model_selection.folds import TimeBlocks, independent_units
from toolkit.model_selection.resampling import units_in_time
from toolkit.models.model import Inputs
from toolkit.models.task import Task
from toolkit.preprocessing.calendars import Calendar, helps_forward
from toolkit.preprocessing.encoding import (
    Category,
    Encoder,
    Filled,
    Number,
    Raw,
    encode,
    feature_names,
)
from toolkit.preprocessing.ensembles import with_ensemble
from toolkit.preprocessing.levels import Levels, with_effects
from toolkit.text import ID_NAME

MOST_FEATURES = 20_000
_MOST_INDICATORS = 8
_LEAST_DAYS_TO_GROUP = 20
_FOR_NUMBERS: dict[Inputs, type[Raw]] = {Inputs.STANDARDISED: Number, Inputs.NAMED: Filled}


def prepare(
    frame: pd.DataFrame, task: Task, inputs: Inputs, ensemble: Any
) -> tuple[list[Encoder], Task]:
    """The encoding for new rows, and `task` with its features filled in."""
    encoding = [_learn(str(name), column, task.weights, inputs) for name, column in frame.items()]
    if ensemble is not None:
        encoding = with_ensemble(encoding, frame, ensemble, task.weights, inputs)
    if (width := len(feature_names(encoding))) > MOST_FEATURES:
        raise ToolkitError(f"The columns make {width:,} features; the limit is {MOST_FEATURES:,}.")
    task, effects = replace(task, groups=_groups(encoding, frame, task)), None
    if any(isinstance(each, Levels) for each in encoding):
        units = independent_units(frame, task.y, units_in_time(task.groups, task.cv))
        units = np.arange(len(frame)) if units is None else units
        encoding, effects = with_effects(
            encoding, frame, _outcomes(task), task.relative_weights, units
        )
    X = encode(encoding, frame, inputs)
    if effects:
        X[:, effects.places] = effects.out_of_fold()
    names = feature_names(encoding)
    encoding, kept = _without_useless_trends(encoding, X, task)
    if len(kept) < len(names):
        X, names = np.asfortranarray(X[:, kept]), [names[place] for place in kept]
        effects = effects and replace(effects, places=np.searchsorted(kept, effects.places))
    if not names:
        raise ToolkitError("There is nothing to predict from: a date needs a season or an hour.")
    return encoding, replace(task, X=X, names=tuple(names), effects=effects)


def _learn(name: str, column: pd.Series, weights: Array | None, inputs: Inputs) -> Encoder:
    if inputs in (Inputs.STANDARDISED, Inputs.RAW):
        is_standardised = inputs is Inputs.STANDARDISED
        if is_time(name, column):
            calendar = Calendar.learn(name, column)
            return calendar if is_standardised else calendar.in_own_units()
        if is_category(name, column):
            few = Category.learn(name, column, weights)
            is_many = is_standardised and len(few.levels) > _MOST_INDICATORS
            return Levels.learn(name, column, weights) if is_many else few
    if inputs is Inputs.PREDICTIONS:  # a date or a station is no member of a blend
        if is_time(name, column):
            return Calendar(name, [], [], [])
        if ID_NAME.search(name) and is_category(name, column):
            return Category(name, [])
    return _FOR_NUMBERS.get(inputs, Raw).learn(name, column, weights)


def _groups(encoding: list[Encoder], frame: pd.DataFrame, task: Task) -> Array | None:
    """Where the user has said nothing, stretches of a date column: a model can memorise a day."""
    places = [place for place, each in enumerate(encoding) if isinstance(each, Calendar)]
    if task.groups is not None or task.cv is not None or not places:
        return task.groups
    days = np.floor(days_since_1970(encoding[places[0]].name, frame.iloc[:, places[0]]))
    days = np.unique(days, return_inverse=True)[1]
    return units_in_time(days, TimeBlocks()) if days.max() >= _LEAST_DAYS_TO_GROUP else None


def _outcomes(task: Task) -> Array:
    outcomes = task.target.as_numbers(task.y)
    centred = outcomes - np.average(outcomes, axis=0, weights=task.weights)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=task.weights))
    return np.asarray(centred / np.where(spreads > 0, spreads, 1))


def _without_useless_trends(
    encoding: list[Encoder], X: Array, task: Task
) -> tuple[list[Encoder], Array]:
    """The encoding, and the places of the features that it keeps."""
    ends = np.cumsum([len(each.features) for each in encoding]) - 1
    trends = {
        place: each.without_trend()
        for place, each in enumerate(encoding)
        if isinstance(each, Calendar) and "trend" in each.parts
    }
    kept, encoding = np.setdiff1d(np.arange(X.shape[1]), ends[list(trends)]), list(encoding)
    for place, without in trends.items():
        if helps_forward(X[:, ends[place]], X[:, kept], _outcomes(task)):
            kept = np.union1d(kept, ends[place])
        else:
            encoding[place] = without
    return encoding, kept
