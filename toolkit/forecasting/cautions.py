"""Why a row's forecast cannot be trusted: a value out of range, or too little to go on."""

from collections.abc import Collection

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.text import ID_NAME
from toolkit.data.forecasts import forecast_numbers
from toolkit.data.predictors import Predictors
from toolkit.data.schema import Column, Schema
from toolkit.data.training_data import usual_range

NO_PREDICTOR = "no predictor has a value"
# How many widths of its training range a column must lie beyond it, in how many rows, to be taken
# for a change of units. A few rows may be one record storm.
_OTHER_UNITS = ((2, 3), (1, 20))
_ROUNDING = 1e-6


def find_cautions(schema: Schema, predictors: Predictors, needed: Collection[str]) -> Array:
    """Give each row's reasons as text, which is empty for most."""
    frame, history = predictors.frame, predictors.history
    cautions = np.full(len(frame), "", object)

    def add(rows: Array, reasons: list[str]) -> None:
        pairs = zip(cautions[rows], reasons, strict=True)
        cautions[rows] = [
            f"{earlier}; {reason}" if earlier else reason for earlier, reason in pairs
        ]

    for column in with_ranges(schema, needed):
        values = frame[column.name].to_numpy()
        rows = np.flatnonzero(_widths_beyond(column, values) > 1)
        add(
            rows,
            [f"{column.name} is {v:g}, far outside {trained_on(column)}" for v in values[rows]],
        )
    if (baseline := schema.baseline) and set(baseline.columns) <= set(needed):
        rows = np.flatnonzero(baseline.is_lacking(forecast_numbers(baseline, frame)))
        add(rows, ["the baseline has no forecast"] * len(rows))
    if members := [name for name in schema.members if name in needed]:
        cautions[frame[members].isna().all(axis=1).to_numpy()] = "no member has a value"
    for lag in dict.fromkeys(schema[name].lag for name in needed):
        if lag and history:
            rows = np.flatnonzero(history.earlier(lag) < 0)
            add(rows, [f"no row {lag} earlier"] * len(rows))
    cautions[empty_rows(schema, predictors, needed)] = NO_PREDICTOR
    return cautions


def empty_rows(schema: Schema, predictors: Predictors, needed: Collection[str]) -> Array:
    """Mark the rows that have none of the `informative` predictors."""
    is_empty = np.full(len(predictors.frame), bool(needed))
    for name in informative(schema, needed):
        if is_empty.any():
            is_empty &= predictors.frame[name].isna().to_numpy()
    return is_empty


def informative(schema: Schema, needed: Collection[str]) -> list[str]:
    """List the predictors of which a row needs one. Its date and station alone say too little."""
    names = [
        column.name
        for column in map(schema.__getitem__, needed)
        if column.type != "time"
        and {"station", "coordinate", "recent", "lead"}.isdisjoint(column.roles)
        and not (column.type == "category" and ID_NAME.search(column.name))
    ]
    return names or list(needed)


def in_other_units(schema: Schema, predictors: Predictors, needed: Collection[str]) -> str | None:
    """Describe a column that lies mostly far outside its training range, if there is one."""
    for column in with_ranges(schema, needed):
        values = predictors.frame[column.name].to_numpy()
        low, high = usual_range(column)
        outside = values[(values < low) | (values > high)]
        for widths, fewest in _OTHER_UNITS:
            far = outside[_widths_beyond(column, outside) > widths]
            if len(far) >= fewest and 2 * len(far) > (rows := np.count_nonzero(values == values)):
                return (
                    f"column {column.name!r} lies far outside {trained_on(column)} in "
                    f"{len(far):,} of {rows:,} rows ({far.min():g} to {far.max():g})"
                )
    return predictors.stray_observations


def with_ranges(schema: Schema, needed: Collection[str]) -> list[Column]:
    """List the columns whose values can be out of range. A lag's are checked in their own row."""
    columns = [schema[name] for name in needed if np.isfinite(schema[name].range).all()]
    return [
        column
        for column in columns
        if not column.source and np.ptp(column.range) > _ROUNDING * np.abs(column.range).max()
    ]


def trained_on(column: Column) -> str:
    return "the training range of {:g} to {:g}".format(*column.range)


def _widths_beyond(column: Column, values: Array) -> Array:
    low, high = usual_range(column)
    return np.asarray(np.maximum(low - values, values - high) / (high - low))
