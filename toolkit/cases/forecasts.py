"""A fitted model's forecasts for a table, with a caution beside each that cannot be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.history import History, at_rows
from toolkit.cases.range_columns import range_columns
from toolkit.cases.recall import read_predictors
from toolkit.cases.selection import counted
from toolkit.cases.times import is_cyclic_part
from toolkit.errors import ToolkitError
from toolkit.inspection.drivers import leading_drivers
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import Category, Encoder, Raw
from toolkit.preprocessing.ensembles import member_names
from toolkit.tables import ReadOptions, Source, Table
from toolkit.text import ID_NAME, caseless

NO_PREDICTOR = "no predictor has a value"
# How many widths of its training range a column must lie beyond it, in how many rows, to be
# refused. A few rows may be one record storm.
_REFUSED_FROM = ((2, 3), (1, 20))
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Forecasts:
    table: Table
    columns: dict[str, Array]
    """`prediction` and any others, with a value or None for each row of the table."""
    notes: list[str]

    def names(self) -> dict[str, str]:
        """What each new column is called beside the table's own."""
        taken, names = set(map(caseless, self.table.columns)), {}
        for wanted in self.columns:
            numbered = (f"{wanted}_{number}" for number in count(2))
            free = (name for name in chain([wanted], numbered) if caseless(name) not in taken)
            names[wanted] = next(free)
            taken.add(caseless(names[wanted]))
        return names

    def rows(self) -> pd.DataFrame:
        """The table's cells as the user wrote them, and then the new columns."""
        cells = self.table.cells()
        for wanted, name in self.names().items():
            values = self.columns[wanted]
            cells[name] = pd.array(values.tolist()) if values.dtype == object else values
        return cells


def forecast_table(
    estimator: Any,
    source: Source,
    options: ReadOptions | None = None,
    *,
    probability: bool = False,
    quantiles: Sequence[float] = (),
    exceeds: Sequence[float] = (),
    allow_far: bool = False,
    drivers: int = 0,
) -> Forecasts:
    """Read a file or a data frame as the model's training table was read, and predict each row."""
    if probability and not getattr(estimator, "has_probabilities_", False):
        raise ToolkitError("The output of this model is not a probability.")
    table, predictors = read_predictors(estimator, source, options)
    frame, notes = predictors.frame, predictors.notes
    cautions = np.full(len(frame), "", object)
    history = predictors.history
    lagged = history.ahead.lagged if history else {}
    for encoder in filter(has_range, estimator.encoding_):
        if encoder.name in lagged:  # its value was checked in its own row
            continue
        values = frame[encoder.name].to_numpy()
        if not allow_far:
            _refuse_if_mostly_far(table, encoder, values)
        for row in np.flatnonzero(_widths_beyond(encoder, values) > 1):
            reason = f"{encoder.name} is {values[row]:g}, far outside {trained_on(encoder)}"
            cautions[row] = f"{cautions[row]}; {reason}" if cautions[row] else reason
    if members := member_names(estimator.encoding_):
        cautions[frame[members].isna().all(axis=1).to_numpy()] = "no member has a value"
    for lag, earlier in history.earlier.items() if history else ():
        lacking, reason = earlier < 0, f"no row {lag} earlier"
        cautions[lacking] = [f"{said}; {reason}" if said else reason for said in cautions[lacking]]
    is_empty = frame[telling_columns(estimator)].isna().all(axis=1).to_numpy()
    cautions[is_empty] = NO_PREDICTOR

    answered = np.ones(len(frame), bool) if _answers_empty_rows(estimator) else ~is_empty
    columns = _outputs(estimator, frame, answered, probability, quantiles, exceeds, drivers)
    if history and history.ahead.lead:
        columns |= _validity(history, frame)
        notes.append(f"Each forecast is of {history.ahead.target!r} {history.ahead.lead} later.")
    if len(marked := np.flatnonzero(cautions != "")):
        columns["caution"] = _spread(cautions[marked], cautions != "")
        first = f"row {table.row_number(marked[0])}: {cautions[marked[0]]}"
        notes.append(f"Marked {counted(len(marked), 'row')} with a caution, as in {first}.")
    forecasts = Forecasts(table, columns, notes)
    for wanted, name in forecasts.names().items():
        if name != wanted:
            notes.append(f"The table already has {wanted!r}, so the new column is {name!r}.")
    return forecasts


