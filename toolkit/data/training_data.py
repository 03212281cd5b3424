"""Choosing and reading the predictors of some cases, and the groups that those show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from toolkit.core.arrays import Bounds
from toolkit.core.errors import ToolkitError
from toolkit.core.models.folds import DEFAULT_FOLDS
from toolkit.core.text import listed
from toolkit.data.cases import Cases
from toolkit.data.columns import choose_predictors, read_column, refuse_doubtful, with_directions
from toolkit.data.datasets import Dataset
from toolkit.data.dependence import (
    ROWS_TESTED,
    is_tally,
    other_columns,
    with_found_groups,
    with_new_regions,
    with_regions,
    with_shared_times,
)
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.keyed import degree_columns
from toolkit.data.files.table import Table
from toolkit.data.forecasts import Forecast
from toolkit.data.grids import cases as grids
from toolkit.data.lags import lag_columns
from toolkit.data.predictors import read_predictors
from toolkit.data.recent_errors import learn_recent_errors, with_forecast_columns
from toolkit.data.schema import Column
from toolkit.data.selection import Selection, find_all
from toolkit.data.times import LIMITS, Span, date_part, days_since_1970, from_parts, parse_lags

FEWEST_TO_FIT = 5
_MOST_DAYS_SPLIT = 0.25  # weeks or storms as groups split only the few days on their edges


def read_training_data(cases: Cases) -> tuple[Cases, list[str]]:
    """Choose and read the predictors, and complete the schema and the groups.

    The notes on the choice are added to the cases', and those on the reading are returned.
    """
    table, y, weights = cases.table, cases.data.y, cases.data.weights
    cases.target.refuse_too_few(y if weights is None else y[weights > 0], FEWEST_TO_FIT)
    selection = grids.for_predictors(table, cases.selection)
    columns, notes = choose_predictors(table, selection, _reserved_columns(cases), cases.schema)
    columns = with_directions(table, cases.selection, with_forecast_columns(cases, columns))
    for column in columns:
        if "member" in column.roles:
            refuse_doubtful(table, column)
    by_name = _with_lags(cases, columns)
    schema = cases.schema.including(*by_name.values()).predicting_from(
        [name for name, column in by_name.items() if "predictor" in column.roles]
    )
    schema = grids.with_neighbourhoods(table, schema, selection, cases.target)
    read = read_predictors(schema, table, history=cases.history)
    schema, read = learn_recent_errors(schema, cases.target, table, read)
    frame = read.frame if len(cases.rows) == len(table) else read.frame.iloc[cases.rows]
    for column in schema.predictors:
        if column.type == "time" and len(days := days_since_1970(frame[column.name].dropna())):
            schema = schema.including(
                replace(column, period=(float(days.min()), float(days.max())))
            )
    cases = replace(cases, schema=schema, data=replace(cases.data, X=frame))
    cases = with_all_groups(cases)
    if left_out := _remembered(cases, frame):
        notes += [
            f"Left out {name!r}: {reason}. To use it anyway, list it in --predictors."
            for name, reason in left_out.items()
        ]
        frame = frame.drop(columns=list(left_out))
        schema = schema.predicting_from(list(frame))
    if not len(frame.columns):
        raise ToolkitError(" ".join([f"{table.name} has no column to predict from.", *notes]))
    # The frame has been read, so a fold's model must not apply the file's words to it again.
    as_read = replace(schema, options=ReadOptions())
    data = replace(cases.data, X=frame, feature_names=tuple(frame.columns), schema=as_read)
    return replace(cases, schema=schema, data=data, notes=cases.notes + notes), read.notes


def _reserved_columns(cases: Cases) -> list[str]:
    """Under a lead or lags the target's own values are known. Dates and stations predict too."""
    roles = {"weights", "groups"}
    if not cases.history:
        roles.add("target")
    names = [
        column.name
        for column in cases.schema
        if roles & {*column.roles} or ("time" in column.roles and column.type != "time")
    ]
    return [*names, *cases.forecasts]


def _with_lags(cases: Cases, columns: list[Column]) -> dict[str, Column]:
    """With lags of the target, and of each measurement that changes at a station."""
    by_name = {column.name: column for column in columns}
    history, target = cases.history, cases.column.name
    if not history:
        return by_name
    time = cases.schema.with_role("time")
    varying = {
        name
        for name, column in by_name.items()
        if column.is_numeric
        and column.made_from
        and not ("member" in column.roles or is_cyclic(column) or (time and name in time.made_from))
        and history.varies(np.asarray(read_column(cases.table, column)[0]))
    }
    sources = {name: column for name, column in by_name.items() if name in (*varying, target)}
    if not history.lead and target in by_name:  # its present value is the answer
        by_name[target], varying = replace(by_name[target], roles=()), varying - {target}
    made = {
        column.name: column
        for column in lag_columns(sources, parse_lags(cases.selection.lags), varying)
    }
    if delay := cases.schema.delay:  # before which the target is not known
        least = Span.parse(delay, "--delay").seconds
        made = {
            name: column
            for name, column in made.items()
            if column.source != target or Span.parse(column.lag, "--lags").seconds >= least
        }
    if taken := sorted(filter(cases.table.has, made)):
        raise ToolkitError(f"--lags would make {listed(taken)}, which the table has.")
    return by_name | made


