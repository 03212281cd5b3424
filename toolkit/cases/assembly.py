"""A user's table as a `Dataset`, with a note for everything that was decided on the way."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.ahead import Ahead
from toolkit.cases.classes import read_outcomes
from toolkit.cases.codes import note_codes
from toolkit.cases.dependence import (
    dependence,
    dependence_ahead,
    row_times,
    with_neighbours_together,
)
from toolkit.cases.events import Event, Outcomes
from toolkit.cases.history import History, at_rows
from toolkit.cases.observations import Kinds, Observations, interpret
from toolkit.cases.predictors import choose_predictors, dates_and_identifiers, repeats
from toolkit.cases.recall import record_reading
from toolkit.cases.selection import Selection, counted, find_all, listed
from toolkit.cases.times import timeline_from_parts
from toolkit.errors import ToolkitError
from toolkit.model_selection.dataset import Dataset, load_dataset
from toolkit.registry.catalogue import catalogue
from toolkit.tables import ReadOptions, Table, read_table
from toolkit.targets.events import EVENT
from toolkit.targets.multiclass import Categories
from toolkit.targets.numbers import NUMBER

FEWEST_TO_FIT = 5
_MOST_DAYS_SPLIT = 0.25  # weeks or storms as groups split only the few days on their edges
_PLURALS = {EVENT.name: "events", Categories.kind: "classes", NUMBER.name: "numbers"}


@dataclass(frozen=True, eq=False)
class Cases:
    data: Dataset
    observations: Observations
    forecasts: list[Outcomes]
    """The columns of existing forecasts that were asked for, on the rows of `data`."""
    rows: Array
    """The rows of the table that `data` holds."""
    notes: list[str]
    times: Array | None = None
    """Each row's datetime64, where the table has dates."""
    reading: dict[str, Any] = field(default_factory=dict)
    """How the predictors were read, as JSON, for a model to read new tables alike."""
    history: History | None = None
    """With a lead or lags, how the rows follow each other."""

    @property
    def observed_rows(self) -> Array:
        """The rows of the table that hold the outcomes, which are later ones under a lead."""
        return self.history.later[self.rows] if self.history else self.rows

    @property
    def persistence(self) -> Array | None:
        """Under a lead, each case's outcome if nothing were to change."""
        return self.observations.y(self.rows) if self.history and self.history.ahead.lead else None

    @property
    def event(self) -> Event | None:
        return self.observations if isinstance(self.observations, Event) else None


def read_observations(
    table: Table, selection: Selection, kinds: Kinds, forecasts: Sequence[str | Outcomes] = ()
) -> Cases:
    """Cases without predictors."""
    if selection.target is None:
        raise ToolkitError(f"Name the column of {table.name} to predict, with --target.")
    target = read_outcomes(table, selection.target, selection.classes)
    others = [
        read_outcomes(table, each, selection.classes) if isinstance(each, str) else each
        for each in forecasts
    ]
    try:
        observations = interpret(target, selection, kinds, others)
    except ToolkitError as error:
        raise ToolkitError(f"{error}{table.encoding_advice(target.words or ())}") from error
    notes = table.notes + note_codes({column.name: column.codes for column in (target, *others)})
    usable = np.ones(len(table), bool)
    for column in (target, *others):
        if lacking := int((usable & np.isnan(column.values)).sum()):
            notes.append(f"Left out {counted(lacking, 'row')} with no {column.name!r}.")
            usable &= ~np.isnan(column.values)
    history = None
    if ahead := Ahead.asked_for(table, selection):
        history = History.read(table, ahead)
        notes += history.describe()
        usable &= ~history.is_repeat
        is_known = ~np.isnan(at_rows(target.values, history.later)) & ~np.isnat(history.times)
        if lacking := int((usable & ~is_known).sum()):
            wanted = f"{target.name!r} {ahead.lead} later" if ahead.lead else "time"
            notes.append(f"Left out {counted(lacking, 'row')} with no {wanted}.")
            usable &= is_known
    rows = np.flatnonzero(usable)
    if not len(rows):
        raise ToolkitError(f"{table.name} has no row with both an observation and a forecast.")

    y, name = observations.y(history.later[rows] if history else rows), Path(table.name).name
    notes += observations.notes(y, name)
    if history and not selection.groups:
        groups, cv, said = dependence_ahead(history, rows)
    else:  # a station that is held out whole takes its outcomes with it
        groups, cv, said = dependence(table, selection, rows)
    weights = _weights(table, selection.weights, rows) if selection.weights else None
    if selection.weights:
        notes.append(f"Rows are weighted by {table.find(selection.weights)!r}.")
    data = Dataset(np.empty((len(y), 0)), y, groups=groups, cv=cv, weights=weights, name=name)
    others = [replace(column, values=column.values[rows]) for column in others]
    times = history.times[rows] if history else row_times(table, selection, rows)
    return Cases(data, observations, others, rows, notes + said, times, history=history)