def _outputs(
    estimator: Any,
    frame: pd.DataFrame,
    answered: Array,
    probability: bool,
    quantiles: Sequence[float],
    exceeds: Sequence[float],
    drivers: int,
) -> dict[str, Array]:
    X = frame if answered.all() else frame[answered]
    X = X if hasattr(estimator, "feature_names_in_") else X.to_numpy()
    outputs = {"prediction": estimator.predict(X) if len(X) else []}
    if probability:
        labels = estimator.classes_.tolist()
        chances = estimator.predict_proba(X) if len(X) else np.empty((0, len(labels)))
        wanted = {f"probability_{label}": label for label in estimator.order_.tolist()}
        if len(labels) == 2:
            wanted = {"probability": estimator.event_}
        outputs |= {name: chances[:, labels.index(label)] for name, label in wanted.items()}
    outputs |= range_columns(estimator, X, quantiles, exceeds)
    if drivers and len(X):
        outputs |= leading_drivers(estimator, X, drivers)
    return {name: _spread(values, answered) for name, values in outputs.items()}


def _validity(history: History, frame: pd.DataFrame) -> dict[str, Array]:
    """When each forecast is for, and what happened then if a later row says."""
    columns = {"valid_time": history.valid_times()}
    if history.ahead.target in frame:
        observed = at_rows(frame[history.ahead.target].to_numpy(object), history.later)
        columns["observed"] = _spread(observed[pd.notna(observed)], pd.notna(observed))
    return columns


def telling_columns(estimator: Any) -> list[str]:
    """A row needs a value in one of these. Its date and station alone say too little."""
    ahead = getattr(estimator, "provenance_", {}).get("reading", {}).get("ahead") or {}
    names = [
        each.name
        for each in estimator.encoding_
        if not isinstance(each, Calendar)
        and not (isinstance(each, Category) and ID_NAME.search(each.name))
        and each.name != ahead.get("station")
    ]
    return names or [each.name for each in estimator.encoding_]


def _spread(values: Any, answered: Array) -> Array:
    if answered.all():
        return np.asarray(values)
    spread = np.full(len(answered), None, object)
    spread[answered] = values
    return spread


def _answers_empty_rows(estimator: Any) -> bool:
    """A model from before ranges were stored goes on predicting for every row, as it always has."""
    if getattr(estimator, "provenance_", {}).get("reading"):
        return False
    numeric = [encoder for encoder in estimator.encoding_ if isinstance(encoder, Raw)]
    return not any(np.isfinite(encoder.low) for encoder in numeric)


def has_range(encoder: Encoder) -> bool:
    """A column that never varied is not used, and a new month or hour is no change of units."""
    if not isinstance(encoder, Raw) or not np.isfinite(encoder.low):
        return False
    is_cyclic = is_cyclic_part(encoder.name)
    size = max(abs(encoder.low), abs(encoder.high))
    return encoder.high - encoder.low > _ROUNDING * size and not is_cyclic


def _widths_beyond(encoder: Raw, values: Array) -> Array:
    """How far each value lies outside the training range. One that training held is not far."""
    beyond = np.maximum(encoder.low - values, values - encoder.high) / (encoder.high - encoder.low)
    return np.where(np.isin(values, encoder.wild), 0, beyond)


def _refuse_if_mostly_far(table: Table, encoder: Raw, values: Array) -> None:
    values = values[~np.isnan(values)]
    beyond = _widths_beyond(encoder, values)
    for widths, fewest in _REFUSED_FROM:
        far = values[beyond > widths]
        if len(far) >= fewest and 2 * len(far) > len(values):
            raise ToolkitError(
                f"{table.name}: column {encoder.name!r} lies far outside {trained_on(encoder)} "
                f"in {len(far):,} of {len(values):,} rows ({far.min():g} to {far.max():g}). "
                "Check its units, or give --allow-far to predict all the same."
            )


def trained_on(encoder: Raw) -> str:
    return f"the training range of {encoder.low:g} to {encoder.high:g}"