def with_all_groups(cases: Cases, is_sparing: bool = True) -> Cases:
    """Add to the declared groups those that the times or the values show."""
    data, selection, table = cases.data, cases.selection, cases.table
    if data.cv is not None or selection.shuffle:
        return cases
    times, time = cases.times, cases.schema.with_role("time")
    if time and times is None:
        times = np.asarray(read_column(table, time)[0])[cases.rows]
    if times is not None:
        is_declared = bool(selection.time and not cases.history)
        data, notes = with_shared_times(
            data, times, cases.history, cases.rows, is_declared, is_sparing
        )
    else:
        taken = [column.name for column in cases.schema]
        columns = pd.DataFrame(data.X).assign(**other_columns(table, taken, cases.rows))
        asked = find_all(table, selection.predictors)
        data, notes = with_found_groups(data, columns, cases.stations, asked)
        data = with_new_regions(data, _degrees(table, columns))
    return replace(cases, data=data, notes=cases.notes + notes)


def _degrees(table: Table, columns: pd.DataFrame) -> pd.DataFrame:
    places = columns.filter(list(degree_columns(table))).select_dtypes("number")
    return places.reset_index(drop=True) if places.shape[1] == 2 else pd.DataFrame()


def with_groups_to_verify(cases: Cases, forecasts: Sequence[Forecast]) -> Cases:
    """Find the rows that intervals must keep together, by outcomes and each forecast's errors."""
    data, selection = cases.data, cases.selection
    # Groups that are too few for a verdict do not get one from the times that they happen to have.
    are_few = data.groups is not None and len(np.unique(data.groups)) < DEFAULT_FOLDS
    if cases.schema.with_role("time"):
        return with_all_groups(cases, is_sparing=are_few)
    if selection.shuffle or are_few or cases.grid or data.cv is not None:
        return cases
    means = [np.nanmean(each.scored.reshape(len(data.y), -1), axis=1) for each in forecasts]
    forecast, issued = forecasts[0], means[0]
    if is_tally(data.y, issued):
        return cases
    taken = [*(column.name for column in cases.schema), *cases.forecasts, *cases.members]

    def grouped(count: int) -> tuple[Dataset, list[str]]:
        """Group so many of the first rows."""
        rows, stations = cases.rows[:count], cases.stations
        table = cases.table.head(rows.max() + 1) if count < len(issued) else cases.table
        columns = pd.DataFrame({forecast.name: issued[:count], **other_columns(table, taken, rows)})
        declared = None if data.groups is None else data.groups[:count]
        unread = Dataset(np.empty((count, 0)), data.y[:count], groups=declared)
        errors = [(mean - data.y)[:count] for mean in means]
        found, notes = with_found_groups(
            unread, columns, None if stations is None else stations[:count], (), errors
        )
        if data.groups is not None:
            return found, notes
        found, of_regions = with_regions(found, _degrees(table, columns), errors)
        return found, notes + of_regions

    # Only the first rows are tested, so the rest of each column is read only to group them.
    if len(issued) > ROWS_TESTED and not grouped(ROWS_TESTED)[1]:
        return cases
    found, notes = grouped(len(issued))
    data = replace(data, groups=found.groups, crossed=found.crossed)
    return replace(cases, data=data, notes=cases.notes + notes)


def _remembered(cases: Cases, frame: pd.DataFrame) -> dict[str, str]:
    """Find the predictors that a model could only learn by heart, and say why of each."""
    data = cases.data
    if data.cv is not None or cases.selection.predictors or cases.history:
        return {}
    units = pd.Series(np.arange(len(data.y)) if data.groups is None else data.groups)
    reasons = {}
    for name, column in frame.items():
        if column.dtype.kind == "M":
            days = column.dt.floor("D").to_numpy()
            if (units.groupby(days).nunique() > 1).mean() > _MOST_DAYS_SPLIT:
                reasons[name] = "these folds split its days, so a model could remember each day"
        elif cases.schema[name].type == "category" and data.groups is not None:
            by_value = pd.DataFrame({"unit": units, "y": data.y}).groupby(pd.factorize(column)[0])
            if len(frame.columns) > 1 and (by_value.nunique() == 1).all(axis=None):
                reasons[name] = "each of its values names one group, which has one outcome"
    return reasons


def measurements_only(table: Table, selection: Selection) -> tuple[Selection, list[str]]:
    """A recipe follows its paper, which learns from no date or identifier unless told to."""
    if selection.predictors or selection.lead is not None or selection.lags:
        return selection, []
    names = [n for n in table.distinct_columns if table.kind(n) in ("date", "identifier")]
    if time := from_parts(table):
        names.append(time.parts["year"])  # which takes the whole date out
    notes = [f"Left out as dates or identifiers: {listed(names)}."] if names else []
    return replace(selection, drop=(*selection.drop, *names)), notes


def is_cyclic(column: Column) -> bool:
    """Tell whether a column is just the month, the day or the hour."""
    return usual_range(column) is not column.range


def usual_range(column: Column) -> Bounds:
    """Give the training range, or for a month or an hour its whole cycle."""
    part, rest = date_part(column.name) or ("year", "")
    if part == "year" or rest:
        return column.range
    (least, most), (low, high) = LIMITS[part], column.range
    return (least, most) if least <= low and high <= most else column.range
