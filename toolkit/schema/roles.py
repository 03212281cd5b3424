"""The columns that are no predictors: the target, the time, the station, groups and weights."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.schema.columns import Column, Schema
from toolkit.schema.inference import describe, suggests_station
from toolkit.schema.reading import check_not_missing
from toolkit.schema.selection import Selection, find_all
from toolkit.schema.spans import Span
from toolkit.schema.times import find_time
from toolkit.tables import Table


def find_roles(table: Table, selection: Selection, target: Column) -> Schema:
    """Start a table's schema, with every column but the predictors."""
    check_not_missing(table)
    is_series = selection.lead is not None or bool(selection.lags)
    columns = [replace(target, roles=("target",))]
    if time := _time(table, selection, is_series or selection.delay is not None):
        columns.append(replace(time, roles=("time",)))
    if station := _station(table, selection, is_series):
        columns.append(replace(describe(table, station, "category"), roles=("station",)))
    if selection.groups and (name := table.find(selection.groups)):
        same = next((each for each in columns if each.name == name), Column(name, "category"))
        columns.append(replace(same, roles=("groups",)))
    if selection.weights:
        columns.append(Column(table.find(selection.weights), roles=("weights",)))
    sep, decimal = table.dialect
    options = replace(table.options, sep=sep, decimal=decimal, categorical=(), date_order=None)
    lead = None if selection.lead is None else str(Span.parse(selection.lead, "--lead"))
    delay = None if selection.delay is None else str(Span.parse(selection.delay, "--delay"))
    return Schema((), options, lead, shuffled=selection.shuffle, delay=delay).including(*columns)


def _time(table: Table, selection: Selection, is_series: bool) -> Column | None:
    if not (selection.time or is_series) and (selection.groups or selection.shuffle):
        with suppress(ToolkitError):  # the folds do not need these dates
            return find_time(table, ask=False)
        return None
    time = find_time(table, selection.time)
    if is_series and not time:
        problem = f"{selection.time!r} holds none" if selection.time else f"{table.name} has none"
        needing = "--lead and --lags need" if selection.delay is None else "--delay needs"
        raise ToolkitError(
            f"{needing} dates, and {problem}. Give --time a column of times such as "
            "2024-01-31 06:00, or name the columns year, month, day and hour. A spreadsheet's "
            "serial numbers need the word date in their column's name."
        )
    if time or not selection.time:
        return time
    name = table.find(selection.time)
    if table.kind(name) in ("number", "identifier", "duration"):  # which only orders the rows
        return Column(name, "duration" if table.kind(name) == "duration" else "number")
    return describe(table, name, "time")


def _station(table: Table, selection: Selection, is_series: bool) -> str | None:
    station = selection.station and table.find(selection.station)
    if is_series and selection.groups and table.find(selection.groups) != station:
        raise ToolkitError(
            "With --lead or --lags, --groups can name only the column that --station does."
        )
    if station or not (named := suggested_station(table, selection)):
        return station
    if is_series:  # stations that report at different minutes would pass for one series
        raise ToolkitError(
            f"{table.name} has several values of {named!r}. Give --station {named!r} to follow "
            "each in time, or --drop it if the rows are one series."
        )
    return named


def suggested_station(table: Table, selection: Selection) -> str | None:
    """Find a column that is named as one of stations, and has several."""
    taken = find_all(table, [*selection.drop, selection.target or ""])
    for name in table.distinct_columns:
        if suggests_station(name) and name not in taken and table.kind(name) != "other":
            labels = pd.Series(table.labels(name))
            if 1 < labels.nunique() < labels.count():
                return name
    return None