def read_cases(
    table: Table, selection: Selection, kinds: Kinds, forecasts: Sequence[str | Outcomes] = ()
) -> Cases:
    """Cases to train on."""
    cases = read_observations(table, selection, kinds, forecasts)
    y, weights = cases.data.y, cases.data.weights
    cases.observations.refuse_too_few(y if weights is None else y[weights > 0], FEWEST_TO_FIT)
    roles = [selection.target, selection.weights, selection.groups, *forecasts]
    if selection.time and table.kind(selection.time) != "date":
        roles.append(selection.time)
    reserved = {table.find(name) for name in roles if name and isinstance(name, str)}
    if naming := _naming_outcomes(table, selection, cases):
        note = (
            f"Left out {listed(naming)}: each value has one outcome, which a model would only "
            "memorise. If such rows are one case, name the column with --groups."
        )
        cases, reserved = replace(cases, notes=[*cases.notes, note]), {*reserved, *naming}
    if dates := _dates_across_folds(table, selection, cases):
        note = (
            f"Left out {listed(dates)}: these folds split its days, so a model would be credited "
            "with remembering each day. To use it anyway, list it in --predictors."
        )
        cases, reserved = replace(cases, notes=[*cases.notes, note]), {*reserved, *dates}
    predictors = choose_predictors(table, selection, reserved, cases.rows, cases.history)
    data = replace(cases.data, X=predictors.frame, feature_names=tuple(predictors.frame.columns))
    data, said = with_neighbours_together(data, selection, cases.observations.target)
    notes = list(dict.fromkeys(cases.notes + predictors.notes + said))
    reading = record_reading(table, predictors)
    return replace(cases, data=data, notes=notes, reading=reading, history=predictors.history)


def _naming_outcomes(table: Table, selection: Selection, cases: Cases) -> list[str]:
    """Identifiers such as a storm's, whose rows share an outcome and would be split by folds."""
    if cases.data.groups is not None or selection.predictors:
        return []
    y, ignored = pd.Series(cases.data.y), find_all(table, [*selection.drop, selection.target or ""])
    return [
        name
        for name in table.columns
        if name not in ignored
        and table.kind(name) == "identifier"
        and repeats(table, name)
        and y.groupby(table.labels(name)[cases.rows]).nunique().max() == 1
    ]


def _dates_across_folds(table: Table, selection: Selection, cases: Cases) -> list[str]:
    """The columns of dates that have one day on both sides of a fold."""
    data, timeline = cases.data, timeline_from_parts(table)
    if data.cv is not None or selection.predictors or cases.history:
        return []
    units = pd.Series(np.arange(len(data.y)) if data.groups is None else data.groups)
    dropped, found = find_all(table, selection.drop), []

    def is_split(when: Array) -> bool:
        days = when[cases.rows].astype("datetime64[D]")
        return bool((units.groupby(days).nunique() > 1).mean() > _MOST_DAYS_SPLIT)

    if timeline and is_split(timeline.times):
        found += timeline.naming_columns
    for name in table.columns:
        with suppress(ToolkitError):  # an unreadable date is left out later, with its reason
            if table.kind(name) == "date" and is_split(table.times(name)):
                found.append(name)
    return [name for name in found if name not in dropped]


def open_data(
    source: str,
    selection: Selection,
    reading: ReadOptions,
    *,
    events: bool,
    seed: int,
    classes: bool = False,
) -> tuple[Dataset, list[str]]:
    """A registered data set or, given a target, a file; and what to tell the user about it.

    The target is an event or else a number. With `classes`, three or more classes will do too.
    """
    kinds = [EVENT.name if events else NUMBER.name]
    if classes:
        kinds.append(Categories.kind)
    looks_like_a_file = selection.target or Path(source).suffix or Path(source).is_file()
    if source not in catalogue.entries("dataset") and looks_like_a_file:
        table = read_table(source, reading)
        selection, notes = _measurements_only(table, selection)
        cases = read_cases(table, selection, kinds)
        data, target = cases.data, cases.observations.target
        if isinstance(target, Categories):
            data = replace(data, classes=target.labels, ordered=target.ordered)
        return data, cases.notes + notes
    data = load_dataset(source, seed)
    if selection != Selection() and not selection.target:
        raise ToolkitError(f"Options that choose columns are for files, and {source} is built in.")
    held = data.categories or (EVENT if data.is_event else NUMBER)
    if held.name not in kinds:
        needed = " or ".join(_PLURALS[kind] for kind in kinds)
        raise ToolkitError(
            f"This needs a target of {needed}, and {source} has {_PLURALS[held.name]}."
        )
    rate = f", {data.y.sum():,.0f} events ({data.y.mean():.1%})" if data.is_event else ""
    label = " (simulated)" if data.simulated else ""
    summary = " ".join(data.description.split())
    return data, [f"{data.name}{label}: {len(data.y):,} rows{rate}. {summary}"]


def _measurements_only(table: Table, selection: Selection) -> tuple[Selection, list[str]]:
    """A recipe follows its paper, which learns from no date or identifier unless told to."""
    is_told = selection.predictors or selection.lead is not None or selection.lags
    names = [] if is_told else dates_and_identifiers(table)
    notes = [f"Left out as dates or identifiers: {listed(names)}."] if names else []
    return replace(selection, drop=(*selection.drop, *names)), notes


def _weights(table: Table, name: str, rows: Array) -> Array:
    weights = table.numbers(name)[rows]
    if (bad := ~(weights >= 0)).any():
        raise ToolkitError(
            f"{table.name}, row {table.row_number(rows[bad.argmax()])}, column "
            f"{table.find(name)!r}: a weight must be a number of zero or more."
        )
    if not weights.any():
        raise ToolkitError(f"{table.name}: every weight in {table.find(name)!r} is zero.")
    return weights
